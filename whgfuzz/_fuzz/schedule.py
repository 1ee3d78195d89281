"""What a campaign sends, and in which order. Each source of vectors gets its share of the time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from math import inf
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from whgfuzz_oracle.integers import clip
from whgfuzz_strategies.choices import SeededChoices, shuffled
from whgfuzz_strategies.families import DRAWN_FAMILIES, RANDOM, RANDOM_LAYERS, STRUCTURED, TANGLES
from whgfuzz_strategies.families.family import Family
from whgfuzz_strategies.families.optimised import LAYER_COVER
from whgfuzz_strategies.layered.graphs import most_nodes
from whgfuzz_strategies.own.families import boundary_families

from .._core.scope import Scope
from .._generate.batches import Recipe, chosen_families
from .guidance.guide import Guide
from .jobs import CORPUS, GUIDED, KEPT_FAMILY, Job, Seed
from .pace import Pace
from .search import Searched

_PLANS_IN_A_JOB, _CORPUS_BYTES_IN_A_JOB = 96, 1 << 18
_JOB_SECONDS, _LEAST_IN_A_JOB = 0.2, 6
# Of a layer job, whose vectors are all in memory at once.
_MOST_IN_A_JOB = 160
# Any compiled target can afford this many, so its pace does not change which are drawn.
_MOST_TANGLES_IN_A_JOB = 48
# whgfuzz's own time for a small vector and for a tangle, and for each unit of a layer's work.
_OWN_SECONDS, _OWN_TANGLE_SECONDS, _OWN_SECONDS_FOR_WORK = 0.0003, 0.003, 1.5e-9
_OWN_MUTANT_SECONDS = 0.0015
_VECTORS_OF_A_PLAN = 2
# A layer's mean work is about this share of the most that it may have.
_MEAN_WORK = 1 / 48
_BOUNDARY, _COVER, _TRIMMING = "boundary", LAYER_COVER.name, "trimming"
_SHARES = {
    _BOUNDARY: 0.15,
    _COVER: 0.3,
    RANDOM.name: 0.1,
    RANDOM_LAYERS.name: 0.38,
    STRUCTURED.name: 0.35,
    TANGLES.name: 0.17,
    CORPUS: 1.0,
    KEPT_FAMILY: 2.0,
    _TRIMMING: 0.06,
}
# Until every boundary plan has been sent once.
_FIRST_BOUNDARY_SHARE = 2.0
_MOST_BARREN_JOBS = 2


def seeds_in_shard(seeds: Sequence[Seed], shard: tuple[int, int] | None) -> Sequence[Seed]:
    return seeds[shard[0] - 1 :: shard[1]] if shard else seeds


def _small_families(scope: Scope) -> list[Family]:
    if scope.families:
        return chosen_families(scope)
    unasked = [family for family in boundary_families(scope.spec).values() if family.is_searched and family.plans]
    return [family for family in chosen_families(scope) if family.name != _COVER] + unasked


def _cover_plans(scope: Scope, shard: tuple[int, int] | None) -> Iterator[tuple[str, int]]:
    """In their own order, which has the most telling first. Drawn layers do better than a second pass."""
    first, step = (shard[0] - 1, shard[1]) if shard else (0, 1)
    plans = boundary_families(scope.spec)[_COVER].plans
    return ((_COVER, index) for index in range(first, len(plans), step))


def _boundary_jobs(recipe: Recipe, shard: tuple[int, int] | None) -> Iterator[Job]:
    """Takes one plan from each family in turn, so that every family is reached at once.

    A family that only a search sends is spread over all the turns, since one of its plans may have a hundred vectors.
    """
    c = SeededChoices(recipe.seed, "order")
    first, step = (shard[0] - 1, shard[1]) if shard else (0, 1)
    families, turns = _small_families(recipe.scope), list[tuple[float, str, int]]()
    longest = max(len(family.plans) for family in families)
    for family in families:
        gap = longest / len(family.plans) if family.is_searched else 1
        indices = shuffled(c, range(first, len(family.plans), step))
        turns += [(turn * gap, family.name, index) for turn, index in enumerate(indices)]
    plans = ((name, index) for _, name, index in sorted(turns, key=itemgetter(0)))
    size = 1 if "large" in recipe.scope.families else _PLANS_IN_A_JOB
    while some := list(islice(plans, size)):
        yield Job(recipe=recipe, plans=some)


def _seed_groups(seeds: Sequence[Seed]) -> Iterator[list[Seed]]:
    group: list[Seed] = []
    size = 0
    for seed in seeds:
        group.append(seed)
        size += 1024 + len(seed.case.graph) + sum(len(t.data) for decode in seed.case.decodes for t in decode.inputs)
        if size > _CORPUS_BYTES_IN_A_JOB:
            yield group
            group, size = [], 0
    if group:
        yield group


class _Charge(NamedTuple):
    """What a job was reckoned to take, until it is known."""

    source: str
    seconds: float
    share: float


class Schedule:
    """Endless, unless no vector passes the filters. The user's own cases come first, as they are."""

    def __init__(
        self, recipe: Recipe, seeds: Sequence[Seed], shard: tuple[int, int] | None, pace: Pace, guide: Guide
    ) -> None:
        self._recipe, self._seeds, self._shard, self._pace, self._guide = recipe, seeds, shard, pace, guide
        self._own = _seed_groups(seeds_in_shard(seeds, shard))
        self._boundary, self._is_first_pass = _boundary_jobs(recipe, shard), True
        self._choices, self._jobs, self._layers = SeededChoices(recipe.seed, "corpus", shard), Counter[str](), 0
        scope = recipe.scope
        self._cover = _cover_plans(scope, shard)
        sources = [_BOUNDARY] if _small_families(scope) else []
        sources += [] if scope.families else [_COVER]
        sources += filter(scope.has_family, DRAWN_FAMILIES)
        # How far each source has got, in seconds over its share.
        self._progress = dict.fromkeys([*sources, CORPUS] if seeds else sources, 0.0)
        if most_nodes(scope.space()) == 1:
            self._progress.pop(TANGLES.name, None)
        # Whoever names families gets those alone, and as often as the count asks for.
        self._is_open = bool(self._progress) and not scope.families
        if self._is_open:
            self._progress = {KEPT_FAMILY: 0.0, **self._progress}
        self._charged: dict[int, _Charge] = {}
        self._barren: Counter[str] = Counter()

    def _reseeded(self, source: str) -> Recipe:
        """Each source counts its own jobs, so that guided search sends the fresh vectors that blind search does."""
        self._jobs[source] += 1
        return replace(self._recipe, seed=f"{self._recipe.seed}/{self._shard}/{source}/{self._jobs[source]}")

    def _seconds_for_one(self, source: str) -> float:
        pace = self._pace
        own = _OWN_SECONDS if source in (_BOUNDARY, RANDOM.name) else _OWN_TANGLE_SECONDS
        if source in (GUIDED, KEPT_FAMILY):
            own = _OWN_MUTANT_SECONDS
        seconds = own + pace.seconds_for_a_request
        if source == RANDOM_LAYERS.name:
            seconds += _MEAN_WORK * pace.most_work * (pace.seconds_for_work + _OWN_SECONDS_FOR_WORK)
        return seconds

    def _job_of(self, source: str) -> tuple[Job | None, int]:
        """With about how many vectors it has."""
        if source == _BOUNDARY:
            while (job := next(self._boundary, None)) is None:
                self._boundary, self._is_first_pass = _boundary_jobs(self._reseeded(source), None), False
            job.is_embedded = self._is_open and not self._is_first_pass
            return job, _VECTORS_OF_A_PLAN * len(job.plans)
        size = clip(int(_JOB_SECONDS / self._seconds_for_one(source)), (_LEAST_IN_A_JOB, _MOST_IN_A_JOB))
        if source == KEPT_FAMILY:
            return self._guide.replay_job(self._recipe, size), size
        if source == GUIDED:
            return self._guide.mutation_job(self._reseeded(source), size, self._pace.most_work), size
        if source == _TRIMMING:
            return self._guide.trimming_job(self._reseeded(source)), size
        job = Job(recipe=self._reseeded(source), work=self._pace.most_work)
        if source == CORPUS:
            job.seeds = next(_seed_groups([self._choices.pick(self._seeds) for _ in range(size)]))
            return job, size
        if source == _COVER:
            job.plans = list(islice(self._cover, size))
            if len(job.plans) < size:
                self._progress[_COVER] = inf
            return job, size
        job.family, job.count = source, min(size, _MOST_TANGLES_IN_A_JOB) if source == TANGLES.name else size
        if source == RANDOM_LAYERS.name:
            # They are one series, since the size of their jobs follows the target's pace.
            job.recipe = replace(self._recipe, seed=f"{self._recipe.seed}/{self._shard}")
            job.first, self._layers = self._layers, self._layers + size
        return job, job.count

    def _share_of(self, source: str) -> float:
        if source == GUIDED:
            # The first pass over the boundaries takes a large share, and must not starve it.
            return self._guide.share * (_FIRST_BOUNDARY_SHARE if self._is_first_pass else 1)
        return _FIRST_BOUNDARY_SHARE if source == _BOUNDARY and self._is_first_pass else _SHARES[source]

    def next_job(self) -> Job | None:
        if group := next(self._own, None):
            return Job(recipe=self._recipe, seeds=group, is_own=True)
        while (least := min(self._progress.values(), default=inf)) < inf:
            if self._is_open and self._guide.can_mutate and GUIDED not in self._progress:
                # Each waits its turn first, so that a shallow bug is found as soon as without guidance.
                self._progress |= {one: least + _JOB_SECONDS / self._share_of(one) for one in (GUIDED, _TRIMMING)}
            source = min(self._progress, key=self._progress.__getitem__)
            job, vectors = self._job_of(source)
            seconds, share = vectors * self._seconds_for_one(source), self._share_of(source)
            self._progress[source] += seconds / share if job else _JOB_SECONDS
            if job:
                job.sent = self._guide.repeats.so_far() if job.plans and self._is_open else None
                self._charged[id(job)] = _Charge(source, seconds, share)
                return job
            if source == KEPT_FAMILY:
                del self._progress[source]
        return None

    def learn(self, job: Job, searched: Searched, seconds: float) -> None:
        """`seconds` is the campaign's age."""
        self._pace.learn(searched.spent)
        charge = self._charged.pop(id(job), None)
        cost = searched.seconds if self._pace.adapts else charge.seconds if charge else 0
        self._guide.learn(job, searched, seconds, cost)
        if charge and self._pace.adapts and charge.source in self._progress:
            self._progress[charge.source] += (searched.seconds - charge.seconds) / charge.share
        if job.count:
            is_barren = not (searched.tally.asked or searched.rest)
            self._barren[job.family] = self._barren[job.family] + 1 if is_barren else 0
            if self._barren[job.family] >= _MOST_BARREN_JOBS:
                self._progress.pop(job.family, None)
