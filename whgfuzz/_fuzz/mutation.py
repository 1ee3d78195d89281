"""Variations on a case: other inputs, another parameter, another structure, or damaged bytes."""

from __future__ import annotations

from contextlib import suppress
from math import prod

from whgfuzz_oracle.codec import encode, parse
from whgfuzz_oracle.errors import LimitExceeded, Refusal
from whgfuzz_oracle.integers import I64, clip, hull
from whgfuzz_oracle.layout import FIXED_BYTES
from whgfuzz_oracle.model import load
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case, Decode, Limits, Tensor
from whgfuzz_strategies.choices import Choices
from whgfuzz_strategies.given_graph import random_decodes_case
from whgfuzz_strategies.inputs import any_decode, with_stray
from whgfuzz_strategies.layered.restructuring import Parent, restructured
from whgfuzz_strategies.layered.steering import Unmeetable
from whgfuzz_strategies.numbers import MACHINE_RANGES, PATTERNS, fill
from whgfuzz_strategies.rewriting import Program
from whgfuzz_strategies.space import Space

from .._shrink.slots import slots_of

_KINDS = (*["structure"] * 9, *["parameter"] * 3, *["values"] * 3, "shapes", "shapes", "bytes")


def mutated_bytes(c: Choices, data: bytes) -> bytes:
    """Mostly within the records and the start of the payload, where a change is more than another weight."""
    changed = bytearray(data or b"\0")
    for _ in range(c.pick((1, 1, 1, 2, 3))):
        at = c.integer(0, min(len(changed), FIXED_BYTES + 56 if c.chance(0.7) else len(changed)) - 1)
        kind = c.pick(("bit", "bit", "byte", "step", "word", "word", "cut", "remove", "insert"))
        if kind == "bit":
            changed[at] ^= 1 << c.integer(0, 7)
        elif kind == "byte":
            changed[at] = c.pick((0, 1, 2, 3, 4, 8, 63, 64, 127, 128, 255))
        elif kind == "step":
            changed[at] = (changed[at] + c.pick((1, -1))) % 256
        elif kind == "word":
            word = c.pick((0, 1, 255, 65536, (1 << 31) - 1, 1 << 31, (1 << 32) - 1))
            changed[at & ~3 : (at & ~3) + 4] = word.to_bytes(4, "little")
        elif kind == "cut":
            del changed[at + 1 :]
        elif kind == "remove" and len(changed) > 1:
            del changed[at]
        else:
            changed.insert(at, c.integer(0, 255))
    return bytes(changed)


def _other_tensor(c: Choices, tensor: Tensor) -> Tensor:
    """With no range to go by, values keep mostly to the one that the given data has."""
    if not tensor.data:
        return tensor
    span = hull(tensor.data)
    if c.chance(0.25):
        span = next((wider for wider in MACHINE_RANGES if wider[0] <= span[0] and span[1] <= wider[1]), I64)
    shape = tensor.shape
    if len(shape) == 3 and c.chance(0.3):
        shape = (shape[0], *[max(extent + c.integer(-2, 2), 1) for extent in shape[1:]])
    return Tensor(shape, tuple(fill(c, prod(shape), span, c.pick(PATTERNS))))


def _other_parameter(c: Choices, program: Program, spec: Spec) -> Case:
    slot = c.pick(list(slots_of(program)))
    values, at = list(slot.values), c.integer(0, len(slot.values) - 1)
    old = values[at]
    values[at] = clip(c.pick((0, old + 1, old - 1, -old, old * 2, old // 2, min(values), max(values))), I64)
    changed = slot.put(values).finish()
    return Case(encode(changed.graph, spec), changed.decodes)


def with_other_inputs(c: Choices, case: Case) -> Case:
    """For a graph that whgfuzz reads wrongly, which keeps its bytes."""
    decodes = [Decode(tuple([_other_tensor(c, t) for t in one.inputs]), one.scalars) for one in case.decodes[:4]]
    return Case(case.graph, tuple(decodes))


def _parent_in(c: Choices, case: Case, limits: Limits, spec: Spec) -> Parent:
    """Raises Refusal or LimitExceeded."""
    model = load(case.graph, spec)
    for decode in case.decodes:
        with suppress(Refusal):
            model.shapes(decode)
            return Parent(model.graph, decode)
    return Parent(model.graph, random_decodes_case(c, case.graph, limits, spec)[0].decodes[0])


def mutated(c: Choices, case: Case, other: Case, limits: Limits, space: Space) -> Case:
    """Parts of `other` may be spliced in."""
    kind, spec = c.pick(_KINDS), space.spec
    try:
        parent = _parent_in(c, case, limits, spec)
        graph = parent.graph
        if kind == "structure":
            donor = parent
            with suppress(Refusal, LimitExceeded):
                donor = _parent_in(c, other, limits, spec)
            return restructured(c, space, parent, donor)
        if kind == "parameter":
            return _other_parameter(c, Program(graph, case.decodes[:2]), spec)
        if kind == "shapes":
            return random_decodes_case(c, case.graph, limits, spec)[0]
        if kind == "values":
            decode = any_decode(c, graph, [(t.shape[0], t.shape[1], t.shape[2]) for t in parent.decode.inputs])
            return Case(case.graph, (with_stray(c, graph, decode) if c.chance(0.1) else decode,))
    except (Refusal, LimitExceeded, Unmeetable, ValueError):
        pass
    return Case(mutated_bytes(c, case.graph), case.decodes[:1])


def largest_pad(data: bytes, spec: Spec) -> int:
    try:
        nodes = parse(data, spec).nodes
    except Refusal:
        return 0
    return max([pad for node in nodes if isinstance(node.op, Conv) for pad in node.op.pad], default=0)


def has_modest_pads(mutant: Case, parent: Case, spec: Spec) -> bool:
    """One changed byte can ask a plain implementation for more memory than there is."""
    return mutant.graph == parent.graph or largest_pad(mutant.graph, spec) <= max(
        largest_pad(parent.graph, spec) + 2, 8
    )
