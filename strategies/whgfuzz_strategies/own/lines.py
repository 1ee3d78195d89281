"""A decode with one value set free, along which an operator's edges, steps and ties are looked for."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, pairwise
from math import gcd
from typing import Any

from msgspec.structs import replace

from whgfuzz_oracle.authoring import Division, Unmet, exact, watching_divisions
from whgfuzz_oracle.integers import Span, magnitude
from whgfuzz_oracle.values import Case, Decode, Tensor

from ..choices import Choices, shuffled
from ..inputs import with_value
from ..numbers import around, inside, of_bits
from .sample import Sample, boundary
from .watched import Route, watched

_MOST_EDGES, _MOST_DECODES, _MOST_DIVISIONS = 6, 12, 3
_FAILED = "failed"


def ladder(c: Choices, span: Span, step: int) -> list[int]:
    """The ends, and values of about every `step`-th length of either sign, in order."""
    sizes = [of_bits(c, bits) for bits in range(c.integer(1, step), magnitude(span).bit_length() + 1, step)]
    return sorted(inside([*span, 0, -1, *sizes, *[-size for size in sizes], c.integer(*span), c.integer(*span)], span))


class Line:
    """The free value is one element of one source."""

    def __init__(self, c: Choices, sample: Sample, source: int) -> None:
        self.sample, self.span, self._source = sample, sample.spans[source], source
        if sample.own.is_elementwise:
            sample = replace(sample, shapes=tuple([(channels, 1, 1) for channels in sample.channels]))
        self._base = sample.decode(c, c.pick(("uniform", "scales", "sparse")))
        self._position = c.integer(0, len(self._base.inputs[source].data) - 1)
        self._arrays = [exact(tensor.data, *tensor.shape) for tensor in self._base.inputs]

    def result(self, value: int) -> Any:
        op, scalars = self.sample.op, self._base.scalars
        self._arrays[self._source].flat[self._position] = value
        try:
            if self.sample.own.is_elementwise:
                return op.at_for(self._position, scalars)(*[array.flat[self._position] for array in self._arrays])
            return tuple(exact(op.whole_result(self._arrays, scalars)).flat)
        except Unmet as unmet:
            return unmet.code
        except Exception:
            # This makes an edge, and solving the vector at that edge reports the mistake with its line.
            return _FAILED

    def route(self, value: int) -> tuple[Any, ...]:
        route = Route()
        result = self.result(watched(value, route))
        return result if isinstance(result, str) else None, route.key()

    def divisions(self, value: int) -> list[Division]:
        with watching_divisions() as divisions:
            self.result(value)
        return divisions

    def case(self, values: Sequence[int]) -> Case:
        values = inside(list(values), self.span)
        alone = values
        decodes = []
        if self.sample.own.is_elementwise:
            # A refused value would hide the results of the others.
            alone = [value for value in values if isinstance(self.result(value), str)]
            if computed := [value for value in values if value not in alone]:
                decodes.append(self._side_by_side(computed))
        decodes += [with_value(self._base, self._source, self._position, value) for value in alone[:_MOST_DECODES]]
        return self.sample.case(*decodes)

    def _side_by_side(self, values: Sequence[int]) -> Decode:
        tensors = []
        for source, tensor in enumerate(self._base.inputs):
            rows = [values if source == self._source else [value] * len(values) for value in tensor.data]
            tensors.append(Tensor((len(rows), 1, len(values)), tuple(chain.from_iterable(rows))))
        return Decode(tuple(tensors), self._base.scalars)


def _change(key: Callable[[int], Any], start: int, end: int) -> tuple[int, int]:
    """The neighbours between which the key stops being that of `start`."""
    first = key(start)
    return boundary(start, end, lambda value: key(value) == first)


def edges(c: Choices, line: Line) -> list[int]:
    """Both sides of each place at which a comparison changes its outcome, or a value passes a machine width."""
    route, rungs = cache(line.route), ladder(c, line.span, 6)
    found: dict[tuple[Any, Any], tuple[int, int]] = {}
    for start, end in shuffled(c, list(pairwise(rungs))):
        for _ in range(3):
            if route(start) == route(end) or (route(start), route(end)) in found or len(found) == _MOST_EDGES:
                break
            before, start = _change(route, start, end)
            found.setdefault((route(before), route(start)), (before, start))
    return [value for pair in found.values() for value in pair]


def steps(c: Choices, line: Line) -> list[int]:
    """Both sides of places at which the result changes: where it saturates, and a few between."""
    result, rungs = cache(line.result), ladder(c, line.span, 3)
    changing = [(start, end) for start, end in pairwise(rungs) if result(start) != result(end)]
    if not changing:
        return []
    pairs = [changing[0], changing[-1][::-1], *[c.pick(changing) for _ in range(3)]]
    return [value for start, end in dict.fromkeys(pairs) for value in _change(result, start, end)]


def _toward_a_tie(line: Line, at: int, start: int, end: int) -> Iterator[int]:
    """Candidates for a tie in one division: solved for if its dividend is linear, and else bisected for."""

    def dividend(value: int) -> int:
        return next((division.dividend for division in line.divisions(value)[at:]), 0)

    here = line.divisions(start)[at]
    gap = (here.divisor // 2 - here.dividend) % here.divisor
    slope = dividend(start + 1) - here.dividend
    if gap % (common := gcd(slope, here.divisor)) == 0:
        period = here.divisor // common
        distance = gap // common * pow(slope // common, -1, period) % period
        yield from (start + distance + period * turns for turns in (0, -1, 1, -2))
    rising = dividend(end) > here.dividend
    goal = here.dividend + gap if rising else here.dividend + gap - here.divisor
    if min(here.dividend, dividend(end)) <= goal <= max(here.dividend, dividend(end)):
        yield from boundary(start, end, lambda value: dividend(value) < goal if rising else dividend(value) > goal)


def ties(c: Choices, line: Line) -> list[int]:
    """For each rounding, a tie of each sign and each parity that can be found, with its neighbours."""
    found: dict[tuple[int, bool, int], int] = {}
    for start, end in shuffled(c, list(pairwise(ladder(c, line.span, 3))))[:10]:
        pairs = enumerate(zip(line.divisions(start), line.divisions(end)))
        moving = [at for at, (one, other) in pairs if one != other and one.divisor % 2 == 0]
        for at in moving[:_MOST_DIVISIONS]:
            kinds = len(found)
            for value in _toward_a_tie(line, at, start, end):
                tie = next(iter(line.divisions(value)[at:]), None) if line.span[0] <= value <= line.span[1] else None
                if tie and tie.is_tie:
                    found.setdefault((at, tie.dividend < 0, tie.dividend // tie.divisor % 2), value)
                    if len(found) == kinds:
                        break
    return [*found.values(), *around(*found.values())]
