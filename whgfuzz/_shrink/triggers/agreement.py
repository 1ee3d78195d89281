"""Whether two measured triggers are of one bug: a logistic model over their evidence, with its weights in a file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import product
from math import inf
from statistics import fmean

import msgspec
from msgspec import Struct

from whgfuzz_oracle.spec import Spec

from ..._core.differences import WRONG_PROFILE, WRONG_REFUSAL, WRONG_VALUE
from ..._core.outcomes import NO_REPLY
from ..._files.triggers import Trigger
from ..._targets.crashes import same_crash
from ..intervals import AT_LOAD
from .evidence import Portrait, evidence, is_met
from .likeness import WRONGLY_ADMITTED
from .meeting import keys_in
from .traits import Sort, Trait

WEIGHTS = "agreement.json"
_FOR_A_MISSING_CHECK, _FOR_A_MISREAD_FIELD = 9.0, 6.0
# To hide one bug in another's finding is worse than to report one twice.
_AGAINST_ANY_TWO = 1.0
LEAST_TO_MERGE = 0.5
# The fit cannot know a user's own operators and fields. Each of their features is about as rare as one operator.
_OF_AN_UNSEEN_FEATURE = 3.0


class Weights(Struct, frozen=True):
    """A trait's rarity is the log of how many bugs there are for each that has it, up to `rarest`."""

    format_version: int
    rarest: float
    rarities: dict[str, float]
    constant: float = 0.0
    points: dict[str, float] = {}

    def rarity_of(self, trait: Trait) -> float:
        unlisted = self.rarest if trait.sort in (Sort.NUMBER, Sort.EDGE) else _OF_AN_UNSEEN_FEATURE
        return self.rarities.get(trait.key, unlisted)

    def score(self, found: Mapping[str, float]) -> float:
        return self.constant + sum(self.points.get(name, 0) * value for name, value in found.items())


@cache
def fitted_weights() -> Weights:
    return msgspec.json.decode(files(__package__).joinpath(WEIGHTS).read_bytes(), type=Weights)


def _is_a_missing_check(trigger: Trigger) -> bool:
    """The target never gives this refusal, so whatever else it does with such a case follows from that."""
    return trigger.outcome == WRONG_REFUSAL and len(trigger.conditions) == 1


def _goes_wrong_at_load_as(in_a_decode: Portrait, at_load: Trigger) -> bool:
    keys, step = in_a_decode.repro.values.get(WRONGLY_ADMITTED), in_a_decode.trigger.wrong_interval
    if at_load.outcome == WRONG_PROFILE and keys:
        return all(keys_in(expects) & keys_in(str(keys)) for expects in at_load.expects)
    return at_load.outcome in AT_LOAD and bool(step) and at_load.wrong_interval in (step, None)


def _is_a_misread_field(at_load: Portrait, in_a_decode: Portrait) -> bool:
    """The smallest wrong value is wrong at load too, and the smallest failure at load has what that value needs."""
    if in_a_decode.trigger.outcome != WRONG_VALUE or not _goes_wrong_at_load_as(in_a_decode, at_load.trigger):
        return False
    values = at_load.repro.values
    needs = [one for one in in_a_decode.marked if one.quantity in values]
    return bool(needs) and all(is_met(one, values) for one in needs)


def _strike_by_chance(one: Portrait, other: Portrait) -> bool:
    """Both need particular values at one operator. Then shrinking ends anywhere, and unlike repros say less."""
    return one.chancy_operators is not None and one.chancy_operators == other.chancy_operators


def points_for(mine: Portrait, its: Portrait, spec: Spec, weights: Weights) -> float:
    """The log of the odds that they are one bug, or -inf if that is ruled out."""
    one, other = mine.trigger, its.trigger
    # Two malformed graphs differ only in their flaws, and each flaw has its own test.
    if not (one.measured_at and other.measured_at and (one.conditions or other.conditions)):
        return -inf
    if {one.outcome, other.outcome} & set(NO_REPLY):
        if any(set(one.expects) & set(other.expects)) and (_is_a_missing_check(one) or _is_a_missing_check(other)):
            return _FOR_A_MISSING_CHECK
        if one.outcome != other.outcome or not same_crash(one.crash_signature, other.crash_signature):
            return -inf
    if mine.repro.is_of_state != its.repro.is_of_state:
        return -inf
    if _is_a_misread_field(mine, its) or _is_a_misread_field(its, mine):
        return _FOR_A_MISREAD_FIELD
    return weights.score(evidence(mine, its, spec)) - (0 if _strike_by_chance(mine, its) else _AGAINST_ANY_TWO)


@lru_cache(maxsize=1024)
def _portrait(trigger: bytes) -> Portrait:
    return Portrait(msgspec.json.decode(trigger, type=Trigger), fitted_weights().rarity_of)


@lru_cache(maxsize=1 << 16)
def _points(one: Portrait, other: Portrait, spec: Spec) -> float:
    """Each merge at the end of a run asks again about every pair."""
    return points_for(one, other, spec, fitted_weights())


def mean_of(points: Iterable[float]) -> float:
    """Not the best, since among many forms some pair would match by chance."""
    return fmean([one for one in points if one > -inf] or [-inf])


def agreement(some: Sequence[Trigger], others: Sequence[Trigger], spec: Spec) -> float:
    """Above `LEAST_TO_MERGE` if two findings' triggers are of one bug."""
    portraits = ([_portrait(msgspec.json.encode(trigger)) for trigger in triggers] for triggers in (some, others))
    return mean_of(_points(mine, its, spec) for mine, its in product(*portraits))
