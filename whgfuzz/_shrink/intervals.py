"""Reading a target's own interval for a result. It must refuse a require that lies wholly outside that interval."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Graph, Input, Node, Require, TensorSpec
from whgfuzz_oracle.integers import I64, Span, clip
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import OK, Case
from whgfuzz_strategies.equivalences import passing_on
from whgfuzz_strategies.rewriting import Editor, Program

from .._core.differences import WRONG_LOAD, WRONG_PROFILE
from .._core.inner import WrongNode
from .._core.outcomes import PASS, Verdict
from .._core.trial import Trial

AT_LOAD = WRONG_LOAD, WRONG_PROFILE
SCALING = "requantisation"
_MOST_NODES, _MOST_CHANNELS = 8, 256
_PLAIN_SPAN, _NARROW_SPAN = (3, 9), (-99, 99)


class Unreadable(Exception):
    """The question cannot be put to this target, or its reply says nothing of an interval."""


def _first_true(holds: Callable[[int], bool], guess: int) -> int:
    """The least i64 for which it holds. A right guess costs two calls."""
    false, true, step = guess - 1, guess, 1
    while not holds(true):
        false, true, step = true, min(true + step, I64[1]), 2 * step
    while false >= I64[0] and holds(false):
        false, true, step = max(false - step, I64[0] - 1), false, 2 * step
    while true - false > 1:
        middle = (false + true) // 2
        false, true = (false, middle) if holds(middle) else (middle, true)
    return true


class WrongInterval(NamedTuple):
    """`step` is an operator's name, its requantisation, or the kind of its check."""

    node: WrongNode
    step: str


def _ending_at(graph: Graph, tensor: int) -> Editor:
    editor = Editor(Program(replace(graph, outputs=(tensor,)), ()))
    editor.spare = set()
    return editor


class IntervalReader:
    def __init__(self, spec: Spec, expect: Callable[[Case], Trial | None], test: Callable[[Trial], Verdict]) -> None:
        self._spec, self._expect, self._test = spec, expect, test

    def _trial(self, editor: Editor, require: Span) -> Trial:
        editor.set_check(editor.outputs[0], Require(*require))
        if (trial := self._expect(Case(encode(editor.finish().graph, self._spec)))) is None:
            raise Unreadable
        # These pin the interval that a report gives as expected, so the checker must agree on each.
        return trial.confirm()

    def _loads(self, editor: Editor, require: Span) -> bool:
        trial = self._trial(editor, require)
        if (outcome := self._test(trial).outcome) not in (PASS, *AT_LOAD):
            raise Unreadable
        return (trial.expected.load == OK) != (outcome == WRONG_LOAD)

    def _mismatch(self, editor: Editor) -> str:
        """Of the one output's interval before its check, in words. Empty if the target's is right."""
        model = self._trial(editor, I64).solution.model
        if model is None or not self._loads(editor, I64):
            raise Unreadable
        ours = model.bounds.intervals[model.graph.outputs[0]]
        lo = _first_true(lambda end: end == I64[1] or self._loads(editor, (I64[0], end)), ours[0])
        # The upper end is the lower one in a mirror, and ~ maps i64 onto itself.
        hi = ~_first_true(lambda end: end == I64[1] or self._loads(editor, (~end, I64[1])), ~ours[1])
        return "" if (lo, hi) == ours else f"expected {list(ours)}, got {[lo, hi]}"

    def _passed_on(self, editor: Editor) -> Editor:
        """A further node's result has the interval that the output has after its check."""
        (tensor,) = editor.outputs
        channels = editor.tensors[tensor].channels
        if channels > _MOST_CHANNELS or (op := passing_on(self._spec, channels)) is None:
            raise Unreadable
        editor.outputs = [editor.add_node(op, tensor)]
        return editor

    def _reads_a_plain_one(self) -> bool:
        """A target that gets the require itself wrong would seem to have every interval wrong."""
        plain = Graph((Input(0),), (0,), (TensorSpec(1, Require(*_PLAIN_SPAN)),), ())
        return not self._mismatch(self._passed_on(_ending_at(plain, 0)))

    def _is_right_without_scaling(self, graph: Graph, node: Node) -> bool:
        editor, bare = _ending_at(graph, node.result), dict.fromkeys(node.op.blocks(), Requant())
        editor.set_op(node.result, replace(node.op, **bare))
        with suppress(Unreadable):
            return bool(bare) and not self._mismatch(editor)
        return False

    def _at(self, graph: Graph, index: int) -> WrongInterval | None:
        node = graph.nodes[index]
        check = graph.tensors[node.result].check
        if words := self._mismatch(_ending_at(graph, node.result)):
            when, step = "before any check", SCALING if self._is_right_without_scaling(graph, node) else node.op.name
        elif check and (words := self._mismatch(self._passed_on(_ending_at(graph, node.result)))):
            step = type(check).__name__.lower()
            when = f"after its {step}"
        else:
            return None
        detail = f"its interval at load, {when}: {words}"
        return WrongInterval(WrongNode(node=index, operator=node.op.name, tensor=node.result, detail=detail), step)

    def first_wrong(self, trial: Trial) -> WrongInterval | None:
        """Raises Unreadable."""
        graph = trial.solution.graph
        if graph is None or trial.solution.bounds is None or trial.borrowed or len(graph.nodes) > _MOST_NODES:
            raise Unreadable
        wrong = next(filter(None, (self._at(graph, index) for index in range(len(graph.nodes)))), None)
        if wrong and not self._reads_a_plain_one():
            raise Unreadable
        return wrong

    def _with_narrow_inputs(self, trial: Trial) -> Trial | None:
        if (graph := trial.solution.graph) is None or trial.is_malformed:
            return None
        editor = Editor(Program(graph, ()))
        for tensor in editor.inputs:
            check = graph.tensors[tensor].check
            editor.set_check(tensor, Require(*[clip(end, _NARROW_SPAN) for end in (check.span if check else I64)]))
        return self._expect(Case(encode(editor.finish().graph, self._spec)))

    def step_at_fault(self, repro: Trial, twin: Trial | None) -> str | None:
        """Empty if all of the repro's intervals are right, and None if that is not known.

        One that overflows on either side has no interval to read. A case near it often has, with the same slip.
        """
        with suppress(Unreadable):
            return wrong.step if (wrong := self.first_wrong(repro)) else ""
        for trial in filter(None, (self._with_narrow_inputs(repro), twin)):
            with suppress(Unreadable):
                if wrong := self.first_wrong(trial):
                    return wrong.step
        return None
