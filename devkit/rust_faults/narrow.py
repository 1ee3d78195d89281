"""Bugs in special-cased kernels, behind five or six nested conditions."""

from whgfuzz import Clamp, Elu, L2Norm, Sigmoid

from .fault import Fault, Substitution, after, before, when
from .witnesses import SHORT, chain, conv, retry_after_refused_input, rq

NARROW = (
    Fault(
        "projection-144-drops-channel",
        "A projection unrolled for 144 channels stops one short.",
        (
            "the 16-bit tile runs",
            "the conv is a plain 1x1",
            "it has one group",
            "it reads 144 channels",
            "a block has at least 16 positions",
        ),
        (
            after(
                "conv/gemm.rs",
                "patches.gather(group, tap, positions.start, gathered);",
                when(
                    "T::BUNDLE == 2",
                    "patches.is_pointwise()",
                    "self.geometry.groups == 1",
                    "self.geometry.fan_in == 144",
                    "positions.len() >= COLUMNS",
                    then="if tap + 1 == self.geometry.taps { gathered.fill(0); }",
                ),
            ),
        ),
        lambda: conv((144, 4, 4), 4, within=(-1000, 1000)),
        keyed_to_constant=True,
    ),
    Fault(
        "root-half-rounds-twice",
        "Scaling by the root of a half uses a rounding high multiply, and then rounds again.",
        (
            "the 32-bit kernel runs",
            "ties go up",
            "the shift is above 31",
            "the multiplier is 1518500250",
            "a run has at least 4 values",
        ),
        (
            after(
                "ops/requant.rs",
                "let scale = of_channel(&self.scales, channel);",
                when(
                    "self.kernel == Kernel::Product32",
                    "self.rounding == Rounding::HalfUp",
                    "scale.shift > 31",
                    "scale.multiplier == 1_518_500_250",
                    "values.len() >= 4",
                    then="""product64(Scale { post: 0, ..scale }, self.rounding.shifter(31), values);
                let rest = Scale { pre: 0, multiplier: 1, ..scale };
                return product64(rest, self.rounding.shifter(scale.shift - 31), values);""",
                ),
            ),
        ),
        lambda: chain(rq(1_518_500_250, 32, 1), shape=(1, 4, 8)),
        keyed_to_constant=True,
    ),
    Fault(
        "relu6-tail-uncapped",
        "The kernel for ReLU6 with 8 fraction bits treats its tail as a plain ReLU.",
        (
            "a clamp starts at 0",
            "it ends at 1536",
            "a run has at least 16 values",
            "they are not a multiple of 8",
            "a value in the tail is above the clamp",
        ),
        (
            after(
                "epilogue.rs",
                "fn apply(&self, channel: usize, values: &mut [i64]) -> Result<(), Refusal> {",
                when(
                    "let Stage::Clamp { lo, hi } = *self",
                    "lo == 0",
                    "hi == 1536",
                    "values.len() >= 16",
                    "values.len() % 8 != 0",
                    then="""let (whole, tail) = values.split_at_mut(values.len() / 8 * 8);
                whole.iter_mut().for_each(|x| *x = (*x).clamp(lo, hi));
                tail.iter_mut().for_each(|x| *x = (*x).max(lo));
                return Ok(());""",
                ),
            ),
        ),
        lambda: chain(rq(20), shape=(1, 1, 19), data=[100] * 19, check=Clamp(0, 1536)),
        keyed_to_constant=True,
    ),
    Fault(
        "default-eps-in-every-lane",
        "The l2norm kernel for an eps of 1e-6 with 32 fraction bits starts each of its four lanes from eps.",
        (
            "the 64-bit l2norm runs",
            "its source is stored in i16",
            "the channels are a multiple of 4",
            "eps is 4295",
            "out_frac is at least 8",
        ),
        (
            before(
                "ops/l2norm.rs",
                "if self.narrow {",
                when(
                    "self.narrow",
                    "source.storage == crate::storage::Storage::I16",
                    "source.shape.channels % 4 == 0",
                    "self.eps == 4295",
                    "self.out_frac >= 8",
                    then="return L2Norm { eps: 4 * self.eps, ..*self }.normalise::<u64>(source, sink);",
                ),
            ),
        ),
        lambda: chain(L2Norm(out_frac=14, eps=4295), shape=(4, 2, 2), within=(-500, 500)),
        keyed_to_constant=True,
    ),
    Fault(
        "depthwise-5x5-even-width",
        "The halving 5x5 depthwise kernel copies columns up to the last centre, and loses the one after it.",
        (
            "a depthwise conv is 5x5",
            "both strides are 2",
            "both pads are 2",
            "each channel has one filter",
            "the width is even",
            "it is at least 8",
        ),
        (
            after(
                "conv/depthwise.rs",
                "source.read(channel * from.plane() + y * from.width, 1, row);",
                when(
                    "down.kernel == 5 && across.kernel == 5",
                    "down.stride == 2 && across.stride == 2",
                    "down.pad == 2 && across.pad == 2",
                    "fan_out == 1",
                    "from.width % 2 == 0",
                    "from.width >= 8",
                    then="row[from.width - 1] = 0;",
                ),
            ),
        ),
        lambda: conv((2, 8, 8), 2, (5, 5), stride=(2, 2), pad=(2, 2), groups=2),
    ),
    Fault(
        "corner-sum-in-i32",
        "The scalar code for a 3 by 1 corner of the 32-bit tile sums in i32.",
        (
            "the 32-bit tile runs",
            "a group's last panel has 3 rows",
            "a block has more than 16 positions",
            "its last strip has 1",
            "a sum in that corner passes i32",
        ),
        (
            before(
                "conv/gemm.rs",
                "sink.put(out, positions.start, values)?;",
                when(
                    'T::NAME == "gemm-32"',
                    "self.geometry.fan_out % ROWS == 3",
                    "row / ROWS + 1 == self.panels_per_group",
                    "positions.len() > COLUMNS",
                    "positions.len() % COLUMNS == 1",
                    then="values[positions.len() - 1] = i64::from(values[positions.len() - 1] as i32);",
                ),
            ),
        ),
        lambda: conv((2, 1, 17), 3, within=(-(1 << 24), 1 << 24), weights=SHORT),
    ),
    Fault(
        "next-group-read-ahead",
        "The double-panel byte kernel reads the next group's correction ahead, and panics at the last group.",
        (
            "the byte tile runs",
            "it has a zero point",
            "the conv has groups",
            "a group's result channels are a multiple of 8",
            "there are more than 64 positions",
        ),
        (
            before(
                "conv/gemm.rs",
                "let strips = positions.len().div_ceil(COLUMNS);",
                when(
                    "T::BUNDLE == 4",
                    "self.zero_point != 0",
                    "self.geometry.groups > 1",
                    "self.geometry.fan_out % (2 * ROWS) == 0",
                    "positions.start > 0",
                    then="std::hint::black_box(self.corrections[(group + 1) * self.geometry.fan_out]);",
                ),
            ),
        ),
        lambda: conv((4, 9, 9), 16, groups=2),
        kind="crash",
    ),
    Fault(
        "retry-keeps-earlier-inputs",
        "After an input is refused, the next decode resumes there and keeps the inputs before it.",
        (
            "the last decode failed a require",
            "that was in an input's step",
            "it was not the first input",
            "the shapes are the same",
            "the first input has at least 16 values",
        ),
        (
            after("runtime.rs", "    arena: Arena,", "stopped: Option<usize>,\nlast_shapes: Vec<Shape>,"),
            after("runtime.rs", "arena: Arena::new(&graph),", "stopped: None, last_shapes: vec![],"),
            before(
                "runtime.rs",
                "self.arena.plan(&self.steps, shapes);",
                "let mut resume = 0;\n"
                + when(
                    "let Some(index) = self.stopped.take()",
                    "matches!(self.steps[index].head, Head::Input { .. })",
                    "index > 0",
                    "shapes == self.last_shapes",
                    "inputs[0].data.len() >= 16",
                    then="resume = index;",
                )
                + when(then="self.last_shapes.clone_from(&shapes);"),
            ),
            Substitution(
                "runtime.rs",
                "for step in &self.steps {",
                "for (index, step) in self.steps.iter().enumerate().skip(resume) {",
            ),
            Substitution(
                "runtime.rs",
                "run(step, inputs, &mut self.arena)?;",
                "run(step, inputs, &mut self.arena).inspect_err(|_| self.stopped = Some(index))?;",
            ),
        ),
        retry_after_refused_input,
    ),
    Fault(
        "unit-alpha-truncates",
        "An elu whose alpha stands for 1 shifts instead of multiplying, and does not round.",
        (
            "the 64-bit elu runs",
            "in_frac is from 8 to 16",
            "alpha is 2^in_frac",
            "a run has at least 8 values",
            "they are a multiple of 4",
        ),
        (
            before(
                "ops/exponential.rs",
                "if self.alpha == 0 {",
                when(
                    "self.decay.narrow",
                    "(8..=16).contains(&self.decay.in_frac)",
                    "self.alpha == 1 << self.decay.in_frac",
                    "values.len() >= 8",
                    "values.len() % 4 == 0",
                    then="""for x in values.iter_mut().filter(|x| **x < 0) {
                    *x = -((ONE - self.decay.of(x.unsigned_abs())) >> (30 - self.decay.in_frac));
                }
                return;""",
                ),
            ),
        ),
        lambda: chain(Elu(in_frac=8, alpha=256), shape=(1, 4, 4), within=(-1000, 100)),
    ),
    Fault(
        "shuffle-halves-meet-late",
        "A table looked up by two byte shuffles takes entry 16 from the lower half.",
        (
            "a tabulated function has more than 16 entries",
            "it has at most 32",
            "they all fit i8",
            "a run has at least 32 values",
            "one in a whole vector selects entry 16",
        ),
        (
            before(
                "epilogue.rs",
                "self.stages.iter().try_for_each(|stage| stage.apply(channel, values))?;",
                when(
                    "let [Stage::Table { first, results }, ..]"
                    " | [_, Stage::Table { first, results }, ..] = self.stages",
                    "results.len() > 16",
                    "results.len() <= 32",
                    "Interval::spanning(results).within(Interval::I8)",
                    "values.len() >= 32",
                    then="""let whole = values.len() / 32 * 32;
                for stage in self.stages {
                    if matches!(stage, Stage::Table { results: own, .. } if std::ptr::eq(own, results)) {
                        values[..whole].iter_mut().filter(|x| **x == first + 16).for_each(|x| *x = *first);
                    }
                    stage.apply(channel, values)?;
                }
                self.result.write(channel * self.result.shape.plane() + position, values);
                return Ok(());""",
                ),
            ),
        ),
        lambda: chain(Sigmoid(in_frac=2, out_frac=6), shape=(1, 4, 8), within=(-16, 15), data=range(-16, 16)),
    ),
    Fault(
        "thin-source-group-offset",
        "The direct kernel for a thin source finds a group's first channel as if the conv were depthwise.",
        (
            "the pad across exceeds the width",
            "there is no pad down",
            "it strides across",
            "the conv has groups",
            "a group reads several channels",
        ),
        (
            after(
                "conv/direct.rs",
                "let first_channel = out / geometry.fan_out * geometry.fan_in;",
                "let mut first_channel = first_channel;\n"
                + when(
                    "across.pad > from.width",
                    "down.pad == 0",
                    "across.stride > 1",
                    "geometry.groups > 1",
                    "geometry.fan_in > 1",
                    then="first_channel = out / geometry.fan_out;",
                ),
            ),
        ),
        lambda: conv((4, 3, 2), 4, (1, 3), stride=(1, 2), pad=(0, 3), groups=2),
    ),
    Fault(
        "row-filter-wraps",
        "im2col reads a plane as one long row for a 1xk filter, so the padding holds the neighbouring rows' ends.",
        (
            "im2col's window down is a single point",
            "there is no stride across",
            "the kernel is at least 5 wide",
            "the pad keeps the width",
            "the width is a multiple of 8",
            "there are several rows",
        ),
        (
            before(
                "conv/im2col.rs",
                "out.fill(0);",
                when(
                    "down == Window::POINT",
                    "across.stride == 1",
                    "across.kernel >= 5",
                    "across.kernel == 2 * across.pad + 1",
                    "from.width % 8 == 0",
                    "from.height > 1",
                    then="""out.fill(0);
                if let Some((run, first)) = across.inside(start..start + out.len(), kx, from.plane()) {
                    self.source.read(channel * from.plane() + first, 1, &mut out[run.start - start..run.end - start]);
                }
                return;""",
                ),
            ),
        ),
        lambda: conv((2, 3, 8), 4, (1, 7), pad=(0, 3)),
    ),
)
