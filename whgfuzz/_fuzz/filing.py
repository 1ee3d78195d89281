"""Which finding a failure belongs to, and storing the finding that it gives."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from whgfuzz_oracle.spec import Spec

from .._core.outcomes import CRASH, NO_REPLY
from .._core.vector import size_of
from .._files.campaign import Store
from .._files.findings import FAILING, FIXED, FLAKY, LEFT_OUT, Finding
from .._shrink.diagnosis import reproduces
from .._targets.crashes import crash_signature, names_a_place, same_crash
from .caught import Caught
from .groups import CHANCE, EARLIER_REQUESTS, Traits, group_for, name_for, repro_rank, traits_of
from .investigate import Investigated
from .search import Hazard

_SMALL_ENOUGH_TO_REPLAY = 4000


class Filing:
    def __init__(self, store: Store, spec: Spec, on_news: Callable[[Finding], None]) -> None:
        """`on_news` gets each new finding just before it is stored."""
        self._store, self._spec, self._on_news = store, spec, on_news
        self._upgrades: Counter[str] = Counter()
        self.found_now: set[str] = set()
        # How many of this run's failing vectors each finding stands for.
        self.counted: Counter[str] = Counter()

    def count(self, finding: Finding, failures: int) -> None:
        finding.failures += failures
        self.counted[finding.name] += failures

    def groups(self) -> list[Finding]:
        """A finding that this run leaves out is not reported, so it must not stand for a failure."""
        return [finding for finding in self._store.findings.values() if finding.status != LEFT_OUT]

    def live(self) -> list[Finding]:
        return [finding for finding in self.groups() if finding.status != FIXED]

    def _as_strong_as(self, caught: Caught) -> list[Finding]:
        """A finding of this run does not stand for a failure of a stronger grade, which may give a better repro."""
        rank = repro_rank(caught.grade, 0)
        return [
            found
            for found in self.live()
            if repro_rank(found.grade, 0) <= rank or found.name not in self.found_now or self._upgrades[found.name] > 2
        ]

    def _may_stand_for(self, caught: Caught) -> list[Finding]:
        findings = self._as_strong_as(caught)
        if caught.verdict.outcome != CRASH:
            return findings
        signature = crash_signature(caught.verdict)
        return [found for found in findings if same_crash(found.crash_signature, signature)]

    def hazards(self) -> list[Hazard]:
        return [
            Hazard(finding.name, finding.outcome, traits.needs)
            for finding in self.live()
            if finding.outcome in NO_REPLY
            for traits in traits_of(finding)
        ]

    def explained_by(self, caught: Caught) -> Finding | None:
        """A finding with the same log, or whose diagnosis gives this very reply."""
        findings = self._may_stand_for(caught)
        if caught.verdict.outcome == CRASH and names_a_place(signature := crash_signature(caught.verdict)):
            return next((found for found in findings if same_crash(found.crash_signature, signature)), None)
        diagnosed = {fault: found for found in findings for fault in list(found.behaves_like)[:1]}
        if not diagnosed or size_of(caught.case) > _SMALL_ENOUGH_TO_REPLAY:
            return None
        evidence = caught.case, caught.verdict, self._spec
        if not reproduces(list(diagnosed), *evidence):
            return None
        alone = (found for fault, found in diagnosed.items() if reproduces([fault], *evidence))
        return next(alone, next(iter(diagnosed.values())))

    def resembles(self, caught: Caught) -> Finding | None:
        features = caught.features | {EARLIER_REQUESTS, CHANCE}
        alike = [
            (len(traits.needs), found.name)
            for found in self._may_stand_for(caught)
            for traits in traits_of(found)
            if found.outcome == caught.verdict.outcome and traits.needs <= features
        ]
        return self._store.findings[max(alike)[1]] if alike else None

    def stateful_finding(self) -> Finding | None:
        return next((found for found in self.live() if found.earlier_requests or found.status == FLAKY), None)

    def file(self, caught: Caught, result: Investigated, failures: int) -> bool:
        """True if that gave a new finding."""
        group, fresh = group_for(result.traits, self.groups()), result.finding
        is_news = group is None or group.status == FIXED
        if group:
            self._widen(group, caught, result.traits)
        if fresh and (is_news or (group and self._improves(fresh, group))):
            group = self._store_as(fresh, group, result, is_news)
        assert group is not None
        self.count(group, failures)
        return is_news

    def _widen(self, group: Finding, caught: Caught, traits: Traits) -> None:
        if repro_rank(caught.grade, 0) < repro_rank(group.grade, 0):
            self._upgrades[group.name] += 1
        needs = tuple(sorted(traits.needs))
        if group.outcome == traits.outcome and needs not in (group.needs, *group.other_needs):
            group.other_needs.append(needs)

    def _improves(self, fresh: Finding, group: Finding) -> bool:
        """A repro that an earlier run stored stays as it is for as long as it fails."""
        if group.name not in self.found_now or fresh.status != FAILING or fresh.outcome != group.outcome:
            return False
        return group.status == FLAKY or repro_rank(fresh.grade, fresh.size) < repro_rank(group.grade, group.size)

    def _store_as(self, fresh: Finding, group: Finding | None, result: Investigated, is_news: bool) -> Finding:
        if group is None:
            fresh.name, fresh.failures = self._store.unused_name(name_for(result.traits)), 0
        else:
            if is_news:
                self._store.keep_other_repro(group.name, self._store.repro(group.name))
            fresh.name, fresh.failures = group.name, group.failures
            fresh.other_needs = [needs for needs in (group.needs, *group.other_needs) if needs != fresh.needs]
            fresh.found_after_seconds, fresh.found_after_vectors = group.found_after_seconds, group.found_after_vectors
        self.found_now.add(fresh.name)
        if is_news:
            self._on_news(fresh)
        self._store.save(fresh, result.vectors, result.unshrunk)
        return fresh

    def refile(self, finding: Finding, result: Investigated) -> None:
        """Takes the result of shrinking a stored finding further."""
        others = [found for found in self.live() if found is not finding and found.shrunk]
        if group := group_for(result.traits, others):
            group.failures += finding.failures
            self._store.keep_other_repro(group.name, self._store.repro(finding.name))
            self._store.remove(finding.name)
        elif result.finding and result.recurred:
            kept = {name: getattr(finding, name) for name in ("name", "unshrunk_size", "failures")}
            self._store.save(replace(result.finding, **kept), result.vectors, [])
