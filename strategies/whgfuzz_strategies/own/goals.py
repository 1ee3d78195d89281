"""The search for a sample that takes one stage exactly to one of its limits, and for one that just passes it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from whgfuzz_oracle.authoring import is_real_end
from whgfuzz_oracle.integers import I32
from whgfuzz_oracle.requant import BLOCK_RESULT
from whgfuzz_oracle.stages import Stages

from ..choices import Choices, SeededChoices, shuffled
from ..numbers import around
from .sample import Own, Sample, Standing, crossing, knobs_of, standing_of
from .search import Wish, block_stage, find_sample, some_sample

_ATTEMPTS = 12
_BLOCK_STAGES = "acc", "acc+pre", "q", BLOCK_RESULT


class Goal(NamedTuple):
    """One end of one stage's limit. `end` is 0 for the least and 1 for the most."""

    stage: str
    end: int
    limit: int

    def overshoot(self, sample: Sample | None) -> int | None:
        if sample is None or sample.stages.unmet is not None or self.stage not in sample.stages:
            return None
        past = sample.stages[self.stage][self.end] - self.limit
        return past if self.end else -past


def goals_of(own: Own, standing: Standing) -> list[Goal]:
    """A block's stages are left out, since the vectors that are moved into blocks pin those."""
    sample = some_sample(SeededChoices(own.name), own)
    in_blocks = {block_stage(sample.op, name, stage) for name in sample.op.blocks() for stage in _BLOCK_STAGES}
    goals = []
    for name, limit in sample.stages.limits.items():
        span = limit.acc32 if standing == Standing.ACC32 else limit.load
        if span and name not in in_blocks:
            goals += [Goal(name, end, span[end]) for end in (0, 1) if is_real_end(span[end])]
    return goals


def _climb(c: Choices, sample: Sample, goal: Goal, standing: Standing) -> Iterator[Sample]:
    """Turns each knob in turn as far toward the goal as the standing allows. Gives the samples on both sides."""
    for index in shuffled(c, range(len(knobs_of(sample)))):
        knob, now = knobs_of(sample)[index], goal.overshoot(sample)
        for far in knob.span:
            then = goal.overshoot(knob.turn(far))
            if now is not None and then is not None and then > now:
                if_linear = knob.value + (far - knob.value) * -now // (then - now)
                sample, first_past = crossing(knob, far, standing, around(if_linear, *I32))
                yield from filter(None, (sample, first_past))
                break


def _fails_by_it_alone(sample: Sample, goal: Goal, standing: Standing) -> bool:
    stages = Stages(sample.stages)
    stages.limits = {name: limit for name, limit in sample.stages.limits.items() if name != goal.stage}
    return standing_of(sample.op, sample.spans, stages) >= standing


@lru_cache(maxsize=1024)
def closest_to(own: Own, standing: Standing, goal: Goal) -> dict[int, Sample]:
    """The nearest sample on each side of the limit, by overshoot. The search is the same for every seed.

    Past the limit, one that breaks no other limit is preferred.
    """
    c = SeededChoices(own.name, standing.value, *goal)
    kept, alone, with_others = (dict[int, Sample]() for _ in range(3))
    for attempt in range(_ATTEMPTS):
        if start := find_sample(c, own, Wish(standing=standing, calm=attempt % 2 == 0)):
            for sample in _climb(c, start, goal, standing):
                overshoot = goal.overshoot(sample)
                if overshoot is not None and overshoot > 0:
                    (alone if _fails_by_it_alone(sample, goal, standing) else with_others).setdefault(overshoot, sample)
                elif overshoot is not None and sample.standing >= standing:
                    kept.setdefault(overshoot, sample)
        nearest = max((*kept, *alone, *with_others), default=-abs(goal.limit))
        if (attempt >= 2 and nearest < -abs(goal.limit) // 4) or (0 in kept and 1 in alone):
            break
    past = alone or with_others
    return dict(sorted(kept.items())[-1:] + sorted(past.items())[:1])
