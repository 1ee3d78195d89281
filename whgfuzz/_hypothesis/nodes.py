"""Examples of one node, for testing a kernel that knows nothing of graphs."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.typing import ArrayLike, NDArray

from whgfuzz_oracle.arrays import preview, to_array
from whgfuzz_oracle.integers import I64, hull, within
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops import Conv, Requant
from whgfuzz_oracle.requant import BLOCK_PARAMETERS
from whgfuzz_oracle.values import OK, Answer
from whgfuzz_strategies.choices import Choices, SeededChoices
from whgfuzz_strategies.families import RANDOM
from whgfuzz_strategies.own.sample import Own, Sample
from whgfuzz_strategies.single.nodes import extreme_case
from whgfuzz_strategies.single.pins import (
    BLOCK_PARTS,
    MOST_VALUES,
    PAIRS,
    SIZES,
    Pins,
    array_names,
    block_names,
    pinnable,
    span_of,
)

from .._core.differences import first_difference
from .._core.errors import InputError
from .._core.explain import arithmetic
from .._core.scope import Scope, check_names
from .._core.tensors import exact_tensor
from .._core.trial import Trial
from .examples import MOST_ATTEMPTS, Source, draw_trial, vector_from

_SOURCE = "source"
_CONV_SIZES, _MOST_SIZE = ("out_channels", "groups", *PAIRS), 4096


class NodeExample:
    """One node with its inputs and its result. Its fields, and those of its only block, are attributes too."""

    def __init__(self, trial: Trial) -> None:
        self.vector = vector_from(trial)
        graph, (decode,), (result,) = trial.solution.graph, self.vector.decodes, self.vector.expected
        assert graph is not None and not isinstance(result, str)
        self._solution = trial.solution
        self.op: Operator = graph.nodes[0].op
        self.inputs: list[NDArray[np.int64]] = [to_array(tensor).copy() for tensor in decode.inputs]
        self.x = self.inputs[0]
        self.scalars = list(decode.scalars)
        self.expected: NDArray[np.int64] = to_array(result[0]).copy()

    def __getattr__(self, name: str) -> Any:
        op = vars(self).get("op")
        blocks = list(op.blocks().values()) if op else []
        if op and name in op.__struct_fields__:
            value = getattr(op, name)
        elif len(blocks) == 1 and name in BLOCK_PARTS:
            value = getattr(blocks[0], name)
        else:
            raise AttributeError(f"the node has no {name}")
        if not isinstance(value, tuple) or (isinstance(op, Conv) and name in PAIRS):
            return value
        array = np.array(value, np.int64 if not value or within(hull(value), I64) else np.uint64)
        return array.reshape(op.out_channels, -1, *op.kernel) if isinstance(op, Conv) and name == "weights" else array

    def assert_equal(self, actual: ArrayLike) -> None:
        """Raises AssertionError with the first wrong element and its arithmetic."""
        __tracebackhide__ = True
        found = first_difference(self._solution.answer, Answer(OK, None, ((exact_tensor(actual),),)))
        if found:
            steps = [] if found.element is None else arithmetic(self._solution, 0, 0, (found.element,))[1:]
            raise AssertionError("\n".join([found.detail.removeprefix("decode 0, output 0").lstrip(",: "), *steps]))

    def __repr__(self) -> str:
        inputs = [f"x {list(one.shape)} {preview(one.data)}" for one in self.vector.decodes[0].inputs]
        scalars = [f"scalars {self.scalars}"] if self.scalars else []
        return f"<{self.op.name}: {'; '.join([*self.op.describe(), *inputs, *scalars])}>"


class _NodeSource(Source):
    def __init__(self, scope: Scope, pins: Pins) -> None:
        super().__init__(scope)
        self._pins, self._space, (self._name,) = pins, scope.space(), scope.ops

    def fresh(self, c: Choices) -> Trial | None:
        cases = (extreme_case(c, self._space, self._name, self._pins) for _ in range(MOST_ATTEMPTS))
        return next(filter(None, (self.admit(case, RANDOM.name) for case in cases)), None)

    def allows(self, trial: Trial) -> bool:
        model = trial.solution.model
        if model is None or trial.solution.decode_refusals != (None,):
            return False
        (node,), (decode,) = model.graph.nodes, trial.case.decodes
        spans = tuple([model.bounds.intervals[source] for source in node.sources])
        shapes = tuple([model.shapes(decode)[source] for source in node.sources])
        return self._pins.are_met_by(Sample(Own(self.scope.spec, self._name), node.op, spans, shapes, 0))


def _flattened(kind: type[Operator], given: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """A block's parts are named `block.part`."""
    blocks = block_names(kind)
    for name, value in given.items():
        if name in blocks and isinstance(value, Requant):
            yield from ((f"{name}.{part}", getattr(value, part)) for part in BLOCK_PARTS)
        elif name in blocks and isinstance(value, Mapping):
            yield from ((f"{name}.{part}", pin) for part, pin in value.items())
        elif name in blocks and not isinstance(value, st.SearchStrategy):
            raise InputError(f"{name} must be a Requant, a dict of some of its fields, or a strategy for either")
        elif len(blocks) == 1 and name in BLOCK_PARTS and name not in kind.__struct_fields__:
            yield f"{blocks[0]}.{name}", value
        else:
            yield name, value


def _plain(name: str, value: Any, may_be_an_array: bool) -> Any:
    if isinstance(value, range) and (value.step != 1 or value.start >= value.stop):
        raise InputError(f"{name}: a range must have a step of 1 and not be empty")
    if isinstance(value, range) or (value is None and name.endswith((".multiplier", ".pre", ".post"))):
        return value
    try:
        tensor = exact_tensor(value)
    except TypeError:
        raise InputError(f"{name} must be an integer, a range or an array of integers, not {value!r}") from None
    if tensor.shape and not may_be_an_array:
        raise InputError(f"{name} must be an integer or a range")
    return tensor.data if tensor.shape else operator.index(value)


def _pins_from(kind: type[Operator], given: Mapping[str, Any], per_channel: bool) -> Pins:
    lists = [f"{block}.{part}" for block in block_names(kind) for part in BLOCK_PARAMETERS]
    lists += [*array_names(kind), *(PAIRS if kind is Conv else ()), _SOURCE]
    values = {name: _plain(name, value, name in lists) for name, value in _flattened(kind, given)}
    source = values.pop(_SOURCE, None)
    if source is not None and not (isinstance(source, range) and within(span_of(source), I64)):
        raise InputError("source must be a range within i64, such as range(-128, 128)")
    for name in values.keys() & {*SIZES, *(_CONV_SIZES if kind is Conv else ())}:
        pin, least = values[name], 0 if name == "pad" else 1
        sizes = span_of(pin) if isinstance(pin, range) else pin if name in PAIRS and isinstance(pin, tuple) else [pin]
        if not all(isinstance(size, int) and least <= size <= _MOST_SIZE for size in sizes):
            raise InputError(f"{name} must be from {least} to {_MOST_SIZE}")
    if kind is Conv and isinstance(values.get("weights"), tuple) and len(shape := np.shape(given["weights"])) == 4:
        values = {"out_channels": shape[0], "kernel": shape[2:]} | values
    for name, value in list(values.items()):
        if "." in name and isinstance(value, tuple):
            values.setdefault("out_channels" if kind is Conv else "in_channels", len(value))
    return Pins(values, None if source is None else span_of(source), per_channel)


def node_examples(scope: Scope, given: Mapping[str, Any], per_channel: bool) -> st.SearchStrategy[NodeExample]:
    """Raises InputError for a field that the operator lacks, or for values that no node can have."""
    kind = scope.spec.kinds[scope.ops[0]]
    flat, blocks = dict(_flattened(kind, given)), block_names(kind)
    known = [*pinnable(kind), _SOURCE, *blocks]
    shown = {name: name.partition(".")[2] or name if len(blocks) == 1 else name for name in (*flat, *known)}
    check_names(f"field of {kind.name}", [shown[name] for name in flat], [shown[name] for name in known])
    drawn = {name: value for name, value in flat.items() if isinstance(value, st.SearchStrategy)}
    fixed = {name: value for name, value in flat.items() if name not in drawn}
    source = _NodeSource(scope, _pins_from(kind, fixed, per_channel))
    if source.fresh(SeededChoices(0)) is None:
        names = ", ".join(shown[name] for name in fixed)
        raise InputError(f"no valid {kind.name} node of up to {MOST_VALUES:,} values was found with these: {names}")

    @st.composite
    def nodes(draw: st.DrawFn) -> NodeExample:
        values = {name: draw(strategy) for name, strategy in drawn.items()}
        pinned = _NodeSource(scope, _pins_from(kind, fixed | values, per_channel)) if values else source
        return NodeExample(draw_trial(pinned))

    return nodes()
