"""A whole target around one kernel of the user's: conv's accumulator."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from whgfuzz_oracle.arrays import Array, array_of, from_array, hull_of, to_array
from whgfuzz_oracle.errors import LimitExceeded, Refusal
from whgfuzz_oracle.integers import I64, Span, hull, within
from whgfuzz_oracle.model import LoadedGraph, checked, load
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.stages import RESULT
from whgfuzz_oracle.values import DEFAULT_LIMITS, OK, REFUSED, Answer, Case, Decode, Result, Tensor

from .._core.outcomes import UNSUPPORTED
from .._core.tensors import exact_tensor
from .serve import Answering

Accumulate: TypeAlias = Callable[..., ArrayLike]
_TYPES = np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int64


class _WrongShape(Exception):
    def __init__(self, result: Tensor) -> None:
        self.result = result


def _narrowest(values: Array, span: Span) -> NDArray[np.integer[Any]]:
    kind = next(kind for kind in _TYPES if within(span, (int(np.iinfo(kind).min), int(np.iinfo(kind).max))))
    return values.astype(kind)


def _whole_numbers(result: ArrayLike) -> Array:
    """Raises TypeError where a conversion would round or wrap."""
    array = np.asarray(result)
    if array.dtype.kind == "f" and np.all(np.isfinite(array) & (array == np.rint(array))):
        array = np.frompyfunc(int, 1, 1)(array) if np.abs(array).max(initial=0) >= 2.0**62 else array.astype(np.int64)
    if array.dtype.kind in "iu" and array.dtype != np.uint64:
        return array.astype(np.int64)
    tensor = exact_tensor(array)
    if tensor.data and not within(hull(tensor.data), I64):
        raise TypeError("the accumulator holds a value outside i64")
    return to_array(tensor)


def _conv(accumulate: Accumulate, conv: Conv, source: Array, span: Span) -> Array:
    weights = array_of(conv.weights).reshape(conv.out_channels, -1, *conv.kernel)
    arguments = _narrowest(source, conv.seen_span(span)), _narrowest(weights, hull(hull_of(conv.weights)))
    acc = _whole_numbers(accumulate(*arguments, stride=conv.stride, pad=conv.pad, groups=conv.groups))
    if acc.shape != conv.result_shape([source.shape]):
        raise _WrongShape(from_array(acc))
    lows, highs = acc.min(axis=(1, 2)).tolist(), acc.max(axis=(1, 2)).tolist()
    # A wrong accumulator can lie outside the bounds, on which the choice of arithmetic rests.
    actual = conv.requant.stages_for(list(zip(lows, highs)))
    if all(within(actual[name], I64) for name in ("acc+pre", "q", RESULT)):
        return conv.requant.apply_within(acc, actual)
    return np.array(np.clip(conv.requant.apply(acc.astype(object)), *I64), np.int64)


def _outputs(accumulate: Accumulate, model: LoadedGraph, decode: Decode) -> Result:
    graph, intervals = model.graph, model.bounds.intervals
    model.check_work([model.shapes(decode)], DEFAULT_LIMITS)
    values = model.checked_inputs(list(map(to_array, decode.inputs)))
    for index, node in enumerate(graph.nodes):
        if isinstance(node.op, Conv):
            result = _conv(accumulate, node.op, values[node.source], intervals[node.source])
        else:
            result = model.run_node(index, values, decode.scalars)
        values[node.result] = result = checked(result, graph.tensors[node.result].check, node.result, "result")
        if not within((int(result.min()), int(result.max())), intervals[node.result]):
            # No later node could read it, and it is wrong whatever they would make of it.
            return (from_array(result),) * len(graph.outputs)
    return tuple([from_array(values[tensor]) for tensor in graph.outputs])


def kernel_answering(accumulate: Accumulate, spec: Spec) -> Answering:
    def answer(case: Case) -> Answer:
        try:
            model = load(case.graph, spec)
        except Refusal:
            return REFUSED
        results: list[Result] = []
        for decode in case.decodes:
            try:
                results.append(_outputs(accumulate, model, decode))
            except Refusal as refusal:
                results.append(refusal.code)
            except _WrongShape as wrong:
                results.append((wrong.result,) * len(model.graph.outputs))
            except (NotImplementedError, LimitExceeded):
                return Answer(UNSUPPORTED)
        return Answer(OK, model.profiles, tuple(results))

    return answer
