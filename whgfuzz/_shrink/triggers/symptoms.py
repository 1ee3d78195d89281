"""What a bug does to the values, over the failing cases behind its trigger.

The conditions say where a bug strikes, and two bugs can strike in much the same place. They seldom do the same harm.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from whgfuzz_oracle.values import Tensor

from ..._core.outcomes import Verdict
from ..._core.trial import Trial
from .slips import has_wrapped, is_slight

_LEAST_CASES, _MOST_ELEMENTS = 3, 4096


def _of_the_values(pairs: Sequence[tuple[int, int]]) -> Iterator[tuple[str, bool]]:
    """Each pair is a right value and the wrong one."""
    errors = {abs(wrong - right) for right, wrong in pairs}
    yield "wrapped", all(map(has_wrapped, errors))
    yield "wrapped_16", all(error % (1 << 16) == 0 for error in errors)
    yield "negated", all(wrong == -right for right, wrong in pairs)
    yield "smaller", all(abs(wrong) < abs(right) for right, wrong in pairs)
    yield "slight", all(is_slight(right, wrong) for right, wrong in pairs)
    yield "off_by_one", errors == {1}
    if len(set(pairs)) > 1:
        yield "one_value", len({wrong for _, wrong in pairs}) == 1


def _of_the_places(wrong: Sequence[int], shape: Sequence[int]) -> Iterator[tuple[str, bool]]:
    _, height, width = shape
    for noun, step, extent in zip(("channel", "row", "column"), (height * width, width, 1), shape):
        if extent > 1:
            yield f"spares_first_{noun}", all(at // step % extent for at in wrong)


def _symptoms_of(trial: Trial, verdict: Verdict) -> Iterator[tuple[str, bool]]:
    """Of the first wrong output. Nothing unless a value is wrong."""
    at, actual, graph, bounds = verdict.difference, verdict.actual, trial.solution.graph, trial.solution.bounds
    if not (at and actual and graph and bounds) or at.decode is None or at.output is None or at.element is None:
        return
    want, have = (answer.results[at.decode][at.output] for answer in (trial.expected, actual))
    assert isinstance(want, Tensor) and isinstance(have, Tensor)
    if not len(want.data) == len(have.data) <= _MOST_ELEMENTS or len(want.shape) != 3:
        return
    wrong = {place: pair for place, pair in enumerate(zip(want.data, have.data)) if pair[0] != pair[1]}
    yield from _of_the_values(list(wrong.values()))
    yield from _of_the_places(list(wrong), want.shape)
    # A reference may have outputs that our reading of the graph lacks.
    for tensor in graph.outputs[at.output : at.output + 1]:
        yield "read", any(tensor in node.sources for node in graph.nodes)
        if span := bounds.intervals.get(tensor):
            yield "out_of_range", any(not span[0] <= value <= span[1] for _, value in wrong.values())


def symptoms_among(failures: Iterable[tuple[Trial, Verdict]]) -> dict[str, int]:
    """For each symptom, the percentage of the cases that had it, among those that could have."""
    seen: defaultdict[str, list[bool]] = defaultdict(list)
    for trial, verdict in failures:
        for name, holds in _symptoms_of(trial, verdict):
            seen[name].append(holds)
    return {name: 100 * sum(cases) // len(cases) for name, cases in seen.items() if len(cases) >= _LEAST_CASES}
