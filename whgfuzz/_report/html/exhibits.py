"""One failing vector and its reply, reduced to what its card shows."""

from __future__ import annotations

import json
from itertools import islice, zip_longest

import msgspec
from msgspec import Struct

from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.solve import Solution, solve
from whgfuzz_oracle.spec import BUILT_IN, Spec
from whgfuzz_oracle.translation import as_built_in
from whgfuzz_oracle.values import OK, Answer, Case, Result

from ..._core.text import plural
from ..._core.vector import Vector
from ..._files import fields
from ..._files.findings import Exhibit
from ..._targets.verdicts import read_reply
from .drawing import Drawing, draw
from .grids import Comparison, Grid, compare, grid_of, number_text

_MOST_DECODES, _MOST_TENSORS, _MOST_SCALARS = 2, 3, 8
_MOST_DUMPED, _DUMP_ROW = 512, 16
_MOST_LINE_BYTES = 8192
_NO_REPLY = "no valid reply"


class Fact(Struct):
    """One part of the answer in words, from both sides."""

    name: str
    expected: str
    actual: str

    @property
    def differs(self) -> bool:
        return self.expected != self.actual


class DecodeView(Struct, kw_only=True):
    index: int
    scalars: str
    inputs: list[Grid]
    input_count: int
    # None when both sides have as many outputs.
    result: Fact | None
    reason: str
    outputs: dict[int, Comparison]
    outputs_left_out: int


class ExhibitView(Struct, kw_only=True):
    """`line` is the vector as a file holds it, or empty if that is long."""

    graph_bytes: int
    drawing: Drawing | None
    dump: str
    refusal: str
    facts: list[Fact]
    decodes: list[DecodeView]
    decode_count: int
    differing_decodes: int
    line: str


def _dump(data: bytes) -> str:
    starts = range(0, min(len(data), _MOST_DUMPED), _DUMP_ROW)
    rows = [f"{start:4}  {data[start : start + _DUMP_ROW].hex(' ', -4)}" for start in starts]
    if len(data) > _MOST_DUMPED:
        rows.append(f"      and {len(data) - _MOST_DUMPED:,} more")
    return "\n".join(rows)


def _load_facts(vector: Vector, actual: Answer | None) -> list[Fact]:
    facts = [Fact("load", vector.load, actual.load if actual else _NO_REPLY)]
    if actual and actual.profiles is not None and vector.load == actual.load == OK:
        facts.append(Fact("profiles", ", ".join(vector.profiles), ", ".join(actual.profiles) or "none"))
    return [fact for fact in facts if fact.differs]


def _result_text(result: Result) -> str:
    return f"refused: {result}" if isinstance(result, str) else plural(len(result), "output")


def _wrong_outputs(expected: Result, actual: Result | None) -> list[int]:
    if actual is None or isinstance(expected, str) or isinstance(actual, str):
        return []
    return [index for index, (want, have) in enumerate(zip_longest(expected, actual)) if want != have]


def _geometry_reason(vector: Vector, index: int, loaded: Solution) -> str:
    if loaded.model and isinstance(vector.expected[index], str):
        try:
            loaded.model.shapes(vector.decodes[index])
        except Refusal as refusal:
            return str(refusal)
    return ""


def _decode_view(vector: Vector, index: int, actual: Result | None, loaded: Solution) -> DecodeView:
    decode, expected = vector.decodes[index], vector.expected[index]
    pairs = list(zip_longest(*[result if isinstance(result, tuple) else () for result in (expected, actual)]))
    chosen = (_wrong_outputs(expected, actual) or range(len(pairs)))[:_MOST_TENSORS]
    result = Fact("result", _result_text(expected), "none" if actual is None else _result_text(actual))
    scalars = list(map(number_text, decode.scalars[:_MOST_SCALARS]))
    if len(decode.scalars) > _MOST_SCALARS:
        scalars.append("\u2026")
    outputs = {output: compare(*pairs[output]) for output in chosen}
    # An input of a wrong output's shape is most telling at the same place.
    focuses = {pairs[output][0].shape: both.focus for output, both in reversed(outputs.items()) if both.differing}
    return DecodeView(
        index=index,
        scalars=", ".join(scalars),
        inputs=[grid_of(tensor, focus=focuses.get(tensor.shape, 0)) for tensor in decode.inputs[:_MOST_TENSORS]],
        input_count=len(decode.inputs),
        result=result if isinstance(expected, str) or (actual is not None and result.differs) else None,
        reason=_geometry_reason(vector, index, loaded),
        outputs=outputs,
        outputs_left_out=len(pairs) - len(chosen),
    )


def _loaded(graph: bytes, spec: Spec) -> Solution:
    """Without the spec's code, a graph with its operators can only be shown as bytes."""
    if spec.has_code:
        return solve(Case(graph), spec=spec)
    built_in = as_built_in(graph, spec)
    return Solution(Case(graph)) if built_in is None else solve(Case(built_in))


def view_of(exhibit: Exhibit, spec: Spec = BUILT_IN) -> ExhibitView | None:
    """None if the exhibit cannot be read, as when a finding.json has been edited."""
    line = msgspec.json.encode(exhibit.vector)
    try:
        vector = fields.vector(line)
        actual = None
        if exhibit.actual is not None:
            actual = read_reply(msgspec.json.encode(exhibit.actual | {"id": ""}), "", len(vector.decodes))
    except fields.FieldError:
        return None
    loaded = _loaded(vector.graph, spec)
    replies = dict(enumerate(actual.results)) if actual else {}
    differing = [index for index, reply in replies.items() if reply != vector.expected[index]]
    shown = list(islice(differing or range(len(vector.decodes)), _MOST_DECODES))
    drawing = None
    if graph := loaded.graph:
        outputs = {at for index in shown for at in _wrong_outputs(vector.expected[index], replies.get(index))}
        wrong = {tensor for at, tensor in enumerate(graph.outputs) if at in outputs}
        drawing = draw(graph, loaded.bounds.intervals if loaded.bounds else {}, wrong)
    return ExhibitView(
        graph_bytes=len(vector.graph),
        drawing=drawing,
        dump="" if drawing else _dump(vector.graph),
        refusal=str(loaded.load_refusal or ""),
        facts=_load_facts(vector, actual),
        decodes=[_decode_view(vector, index, replies.get(index), loaded) for index in shown],
        decode_count=len(vector.decodes),
        differing_decodes=len(differing),
        # Plain ASCII passes through `printable` unchanged, so the line can be copied.
        line=json.dumps(exhibit.vector, separators=(",", ":")) if len(line) <= _MOST_LINE_BYTES else "",
    )
