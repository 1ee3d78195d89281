"""Random conditions on one conv, for devkit/gated.py to plant bugs behind."""

from collections.abc import Mapping
from math import prod
from random import Random

from devkit.gated import Gate, fields_at
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import GraphBuilder, Require
from whgfuzz_oracle.model import load
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.values import Case, one_input

USUAL_SIZES = {
    "in_channels": range(1, 70), "channels": range(1, 70), "height": range(1, 40), "width": range(1, 40),
    "kernel_h": range(1, 6), "kernel_w": range(1, 6), "stride_h": range(1, 4), "stride_w": range(1, 4),
    "pad_h": range(3), "pad_w": range(3), "shift": range(12), "rounding": range(3),
}  # fmt: skip
# One of each, since a threshold on one can make a threshold on the other idle.
_SIZES = ("in_channels", "terms"), ("channels",), ("in_height", "out_height"), ("in_width", "out_width")
_EXACT = "kernel_h", "kernel_w", "stride_h", "stride_w", "pad_h", "pad_w", "rounding"


def conv_case(random: Random, sizes: Mapping[str, int]) -> Case:
    kernel, pad = (sizes["kernel_h"], sizes["kernel_w"]), (sizes["pad_h"], sizes["pad_w"])
    shape = (
        sizes["in_channels"],
        max(sizes["height"], kernel[0] - 2 * pad[0]),
        max(sizes["width"], kernel[1] - 2 * pad[1]),
    )
    conv = Conv(
        weights=tuple(random.choices(range(-127, 128), k=sizes["channels"] * shape[0] * prod(kernel))),
        out_channels=sizes["channels"],
        kernel=kernel,
        stride=(sizes["stride_h"], sizes["stride_w"]),
        pad=pad,
        requant=Requant(shift=sizes["shift"], rounding=sizes["rounding"]),
    )
    builder = GraphBuilder()
    builder.node(conv, builder.input(shape[0], check=Require(-128, 127)))
    return Case(encode(builder.finish()), (one_input(shape, random.choices(range(-128, 128), k=prod(shape))),))


def fields_in(case: Case) -> dict[str, int]:
    model = load(case.graph)
    return fields_at(model.graph.nodes[0], model.bounds.intervals, model.shapes(case.decodes[0]))


def _conditions_on(random: Random, fields: Mapping[str, int]) -> list[Gate]:
    """Two to four, on different fields, that all hold for one conv."""
    gates: list[Gate] = []
    for name in random.sample([*map(random.choice, _SIZES), *_EXACT], random.randint(2, 4)):
        value, style = fields[name], random.random()
        if name in _EXACT or value < 3:
            gates.append((name, "=", value))
        elif style < 0.7:
            gates.append((name, ">=", random.randint(2, value)))
        elif style < 0.8:
            gates.append((name, "<=", value + random.randint(0, 8)))
        else:
            modulus = random.choice((2, 2, 4, 8))
            gates.append((name, "%", [modulus, value % modulus]))
    return gates


def random_gates(random: Random) -> tuple[Case, list[Gate]]:
    """With a case that meets them."""
    start = conv_case(random, {name: random.choice(values) for name, values in USUAL_SIZES.items()})
    return start, _conditions_on(random, fields_in(start))
