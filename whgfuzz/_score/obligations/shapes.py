"""Load step 7 and each cause of geometry_mismatch, alone, beside the shapes that just pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from whgfuzz_oracle.bounds import analyse
from whgfuzz_oracle.graph import Graph, Require
from whgfuzz_oracle.integers import hull, within
from whgfuzz_oracle.ops import Conv
from whgfuzz_oracle.shapes import AXES, Misfit, carry_extents
from whgfuzz_oracle.values import GEOMETRY_MISMATCH, Decode

from .evidence import Evidence
from .registry import GRAPH, oblige

_REFUSALS = {
    "scalars": "scalars is not empty",
    "inputs-few": "it has too few inputs",
    "inputs-many": "it has too many inputs",
    "rank-low": "an input's rank is below 3",
    "rank-high": "an input's rank is above 3",
    "channels-few": "an input has too few channels",
    "channels-many": "an input has too many channels",
    **{f"zero-{axis}": f"an input's {axis} is 0" for axis in AXES},
    **{f"{axis}-past-declared": f"an input's {axis} is one above the declared" for axis in AXES},
    "max-elements-past": "a tensor has one element more than max_elements",
}
for _case, _sentence in _REFUSALS.items():
    oblige(GRAPH, "shape", _case, f"a decode is refused only because {_sentence}")
for _axis in AXES:
    oblige(GRAPH, "shape", f"{_axis}-at-declared", f"a decode runs at the declared {_axis}")
    oblige(GRAPH, "shape", f"{_axis}-below-declared", f"a decode runs below the declared {_axis}")
oblige(GRAPH, "shape", "max-elements-at", "a decode runs with a tensor of exactly max_elements")
oblige(GRAPH, "shape", "before-values", "a decode has a wrong shape and an input value outside a require")
oblige("conv", "shape", "max-elements-result", "a decode is refused only because a result passes max_elements")
for _group, _subject, _passes in ("shape", "a decode", "runs"), ("declared", "a graph with declared extents", "loads"):
    _refused = f"{_subject} is refused only because"
    for _axis in AXES:
        oblige("conv", _group, f"{_axis}-fits", f"{_subject} {_passes} where a kernel's {_axis} fits exactly")
        oblige("conv", _group, f"{_axis}-misfits", f"{_refused} a kernel's {_axis} is one too large")
    oblige("conv", _group, "misfit-within-stride", f"{_refused} a kernel misfits by less than its stride")
    oblige("conv", _group, "misfit-inner", f"{_refused} a kernel does not fit another node's result")


def _find_misfit(evidence: Evidence, group: str, graph: Graph, misfits: Sequence[Misfit]) -> None:
    if len({misfit.node for misfit in misfits}) > 1:
        return
    if len(misfits) == 1 and misfits[0].shortfall == 1:
        evidence.meet(f"conv/{group}/{AXES[misfits[0].axis]}-misfits")
    if all(misfit.shortfall < misfit.stride for misfit in misfits):
        evidence.meet(f"conv/{group}/misfit-within-stride")
    if all(graph.nodes[misfits[0].node].source != entry.tensor for entry in graph.inputs):
        evidence.meet(f"conv/{group}/misfit-inner")


def _find_exact_fits(evidence: Evidence, group: str, graph: Graph, extents: Sequence[Sequence[int]]) -> None:
    for node in graph.nodes:
        if isinstance(node.op, Conv):
            for axis, extent in enumerate(extents[node.source]):
                if extent and node.op.kernel[axis] > 1 and node.op.slack(axis, extent)[0] == 0:
                    evidence.meet(f"conv/{group}/{AXES[axis]}-fits")


def _argument_flaws(graph: Graph, decode: Decode) -> Iterator[str]:
    if decode.scalars:
        yield "scalars"
    if len(decode.inputs) != len(graph.inputs):
        yield "inputs-few" if len(decode.inputs) < len(graph.inputs) else "inputs-many"
    for entry, tensor in zip(graph.inputs, decode.inputs):
        shape, channels = tensor.shape, graph.tensors[entry.tensor].channels
        if len(shape) != 3:
            yield "rank-low" if len(shape) < 3 else "rank-high"
            continue
        if shape[0] != channels:
            yield "channels-few" if shape[0] < channels else "channels-many"
        for axis, extent, most in zip(AXES, shape[1:], (entry.max_h, entry.max_w)):
            if not extent:
                yield f"zero-{axis}"
            elif 0 < most < extent:
                yield f"{axis}-past-declared" if extent == most + 1 else "far-past-declared"


def _has_stray_input(graph: Graph, decode: Decode) -> bool:
    checks = [graph.tensors[entry.tensor].check for entry in graph.inputs]
    return any(
        isinstance(check, Require) and tensor.data and not within(hull(tensor.data), check.span)
        for check, tensor in zip(checks, decode.inputs)
    )


def _find_in_decode(evidence: Evidence, graph: Graph, decode: Decode, refused: bool) -> None:
    if refused and _has_stray_input(graph, decode):
        evidence.meet("graph/shape/before-values")
    flaws = list(_argument_flaws(graph, decode))
    extents, misfits = carry_extents(graph, [t.shape[1:] if len(t.shape) == 3 else (0, 0) for t in decode.inputs])
    sizes = [tensor.channels * prod(pair) for tensor, pair in zip(graph.tensors, extents)]
    excess = max(sizes) - graph.max_elements
    if len(flaws) + bool(misfits) + (excess > 0) > 1:
        return
    if flaws:
        evidence.meet(f"graph/shape/{flaws[0]}")
    elif misfits:
        _find_misfit(evidence, "shape", graph, misfits)
    elif excess > 0:
        if excess == 1:
            evidence.meet("graph/shape/max-elements-past")
        if all(sizes[entry.tensor] <= graph.max_elements for entry in graph.inputs):
            evidence.meet("conv/shape/max-elements-result")
    else:
        if excess == 0:
            evidence.meet("graph/shape/max-elements-at")
        _find_exact_fits(evidence, "shape", graph, extents)
        for entry in graph.inputs:
            for axis, extent, most in zip(AXES, extents[entry.tensor], (entry.max_h, entry.max_w)):
                if most:
                    evidence.meet(f"graph/shape/{axis}-{'at' if extent == most else 'below'}-declared")


def find(evidence: Evidence) -> None:
    solution = evidence.solution
    graph, refusal = solution.graph, solution.load_refusal
    if graph is None or (refusal and refusal.step != 7):
        return
    extents, misfits = carry_extents(graph, [(entry.max_h, entry.max_w) for entry in graph.inputs])
    if refusal:
        if not analyse(graph).overflows:
            _find_misfit(evidence, "declared", graph, misfits)
        return
    _find_exact_fits(evidence, "declared", graph, extents)
    for decode, result in zip(solution.case.decodes, solution.answer.results):
        _find_in_decode(evidence, graph, decode, result == GEOMETRY_MISMATCH)
