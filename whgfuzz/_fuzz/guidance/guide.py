"""A campaign's side of guidance: what it learns from each task, the jobs that follow from that, and its file."""

from __future__ import annotations

import heapq
import time
from pathlib import Path
from random import Random

from msgspec import Struct

from whgfuzz_oracle.values import Case

from ..._files.kept import read_kept, write_kept
from ..._files.report import Coverage
from ..._generate.batches import Recipe
from ..jobs import Job
from ..repeats import Repeats
from ..search import Searched
from .keep import Keep, Kept
from .mutants import MUTANTS_OF_A_PARENT, Parent

# The share of the time that mutants get when fresh vectors find all that is new, and when mutants do. With more, a
# bug that feedback says nothing about would take twice as long to find.
_LEAST_SHARE, _MOST_SHARE = 0.15, 0.33
# What a source has yielded fades by this for each task of its own.
_FADING = 0.95
_HEAVY, _TRIMMED_IN_A_JOB, _REPLAYED_IN_A_JOB, _REPLAYED_BYTES_IN_A_JOB = 1 << 15, 4, 160, 1 << 20
# The file is written no more often than this, nor for more than a part of the time.
_SECONDS_BETWEEN_SAVES, _PART_FOR_SAVING = 1.0, 1 / 60
_MOST_POINTS = 200


class _Yield(Struct):
    edges: float = 1
    seconds: float = 1

    def add(self, edges: float, seconds: float) -> None:
        self.edges, self.seconds = _FADING * self.edges + edges, _FADING * self.seconds + seconds

    @property
    def rate(self) -> float:
        return (self.edges + 0.1) / self.seconds


class Guide:
    """Without `is_followed` it only counts what the target reports, and leaves the kept vectors as they are."""

    def __init__(self, folder: Path, seed: object, *, is_followed: bool) -> None:
        self._folder, self._is_followed = folder, is_followed
        self._stored = read_kept(folder)
        self.keep = Keep(self._stored.vectors if is_followed else ())
        self.repeats = Repeats(self._stored.marks())
        self._random = Random(f"{seed}/guide")
        self._unreplayed: list[Kept] = []
        self._steps: dict[int, int] = {}
        self._of_mutants, self._of_fresh = _Yield(), _Yield()
        self._next_save = 0.0
        self._vectors = 0
        self.replies = 0
        self.problem = ""
        self._edges_over_time: list[tuple[float, int]] = []

    @property
    def can_mutate(self) -> bool:
        return self._is_followed and bool(self.replies and self.keep.vectors)

    @property
    def share(self) -> float:
        """Beside fresh vectors, whose share is 1."""
        lead = self._of_mutants.rate / (self._of_mutants.rate + self._of_fresh.rate)
        share = _LEAST_SHARE + (_MOST_SHARE - _LEAST_SHARE) * lead
        return share / (1 - share)

    def plan_replay(self, most: int) -> None:
        """Edge numbers are learnt again by sending the most valuable kept vectors, the lightest first."""
        self._unreplayed = sorted(self.keep.by_worth()[:most], key=lambda kept: -kept.work)

    def replay_job(self, recipe: Recipe, most: int) -> Job | None:
        """None once all have been sent, or the target has shown that it gives no feedback."""
        cases, room = list[Case](), _REPLAYED_BYTES_IN_A_JOB
        while self._unreplayed and len(cases) < min(most, _REPLAYED_IN_A_JOB) and room > 0:
            kept = self._unreplayed.pop()
            cases += [kept.case] if kept.request else []
            room -= len(kept.request)
        return Job(recipe=recipe, kept=cases) if cases and (self.replies or not self._vectors) else None

    def mutation_job(self, recipe: Recipe, vectors: int, work: int) -> Job:
        picked = self.keep.pick(self._random, max(vectors // MUTANTS_OF_A_PARENT, 1))
        parents = []
        for kept in picked:
            parents.append(Parent(kept.case, kept.picks, kept.constants))
            kept.picks, kept.constants = kept.picks + 1, ()
        job = Job(recipe=recipe, parents=parents, constants=list(self.keep.constants), work=work)
        self._steps[id(job)] = max(kept.steps for kept in picked) + 1
        return job

    def trimming_job(self, recipe: Recipe) -> Job | None:
        heavy = [
            kept for kept in self.keep.vectors.values() if kept.work > _HEAVY and kept.holds and not kept.is_trimmed
        ]
        chosen = heapq.nlargest(_TRIMMED_IN_A_JOB, heavy, key=lambda kept: kept.rarity * (1 + kept.steps))
        for kept in chosen:
            kept.is_trimmed = True
        return Job(recipe=recipe, to_trim=[kept.case for kept in chosen]) if chosen else None

    def learn(self, job: Job, searched: Searched, seconds: float, cost: float) -> None:
        """`seconds` is the campaign's age, and `cost` what the job is reckoned to have taken."""
        heard, keep, before = searched.heard, self.keep, self.keep.edges + len(self.keep.paths)
        self._vectors += searched.tally.judged
        self.replies += heard.replies
        self.problem = self.problem or heard.problem
        self.repeats.learn(searched.marks, searched.tally.judged)
        keep.count_paths(heard.paths)
        for novelty in heard.novelties:
            keep.offer(novelty, 1 if job.kept else self._vectors, self._steps.get(id(job), 0))
        self._steps.pop(id(job), None)
        if not (job.kept or job.to_trim):
            gained = keep.edges + len(keep.paths) - before
            (self._of_mutants if job.parents else self._of_fresh).add(gained, cost)
        if keep.edges > (self._edges_over_time[-1][1] if self._edges_over_time else 0):
            if len(self._edges_over_time) >= _MOST_POINTS:
                del self._edges_over_time[1::2]
            self._edges_over_time.append((round(seconds, 2), keep.edges))
        if (heard.novelties or searched.marks) and time.monotonic() > self._next_save:
            self.save()

    def save(self) -> None:
        began = time.monotonic()
        vectors = [kept.stored() for kept in self.keep.by_worth()]
        write_kept(self._folder, vectors if self._is_followed else self._stored.vectors, self.repeats.marks())
        self._next_save = time.monotonic() + max(_SECONDS_BETWEEN_SAVES, (time.monotonic() - began) / _PART_FOR_SAVING)

    def coverage(self, seconds: float) -> Coverage | None:
        """None if the target gave no feedback."""
        keep, points = self.keep, self._edges_over_time
        if not self.replies:
            return None
        return Coverage(
            edges=keep.edges,
            edges_over_time=list(points),
            seconds_since_a_new_edge=round(seconds - points[-1][0], 2) if points else None,
            constants=len(keep.constants),
            paths=dict(keep.paths.most_common()),
            kept=len(keep.vectors) if self._is_followed else 0,
        )
