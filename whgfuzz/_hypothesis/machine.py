"""A state machine that keeps several models loaded, and finds what one request leaves behind for another."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from hypothesis import event, note
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, consumes, initialize, invariant, multiple, rule

from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.leaning import operators_of
from whgfuzz_oracle.values import OK, Case, Decode
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.rewriting import Editor, Program
from whgfuzz_strategies.sequels import lookalike, next_decode, refused_decode

from .._core.agreement import warn_if_computed_once
from .._core.differences import first_difference
from .._core.outcomes import UNSUPPORTED
from .._core.trial import Trial
from .._targets.python import Implementation, answer_of
from .cuts import case_of
from .examples import Source
from .failures import failure_type
from .messages import in_words
from .tracing import untraced

_SEEDS = st.integers(0, 9999)


class _Model:
    """`good` holds the decodes that suit it, and `returned` its latest outputs, with copies made then."""

    def __init__(self, graph: Graph, data: bytes, good: list[Decode], decode: Any) -> None:
        self.graph, self.data, self.good, self.decode = graph, data, good, decode
        self.returned: list[tuple[Any, Any]] = []

    def run(self, inputs: Any, scalars: Any) -> Any:
        outputs = self.decode(inputs, scalars)
        if isinstance(outputs, list | tuple):
            self.returned = [
                *self.returned[-2:],
                *[(one, one.copy()) for one in outputs if isinstance(one, np.ndarray)],
            ]
        return outputs


class _Requests:
    """What a machine sends, from seeds. Shrinking asks for the same again and again, so it is kept."""

    def __init__(self, graphs: Source, refused: Source | None) -> None:
        self.spec = graphs.scope.spec
        self.trial = lru_cache(512)(partial(Source(graphs.scope).admit, family="state"))
        self.good = lru_cache(128)(lambda seed: graphs.fresh(SeededChoices(seed)))
        self.refused = lru_cache(128)(lambda seed: refused.fresh(SeededChoices(seed)) if refused else None)


def _summary(trial: Trial) -> str:
    if not trial.case.decodes:
        return f"{', '.join(operators_of(trial.solution))} in {len(trial.case.graph)} bytes: {trial.expected.load}"
    shapes, (result,) = [list(tensor.shape) for tensor in trial.case.decodes[0].inputs], trial.expected.results
    return f"inputs of {', '.join(map(str, shapes))}: {result if isinstance(result, str) else OK}"


class _Session:
    def __init__(
        self, implementation: Implementation, requests: _Requests, reset: Callable[[], object], any_refusal: bool
    ) -> None:
        self._implementation, self._requests = implementation, requests
        self._reset, self._any_refusal = reset, any_refusal
        self.models: list[_Model] = []
        reset()

    def _judge(self, implementation: Implementation, trial: Trial) -> None:
        __tracebackhide__ = True
        warn_if_computed_once(trial.confirm().solution)
        note(f"# {_summary(trial)}")
        actual = answer_of(implementation, trial.case)
        if actual.load == UNSUPPORTED:
            raise NotImplementedError("the implementation does not support this graph")
        if found := first_difference(trial.expected, actual, any_refusal=self._any_refusal):
            self._reset()
            alone = answer_of(self._implementation, trial.case)
            if first_difference(trial.expected, alone, any_refusal=self._any_refusal):
                place, why = "one request", "It fails on a new model too."
            else:
                place, why = "state", "It passes on a new model, so an earlier step left something behind."
            raise failure_type(place)("\n".join([f"{found.outcome}: {found.detail}", why, *in_words(trial)]))

    @untraced
    def load(self, like: Trial | None) -> _Model | None:
        """The graph alone. The model's first decode will be like the trial's."""
        __tracebackhide__ = True
        loaded = []

        def keeping(graph: bytes) -> Any:
            loaded.append(self._implementation(graph))
            return loaded[0]

        if like is None or (trial := self._requests.trial(Case(like.case.graph))) is None:
            return None
        self._judge(keeping, trial)
        if trial.solution.model is None:
            return None
        self.models.append(_Model(trial.solution.model.graph, like.case.graph, [like.case.decodes[0]], loaded[0]))
        return self.models[-1]

    def lookalike_of(self, model: _Model, seed: int) -> Trial | None:
        case = case_of(Editor(Program(lookalike(SeededChoices(seed), model.graph), ())), self._requests.spec)
        trial = self._requests.trial(case and Case(case.graph, (model.good[-1],)))
        return trial if trial and trial.solution.decode_refusals == (None,) else None

    @untraced
    def decode(self, model: _Model, decode: Decode) -> None:
        __tracebackhide__ = True
        if (trial := self._requests.trial(Case(model.data, (decode,)))) is None:
            return
        (result,) = trial.expected.results
        event(f"decode: {result if isinstance(result, str) else OK}")
        self._judge(lambda _: model.run, trial)
        if not isinstance(result, str):
            model.good.append(decode)

    @untraced
    def check_outputs(self) -> None:
        if not all(np.array_equal(output, copy) for model in self.models for output, copy in model.returned):
            raise AssertionError("an array that an earlier decode returned has changed since")


def machine_for(
    implementation: Implementation,
    graphs: Source,
    refused: Source | None,
    reset: Callable[[], object],
    any_refusal: bool,
) -> type[RuleBasedStateMachine]:
    requests = _Requests(graphs, refused)

    class Runtime(RuleBasedStateMachine):
        models = Bundle[_Model]("models")

        def __init__(self) -> None:
            super().__init__()
            self._session = _Session(implementation, requests, reset, any_refusal)

        @initialize(target=models, seed=_SEEDS)
        def load_first(self, seed: int) -> Any:
            return self._session.load(requests.good(seed)) or multiple()

        @rule(target=models, seed=_SEEDS)
        def load(self, seed: int) -> Any:
            return self._session.load(requests.good(seed)) or multiple()

        @rule(target=models, model=models, seed=_SEEDS)
        def load_lookalike(self, model: _Model, seed: int) -> Any:
            return self._session.load(self._session.lookalike_of(model, seed)) or multiple()

        @rule(seed=_SEEDS)
        def load_refused(self, seed: int) -> None:
            self._session.load(requests.refused(seed))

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
            self._session.check_outputs()

    return Runtime
