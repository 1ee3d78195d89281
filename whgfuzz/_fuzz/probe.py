"""`whgfuzz probe`: which of this project's readings a target shares."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.rules import ATTESTED, OWN, RULES
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import OK
from whgfuzz_strategies.own.families import boundary_families

from .._core.outcomes import PASS, SKIP, UNSUPPORTED, Verdict
from .._core.scope import Scope
from .._files.entries import Entry, entry_to_try
from .._generate.batches import Recipe, planned_vectors
from .._targets.patience import Patience
from .._targets.target import Target
from .._targets.verdicts import Judge

# A spec's own operator is no reading, so a target that differs on one fails.
SHARED, DIFFERS, FAILS = "shared", "differs", "fails"
_BASELINE_VECTORS, _VECTORS_FOR_AN_OPERATOR = 6, 40


class Reading(Struct):
    rule: str
    result: str
    evidence: str = ""
    grade: str = OWN


class Probe(Struct):
    """`baseline_failure` is an attested vector that fails, which makes every other result doubtful."""

    readings: list[Reading]
    acc32_only: bool = False
    baseline_failure: Verdict | None = None

    def scope(self, given: Scope) -> Scope:
        lacking = [reading for reading in self.readings if reading.result in (DIFFERS, UNSUPPORTED)]
        open_rules = {reading.rule for reading in lacking if reading.grade != OWN}
        skipped = tuple(rule for rule in RULES if rule in open_rules or rule in given.skip_rules)
        without = {*skipped, *[reading.rule for reading in lacking]}
        ops = tuple(name for name in given.ops or given.spec.names if f"op-{name}" not in without)
        profile = "acc32" if self.acc32_only else given.profile or "acc64"
        return replace(given, ops=ops, profile=profile, skip_rules=skipped)


def _entries(family: str, scope: Scope, rule: str | None = None) -> Iterator[Entry]:
    for index, plan in enumerate(boundary_families(scope.spec)[family].plans):
        if rule is None or plan.arguments[0] == rule:
            for trial in planned_vectors(Recipe(scope=scope), family, index):
                yield entry_to_try(trial.confirm(), f"probe/{rule or family}/{index}")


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


def _own_entries(spec: Spec, name: str) -> list[Entry]:
    return list(islice(_entries("bound", Scope(ops=(name,), spec=spec)), _VECTORS_FOR_AN_OPERATOR))


def _own_reading(name: str, results: Sequence[tuple[Entry, Verdict]]) -> Reading:
    reading = _reading(f"op-{name}", results)
    return replace(reading, result=FAILS) if reading.result == DIFFERS else reading


def _passes_any(target: Target, judge: Judge, spec: Spec) -> bool:
    """A target may lack conv, or most convs, and still be worth probing. Refusing graphs computes nothing."""
    entries = chain(_entries("open_rule", Scope(spec=spec)), *[_own_entries(spec, name) for name in spec.own_names])
    computed = (entry for entry in entries if entry.load == OK)
    return any(verdict.outcome == PASS for _, verdict in list(target.stream(computed, judge)))


def probe(target: Target, given: Scope, any_refusal: bool) -> Probe:
    spec = given.spec
    attested = list(_entries("bound", Scope(ops=("conv",), grade=ATTESTED, spec=spec))) if "conv" in spec.names else []
    narrow, wide = ([entry for entry in attested if len(entry.profiles or ()) == count] for count in (2, 1))
    plain = Judge(any_refusal=any_refusal)
    baseline, patience = [], Patience()
    for _, verdict in target.stream(narrow[:_BASELINE_VECTORS], plain):
        baseline.append(verdict)
        patience.note(verdict.outcome)
        if patience.is_exhausted:
            break
    failure = next((verdict for verdict in baseline if verdict.failed), None)
    if all(verdict.outcome != PASS for verdict in baseline) and (failure or not _passes_any(target, plain, spec)):
        return Probe([], baseline_failure=failure or Verdict(SKIP))
    declines_wide = all(_declined(entry, target.ask(entry, plain)) for entry in wide[:_BASELINE_VECTORS])
    acc32_only = given.profile == "acc32" or (declines_wide and any(verdict.outcome == PASS for verdict in baseline))

    def judge(entry: Entry, line: bytes) -> Verdict:
        verdict = plain(entry, line)
        outside = acc32_only and "acc32" not in (entry.profiles or ())
        return Verdict(SKIP, "outside acc32") if outside and _declined(entry, verdict) else verdict

    results = {rule: list(target.stream(_entries("open_rule", given.unfiltered, rule), judge)) for rule in RULES}
    # A vector that also leans on a rule which the target does not share says nothing about its own.
    alone = {rule: _reading(rule, [one for one in results[rule] if len(one[0].rules) == 1]) for rule in RULES}
    readings = []
    for rule in filter(results.__getitem__, RULES):
        usable = [one for one in results[rule] if all(alone[r].result == SHARED for r in one[0].rules if r != rule)]
        readings.append(replace(_reading(rule, usable or results[rule]), grade=RULES[rule]))
    for name in spec.own_names:
        readings.append(_own_reading(name, list(target.stream(_own_entries(spec, name), judge))))
    return Probe(readings, acc32_only, failure or target.finish())
