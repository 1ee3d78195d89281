"""Both sides of every limit of the load and of acc32, found by search."""

from collections.abc import Iterator
from functools import partial

from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.graph import Check, Clamp, Require
from whgfuzz_oracle.integers import I32, I64, Span, clip, hull, within
from whgfuzz_oracle.model import load_parsed
from whgfuzz_oracle.stages import RESULT
from whgfuzz_oracle.values import Case, Decode

from ...choices import Choices
from ...inputs import with_value
from ...numbers import around, inside
from ...reading import constants_of
from ...rewriting import with_check
from ..goals import Goal, closest_to, goals_of
from ..sample import Own, Sample, Standing, crossing, knobs_of
from ..search import Wish, find_sample, some_sample, telling_sample
from .registry import each_source, for_each_operator
from .values import at_the_ends

_FAMILIES = {Standing.ACC32: "edge32", Standing.ACC64: "edge64"}


def _one_knob_at_a_time(c: Choices, own: Own, standing: Standing, calm: bool) -> Iterator[Case]:
    sample = find_sample(c, own, Wish(standing=standing, calm=calm))
    guesses = around(*I32, *constants_of(own.kind))
    for knob in knobs_of(sample) if sample else ():
        for far in sorted(set(knob.span) - {knob.value}):
            last, first_past = crossing(knob, far, standing, guesses)
            if first_past:
                yield from (*at_the_ends(c, last), *at_the_ends(c, first_past))


def _around_a_goal(c: Choices, own: Own, standing: Standing, goal: Goal) -> Iterator[Case]:
    for sample in closest_to(own, standing, goal).values():
        yield from at_the_ends(c, sample)


for _standing, _family in _FAMILIES.items():
    for_each_operator(_family, [_standing], (True, False, False))(_one_knob_at_a_time)
    for_each_operator(_family, [_standing], partial(goals_of, standing=_standing))(_around_a_goal)


@for_each_operator("interval", ((-100, 90), (0, 90), (1, 90), (-90, 0), (-90, -1), (0, 0), None, None, None), (0, 1))
def pinned_interval(c: Choices, own: Own, span: Span | None, _: int) -> Iterator[Case]:
    """Graphs that differ only in a require on the result: at each end of its interval, and one past it."""
    if sample := find_sample(c, own, Wish(spans=[span] if span else (), attempts=9)):
        lo, hi = sample.stages[RESULT]
        for start, end in (hi, hi + 99), (hi + 1, hi + 99), (lo - 99, lo), (lo - 99, lo - 1):
            yield sample.case(graph=sample.graph(Require(clip(start, I64), clip(end, I64))))


def results_of(sample: Sample, decode: Decode) -> list[int]:
    """Empty for a decode that is refused."""
    try:
        return list(load_parsed(sample.graph()).outputs(decode)[0].data)
    except Refusal:
        return []


@for_each_operator("check", (Standing.ACC32, Standing.ACC64))
def result_checks(c: Choices, own: Own, standing: Standing) -> Iterator[Case]:
    sample = telling_sample(c, own, Wish(standing=standing, result_bits=12))
    if sample is None or not (results := results_of(sample, decode := sample.decode(c))):
        return
    (lo, hi), (least, most) = hull(results), sample.stages[RESULT]
    checks = [Require(lo, hi), Require(lo + 1, hi + 1), Require(lo - 1, hi - 1), Clamp(*hull((lo + 1, hi - 1)))]
    checks += [Clamp(most + 3, most + 9), Clamp(least - 9, least - 3), Clamp(least, (lo + hi) // 2), Clamp(*I64)]
    yield from (sample.case(decode, graph=sample.graph(check)) for check in checks if within(check.span, I64))


@for_each_operator("check", each_source, (Require, Clamp, None))
def input_checks(c: Choices, own: Own, source: int, kind: type[Check] | None) -> Case:
    sample = telling_sample(c, own) or some_sample(c, own)
    good, (lo, hi) = sample.decode(c), sample.spans[source]
    values, last = inside([lo - 1, lo, hi + 1, hi, *I64], I64), len(good.inputs[source].data) - 1
    decodes = [with_value(good, source, c.pick((0, last)), value) for value in values]
    return sample.case(*decodes, graph=with_check(sample.graph(), source, kind(lo, hi) if kind else None))
