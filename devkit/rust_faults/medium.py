"""Bugs that need three or four conditions."""

from whgfuzz import L2Norm, Lut16, Requant, Rq

from .fault import Fault, after, before, when
from .witnesses import SHORT, chain, conv, output_before_two_convs, rq, transposed_decodes

MEDIUM = (
    Fault(
        "weight-sum-in-i16",
        "The sum of weights for the zero point's correction is kept in 16 bits.",
        ("the byte tile runs", "the source's interval does not start at 0", "a channel's weights sum past i16"),
        (
            before(
                "conv/gemm.rs",
                "corrections.push(filter.iter().copied()",
                when(
                    "zero_point != 0",
                    then="corrections.push(i64::from(filter.iter().sum::<i64>() as i16).wrapping_mul(zero_point));\n"
                    "continue;",
                ),
            ),
        ),
        lambda: conv((36, 3, 3), 1, (3, 3), within=(-8, 7), weights=(110, 127)),
    ),
    Fault(
        "group-panels-rounded-down",
        "A group's first panel is found by rounding its channel count down, not up.",
        ("a matrix-product conv has groups", "a group has over 4 result channels", "they are not a multiple of 4"),
        (
            before(
                "conv/gemm.rs",
                "let weights = &panel[ROWS * taps.start",
                "let mut panel = panel;\n"
                + when(
                    "self.geometry.fan_out > ROWS",
                    then="let first = group * (self.geometry.fan_out / ROWS);\n"
                    "panel = &self.panels[(first + index) * ROWS * self.depth..];",
                ),
            ),
        ),
        lambda: conv((4, 2, 2), 10, groups=2),
    ),
    Fault(
        "resumed-row-unstrided",
        "When a block of positions starts within a row, im2col skips the columns before it without the stride.",
        ("im2col has more than 64 positions", "a block starts within a row", "it strides across", "it pads across"),
        (
            before(
                "conv/im2col.rs",
                "let at = channel * from.plane() + y * from.width + x;",
                "let mut x = x;\n" + when("column > 0", "across.pad > 0", then="x = first_x + (first - inside.start);"),
            ),
        ),
        lambda: conv((2, 9, 19), 4, (3, 3), stride=(1, 2), pad=(1, 1)),
    ),
    Fault(
        "depthwise-border-square",
        "The depthwise kernel places a plane in its border by the smaller of the two pads.",
        ("the depthwise kernel runs", "it pads down", "it pads more across"),
        (
            before(
                "conv/depthwise.rs",
                "let row = &mut padded[(y + down.pad)",
                when(
                    "down.pad > 0",
                    "across.pad > down.pad",
                    then="""let line = &mut padded[down.pad + pitch * (y + down.pad)..][..from.width];
                source.read(from.plane() * channel + y * from.width, 1, line);
                continue;""",
                ),
            ),
        ),
        lambda: conv((2, 4, 6), 2, (3, 5), pad=(1, 2), groups=2),
    ),
    Fault(
        "plan-keyed-by-size",
        "The arena keeps the last decode's plan, shapes and all, when the sizes agree.",
        ("a decode follows another", "every tensor has as many elements as before", "a shape differs"),
        (
            before(
                "arena.rs",
                "if shapes == self.shapes {",
                when(
                    "shapes.iter().map(|shape| shape.elements()).eq(self.shapes.iter().map(|shape| shape.elements()))",
                    then='return whg::path("arena-same-plan");',
                ),
            ),
        ),
        transposed_decodes,
        kind="wrong-shape",
    ),
    Fault(
        "shifts-merged",
        "An rq that only shifts is folded into the requantisation before it, which rounds once where two are due.",
        (
            "an rq fuses straight after a requantisation that shifts and adds no bias after",
            "it only shifts",
            "both round to nearest in the same mode",
        ),
        (
            before(
                "fusion.rs",
                "let stages = stage.into_iter()",
                "let mut stage = stage;\n"
                + when(
                    "matches!(head, Head::Copy { .. })",
                    "readers[source] == 1 && !graph.tensors[source].is_output",
                    "let Some(Stage::Requant(first)) = steps[step_of[source]].stages.last_mut()",
                    "matches!(&stage, Some(Stage::Requant(second)) if first.absorb(second))",
                    then="stage = None;",
                ),
            ),
            before(
                "ops/requant.rs",
                "pub fn is_per_channel(&self)",
                """
            pub fn absorb(&mut self, next: &Requant) -> bool {
                let [Scale { pre: 0, multiplier: 1, shift: more, post: 0 }] = next.scales[..] else { return false };
                let suits = |scale: &Scale| scale.post == 0 && scale.shift > 0 && scale.shift + more <= 62;
                let merges = self.rounding == next.rounding && self.scales.iter().all(suits);
                if merges {
                    self.scales.iter_mut().for_each(|scale| scale.shift += more);
                }
                merges
            }
            """,
            ),
        ),
        lambda: chain(rq(3, 1, 1), rq(1, 1, 1), shape=(1, 4, 4)),
    ),
    Fault(
        "wide-tie-signed-remainder",
        "The 128-bit kernel breaks a tie by adding the quotient's signed remainder by 2.",
        ("the 128-bit kernel runs", "it rounds ties to even", "a product is a tie", "its floor is negative and odd"),
        (
            before(
                "ops/requant.rs",
                "*value = rounding.shift_wide(product, scale.shift)",
                when(
                    "rounding == Rounding::HalfEven",
                    "product.trailing_zeros() + 1 == scale.shift",
                    then="""let floor = product >> scale.shift;
                *value = ((floor + floor % 2) as i64).wrapping_add(scale.post);
                continue;""",
                ),
            ),
        ),
        lambda: chain(rq(1 << 60, 61, 2), shape=(1, 1, 1), data=[-5]),
    ),
    Fault(
        "product32-before-bias",
        "The 32-bit requantisation is chosen from the accumulator's interval without its bias.",
        ("accumulator and multiplier fit i32", "a bias takes a value past i32", "the value is in a whole vector"),
        (
            before(
                "ops/requant.rs",
                "self.kernel = self.kernel.max(needed);",
                when(
                    "needed == Kernel::Product64",
                    "acc.within(Interval::I32)",
                    "i32::try_from(multiplier).is_ok()",
                    then="return Some(());",
                ),
            ),
        ),
        lambda: chain(Rq(Requant(multiplier=3, shift=4, pre=((1 << 31) - 1,))), shape=(1, 2, 4)),
        needs_avx2=True,
    ),
    Fault(
        "output-freed-by-conv",
        "A conv frees its source after the last read, even if that is an output.",
        ("an output is also a source", "its last reader is a conv", "a later step's result takes its room"),
        (
            before(
                "fusion.rs",
                "let mut needed_later: Vec<bool>",
                when(
                    then="""
            for index in 0..steps.len() {
                let Head::Conv { source, .. } = steps[index].head else { continue };
                let is_last = steps[index + 1..].iter().all(|later| later.source() != Some(source));
                if graph.tensors[source].is_output && is_last {
                    steps[index].frees.push(source);
                }
            }"""
                ),
            ),
        ),
        output_before_two_convs,
    ),
    Fault(
        "lut-slope-in-i16",
        "Interpolation between 16-bit entries takes their difference in 16 bits.",
        (
            "a lut16's step is from 1 to 8",
            "two neighbours fit i16 but their difference does not",
            "a value lies between them",
        ),
        (
            before(
                "ops/lut16.rs",
                "*x = here + self.shifter.apply(",
                when(
                    "self.step <= 8",
                    "i16::try_from(here).is_ok() && i16::try_from(next).is_ok()",
                    then="*x = self.shifter.apply(i64::from((next - here) as i16) * offset) + here;\ncontinue;",
                ),
            ),
        ),
        lambda: chain(Lut16(table=(*SHORT * 128, 0), step=8), shape=(1, 2, 2), within=SHORT),
    ),
    Fault(
        "last-strip-without-eps",
        "l2norm's remainder loop starts its sums from 0 and not from eps.",
        ("an l2norm has more than 64 positions", "they are not a multiple of 64", "eps is large enough to show"),
        (
            after(
                "ops/l2norm.rs",
                "let mut squares = [W::from(self.eps); STRIP];",
                when("start > 0", "values.len() < STRIP", then="squares = [W::from(0); STRIP];"),
            ),
        ),
        lambda: chain(L2Norm(out_frac=12, eps=5000), shape=(2, 7, 10)),
    ),
    Fault(
        "strided-filter-on-stack",
        "The strided depthwise kernel copies its filter to a buffer made for 7x7, and panics on a larger one.",
        ("the depthwise kernel runs", "it strides across", "a filter has more than 49 taps"),
        (
            before(
                "conv/depthwise.rs",
                "sums.fill(0);",
                "let (mut held, mut filter) = ([0; 49], filter);\n"
                + when(
                    "across.stride > 1",
                    then="held[..filter.len()].copy_from_slice(filter);\nfilter = &held[..filter.len()];",
                ),
            ),
        ),
        lambda: conv((1, 8, 10), 1, (8, 8), stride=(2, 2)),
        kind="crash",
    ),
)
