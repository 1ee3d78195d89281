"""A state machine that keeps several models loaded, and finds what one request leaves behind for another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hypothesis import event
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, consumes, initialize, invariant, multiple, rule

from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.values import OK, Case, Decode, Tensor
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.rewriting import Editor, Program
from whgfuzz_strategies.sequels import lookalike, next_decode, refused_decode

from .._core.differences import first_difference
from .._core.outcomes import UNSUPPORTED
from .._core.tensors import exact_tensor
from .._core.trial import Trial
from .._core.vector import Vector, answer_in, case_in
from .._targets.python import Implementation, answer_of
from .cuts import case_of
from .examples import Source, examples_of, vector_from
from .failures import failure_type
from .messages import in_words

_SEEDS = st.integers(0, 999)


class _Model:
    """`good` holds the decodes that suit it, and `returned` the outputs that it gave, with copies made then."""

    def __init__(self, graph: Graph, data: bytes, good: list[Decode], decode: Any) -> None:
        self.graph, self.data, self.good, self.decode = graph, data, good, decode
        self.returned: list[tuple[Any, Tensor]] = []

    def run(self, inputs: Any, scalars: Any) -> Any:
        outputs = self.decode(inputs, scalars)
        if isinstance(outputs, list | tuple):
            self.returned = [*self.returned[-8:], *[(output, exact_tensor(output)) for output in outputs]]
        return outputs


class _Session:
    def __init__(self, implementation: Implementation, source: Source, reset: Callable[[], object], lax: bool) -> None:
        self._implementation, self._reset, self._any_refusal = implementation, reset, lax
        self._trials = Source(source.scope)
        self.models: list[_Model] = []
        reset()

    def _trial(self, case: Case | None) -> Trial | None:
        return self._trials.admit(case, "state")

    def _judge(self, implementation: Implementation, trial: Trial) -> None:
        __tracebackhide__ = True
        vector = vector_from(trial)
        actual = answer_of(implementation, case_in(vector))
        if actual.load == UNSUPPORTED:
            raise NotImplementedError(f"{vector.id}: the implementation does not support this graph")
        if found := first_difference(answer_in(vector), actual, any_refusal=self._any_refusal):
            self._reset()
            alone = answer_of(self._implementation, trial.case)
            if first_difference(answer_in(vector), alone, any_refusal=self._any_refusal):
                place, why = "one request", "It fails on a new model too."
            else:
                place, why = "state", "It passes on a new model, so an earlier step left something behind."
            raise failure_type(place)("\n".join([f"{found.outcome}: {found.detail}", why, *in_words(trial)]))

    def load(self, data: bytes, good: list[Decode]) -> _Model | None:
        __tracebackhide__ = True
        loaded = []

        def keeping(graph: bytes) -> Any:
            loaded.append(self._implementation(graph))
            return loaded[0]

        if (trial := self._trial(Case(data))) is None:
            return None
        self._judge(keeping, trial)
        if trial.solution.model is None:
            return None
        self.models.append(_Model(trial.solution.model.graph, data, good, loaded[0]))
        return self.models[-1]

    def load_lookalike(self, model: _Model, seed: int) -> _Model | None:
        case = case_of(Editor(Program(lookalike(SeededChoices(seed), model.graph), ())), self._trials.scope.spec)
        trial = self._trial(case and Case(case.graph, (model.good[-1],)))
        is_alike = trial is not None and trial.solution.decode_refusals == (None,)
        return self.load(case.graph if case and is_alike else model.data, model.good[-1:])

    def decode(self, model: _Model, decode: Decode) -> None:
        __tracebackhide__ = True
        if (trial := self._trial(Case(model.data, (decode,)))) is None:
            return
        (result,) = trial.expected.results
        event(f"decode: {result if isinstance(result, str) else OK}")
        self._judge(lambda _: model.run, trial)
        if not isinstance(result, str):
            model.good.append(decode)


def machine_for(
    implementation: Implementation,
    graphs: Source,
    refused: st.SearchStrategy[Vector],
    reset: Callable[[], object],
    any_refusal: bool,
) -> type[RuleBasedStateMachine]:
    vectors = examples_of(graphs, vector_from)

    class Runtime(RuleBasedStateMachine):
        models = Bundle[_Model]("models")

        def __init__(self) -> None:
            super().__init__()
            self._session = _Session(implementation, graphs, reset, any_refusal)

        @initialize(target=models, vector=vectors)
        def load_first(self, vector: Vector) -> Any:
            return self._session.load(vector.graph, [vector.decodes[0]]) or multiple()

        @rule(target=models, vector=vectors)
        def load(self, vector: Vector) -> Any:
            return self._session.load(vector.graph, [vector.decodes[0]]) or multiple()

        @rule(target=models, model=models, seed=_SEEDS)
        def load_lookalike(self, model: _Model, seed: int) -> Any:
            return self._session.load_lookalike(model, seed) or multiple()

        @rule(vector=refused)
        def load_refused(self, vector: Vector) -> None:
            self._session.load(vector.graph, [])

        @rule(model=models, seed=_SEEDS)
        def decode(self, model: _Model, seed: int) -> None:
            self._session.decode(model, next_decode(SeededChoices(seed), model.graph, model.good[-1]))

        @rule(model=models, back=st.integers(0, 3))
        def decode_again(self, model: _Model, back: int) -> None:
            self._session.decode(model, model.good[-1 - back % len(model.good)])

        @rule(model=models, seed=_SEEDS)
        def decode_refused(self, model: _Model, seed: int) -> None:
            self._session.decode(model, refused_decode(SeededChoices(seed), model.graph, model.good[-1]))

        @rule(model=consumes(models))
        def drop(self, model: _Model) -> None:
            self._session.models.remove(model)
            model.decode, model.returned = None, []

        @invariant()
        def outputs_stay_as_they_were(self) -> None:
            for model in self._session.models:
                if any(exact_tensor(output) != copy for output, copy in model.returned):
                    raise AssertionError("an array that an earlier decode returned has changed since")

    return Runtime
