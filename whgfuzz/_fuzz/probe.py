"""`whgfuzz probe`: which of this project's readings a target shares."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct

from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.rules import ATTESTED, RULES
from whgfuzz_oracle.values import OK
from whgfuzz_strategies.families import BOUNDARY_FAMILIES

from .._core.outcomes import PASS, SKIP, UNSUPPORTED, Verdict
from .._core.scope import Scope
from .._files.entries import Entry, entry_of
from .._generate.batches import Recipe, planned_vectors
from .._targets.patience import Patience
from .._targets.target import Target
from .._targets.verdicts import Judge

SHARED, DIFFERS = "shared", "differs"
_BASELINE_VECTORS = 6


class Reading(Struct):
    rule: str
    result: str
    evidence: str = ""


class Probe(Struct):
    """`baseline_failure` is an attested vector that fails, which makes every other result doubtful."""

    readings: list[Reading]
    acc32_only: bool = False
    baseline_failure: Verdict | None = None

    def scope(self, given: Scope) -> Scope:
        lacking = [reading.rule for reading in self.readings if reading.result != SHARED]
        skipped = tuple(rule for rule in RULES if rule in lacking or rule in given.skip_rules)
        ops = tuple(name for name in given.ops or OPERATOR_NAMES if f"op-{name}" not in skipped)
        profile = "acc32" if self.acc32_only else given.profile or "acc64"
        return Scope(ops=ops, profile=profile, grade=given.grade, skip_rules=skipped)


def _entries(family: str, scope: Scope, rule: str | None = None) -> Iterator[Entry]:
    for index, plan in enumerate(BOUNDARY_FAMILIES[family].plans):
        if rule is None or plan.arguments[0] == rule:
            for trial in planned_vectors(Recipe(scope=scope), family, index):
                yield entry_of(trial.vector(f"probe/{rule or family}/{index}"), trial.rules)


def _declined(entry: Entry, verdict: Verdict) -> bool:
    return entry.load == OK and verdict.actual is not None and verdict.actual.load != OK


def _reading(rule: str, results: Sequence[tuple[Entry, Verdict]]) -> Reading:
    for _, verdict in results:
        if verdict.failed:
            return Reading(rule, DIFFERS, f"{verdict.outcome}: {verdict.detail}")
    skipped = [verdict for _, verdict in results if verdict.outcome == SKIP]
    if len(skipped) == len(results) or any(verdict.detail == UNSUPPORTED for verdict in skipped):
        return Reading(rule, UNSUPPORTED, f"{len(skipped)} of {len(results)} vectors declined")
    return Reading(rule, SHARED)


def _passes_any(target: Target, judge: Judge) -> bool:
    """A target may lack conv, or most convs, and still be worth probing. Refusing graphs computes nothing."""
    computed = (entry for entry in _entries("open_rule", Scope()) if entry.load == OK)
    return any(verdict.outcome == PASS for _, verdict in list(target.stream(computed, judge)))


def probe(target: Target, given: Scope, any_refusal: bool) -> Probe:
    attested = list(_entries("bound", Scope(ops=("conv",), grade=ATTESTED)))
    narrow, wide = ([entry for entry in attested if len(entry.profiles or ()) == count] for count in (2, 1))
    plain = Judge(any_refusal=any_refusal)
    baseline, patience = [], Patience()
    for _, verdict in target.stream(narrow[:_BASELINE_VECTORS], plain):
        baseline.append(verdict)
        patience.note(verdict.outcome)
        if patience.is_exhausted:
            break
    failure = next((verdict for verdict in baseline if verdict.failed), None)
    if all(verdict.outcome != PASS for verdict in baseline) and (failure or not _passes_any(target, plain)):
        return Probe([], baseline_failure=failure or baseline[0])
    declines_wide = all(_declined(entry, target.ask(entry, plain)) for entry in wide[:_BASELINE_VECTORS])
    acc32_only = given.profile == "acc32" or (declines_wide and any(verdict.outcome == PASS for verdict in baseline))

    def judge(entry: Entry, line: bytes) -> Verdict:
        verdict = plain(entry, line)
        outside = acc32_only and "acc32" not in (entry.profiles or ())
        return Verdict(SKIP, "outside acc32") if outside and _declined(entry, verdict) else verdict

    results = {rule: list(target.stream(_entries("open_rule", Scope(), rule), judge)) for rule in RULES}
    # A vector that also leans on a rule which the target does not share says nothing about its own.
    alone = {rule: _reading(rule, [one for one in results[rule] if len(one[0].rules) == 1]) for rule in RULES}
    readings = []
    for rule in RULES:
        usable = [one for one in results[rule] if all(alone[r].result == SHARED for r in one[0].rules if r != rule)]
        readings.append(_reading(rule, usable or results[rule]))
    return Probe(readings, acc32_only, failure or target.finish())
