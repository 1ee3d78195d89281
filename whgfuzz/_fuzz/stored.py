"""What earlier runs left: findings, the repros of known failures, and failures not yet shrunk."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from .._core.executors import Executor
from .._core.outcomes import CRASH, NO_REPLY
from .._core.recurrence import Recurrence
from .._core.tally import Tally
from .._core.vector import Vector
from .._files.campaign import Store
from .._files.findings import FAILING, FIXED, FLAKY, LEFT_OUT, Finding, exhibit_of, finding_for
from .._files.known_failures import KnownFailure
from .._targets.bench import STEADY_TRIES, Setup
from .._targets.crashes import crash_signature, same_crash_in_any_build
from .caught import Caught
from .groups import EARLIER_REQUESTS
from .replay import Replayed, replay
from .triage import Triage

_PASSES_FOR_A_PENDING_FAILURE = Recurrence(failed=1, tries=1).passes_needed()


def fails_as_listed(entry: KnownFailure, finding: Finding) -> bool:
    if entry.outcome != finding.outcome:
        return False
    if entry.outcome == CRASH:
        return same_crash_in_any_build(entry.crash_signature, finding.crash_signature)
    return entry.outcome in NO_REPLY or entry.detail in ("", finding.detail)


def _take_failure(finding: Finding, replayed: Replayed, caught: Caught) -> None:
    """Brings a finding up to date with a replay that failed."""
    verdict, signature = caught.verdict, crash_signature(caught.verdict)
    if finding.status != FIXED and (passes := finding.passes + replayed.passes):
        finding.recurrence = finding.recurrence.plus(Recurrence(failed=1, tries=passes + 1))
    is_as_before = verdict.outcome == finding.outcome and (finding.reply_varies or verdict.detail == finding.detail)
    if not is_as_before:
        finding.behaves_like, finding.wrong_node, finding.unshrunk_wrong_elements = {}, None, ""
        finding.trigger, finding.other_triggers, finding.twin = None, [], None
    if verdict.paths:
        # A path may have been renamed, or lie on another processor.
        for trigger in finding.triggers[:1]:
            trigger.paths = tuple([path for path in trigger.paths if path in verdict.paths])
        finding.paths = verdict.paths
    if not finding.outcome:
        finding.needs = (EARLIER_REQUESTS,) if finding.earlier_requests else replayed.needs
    finding.status = FAILING if finding.recurrence.is_steady else FLAKY
    finding.outcome, finding.detail, finding.crash_signature = verdict.outcome, verdict.detail, signature
    finding.grade, finding.rules, finding.graph = caught.grade, replayed.rules, replayed.description
    finding.exhibit, finding.passes = exhibit_of(caught.vector, verdict), 0


class Stored:
    """Replays each of them, and accounts in the tally for those that could not be judged."""

    def __init__(self, setup: Setup, store: Store, executor: Executor, tally: Tally, triage: Triage) -> None:
        self._setup, self._store, self._executor, self._tally, self._triage = setup, store, executor, tally, triage
        # Known failures that passed and have no finding in the folder, as content hash and id.
        self.now_passing: dict[str, str] = {}
        self.shelved: list[Path] = []
        self.judged = 0
        self._still_failing: dict[str, Caught] = {}

    def _replay(self, vectors: Sequence[Vector], passes: int, history: Sequence[bytes] = ()) -> Replayed:
        return self._executor.start(replay, self._setup, vectors, passes, history)()

    def _count_as_not_judged(self, replayed: Replayed, what: str, name: str) -> None:
        self._tally.asked += 1
        if replayed.left_out:
            self._tally.leave_out(f"{what}, by the filters", name)
        else:
            reason = replayed.not_judged or "not passed often enough yet to be called fixed; a rerun goes on"
            self._tally.fail_to_judge(f"{what}, {reason}", name)

    def _judge(self, finding: Finding, vectors: Sequence[Vector]) -> Caught | None:
        """Sets the finding's status."""
        needed = finding.recurrence.passes_needed()
        replayed = self._replay(vectors, max(needed - finding.passes, 1))
        finding.found_after_seconds = finding.found_after_vectors = 0
        if replayed.caught:
            _take_failure(finding, replayed, replayed.caught)
            self._still_failing[finding.name] = replayed.caught
        elif replayed.passes and (finding.status == FIXED or finding.passes + replayed.passes >= needed):
            finding.status, finding.passes = FIXED, finding.passes + replayed.passes
        else:
            finding.status, finding.passes = LEFT_OUT, finding.passes + replayed.passes
            self._count_as_not_judged(replayed, "of the findings", finding.name)
            return None
        self.judged += 1
        return replayed.caught

    def replay_findings(self, on_replayed: Callable[[Finding], None]) -> None:
        for finding in list(self._store.findings.values()):
            caught = self._judge(finding, self._store.repro(finding.name))
            self._store.update(finding)
            on_replayed(finding)
            if caught and finding.status == FAILING and not finding.shrunk:
                self._triage.resume(finding, caught)
            if finding.status == FIXED:
                self._replay_other_repros(finding)

    def _replay_other_repros(self, finding: Finding) -> None:
        """A group may hold two bugs, so a repro that outlives the fix is taken up as a new failure."""
        for repro in self._store.other_repros(finding.name):
            replayed = self._replay(repro, 1)
            if replayed.caught:
                self._store.add_pending(replayed.caught.vector, replayed.caught.earlier)
            elif not replayed.passes:
                self._count_as_not_judged(replayed, "of the findings' other repros", finding.name)

    def replay_known(self, known: Mapping[str, KnownFailure], on_replayed: Callable[[Finding], None]) -> None:
        """A repro that still fails joins the folder's findings, so that failures can be grouped with it."""
        present = {finding.hash for finding in self._store.findings.values()}
        for digest, entry in known.items():
            if not entry.repro or digest in present:
                continue
            vectors = entry.vectors()
            finding = replace(
                finding_for(self._store.unused_name(entry.id), vectors),
                outcome=entry.outcome,
                detail=entry.detail,
                reply_varies=not entry.detail,
                needs=entry.needs,
                trigger=entry.trigger,
                other_triggers=list(entry.other_triggers),
                behaves_like=entry.behaves_like,
                recurrence=entry.recurrence,
                failures=0,
            )
            if self._judge(finding, vectors):
                self._store.save(finding, vectors, [])
            elif finding.status == FIXED:
                self.now_passing[digest] = entry.id
            on_replayed(finding)

    def measure_triggers(self) -> None:
        """For findings that came without one, or now fail in another way."""
        for name, caught in self._still_failing.items():
            finding = self._store.findings.get(name)
            if (
                finding
                and finding.status == FAILING
                and finding.shrunk
                and not (finding.trigger or finding.earlier_requests)
            ):
                self._triage.measure(finding, caught)

    def replay_pending(self) -> None:
        for path in self._store.pending_files():
            vector, history = self._store.pending(path)
            replayed = self._replay([vector], STEADY_TRIES, history)
            if replayed.passes and not replayed.caught:
                replayed = self._replay([vector], _PASSES_FOR_A_PENDING_FAILURE)
            if replayed.caught:
                self._triage.offer(replayed.caught, count=0, pending=path)
            elif replayed.passes:
                self.shelved.append(self._store.shelve_pending(path))
