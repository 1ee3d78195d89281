"""The shrinker's loop: run each pass until it gives nothing, and the cheap passes again after any progress."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Node, Require
from whgfuzz_oracle.integers import I64
from whgfuzz_oracle.leaning import is_unsettled
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.rules import OWN, RANKED_GRADES, grade_of
from whgfuzz_oracle.values import OK, Case, Limits
from whgfuzz_strategies.rewriting import Editor, Rewrite, Rewritten

from .._core.differences import WRONG_LOAD, WRONG_PROFILE, WRONG_REFUSAL, WRONG_SHAPE, WRONG_VALUE
from .._core.outcomes import CRASH, HANG, Verdict
from .._core.scope import Scope
from .._core.trial import Trial
from .._targets.crashes import crash_signature, same_crash
from .._targets.truth import Truth
from . import (
    case_passes,
    crop_passes,
    fold_passes,
    graph_passes,
    node_passes,
    shape_passes,
    sweeps,
    table_passes,
    value_passes,
)
from .following import with_requires_in_step
from .mending import keep_the_well_formed_start
from .order import sort_key
from .slots import Slot, slots_of
from .subject import Candidate, Subject
from .twins import with_twins_in_step

AnyPass: TypeAlias = Callable[..., Iterator[Any]]

_ON_CASES = (case_passes.drop_decodes, case_passes.crop_extents, case_passes.lower_inputs)
_ON_BYTES = (
    keep_the_well_formed_start,
    case_passes.use_a_small_graph_with_the_same_fault,
    case_passes.remove_bytes,
    case_passes.zero_bytes,
)
# The boldest first: on a model-sized graph, the first few leave one node and one window.
STRUCTURE: tuple[AnyPass, ...] = (
    case_passes.drop_decodes,
    graph_passes.isolate_a_node,
    graph_passes.prune_to_the_failing_output,
    graph_passes.isolate_a_pair,
    graph_passes.end_at_a_node,
    graph_passes.drop_outputs,
    graph_passes.drop_unneeded,
    graph_passes.replace_a_prefix_by_its_tensor,
    graph_passes.splice_out_a_node,
    graph_passes.read_past_a_node,
    graph_passes.merge_inputs,
    graph_passes.chain_two_branches,
    graph_passes.repeat_a_source,
    graph_passes.drop_a_source,
    graph_passes.put_ids_in_order,
    graph_passes.lower_max_elements,
    graph_passes.drop_checks_and_declarations,
    crop_passes.keep_the_wrong_position,
    crop_passes.keep_the_wrong_channel,
    fold_passes.fold_the_dot_product,
    fold_passes.drop_parameters,
    fold_passes.merge_terms,
    case_passes.crop_extents,
    crop_passes.crop_equal_tensors,
    crop_passes.crop_channels,
    crop_passes.drop_idle_slices,
    shape_passes.give_all_one_shape,
    node_passes.rebuild_smaller,
    node_passes.redraw_smaller,
    node_passes.drop_scalars,
    crop_passes.reduce_stride_and_padding,
    crop_passes.join_the_groups,
    crop_passes.crop_the_kernel,
    crop_passes.crop_equal_kernels,
    crop_passes.lower_equal_sizes,
    table_passes.coarsen_the_table,
    fold_passes.fold_parameters_into_the_input,
    value_passes.flatten_lists,
)
_VALUES: tuple[AnyPass, ...] = (
    value_passes.tighten_ranges,
    value_passes.clip_inputs_with_their_range,
    fold_passes.move_a_value_with_its_shift,
    fold_passes.move_a_value_with_a_field,
    fold_passes.move_a_factor_with_its_input,
)
_SWEEPS = sweeps.zero_pieces, sweeps.lower_values, sweeps.lower_tied_values
_MOST_ROUNDS, _MOST_EXCHANGED = 6, 3
# A candidate may cost this much more than the case that it came from; one changed byte could ask for hours.
_WORK_FACTOR, _FREE_WORK = 2, 1 << 16


def refusal_kind(trial: Trial, verdict: Verdict) -> str:
    """The condition behind the expected refusal at the place of the failure, if there is one."""
    refusal, at = trial.solution.load_refusal, verdict.difference.decode if verdict.difference else None
    if refusal is None and at is not None:
        refusal = trial.solution.decode_refusals[at]
    if refusal is None:
        return ""
    return "bounds" if refusal.step == 8 else refusal.condition


def _same_kind(one: tuple[Trial, Verdict], other: tuple[Trial, Verdict]) -> bool:
    (_, first), (_, second) = one, other
    if first.outcome != second.outcome:
        return False
    if first.outcome == CRASH:
        return same_crash(crash_signature(first), crash_signature(second))
    if first.outcome == WRONG_PROFILE:
        return one[0].expected.profiles == other[0].expected.profiles
    if first.outcome in (WRONG_LOAD, WRONG_REFUSAL):
        kinds = [refusal_kind(*pair).replace("result-", "input-") for pair in (one, other)]
        return kinds[0] == kinds[1]
    return True


def _could_fail_alike(candidate: Trial, best: Trial, verdict: Verdict) -> bool:
    """Saves a call when the expectation alone rules the same failure out."""
    if verdict.outcome in (WRONG_VALUE, WRONG_SHAPE):
        return any(not isinstance(result, str) for result in candidate.expected.results)
    if verdict.outcome == WRONG_LOAD:
        return candidate.expected.load == best.expected.load and refusal_kind(candidate, verdict) == refusal_kind(
            best, verdict
        )
    if verdict.outcome == WRONG_PROFILE:
        return candidate.expected.load == OK and candidate.expected.profiles == best.expected.profiles
    return verdict.outcome != WRONG_REFUSAL or bool(candidate.expected.results)


def _bytes_of(node: Node) -> int:
    return node_passes.bytes_of(node.op, len(node.sources))


class OutOfTime(Exception):
    pass


class Shrinker:
    """`test` puts a trial to the target. `best` always holds the simplest failing trial so far."""

    def __init__(
        self,
        start: Trial,
        verdict: Verdict,
        test: Callable[[Trial], Verdict],
        truth: Truth,
        scope: Scope,
        limits: Limits,
        seconds: float,
    ) -> None:
        self.best, self.verdict = start, verdict
        self._start, self._given_scope = (start, verdict), scope
        self.test, self._truth, self._limits = test, truth, limits
        if not scope.admits(start.solution, start.rules):
            # The filters go by our reading of a graph, and a reference has another.
            scope = scope.unfiltered.refined(profile=scope.profile)
        weakest = min(scope.grade, grade_of(start.rules), key=RANKED_GRADES.index)
        # A target that must decline or compute a graph outside its profile can fail on one, and shrinks within them.
        profile = scope.profile if scope.has_profile(start.expected.profiles) else None
        self._scope = replace(scope, grade=weakest, profile=profile)
        self._deadline = time.monotonic() + seconds
        self._key = sort_key(start)
        self._subject: Subject | None = None
        self._tried: set[int] = set()
        self._barred: set[int] = set()
        self.calls = 0
        self.finished = False
        self.trace: list[str] = []
        self.on_progress: Callable[[], None] = lambda: None
        # Every verdict on the way, for whoever wants to learn from them.
        self.on_verdict: Callable[[Trial, Verdict], None] = lambda trial, verdict: None

    def starting_from(self, trial: Trial, verdict: Verdict, *, any_grade: bool = False, spare: float = 0) -> Shrinker:
        """Another shrinker with the same test, and what is left of the time or else `spare` seconds."""
        seconds = max(self._deadline - time.monotonic(), spare)
        other = Shrinker(trial, verdict, self.test, self._truth, self._given_scope, self._limits, seconds)
        if any_grade:
            other._scope, other._tried = (
                replace(other._scope, grade=self._given_scope.grade),
                self._tried - self._barred,
            )
        return other

    def run(self, *, values: bool = True) -> None:
        try:
            for _ in range(_MOST_ROUNDS):
                self._exhaust_structure()
                while self._exchange_an_operator() or self._use_stand_ins() or self._trade_values_for_padding():
                    self._exhaust_structure()
                before = self._key
                if values:
                    self._lower_the_values()
                if self._key == before:
                    break
            self.finished = True
        except OutOfTime:
            pass

    def _exhaust_structure(self) -> None:
        while sum([self._exhaust(one) for one in self._structure_passes()]):
            pass

    def _lower_the_values(self) -> None:
        for one in self._value_passes():
            self._exhaust(one)
        if self.subject() and not self._is_opaque():
            for sweep in _SWEEPS:
                for index in range(len(self._slots())):
                    self._sweep(sweep, index)
            self._exhaust(value_passes.tighten_ranges)

    def _slots(self) -> list[Slot]:
        subject = self.subject()
        return list(slots_of(subject)) if subject else []

    def _sweep(self, sweep: sweeps.Sweep, index: int) -> None:
        """A change can add or drop a list, or change this one's length, and the sweep then ends."""
        slots = self._slots()

        def accepts(values: Sequence[int]) -> bool:
            subject = self.subject()
            if subject is None or index >= len(slots) or len(values) != len(slots[index].values):
                return False
            candidates = self._in_step(subject, [slots[index].put(values)])
            if not any(self.attempt(one, sweep.__name__.replace("_", " ")) for one in candidates):
                return False
            slots[:] = self._slots()
            return True

        if index < len(slots):
            sweep(slots[index].values, accepts)

    def _trade_values_for_padding(self) -> bool:
        """It comes last, since a repro should not gain padding where a smaller kernel would do."""
        return not self._is_opaque() and self._exhaust(crop_passes.pad_in_place_of_the_input)

    def _use_stand_ins(self) -> bool:
        progressed = False
        while (subject := self.subject()) and len(subject.graph.nodes) > 1 and not self._is_opaque():
            options = node_passes.with_stand_ins(subject) if self.verdict.outcome != HANG else ()
            if not any(
                self.attempt(editor, "use a stand-in", unless=partial(self._fails_alone, op)) for editor, op in options
            ):
                break
            progressed = True
        return progressed

    def _fails_alone(self, op: Operator, trial: Trial) -> bool:
        """A stand-in may have a bug of its own, which would hide this one."""
        graph = trial.solution.graph
        assert graph is not None
        subject = Subject(graph, trial.case.decodes, trial.solution, None)
        for node in [node for node in graph.nodes if node.op == op]:
            for editor in graph_passes.isolate_a_node.replacement(subject, node):
                case = self._case_of(editor)
                if alone := case and self._truth.expect(case, self._scope.unfiltered, self._limits):
                    self.calls += 1
                    if self.test(alone).failed:
                        return True
        return False

    def _exchange_an_operator(self) -> bool:
        """Two others must fail alike in its place. One alone may have a bug of its own, which would hide this one."""
        subject = self.subject()
        if subject is None or OWN not in self.best.rules or self._is_opaque() or self.verdict.outcome == HANG:
            return False
        for node in subject.graph.nodes[:_MOST_EXCHANGED]:
            options = node_passes.with_other_operators(subject, node)
            if not options or _bytes_of(options[0].nodes[node.result]) >= _bytes_of(node):
                continue
            if any(map(self._fails_alike, options[1:3])) and self.attempt(options[0], "exchange an operator"):
                return True
        return False

    def _fails_alike(self, candidate: Candidate) -> bool:
        if (trial := self.expect(candidate, growth=1 << 12)) is None:
            return False
        self.calls += 1
        verdict = self.test(trial)
        return verdict.failed and _same_kind(self._start, (trial, verdict))

    def _is_opaque(self) -> bool:
        """A reference may read bytes that we cannot, so they stay as they are."""
        return self._truth.is_reference and (
            self.best.is_malformed or self.best.expected.load != self.best.solution.answer.load
        )

    def _structure_passes(self) -> Sequence[AnyPass]:
        return _ON_CASES[:2] if self._is_opaque() else _ON_BYTES[:-1] if self.best.is_malformed else STRUCTURE

    def _value_passes(self) -> Sequence[AnyPass]:
        return _ON_CASES[2:] if self._is_opaque() else _ON_BYTES[-1:] if self.best.is_malformed else _VALUES

    def subject(self) -> Subject | None:
        graph = self.best.solution.graph
        if self._subject is None and graph is not None and not self.best.is_malformed:
            self._subject = Subject(graph, self.best.case.decodes, self.best.solution, self.verdict.difference)
        return self._subject

    def candidates(self, one: AnyPass) -> Iterator[Candidate]:
        if one in _ON_BYTES and not self.best.is_malformed:
            return iter(())
        if one in _ON_CASES or one in _ON_BYTES:
            return one(self.best, self.verdict.difference)
        subject = self.subject()
        return self._in_step(subject, one(subject)) if subject else iter(())

    def _in_step(self, subject: Subject, candidates: Iterable[Candidate]) -> Iterator[Candidate]:
        stepped = with_twins_in_step(subject, candidates)
        return with_requires_in_step(subject, stepped) if self.verdict.outcome == WRONG_LOAD else stepped

    def _exhaust(self, one: AnyPass) -> bool:
        name = one.name if isinstance(one, Rewrite) else one.__name__.replace("_", " ")
        progressed = False
        while any(self.attempt(candidate, name) for candidate in self.candidates(one)):
            progressed = True
        return progressed

    def _case_of(self, candidate: Candidate) -> Case | None:
        if isinstance(candidate, Case):
            return candidate
        program = candidate.finish() if isinstance(candidate, Editor) else candidate.program
        return program.case(self._scope.spec)

    def expect(self, candidate: Candidate, growth: int = 0) -> Trial | None:
        if (case := self._case_of(candidate)) is None:
            return None
        values = sum([len(tensor.data) for decode in case.decodes for tensor in decode.inputs])
        if len(case.graph) + values + len(case.decodes) > self._key.size + growth or case == self.best.case:
            return None
        # Hashes of small integers collide, so the decodes are hashed as text.
        if (mark := hash((case.graph, repr(case.decodes)))) in self._tried:
            return None
        self._tried.add(mark)
        work = _WORK_FACTOR * self._start[0].solution.multiply_adds + _FREE_WORK
        limits = replace(self._limits, multiply_adds=min(work, self._limits.multiply_adds))
        trial = self._truth.expect(case, self._scope, limits)
        if trial is None:
            self._barred.add(mark)
        if trial is None and "acc32-keys" in self._scope.banned_rules and self._scope.profile != "acc32":
            trial = self._kept_out_of_acc32(case, limits)
        if trial is None or not self._scope.has_profile(trial.expected.profiles) or is_unsettled(trial.solution):
            return None
        return trial if self.best.is_malformed or not trial.is_malformed else None

    def _kept_out_of_acc32(self, case: Case, limits: Limits) -> Trial | None:
        """A smaller graph may fall into acc32 and so lean on `acc32-keys`. An idle require keeps it out, at no cost."""
        loose = Truth().expect(case, self._scope.unfiltered, limits)
        graph = loose.solution.graph if loose and "acc32-keys" in loose.rules else None
        if graph is None or graph.tensors[result := graph.nodes[-1].result].check is not None:
            return None
        tensors = list(graph.tensors)
        tensors[result] = replace(tensors[result], check=Require(*I64))
        return self._truth.expect(
            Case(encode(replace(graph, tensors=tuple(tensors)), self._scope.spec), case.decodes), self._scope, limits
        )

    def attempt(
        self, candidate: Candidate, name: str, *, growth: int = 0, unless: Callable[[Trial], bool] | None = None
    ) -> bool:
        """With `growth`, the candidate need not be simpler, and may be that much larger. `unless` can veto it."""
        if time.monotonic() > self._deadline:
            raise OutOfTime
        trial = self.expect(candidate, growth)
        if trial is None or not _could_fail_alike(trial, self.best, self.verdict):
            return False
        key = sort_key(trial)
        if key >= self._key and not growth:
            return False
        self.calls += 1
        verdict = self.test(trial)
        self.on_verdict(trial, verdict)
        if not verdict.failed or not _same_kind(self._start, (trial, verdict)) or (unless and unless(trial)):
            return False
        self.best, self.verdict, self._key, self._subject = trial, verdict, key, None
        self.trace.append(candidate.trace if isinstance(candidate, Rewritten) else name)
        self.on_progress()
        return True
