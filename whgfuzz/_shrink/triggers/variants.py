"""Turning a changed program into a trial that can be compared with the one that it came from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.graph import Graph, Require
from whgfuzz_oracle.integers import I64
from whgfuzz_oracle.leaning import is_unsettled
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.values import Limits

from ..._core.scope import Scope
from ..._core.trial import Trial
from ..._dials.quantity import Quantity, Value
from ..._dials.spot import Spot
from ..._dials.table import measure
from ..._dials.view import View, views_of
from ..._files.triggers import Condition
from ..._targets.truth import Truth

# A variant may cost this many times its origin, or this much.
_GROWTH, _ELEMENTS, _MULTIPLY_ADDS = 4, 1 << 14, 1 << 21
_MOST_STEPS = 64


class Variant:
    """A trial seen from one node. Quantities are measured when they are first asked for."""

    def __init__(self, trial: Trial, view: View) -> None:
        self.trial, self.view = trial, view
        self._values: dict[str, Value | None] = {}

    def __getitem__(self, name: str) -> Value | None:
        if name not in self._values:
            self._values[name] = measure(name, self.view)
        return self._values[name]

    def meets(self, conditions: Iterable[Condition]) -> bool:
        return all(condition.holds(self[condition.quantity]) for condition in conditions)


def _with_idle_requires(spot: Spot) -> Iterator[Spot]:
    editor = spot.edit()
    guarded = [result for result in editor.nodes if isinstance(editor.tensors[result].check, Require)]
    for result in guarded:
        editor.set_check(result, Require(*I64))
    return spot.after(editor) if guarded else iter(())


def _channels_in(graph: Graph | None) -> int:
    return sum(tensor.channels for tensor in graph.tensors) if graph else 0


def _refusal_step(solution: Solution) -> object:
    refusal = solution.first_refusal
    return refusal and (refusal.step, refusal.code)


class Variants(Struct, frozen=True):
    """They stay within what the target supports, and expect a refusal only of the kind that the origin does."""

    origin: Trial
    truth: Truth
    scope: Scope
    limits: Limits

    def _trial(self, spot: Spot) -> Trial | None:
        solution, limits = self.origin.solution, self.limits
        # Loading takes time for each channel, and comes before any limit on a decode.
        if _channels_in(spot.graph) > max(_GROWTH * _channels_in(solution.graph), _ELEMENTS):
            return None
        elements = min(max(_GROWTH * solution.elements, _ELEMENTS), limits.elements)
        multiply_adds = min(max(_GROWTH * solution.multiply_adds, _MULTIPLY_ADDS), limits.multiply_adds)
        case, scope = spot.case(), self.scope
        trial = (
            self.truth.expect(case, scope, replace(limits, elements=elements, multiply_adds=multiply_adds))
            if case
            else None
        )
        if trial is None or trial.is_foreign or is_unsettled(trial.solution):
            return None
        is_supported = scope.has_profile(trial.expected.profiles) or not scope.has_profile(
            self.origin.expected.profiles
        )
        return trial if is_supported and _refusal_step(trial.solution) == _refusal_step(solution) else None

    def of(self, spots: Iterable[Spot]) -> Iterator[Variant]:
        for spot in spots:
            for option in chain([spot], _with_idle_requires(spot)):
                if (trial := self._trial(option)) and (views := views_of(trial.solution)):
                    yield Variant(trial, views[option.index])
                    break


def values_outside(condition: Condition, quantity: Quantity, now: Value | None) -> list[Value]:
    """The nearest first."""
    near: Sequence[Value]
    if quantity.options:
        near = quantity.options
    elif condition.modulus and isinstance(now, int):
        near = [now + sign * step for step in range(1, min(condition.modulus, _MOST_STEPS)) for sign in (-1, 1)]
    elif condition.power_of_two is not None and isinstance(now, int):
        above = 1 << now.bit_length()
        near = [now + 1, now - 1, now + 2, now - 2] if condition.power_of_two else [above // 2, above]
    else:
        near = [end + step for end, step in ((condition.least, -1), (condition.most, 1)) if end is not None]
    lo, hi = quantity.span
    return [value for value in near if not condition.holds(value) and (isinstance(value, str) or lo <= value <= hi)]
