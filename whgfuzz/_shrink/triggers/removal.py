"""Taking known triggers out of a case, and the experiment that says whether a failure is of a known bug."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from itertools import cycle, islice
from typing import NamedTuple

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Require, TensorSpec
from whgfuzz_oracle.values import Case

from ..._core.differences import WRONG_REFUSAL, WRONG_SHAPE, WRONG_VALUE
from ..._core.outcomes import CRASH, HANG, NO_REPLY, Verdict
from ..._core.trial import Trial
from ..._dials.table import measure, quantity_named
from ..._dials.view import View
from ..._dials.wiring import OPERATOR
from ..._files.triggers import Condition, Trigger
from ..._targets.bench import Bench
from ..mending import keep_the_well_formed_start
from .measuring import anchor_of
from .meeting import Suspect, ends_alike, expectation_of, fails_alike, stage_of, trigger_met
from .remainder import unexplained_parts
from .variants import Variant, Variants, values_outside

_MOST_STEPS, _MOST_WAYS, _MOST_DECODES, _MOST_PARTS = 12, 6, 3, 4


def _expects_a_refused_result(trial: Trial) -> bool:
    return expectation_of(trial.solution, WRONG_REFUSAL) == "result-require"


def _removable(trigger: Trigger) -> list[Condition]:
    """Another operator would change everything."""
    return [one for one in trigger.conditions if not one.quantity.endswith(OPERATOR)]


def _without(view: View, condition: Condition, variants: Variants) -> Variant | None:
    if (quantity := quantity_named(condition.quantity, view)) is None:
        return None
    spot, values = view.spot(), values_outside(condition, quantity, quantity.measure(view))
    ways = variants.of(islice((way for value in values for way in quantity.turn(spot, value)), _MOST_WAYS))
    return next((way for way in ways if not way.meets([condition])), None)


def dodged(trial: Trial, triggers: Sequence[Trigger], variants: Variants, first: int) -> Trial | None:
    """Meets none of the triggers. Of each it unmakes the condition at the place `first`, or else a later one."""
    triggers = [one for one in triggers if not one.is_bare]
    for _ in range(_MOST_STEPS):
        suspect = Suspect(trial.solution)
        if (trigger := suspect.first_met(triggers)) is None:
            return trial
        view, conditions = suspect.node_meeting(trigger), _removable(trigger)
        in_turn = islice(cycle(conditions), first, first + len(conditions))
        variant = next(filter(None, (_without(view, one, variants) for one in in_turn if view)), None)
        if variant is None:
            return None
        trial = variant.trial
    return None


class Tested(NamedTuple):
    """With a `trigger`, the failure meets it. Unless `is_proven`, it could not be taken out.

    Without one, `trial` is a form of the failure that meets no known trigger.
    """

    trial: Trial
    verdict: Verdict
    trigger: Trigger | None = None
    is_proven: bool = False


class Experiment:
    def __init__(self, bench: Bench, test: Callable[[Trial], Verdict], known: Sequence[Trigger]) -> None:
        self._bench, self._ask, self._known = bench, test, known
        self._may_hang = any(one.outcome == HANG for one in known)

    def _test(self, trial: Trial) -> Verdict:
        with self._bench.impatient() if self._may_hang else nullcontext():
            return self._ask(trial)

    def _expect(self, case: Case) -> Trial | None:
        setup = self._bench.setup
        return self._bench.truth.expect(case, setup.judge.scope, setup.limits)

    def _with_one_decode(self, trial: Trial, verdict: Verdict) -> Iterator[Trial | None]:
        decodes, at = trial.case.decodes, verdict.difference.decode if verdict.difference else None
        if len(decodes) < 2:
            return
        singles = (
            self._expect(Case(trial.case.graph, (decode,))) for decode in (decodes if at is None else [decodes[at]])
        )
        likely = (one for one in singles if one and (at is not None or Suspect(one.solution).first_met(self._known)))
        yield from islice(likely, _MOST_DECODES)

    def _with_requires_opened(self, trial: Trial, verdict: Verdict) -> Iterator[Trial | None]:
        """A wrong value can trip a require, and a crash come before one. Each shows as itself once they are gone."""
        graph, is_cut_short = trial.solution.graph, verdict.outcome == CRASH and _expects_a_refused_result(trial)
        if not (verdict.outcome == WRONG_REFUSAL or is_cut_short) or graph is None or trial.borrowed:
            return
        if guarded := [node.result for node in graph.nodes if isinstance(graph.tensors[node.result].check, Require)]:
            tensors = [TensorSpec(spec.channels) if at in guarded else spec for at, spec in enumerate(graph.tensors)]
            opened = replace(graph, tensors=tuple(tensors), outputs=tuple(dict.fromkeys((*graph.outputs, *guarded))))
            yield self._expect(Case(encode(opened, trial.solution.spec), trial.case.decodes))

    def _mended(self, trial: Trial, verdict: Verdict) -> Iterator[Trial | None]:
        if verdict.outcome == CRASH and trial.is_malformed and not trial.borrowed:
            forms = map(self._expect, keep_the_well_formed_start(trial))
            yield from (form for form in forms if form and not form.is_malformed)

    def plainest(self, trial: Trial, verdict: Verdict) -> tuple[Trial, Verdict]:
        opened = verdict if verdict.outcome == CRASH else Verdict(WRONG_VALUE)
        steps = (self._mended, verdict), (self._with_one_decode, verdict), (self._with_requires_opened, opened)
        for forms, wanted in steps:
            for form in filter(None, forms(trial, verdict)):
                if ends_alike(found := self._test(form), wanted):
                    trial, verdict = form, found
                    break
        return trial, verdict

    def _without_the_last_node(self, trial: Trial, verdict: Verdict) -> Trial | None:
        view = anchor_of(trial, verdict) if stage_of(verdict.outcome) == WRONG_VALUE else None
        if view is None or view.feeder is None or measure("readers", view):
            return None
        editor = view.spot().edit()
        editor.redirect(view.node.result, view.node.source)
        editor.spare.discard(view.node.result)
        editor.outputs = list(dict.fromkeys([*editor.outputs, view.node.source]))
        program = editor.finish()
        return self._expect(Case(encode(program.graph, trial.solution.spec), program.decodes))

    def up_to_the_wrong_node(self, trial: Trial, verdict: Verdict) -> tuple[Trial, Verdict]:
        """A node that passes on a wrong tensor, or refuses it, is no part of a bug, though it gets round a trigger."""
        while form := self._without_the_last_node(trial, verdict):
            # A wrong shape can cause any of these failures, but a wrong value beside a refusal may be another bug's.
            causes = (WRONG_VALUE, WRONG_SHAPE) if verdict.outcome == WRONG_VALUE else (WRONG_SHAPE,)
            if (found := self._test(form)).outcome not in causes:
                break
            trial, verdict = form, found
        return trial, verdict

    def remainder(self, trial: Trial, verdict: Verdict) -> Tested | None:
        """A part that fails on its own and meets no trigger, of a failure that does meet one."""
        for part in filter(
            None, map(self._expect, islice(unexplained_parts(trial, verdict, self._known), _MOST_PARTS))
        ):
            if (found := self._test(part)).failed:
                part, found = self.plainest(part, found)
                if not Suspect(part.solution).first_met(one for one in self._known if fails_alike(one, found)):
                    return Tested(part, found)
        return None

    def run(self, trial: Trial, verdict: Verdict, *, only: int | None = None) -> Tested:
        """A failure is of a known bug if it meets the trigger, and passes with any one of its conditions unmade.

        With `only`, the condition at that place is tried, and not each. Callers take the places in turn.
        """
        whole = trial, verdict
        trial, verdict = self.plainest(trial, verdict)
        alike, suspect = [one for one in self._known if fails_alike(one, verdict)], Suspect(trial.solution)
        met = sorted(filter(suspect.meets, alike), key=lambda one: (one.is_bare, one.is_widened))
        if not met:
            return Tested(trial, verdict)
        if remainder := self.remainder(*whole):
            return remainder
        setup, tried = self._bench.setup, set()
        variants = Variants(trial, self._bench.truth, setup.judge.scope, setup.limits)
        places = range(max(len(_removable(one)) for one in met))
        for first in places if only is None or not places else [only % len(places)]:
            if (other := dodged(trial, alike, variants, first)) is None or other.case in tried:
                continue
            tried.add(other.case)
            found = self._test(other)
            if found.failed and not trigger_met(other, found, self._known):
                return Tested(other, found)
        # Without its refusal, or its way to miss acc32, such a case would have nothing left to fail on.
        is_all_there_is = any(met[0].expects)
        is_measured = met[0].complete or verdict.outcome in NO_REPLY
        return Tested(trial, verdict, met[0], is_measured and (bool(tried) or is_all_there_is))
