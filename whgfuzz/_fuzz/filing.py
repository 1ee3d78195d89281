"""Which finding a shrunk failure belongs to, and storing the finding that it gives."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from whgfuzz_oracle.spec import Spec

from .._core.vector import Vector
from .._dials.products import TIMES
from .._files.campaign import Store
from .._files.findings import FAILING, FIXED, FLAKY, LEFT_OUT, Finding
from .._files.triggers import Trigger
from .._targets.crashes import crash_signature, names_a_caller, names_a_place, same_crash
from .caught import Caught
from .groups import closest_two, group_for, is_covered, name_for, repro_rank
from .investigate import Investigated
from .known import KnownBugs, known_bugs
from .queue import Kind, kind_of

# How many more failures of a new finding are shrunk, in the hope of a smaller repro, and of one of a stronger grade.
_TRIES_FOR_A_SMALLER, _TRIES_FOR_A_STRONGER = 4, 3
_MOST_TRIGGERS = _MOST_OTHER_REPROS = 24


class Filed(NamedTuple):
    """The finding that took a failure."""

    name: str
    is_new: bool


def _has_a_product(trigger: Trigger) -> bool:
    return any(TIMES in one.quantity for one in trigger.conditions)


def _tells_less(fresh: Trigger | None, old: Trigger) -> bool:
    if fresh is None:
        return True
    if fresh.failed < fresh.tried and old.failed >= old.tried:
        # Shrinking may have slid into a bug that needs particular values, and the finding would lose its own.
        return True
    # A later repro is measured away from the product, so its trigger tells only of what that leaves out.
    return _has_a_product(old) and not _has_a_product(fresh)


class Filing:
    def __init__(self, store: Store, on_news: Callable[[Finding], None]) -> None:
        """`on_news` gets each new finding just before it is stored."""
        self._store, self._on_news = store, on_news
        self._tries: defaultdict[tuple[str, bool], list[Kind]] = defaultdict(list)
        self._widenings = 0
        self._made: list[str] = []
        # The names of this run's findings that turned out to be of another's bug, each with that one's.
        self.merged: dict[str, str] = {}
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

    def known(self) -> KnownBugs:
        return known_bugs(self.live())

    @property
    def knowledge(self) -> int:
        """It grows whenever a failure may have come to be of a known bug."""
        return self._widenings + sum(1 + len(finding.triggers) for finding in self.live())

    def ranks(self) -> dict[str, tuple[int, int]]:
        """Of the repros that may still give way to better ones. Those that an earlier run stored stay as they are."""
        return {one.name: repro_rank(one.grade, one.size) for one in self.live() if one.name in self.found_now}

    def placed_by_its_log(self, caught: Caught) -> Caught:
        """A finding of an earlier run may be accepted, so there a log proves it only with a caller."""
        if caught.is_proven or not names_a_place(signature := crash_signature(caught.verdict)):
            return caught
        for found in self.live():
            if same_crash(found.crash_signature, signature):
                is_proven = found.name in self.found_now or not found.trigger or names_a_caller(signature)
                return replace(caught, like=found.name, is_proven=is_proven)
        return caught

    def _tries_at(self, finding: Finding, caught: Caught) -> tuple[list[Kind], int]:
        is_stronger = repro_rank(caught.grade, 0) < repro_rank(finding.grade, 0)
        return self._tries[finding.name, is_stronger], _TRIES_FOR_A_STRONGER if is_stronger else _TRIES_FOR_A_SMALLER

    def might_improve(self, finding: Finding, caught: Caught) -> bool:
        tried, most = self._tries_at(finding, caught)
        is_as_strong = repro_rank(caught.grade, 0) <= repro_rank(finding.grade, 0)
        return finding.name in self.found_now and is_as_strong and len(tried) < most and kind_of(caught) not in tried

    def take_a_try_at(self, finding: Finding, caught: Caught) -> bool:
        if may := self.might_improve(finding, caught):
            self._tries_at(finding, caught)[0].append(kind_of(caught))
        return may

    def stateful_finding(self) -> Finding | None:
        return next((found for found in self.live() if found.earlier_requests or found.status == FLAKY), None)

    def file(self, caught: Caught, result: Investigated, failures: int) -> Filed:
        fresh, group = result.finding, self._store.findings.get(result.belongs_to or "")
        if group and result.widened:
            old, wider = result.widened
            group.trigger, *group.other_triggers = [wider if one == old else one for one in group.triggers]
            self._widenings += wider.conditions != old.conditions or wider.expects != old.expects
        if fresh and not group:
            group = group_for(fresh, self.groups())
        is_news = group is None or group.status == FIXED
        if fresh and (is_news or (group and self._improves(fresh, group))):
            group = self._store_as(fresh, group, result, is_news)
        elif fresh and fresh.trigger and group and group.trigger:
            self._add_trigger(group, fresh.trigger, result.vectors)
        assert group is not None
        has_room = len(self._store.other_repro_files(group.name)) < _MOST_OTHER_REPROS
        if result.look_alike and has_room and group is not fresh:
            self._store.keep_other_repro(group.name, [result.look_alike])
        self.count(group, failures)
        return Filed(group.name, is_news)

    def _add_trigger(self, group: Finding, trigger: Trigger, repro: Sequence[Vector]) -> None:
        if len(group.triggers) < _MOST_TRIGGERS and not is_covered(trigger, group.triggers):
            group.other_triggers.append(trigger)
            self._store.keep_other_repro(group.name, repro)

    def _improves(self, fresh: Finding, group: Finding) -> bool:
        if group.name not in self.found_now or fresh.status != FAILING or fresh.outcome != group.outcome:
            return False
        if group.trigger and _tells_less(fresh.trigger, group.trigger):
            return False
        return group.status == FLAKY or repro_rank(fresh.grade, fresh.size) < repro_rank(group.grade, group.size)

    def _store_as(self, fresh: Finding, group: Finding | None, result: Investigated, is_news: bool) -> Finding:
        if group is None:
            fresh.name, fresh.failures = self._store.unused_name(name_for(fresh, result.operators)), 0
            self._made.append(fresh.name)
        else:
            fresh.other_triggers = [one for one in group.triggers if not (is_news or is_covered(one, fresh.triggers))]
            if is_news or fresh.other_triggers:
                self._store.keep_other_repro(group.name, self._store.repro(group.name))
            fresh.name, fresh.failures = group.name, group.failures
            fresh.found_after_seconds, fresh.found_after_vectors = group.found_after_seconds, group.found_after_vectors
        self.found_now.add(fresh.name)
        if is_news:
            self._on_news(fresh)
        self._store.save(fresh, result.vectors, result.unshrunk)
        return fresh

    def merge_kin(self, spec: Spec) -> None:
        """Once a run is over, its findings have their best repros and triggers, and some show to be of one bug."""
        made = [self._store.findings[name] for name in self._made]
        made.sort(key=lambda one: repro_rank(one.grade, one.size))
        while pair := closest_two(made, spec):
            group, finding = pair
            made.remove(finding)
            group.other_triggers += finding.triggers
            group.failures += finding.failures
            self.counted[group.name] += self.counted.pop(finding.name, 0)
            self._store.update(group)
            self._store.fold_into(group.name, finding.name)
            self.found_now.remove(finding.name)
            for name in finding.name, *[name for name, into in self.merged.items() if into == finding.name]:
                self.merged[name] = group.name

    def refile(self, finding: Finding, result: Investigated) -> None:
        """Takes the result of shrinking a stored finding further."""
        if not (result.finding and result.recurred):
            return
        others = [found for found in self.live() if found is not finding and found.shrunk]
        if group := group_for(result.finding, others):
            group.failures += finding.failures
            self._store.fold_into(group.name, finding.name)
        else:
            kept = {name: getattr(finding, name) for name in ("name", "unshrunk_size", "failures")}
            self._store.save(replace(result.finding, **kept), result.vectors, [])
