"""Passes that need no understanding of the graph: on decodes, and on raw bytes."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import cache
from itertools import product

from whgfuzz_oracle.arrays import cropped
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.layout import FIXED_BYTES, HEADER, INPUT, OUTPUT, TENSOR, WORD, outline
from whgfuzz_oracle.model import load
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case, Decode, Tensor
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.own.families import boundary_families

from .._core.differences import Difference
from .._core.trial import Trial
from .subject import descent, subranges
from .value_passes import nearer_zero

_MOST_STAND_INS = 40


def drop_decodes(trial: Trial, difference: Difference | None) -> Iterator[Case]:
    graph, decodes = trial.case.graph, trial.case.decodes
    if difference is None or difference.decode is None:
        yield Case(graph)
    elif len(decodes) > 1:
        at = difference.decode
        yield from (Case(graph, decodes[start : at + 1]) for start in (at, max(at - 1, 0), 0))
    yield from (Case(graph, decodes[run.start : run.stop]) for run in subranges(len(decodes)))
    if 2 < len(decodes) <= 8:
        yield from (Case(graph, decodes[:at] + decodes[at + 1 :]) for at in range(len(decodes)))


def _replacing(case: Case, changes: dict[tuple[int, int], Tensor]) -> Case:
    decodes = [
        Decode(tuple([changes.get((index, at), tensor) for at, tensor in enumerate(decode.inputs)]), decode.scalars)
        for index, decode in enumerate(case.decodes)
    ]
    return Case(case.graph, tuple(decodes))


def _inputs(case: Case) -> dict[tuple[int, int], Tensor]:
    return {(index, at): tensor for index, decode in enumerate(case.decodes) for at, tensor in enumerate(decode.inputs)}


def crop_extents(trial: Trial, difference: Difference | None) -> Iterator[Case]:
    """Inputs of one shape are cropped together first, since a failure may need them to stay alike."""
    case, inputs = trial.case, _inputs(trial.case)
    alike = [[key for key in inputs if inputs[key].shape == shape] for shape in {t.shape: 0 for t in inputs.values()}]
    # While a graph that we understand accepts the decodes, its channels stay.
    first_axis = 1 if trial.solution.model is not None and not any(trial.solution.decode_refusals) else 0
    for keys in [keys for keys in alike if len(keys) > 1] + [[key] for key in list(inputs)[:8]]:
        shape = inputs[keys[0]].shape
        for axis in range(first_axis, min(len(shape), 5)):
            for run in subranges(shape[axis]):
                yield _replacing(case, {key: cropped(inputs[key], axis, run) for key in keys})
    if len(case.decodes) > 1:
        # Shapes that differ keep differing the same way when each extent is replaced by its rank among them.
        ranks = {
            extent: rank for rank, extent in enumerate(sorted({e for t in inputs.values() for e in t.shape[1:]}), 1)
        }
        ranked = dict(inputs)
        for key, axis in product(inputs, (1, 2)):
            if len(inputs[key].shape) == 3 and 0 not in ranks:
                ranked[key] = cropped(ranked[key], axis, range(ranks[inputs[key].shape[axis]]))
        yield _replacing(case, ranked)
    for index, decode in enumerate(case.decodes):
        for scalars in ((), (0,)) if decode.scalars else ():
            yield Case(case.graph, (*case.decodes[:index], Decode(decode.inputs, scalars), *case.decodes[index + 1 :]))


def lower_inputs(trial: Trial, difference: Difference | None) -> Iterator[Case]:
    for key, tensor in _inputs(trial.case).items():
        data = tensor.data
        options = [(0,) * len(data), *[tuple([value >> bits for value in data]) for bits in (32, 8, 1)]]
        for piece in descent(len(data))[:5]:
            options += [
                (*data[:at], *[0] * len(data[at : at + piece]), *data[at + piece :])
                for at in range(0, len(data), piece)
            ]
        if len(data) <= 8:
            options += [
                (*data[:at], less, *data[at + 1 :]) for at in range(len(data)) for less in nearer_zero(data[at])
            ]
        yield from (_replacing(trial.case, {key: Tensor(tensor.shape, option)}) for option in options)


@cache
def _small_malformed_graphs(spec: Spec) -> dict[str, list[bytes]]:
    found: dict[str, list[bytes]] = {}
    for family in "malformed", "truncated":
        for plan in boundary_families(spec)[family].plans:
            for case in plan.build(SeededChoices(0)):
                try:
                    load(case.graph, spec)
                except Refusal as refusal:
                    found.setdefault(refusal.condition, []).append(case.graph)
    return {
        condition: sorted(set(graphs), key=lambda graph: (len(graph), graph)) for condition, graphs in found.items()
    }


def use_a_small_graph_with_the_same_fault(trial: Trial, difference: Difference | None) -> Iterator[Case]:
    if refusal := trial.solution.load_refusal:
        spec = trial.solution.spec
        graphs = _small_malformed_graphs(spec).get(refusal.condition, [])
        own = set(outline(trial.case.graph, spec).operators)
        alike = [graph for graph in graphs if set(outline(graph, spec).operators) <= own]
        yield from map(Case, graphs[:_MOST_STAND_INS] + alike[:_MOST_STAND_INS])


def _has_one_known_flaw(trial: Trial) -> bool:
    """Zeroing more of such a graph can add a second flaw, and the repro then needs two bugs."""
    refusal = trial.solution.load_refusal
    small = _small_malformed_graphs(trial.solution.spec).get(refusal.condition, []) if refusal else []
    return trial.case.graph in small


def _adjusted(data: bytes, offset: int, code: str, change: int) -> bytes:
    layout = struct.Struct(code)
    value = max(layout.unpack_from(data, offset)[0] + change, 0)
    return data[:offset] + layout.pack(value) + data[offset + layout.size :]


def _without_records(data: bytes, spec: Spec) -> Iterator[bytes]:
    """One record less, with the header's count to match."""
    at = outline(data, spec)
    sizes = [payload.stop - start for start, payload in zip(at.nodes, at.payloads)]
    kinds = (
        (12, "<I", list(zip(at.nodes, sizes))),
        (18, "<H", [(start, OUTPUT.size) for start in at.outputs]),
        (8, "<I", [(start, TENSOR.size) for start in at.tensors]),
        (16, "<H", [(start, INPUT.size) for start in at.inputs]),
    )
    for offset, code, records in kinds:
        for start, size in records[::-1][:16] if len(records) > 1 else ():
            yield _adjusted(data[:start] + data[start + size :], offset, code, -1)
    for payload in at.payloads[:16]:
        end = min(payload.stop, len(data))
        for cut in descent(2 * max(end - payload.start, 0)):
            yield _adjusted(data[: end - cut] + data[end:], payload.start - WORD.size, "<I", -cut)


def remove_bytes(trial: Trial, difference: Difference | None) -> Iterator[Case]:
    data, spec = trial.case.graph, trial.solution.spec
    yield from map(Case, _without_records(data, spec))
    if (payloads := outline(data, spec).payloads) and len(data) > payloads[-1].start:
        yield Case(data[: payloads[-1].start - WORD.size] + bytes(WORD.size))
    yield from (Case(data[: len(data) - cut]) for cut in descent(2 * len(data)))
    for size in descent(len(data))[:4]:
        yield from (Case(data[:start] + data[start + size :]) for start in range(HEADER.size, len(data), size))


def zero_bytes(trial: Trial, difference: Difference | None) -> Iterator[Case]:
    if _has_one_known_flaw(trial):
        return
    data = trial.case.graph
    for size in descent(2 * max(len(data) - FIXED_BYTES, 0))[:4]:
        for start in range(FIXED_BYTES, len(data), size):
            yield Case(data[:start] + bytes(len(data[start : start + size])) + data[start + size :])
