"""Bugs that need one or two conditions."""

from whgfuzz import L2Norm, Lut16, Requant, Rq, Sigmoid

from .fault import Fault, after, before, when
from .witnesses import chain, conv, dead_require, normalised_output_with_reader, rq

BROAD = (
    Fault(
        "requant-tail-floors",
        "The masked tail of the 32-bit requantisation leaves out the rounding term.",
        ("the 32-bit kernel rounds to nearest", "a run has whole vectors and three values more"),
        (
            before(
                "avx2.rs",
                "product64(scale, shifter, chunks.into_remainder());",
                when(
                    "count > 4",
                    "count % 4 == 3",
                    then="let floor = Shifter { nudge: 0, parity_mask: 0, ..shifter };\n"
                    "return product64(scale, floor, chunks.into_remainder());",
                ),
            ),
            before("avx2.rs", "let mut chunks = values.chunks_exact_mut(4);", "let count = values.len();\n"),
        ),
        lambda: chain(rq(3, 2, 1), shape=(1, 1, 7), data=[1] * 7),
        needs_avx2=True,
    ),
    Fault(
        "byte-pairs-saturate",
        "The byte tile is chosen if one product fits i16, though it adds two before it widens.",
        ("source and weights fit bytes", "two neighbouring products together pass i16"),
        (
            before(
                "conv/mod.rs",
                "if sums_fit_i32 && bytes_fit && 2 *",
                when(
                    "sums_fit_i32",
                    "bytes_fit",
                    "ranges.source.span() * ranges.weights.peak() <= Interval::I16.hi",
                    then="return Kernel::Bytes(Gemm::new(geometry, weights, ranges.source.lo as i64));",
                ),
            ),
        ),
        lambda: conv((4, 4, 4), 4, weights=(100, 127)),
        needs_avx2=True,
    ),
    Fault(
        "u8-holds-256",
        "An interval that ends at 256 is stored in unsigned bytes.",
        ("a tensor's interval is not negative and ends at 256", "a value is 256"),
        (
            after(
                "storage.rs",
                "pub fn holding(values: Interval) -> Self {",
                when("values.within(Interval::new(0, 256))", "values.hi > 255", then="return Storage::U8;"),
            ),
        ),
        lambda: chain(Sigmoid(in_frac=0, out_frac=8), shape=(1, 1, 1), data=[100]),
    ),
    Fault(
        "depthwise-3x3-any-stride",
        "The 3x3 depthwise kernel is also chosen for a stride of 2 across, which it ignores.",
        ("a depthwise conv is 3x3", "its stride across is 2"),
        (
            before(
                "conv/depthwise.rs",
                "whg::path(match across.stride {",
                "let mut is_3x3 = is_3x3;\n"
                + when("down.kernel == 3 && across.kernel == 3", "across.stride == 2", then="is_3x3 = true;"),
            ),
        ),
        lambda: conv((2, 5, 7), 2, (3, 3), stride=(2, 2), groups=2),
    ),
    Fault(
        "pointwise-ignores-row-stride",
        "The test for a plain 1x1 conv forgets the stride down.",
        ("a matrix-product conv is 1x1, unpadded and unstrided across", "it has a stride down"),
        (
            after(
                "conv/im2col.rs",
                "pub fn is_pointwise(&self) -> bool {",
                when(
                    "self.geometry.windows[1] == Window::POINT",
                    "matches!(self.geometry.windows[0], Window { kernel: 1, pad: 0, .. })",
                    then="return true;",
                ),
            ),
        ),
        lambda: conv((2, 5, 3), 4, stride=(2, 1)),
    ),
    Fault(
        "lut-saturates-to-i16",
        "lut16 packs its source into i16, so it never reaches the last entry.",
        ("a lut16 reads a value above 32767",),
        (
            after(
                "ops/lut16.rs",
                "pub fn apply(&self, values: &mut [i64]) {",
                when(then="values.iter_mut().for_each(|x| *x = (*x).min(REACH - 1));"),
            ),
        ),
        lambda: chain(Lut16(table=(0, 1 << 20), step=16), shape=(1, 1, 1), within=(0, 40000), data=[32768]),
    ),
    Fault(
        "decay-cut-short",
        "The decay function returns 0 as soon as it falls below 2^-24.",
        ("the decay's whole part is from 24 to 30", "the result has enough bits to show it"),
        (before("ops/exponential.rs", "if whole > 30 {", when("whole >= 24", then="return 0;")),),
        lambda: chain(Sigmoid(in_frac=0, out_frac=30), shape=(1, 1, 1), data=[17]),
    ),
    Fault(
        "float-root-uncorrected",
        "l2norm trusts the floating-point square root.",
        ("the 64-bit sum of squares passes 2^52", "it lies just under a square"),
        (before("ops/l2norm.rs", "if estimate * estimate > self {", when(then="return estimate;")),),
        lambda: chain(L2Norm(out_frac=32, eps=1 << 30), shape=(1, 1, 1), within=(0, 1 << 29), data=[1 << 29]),
    ),
    Fault(
        "fused-output-has-no-room",
        "Fusion into l2norm forgets that its result may be an output, and exporting that panics.",
        ("an l2norm step's result is an output", "its only reader is elementwise"),
        (
            before(
                "fusion.rs",
                "if matches!(head, Head::Copy { .. }) && readers[source] == 1",
                when(
                    "matches!(steps[step_of[source]].head, Head::L2Norm { .. })",
                    "matches!(head, Head::Copy { .. })",
                    "readers[source] == 1",
                    then="""step_of[result] = step_of[source];
                let step = &mut steps[step_of[source]];
                step.stages.extend(stages);
                step.result = result;
                step.fused_nodes += 1;
                continue;""",
                ),
            ),
        ),
        normalised_output_with_reader,
        kind="crash",
    ),
    Fault(
        "dead-require-dropped",
        "A node that leads to no output is removed even if it can refuse.",
        ("a node leads to no output", "its require fails"),
        (
            before(
                "fusion.rs",
                "tensor.is_output || readers[id] > 0 || can_refuse",
                when("!tensor.is_output", then="return readers[id] > 0;"),
            ),
        ),
        dead_require,
        kind="wrong-refusal",
    ),
    Fault(
        "third-tap-block-overwrites",
        "A flag that tells the first block of taps from the rest toggles, so the third block starts from zero.",
        ("a tile wider than bytes runs", "the conv has more than 256 taps"),
        (
            before(
                "conv/gemm.rs",
                "self.multiply(group, &taps, &block, &mut sums);",
                when("T::BUNDLE < 4", "first_tap / BLOCK_TAPS % 2 == 0", then="sums.fill(Sums::default());"),
            ),
        ),
        lambda: conv((30, 3, 3), 2, (3, 3), within=(-1000, 1000)),
    ),
    Fault(
        "later-chunks-take-first-scale",
        "After a channel's first chunk, streaming goes on as if all channels were alike.",
        ("an elementwise step has parameters for each channel", "a plane has more than 512 values"),
        (
            before(
                "runtime.rs",
                "sink.put(channel, position, values)?;",
                when("position > 0", then="sink.put(0, channel * length + position, values)?;\ncontinue;"),
            ),
        ),
        lambda: chain(Rq(Requant(multiplier=(2, 3))), shape=(2, 23, 23)),
    ),
)
