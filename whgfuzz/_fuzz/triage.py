"""Deciding which failures to shrink, so that one shallow bug neither hides the others nor eats the budget."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.values import OPERATOR_NAMES

from .._core.executors import Executor
from .._core.outcomes import CRASH, NO_REPLY
from .._core.vector import family_in
from .._files.campaign import Store
from .._files.findings import FAILING, FIXED, FLAKY, LEFT_OUT, Finding
from .._shrink.diagnosis import reproduces
from .._targets.bench import Setup
from .._targets.crashes import crash_signature, names_a_place, same_crash
from .._targets.trials import size_of
from .groups import CHANCE, EARLIER_REQUESTS, group_for, name_for, repro_rank, traits_of
from .investigate import Investigated, investigate
from .search import Caught, Hazard

# Shrinking failures that turn out to be known may take this long, plus this share of the search.
_FREE_SECONDS, _SHARE = 1.5, 0.35
_MOST_WAITING = 400
_SMALL_ENOUGH_TO_REPLAY = 4000


class _Waiting(Struct):
    """`like` names a finding whose needs the failure has too."""

    caught: Caught
    like: str | None
    pending: Path | None = None


class Triage:
    def __init__(
        self,
        setup: Setup,
        store: Store,
        executor: Executor,
        on_finding: Callable[[Finding, bool], None],
    ) -> None:
        """`on_finding` gets each finding just before it is stored, and whether it is news."""
        self._setup, self._store, self._executor = setup, store, executor
        self._on_finding = on_finding
        self._waiting: dict[tuple[object, ...], _Waiting] = {}
        self._served: Counter[object] = Counter()
        self._upgrades: Counter[str] = Counter()
        self._found_now: set[str] = set()
        self._repeat_seconds = 0.0
        self.finding_seconds = 0.0

    @property
    def new_findings(self) -> int:
        return len(self._found_now)

    def _groups(self) -> list[Finding]:
        """A finding that this run leaves out is not reported, so it must not stand for a failure."""
        return [finding for finding in self._store.findings.values() if finding.status != LEFT_OUT]

    def _live(self) -> list[Finding]:
        return [finding for finding in self._groups() if finding.status != FIXED]

    def _as_strong_as(self, caught: Caught) -> list[Finding]:
        """A finding of this run does not stand for a failure of a stronger grade, which may give a better repro."""
        rank = repro_rank(caught.grade, 0)
        return [
            found
            for found in self._live()
            if repro_rank(found.grade, 0) <= rank or found.name not in self._found_now or self._upgrades[found.name] > 2
        ]

    def hazards(self) -> list[Hazard]:
        return [
            Hazard(finding.name, finding.outcome, traits.needs)
            for finding in self._live()
            if finding.outcome in NO_REPLY
            for traits in traits_of(finding)
        ]

    def _explained_by(self, caught: Caught) -> Finding | None:
        """A finding with the same log, or whose diagnosis gives this very reply."""
        findings = self._as_strong_as(caught)
        if caught.verdict.outcome == CRASH and names_a_place(signature := crash_signature(caught.verdict)):
            return next((found for found in findings if same_crash(found.crash_signature, signature)), None)
        diagnosed = {fault: found for found in findings for fault in list(found.behaves_like)[:1]}
        if not diagnosed or size_of(caught.case) > _SMALL_ENOUGH_TO_REPLAY:
            return None
        if not reproduces(list(diagnosed), caught.case, caught.verdict):
            return None
        alone = (found for fault, found in diagnosed.items() if reproduces([fault], caught.case, caught.verdict))
        return next(alone, next(iter(diagnosed.values())))

    def _resembles(self, caught: Caught) -> Finding | None:
        features = caught.features | {EARLIER_REQUESTS, CHANCE}
        alike = [
            (len(traits.needs), found.name)
            for found in self._as_strong_as(caught)
            for traits in traits_of(found)
            if found.outcome == caught.verdict.outcome and traits.needs <= features
        ]
        return self._store.findings[max(alike)[1]] if alike else None

    def offer(self, caught: Caught, pending: Path | None = None) -> None:
        if found := self._explained_by(caught):
            found.failures += not caught.aside
            self._store.drop_pending([pending] if pending else [])
            return
        # Failures of one family, on the same operators, with the same outcome wait as one: the smallest.
        operators = caught.features.intersection(OPERATOR_NAMES)
        like = self._resembles(caught)
        bucket = caught.verdict.outcome, family_in(caught.id), operators, caught.grade, like.name if like else None
        rival = self._waiting.get(bucket)
        if like and not caught.aside:
            like.failures += 1
        if rival is None and len(self._waiting) >= _MOST_WAITING and like:
            return
        if rival is None or size_of(caught.case) < size_of(rival.caught.case):
            # Only a failure that looks new is worth the memory that its earlier requests take.
            kept = replace(caught, earlier=()) if like and self._served[bucket[:3]] else caught
            self._waiting[bucket] = _Waiting(kept, like.name if like else None, rival.pending if rival else pending)
        waiting = self._waiting[bucket]
        if like is None and waiting.pending is None and not caught.aside:
            waiting.pending = self._store.add_pending(caught.vector)
        if pending and pending != waiting.pending:
            self._store.drop_pending([pending])

    def _rank(self, bucket: tuple[object, ...]) -> tuple[bool, int, int, int]:
        caught = self._waiting[bucket].caught
        is_known = self._explained_by(caught) is not None if self._waiting[bucket].like is None else False
        looks_known = is_known or self._resembles(caught) is not None
        return looks_known, self._served[bucket[:3]], self._served[bucket[0], bucket[2]], size_of(caught.case)

    def work(self, searched_seconds: float, most_findings: int, *, shrink: bool = True) -> None:
        """Shrinks what looks new, and then as much of the rest as the budget allows."""
        ranks = {bucket: self._rank(bucket) for bucket in self._waiting}
        while self._waiting and self.new_findings < most_findings:
            bucket = min(self._waiting, key=lambda one: ranks.get(one) or ranks.setdefault(one, self._rank(one)))
            looks_known, served, *_ = ranks[bucket]
            allowance = (_FREE_SECONDS + _SHARE * searched_seconds) * (1 if looks_known or served else 4)
            if self._repeat_seconds > allowance:
                break
            waiting = self._waiting.pop(bucket)
            self._served.update([bucket[:3], (bucket[0], bucket[2])])
            if self._handle(waiting, shrink) or not looks_known:
                ranks.clear()
        # What now looks like a stored finding no longer needs a copy of its own on disk.
        for bucket, waiting in self._waiting.items():
            if waiting.pending and (ranks.get(bucket) or self._rank(bucket))[0]:
                self._store.drop_pending([waiting.pending])
                waiting.pending = None

    def _handle(self, waiting: _Waiting, shrink: bool) -> bool:
        """True if that gave a new finding."""
        began, caught, is_new = time.monotonic(), waiting.caught, False
        result = None
        if found := self._explained_by(caught):
            found.failures += waiting.like is None and not caught.aside
        else:
            if waiting.like and not caught.earlier:
                caught = replace(caught, aside=True)
            task = partial(investigate, shrink=shrink)
            if result := self._executor.start(task, self._setup, caught, self._groups())():
                is_new = self._file(caught, result, counted=waiting.like is not None)
        self._store.drop_pending([waiting.pending] if waiting.pending else [])
        if is_new:
            self.finding_seconds += time.monotonic() - began
        else:
            self._repeat_seconds += time.monotonic() - began
        if result and result.interrupted:
            raise KeyboardInterrupt
        for aside in result.aside if result else ():
            self.offer(aside)
        return is_new

    def resume(self, finding: Finding, caught: Caught) -> None:
        """Goes on shrinking a finding that an earlier run left unfinished."""
        result = self._executor.start(investigate, self._setup, caught, [])()
        others = [found for found in self._live() if found is not finding and found.shrunk]
        if result and not result.interrupted and (group := group_for(result.traits, others)):
            group.failures += finding.failures
            self._store.remove(finding.name)
        elif result and result.finding:
            kept = {name: getattr(finding, name) for name in ("name", "unshrunk_size", "failures", "command")}
            self._store.save(replace(result.finding, **kept), result.vectors, [])
        if result and result.interrupted:
            raise KeyboardInterrupt

    def _file(self, caught: Caught, result: Investigated, *, counted: bool) -> bool:
        group, fresh = group_for(result.traits, self._groups()), result.finding
        if group:
            group.failures += not counted
            self._upgrades[group.name] += repro_rank(caught.grade, 0) < repro_rank(group.grade, 0)
            needs = tuple(sorted(result.traits.needs))
            if group.outcome == result.traits.outcome and needs not in (group.needs, *group.other_needs):
                group.other_needs.append(needs)
        if fresh is None:
            return False
        is_news = group is None or group.status == FIXED
        if group is None:
            fresh.name = name_for(result.traits, self._store.names_taken())
        else:
            # A repro that an earlier run stored stays as it is for as long as it fails.
            improves = group.name in self._found_now and fresh.status == FAILING and fresh.outcome == group.outcome
            is_better = repro_rank(fresh.grade, fresh.size) < repro_rank(group.grade, group.size)
            if not (is_news or (improves and (group.status == FLAKY or is_better))):
                return False
            if is_news:
                self._store.keep_earlier_repro(group.name)
            others = [needs for needs in (group.needs, *group.other_needs) if needs != fresh.needs]
            fresh = replace(
                fresh, name=group.name, failures=group.failures, other_needs=others,
                found_after_seconds=group.found_after_seconds, found_after_vectors=group.found_after_vectors,
            )  # fmt: skip
        self._found_now.add(fresh.name)
        self._on_finding(fresh, is_news)
        self._store.save(fresh, result.vectors, result.unshrunk)
        return is_news
