"""Where in an implementation a failure lies, told from a few simpler cases. Failures in one place count as one bug."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.field_types import Rounding
from whgfuzz_oracle.graph import Node
from whgfuzz_oracle.integers import FLOOR, TIES_EVEN, TIES_UP, magnitude
from whgfuzz_oracle.ops import Operator, Requant
from whgfuzz_oracle.values import DEFAULT_LIMITS, OK, Case
from whgfuzz_strategies.equivalences import IDENTITIES, identity
from whgfuzz_strategies.families.parts import one_node, planes
from whgfuzz_strategies.rewriting import Editor
from whgfuzz_strategies.single.pins import block_names

from .._core.differences import WRONG_PROFILE
from .._core.outcomes import CRASH, Verdict
from .._core.scope import Scope
from .._core.trial import Trial
from .._shrink.engine import refusal_kind
from .._shrink.subject import Candidate, Subject
from .._targets.truth import Truth
from .cuts import case_of, with_nodes

_EARLIER, _WIRING, _CHECK = "earlier decodes", "the wiring", "a check"
# These say only that one simpler case passed, and the shrinker may find another that fails.
VAGUE_PLACES = _EARLIER, _WIRING, _CHECK


class Located(NamedTuple):
    """`trial` is the simplest of the cases that failed on the way."""

    place: str
    trial: Trial
    verdict: Verdict


def _refused_for(trial: Trial, verdict: Verdict) -> str:
    kind = refusal_kind(trial, verdict)
    # One missing test of length shows at whichever record the bytes end in.
    return "a graph cut short" if kind.endswith("-short") else f"a refusal for {kind}" if kind else ""


def _with_floor(op: Operator) -> Operator:
    modes = {name: FLOOR for name, type_ in op.fields() if isinstance(type_, Rounding)}
    return replace(op, **modes, **{name: replace(block, rounding=FLOOR) for name, block in op.blocks().items()})


class _Search:
    def __init__(self, test: Callable[[Trial], Verdict], scope: Scope, trial: Trial, verdict: Verdict) -> None:
        self._test, self._scope = test, scope
        self.trial, self.verdict = trial, verdict

    def _subject(self) -> Subject:
        solution = self.trial.solution
        assert solution.graph is not None
        return Subject(solution.graph, solution.case.decodes, solution, self.verdict.difference)

    def _failure_of(self, candidate: Candidate | None) -> tuple[Trial, Verdict] | None:
        case = candidate and case_of(candidate, self._scope.spec)
        if case == self.trial.case:
            return self.trial, self.verdict
        trial = case and Truth().expect(case, self._scope, DEFAULT_LIMITS)
        if not trial or trial.expected.load != OK or not self._scope.has_profile(trial.expected.profiles):
            return None
        verdict = self._test(trial)
        # A wrong profile is seen first, and would hide whether the values are still wrong.
        hides = verdict.outcome == WRONG_PROFILE and self.verdict.outcome != WRONG_PROFILE
        return (trial, verdict) if verdict.failed and verdict.outcome != CRASH and not hides else None

    def _moves_to(self, candidate: Candidate | None) -> bool:
        if found := self._failure_of(candidate):
            self.trial, self.verdict = found
        return found is not None

    def _with_op(self, node: Node, op: Operator) -> Editor:
        editor = Editor(self._subject())
        editor.set_node(node.result, op, node.sources)
        return editor

    def _each_node_alone(self) -> Iterator[Editor]:
        subject = self._subject()
        wrong, _ = subject.wrong_element() or (None, None)
        for node in sorted(subject.graph.nodes, key=lambda node: node.result != wrong):
            if editor := with_nodes(subject, [node], with_idle_inputs=False):
                editor.outputs = [node.result]
                yield editor

    def _moves_to_a_wrong_profile(self) -> bool:
        """A misread field can spoil both, and the other nodes can keep the graph's profile right."""
        before, self.verdict = self.verdict, Verdict(WRONG_PROFILE)
        if not any(map(self._moves_to, self._each_node_alone())):
            self.verdict = before
        return self.verdict is not before

    def _identity_names(self) -> list[str]:
        scope = self._scope
        return [name for name in IDENTITIES if name in scope.spec.built_in_names and name in scope.usable_ops]

    def _identities(self, node: Node) -> Iterator[Editor]:
        channels = self._subject().graph.tensors[node.source].channels
        for name in self._identity_names() if channels <= 1024 else ():
            editor = Editor(self._subject())
            editor.set_node(node.result, identity(name, channels), [node.source])
            editor.set_channels(node.result, channels)
            yield editor

    def _rounds_ties_wrongly(self) -> bool:
        """In a block too, so that one routine is likely to be behind both."""
        for name, mode in product(self._identity_names()[:1], (TIES_UP, TIES_EVEN)):
            graph = one_node(identity(name, 1, Requant(shift=1, rounding=mode)), 1, (-3, 3))
            if self._failure_of(Case(encode(graph, self._scope.spec), (planes([-3, -1, 1, 3]),))):
                return True
        return False

    def _showing_the_product(self, node: Node) -> Operator:
        """With no rounding, and shifts as short as will load."""
        stages, op = self._subject().stages_of(node), _with_floor(node.op)
        bits = max([magnitude(span).bit_length() for name, span in stages.items() if name.endswith("product")] or [0])
        room = 30 if self._scope.profile == "acc32" else 61
        blocks = {name: replace(one, shift=max(bits - room, 0), post=None) for name, one in op.blocks().items()}
        return replace(op, **blocks)

    def _place_in(self, node: Node) -> str:
        op, identities = node.op, list(self._identities(node))
        if len(identities) > 1 and all(map(self._failure_of, identities)):
            return "the inputs"
        if not op.blocks():
            is_its_own = self._moves_to(self._with_op(node, _with_floor(op))) or not self._rounds_ties_wrongly()
            return op.name if is_its_own else "rounding"
        if self._moves_to(self._with_op(node, replace(op, **{name: Requant() for name in op.blocks()}))):
            return op.name
        unrounded = _with_floor(op), self._showing_the_product(node)
        return "scaling" if any(self._moves_to(self._with_op(node, one)) for one in unrounded) else "rounding"

    def place(self) -> str:
        trial, verdict = self.trial, self.verdict
        if (refused := _refused_for(trial, verdict)) and not refused.endswith("-require"):
            return refused
        at = verdict.difference.decode if verdict.difference else None
        if not self._moves_to(Case(trial.case.graph, () if at is None else trial.case.decodes[at : at + 1])):
            return _EARLIER
        if not any(map(self._moves_to, self._each_node_alone())) and not self._moves_to_a_wrong_profile():
            return _WIRING
        (node,), unchecked = self._subject().graph.nodes, Editor(self._subject())
        unchecked.set_check(node.result, None)
        if not self._moves_to(unchecked) or _refused_for(self.trial, self.verdict):
            return _CHECK
        return self._place_in(node)


def locate(test: Callable[[Trial], Verdict], scope: Scope, trial: Trial, verdict: Verdict) -> Located:
    search = _Search(test, scope, trial, verdict)
    place = search.place()
    kind = scope.spec.kinds.get(place)
    # The limits of a block, an input or a check are the same for every operator.
    if search.verdict.outcome == WRONG_PROFILE and (kind is None or block_names(kind)):
        place = "a graph left out of acc32" if "acc32" in (search.trial.expected.profiles or ()) else "acc32's limits"
    return Located(place, search.trial, search.verdict)
