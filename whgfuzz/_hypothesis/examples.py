"""How one example is drawn, so that few examples are alike and a simpler choice gives a smaller vector.

The choices are: a key and a card that seed a builder, whether the knobs may move, the knobs of the cuts, and ballast.

Hypothesis favours first options and near copies, so a builder gets a seed and not Hypothesis's own choices. The
knobs are nearly always pinned at their tops; the shrinker frees them and then lowers them. To Hypothesis the shorter
of two choice sequences is the simpler, so ballast makes the length rise with the vector's size. It then never takes
a much larger vector for a simpler one, even from another strategy.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from hypothesis import event, reject
from hypothesis import strategies as st
from hypothesis.control import current_build_context

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.leaning import operators_of
from whgfuzz_oracle.values import DEFAULT_LIMITS, Case
from whgfuzz_strategies.choices import Choices, SeededChoices
from whgfuzz_strategies.families.tour import DECKS
from whgfuzz_strategies.rewriting import Program

from .._core.agreement import warn_if_computed_once
from .._core.scope import Scope
from .._core.trial import Trial
from .._core.vector import Vector, size_of
from .._generate.batches import admitted
from .._generate.generate import row_in_family
from .._shrink.subject import Subject
from .cuts import CUTS, MOST_KNOBS, Knobs, case_of
from .tracing import untraced

T = TypeVar("T")

_TOP_CARD, _TOP_MODE = sum(map(len, DECKS)) - 1, 31
# Builders mostly pass the filters, so this many misses in a row means that none can.
MOST_ATTEMPTS = 400
# The shrinker draws all that follows a small number afresh, a few times for each lower one. So a key of digits
# keeps the search for other bugs going after the first failure, when Hypothesis would soon stop generating.
_TOP_DIGIT = 10
_TOUR_KEY = bytes([_TOP_DIGIT] * 5)
# The latest vectors, so that `assert_conforms` can shrink one within the filters that it was drawn under.
_LATEST: deque[tuple[bytes, Scope]] = deque(maxlen=32)


class Source:
    """Where a strategy's uncut examples come from."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def fresh(self, c: Choices) -> Trial | None:
        raise NotImplementedError

    def on_tour(self, card: int) -> Trial | None:
        return self.fresh(SeededChoices(card))

    def allows(self, trial: Trial) -> bool:
        """What the strategy promises, beyond its scope."""
        return True

    def admit(self, case: Case | None, family: str) -> Trial | None:
        try:
            trial = case and admitted(case, family, self.scope, DEFAULT_LIMITS)
        except LimitExceeded:
            return None
        return trial if trial and self.allows(trial) else None


def _refusals(trial: Trial) -> set[str]:
    return {trial.expected.load, *[result for result in trial.expected.results if isinstance(result, str)]}


@lru_cache(maxsize=8)
def _uncut(source: Source, card: int, key: bytes) -> Trial | None:
    return source.on_tour(card) if key == _TOUR_KEY else source.fresh(SeededChoices(card, key.hex()))


@lru_cache(maxsize=256)
def _after(source: Source, card: int, key: bytes, cuts: tuple[tuple[int, Knobs], ...]) -> tuple[Trial, int]:
    """Also counts the cuts that were not made, since they would leave the source's promises or add a refusal."""
    trial, unmade = _after(source, card, key, cuts[:-1]) if len(cuts) > 1 else (_uncut(source, card, key), 0)
    assert trial is not None and trial.solution.graph is not None
    index, knobs = cuts[-1]
    subject = Subject(trial.solution.graph, trial.case.decodes, trial.solution, None)
    case = next((case_of(one, source.scope.spec) for one in CUTS[index].apply(subject, knobs)), None)
    if case == trial.case:
        return trial, unmade
    cut = source.admit(case, trial.family)
    is_usable = cut and not cut.is_malformed and _refusals(cut) <= _refusals(trial)
    return (cut, unmade) if cut and is_usable and size_of(cut.case) <= size_of(trial.case) else (trial, unmade + 1)


@lru_cache(maxsize=8)
def _tops(source: Source, card: int, key: bytes) -> list[list[int]]:
    trial = _uncut(source, card, key)
    if trial is None or trial.solution.graph is None or trial.is_malformed:
        return []
    return [list(cut.tops(Program(trial.solution.graph, trial.case.decodes))) for cut in CUTS]


def _between(lo: int, hi: int) -> int:
    """Through `draw` it would cost several times as much, and Hypothesis would copy one such choice over another."""
    return current_build_context().data.draw_integer(lo, hi)


def _pin(value: int) -> int:
    return _between(value, value)


def _knob(top: int, is_free: bool) -> int | None:
    value = top and (_between(0, top) if is_free else _pin(top))
    return None if value == top else value


@untraced
def draw_trial(source: Source, deck: range | None = None) -> Trial:
    """From a `deck`, the card is the only choice that is not pinned, so Hypothesis draws none twice."""
    if deck is None:
        key = bytes([_between(0, _TOP_DIGIT) for _ in _TOUR_KEY])
        card, is_free = _between(0, _TOP_CARD), _between(0, _TOP_MODE) == 0
    else:
        # The same choices give the same example outside the deck, so the shrinker can leave it.
        key = bytes(map(_pin, _TOUR_KEY))
        card, is_free = _between(deck[0], deck[-1]), _pin(_TOP_MODE) == 0
    if (trial := _uncut(source, card, key)) is None:
        reject()
    tops, unmade = _tops(source, card, key), 0
    # The shrinker starts from the last choice, and should start with the boldest cut.
    settings = [tuple([_knob(top, is_free) for top in of_cut]) for of_cut in reversed(tops)][::-1]
    if cuts := tuple([(at, knobs) for at, knobs in enumerate(settings) if any(knob is not None for knob in knobs)]):
        trial, unmade = _after(source, card, key, cuts)
    knobs_drawn = len([top for of_cut in tops for top in of_cut if top])
    # One more choice each time that the size grows by the square root of 2. A knob that was lowered in vain costs
    # one as well, or it would stay low and later cut what the failure needs.
    for _ in range(MOST_KNOBS - knobs_drawn + (size_of(trial.case) ** 2).bit_length() + unmade):
        _pin(0)
    _LATEST.appendleft((trial.case.graph, source.scope))
    _note_events(trial)
    return trial


def examples_of(source: Source, finish: Callable[[Trial], T], deck: range | None = None) -> st.SearchStrategy[T]:
    @st.composite
    def examples(draw: st.DrawFn) -> T:
        return finish(draw_trial(draw(st.just(source)), deck))

    return examples()


def _note_events(trial: Trial) -> None:
    for name in dict.fromkeys(operators_of(trial.solution)):
        event(f"operator: {name}")
    event(f"family: {trial.family}")
    event(f"load: {trial.expected.load}")


@untraced
def vector_from(trial: Trial) -> Vector:
    """Raises Disagreement."""
    warn_if_computed_once(trial.confirm().solution)
    return trial.vector(f"{row_in_family(trial).stem}/{trial.family}/0")


def scope_behind(vector: Vector) -> Scope | None:
    return next((scope for graph, scope in list(_LATEST) if graph == vector.graph), None)
