"""Features that select a code path only when they come together."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from whgfuzz_oracle.graph import Clamp
from whgfuzz_oracle.integers import I32, Span, magnitude
from whgfuzz_oracle.ops import Conv, Requant
from whgfuzz_oracle.values import Case, one_input

from ..choices import Choices
from ..equivalences import identity
from ..numbers import I8, I16, U8, U16, nonzero
from .covering import covering
from .family import Family
from .parts import ROUNDINGS, SCALING, case_of, on_values, one_node

COMBINATIONS = Family(
    "combination", "Catches a path that is wrong only for one mix of ranges, window, groups and requantisation."
)

_KINDS = ("tensor", "channel")


@COMBINATIONS.over(SCALING, ROUNDINGS, (None, "pre", "post"), (None, *_KINDS), _KINDS)
def block_layout(
    c: Choices, name: str, rounding: int, bias: str | None, multiplier_kind: str | None, shift_kind: str
) -> Case:
    """Every channel meets a tie of each sign and parity, because odd multipliers leave ties where they are."""
    shifts = (1, 3, 2) if shift_kind == "channel" else (2, 2, 2)
    multipliers = tuple([sign * (2 * c.integer(low, low + 9) + 1) for sign, low in ((1, 1), (-1, 11), (1, 21))])
    biases = (2 * c.integer(0, 9) + 1, -2 * c.integer(0, 9) - 1, 2 * c.integer(11, 19))
    # The rounding mode also picks which field is stored in 8 bytes, so each layout meets both widths.
    requant = Requant(
        multiplier={None: None, "tensor": multipliers[bias == "pre"], "channel": multipliers}[multiplier_kind],
        shift=shifts if shift_kind == "channel" else shifts[0],
        rounding=rounding,
        pre=biases if bias == "pre" else None,
        post=biases if bias == "post" else None,
        multiplier_bytes=8 if multiplier_kind and rounding == (name == "rq") else None,
        bias_bytes=8 if bias and rounding == 1 + (name == "rq") else None,
    )
    channels = [
        [total - offset for total in (*[odd << shift - 1 for odd in (1, 3, -1, -3)], c.integer(-99, 99))]
        for shift, offset in zip(shifts, requant.pre or (0, 0, 0))
    ]
    return on_values(identity(name, 3, requant), *channels, span=I8)


def scaled_to(c: Choices, conv: Conv, span: Span, style: str, bits: int) -> Requant:
    """A block in one of the styles that exporters write, which brings the conv's largest result to `bits` bits."""
    count = conv.out_channels
    largest = max(map(magnitude, conv.accumulator_spans(conv.seen_span(span))))
    shift = max(largest.bit_length() - bits, 0)
    biases = tuple(c.integers(count, -99, 99))
    if style == "per-channel":
        shifts = tuple([shift + 15 + channel % 3 for channel in range(count)])
        return Requant(multiplier=tuple(c.integers(count, 1 << 14, I16[1])), shift=shifts, rounding=1, pre=biases)
    return {
        "none": Requant(),
        "shift": Requant(shift=shift + 1, rounding=2),
        "bias": Requant(pre=biases),
        "per-tensor": Requant(multiplier=c.integer(1 << 14, I16[1]), shift=shift + 15, post=biases),
    }[style]


STYLES = ("none", "shift", "bias", "per-tensor", "per-channel")

_CONV_PATHS = covering(
    3,
    ((I8, I8), (U8, I8), (I16, I8), (I16, I16), (I32, I16)),
    ((1, 1), (3, 3), (1, 3), (3, 1), (2, 2)),
    # In channels, out channels and groups.
    ((1, 2, 1), (4, 3, 1), (4, 4, 4), (4, 2, 2), (2, 4, 2)),
    # Stride and pad.
    (((1, 1), (0, 0)), ((1, 1), (1, 1)), ((2, 2), (1, 1)), ((2, 1), (0, 1)), ((1, 2), (1, 0))),
    STYLES,
    ("any", "lowest", "highest", "clamped", "unsigned"),
)


@COMBINATIONS.over(["conv"], _CONV_PATHS)
def conv_path(c: Choices, name: str, row: tuple[Any, ...]) -> Case:
    (span, weight_span), kernel, (channels, filters, groups), (stride, pad), style, values = row
    if values == "unsigned":
        span = {I8: (0, 127), I16: U16, I32: (0, I32[1])}.get(span, span)
    terms = channels // groups * kernel[0] * kernel[1]
    height, width = (max(size + step - 2 * border, 2) for size, step, border in zip(kernel, stride, pad))
    weights, data = nonzero(c, filters * terms, weight_span), nonzero(c, channels * height * (width + 1), span)
    if values in ("lowest", "highest"):
        # The last filter and all but one of its values are extreme; the rest still show a misplaced tap.
        weights[-terms:] = [weight_span[values == "highest"]] * terms
        count = len(data) // groups - 1
        data[-count:] = [max(span, key=abs)] * count
    conv = Conv(weights=tuple(weights), out_channels=filters, kernel=kernel, stride=stride, pad=pad, groups=groups)
    conv = replace(conv, requant=scaled_to(c, conv, span, style, 20))
    check = Clamp(0, magnitude(conv.stages([span], [channels])["y"]) // 4) if values == "clamped" else None
    return case_of(one_node(conv, channels, span, check), one_input((channels, height, width + 1), data))
