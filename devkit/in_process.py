"""The planted implementations as the shrinker's test, with no process in between."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import msgspec

from devkit import dialect_faults, optimised_faults
from whgfuzz._core.outcomes import CRASH, Verdict
from whgfuzz._core.scope import EVERYTHING, Scope
from whgfuzz._core.trial import Trial
from whgfuzz._faults import Crash, plant
from whgfuzz._files.entries import entry_to_try
from whgfuzz._shrink.engine import Shrinker
from whgfuzz._targets.specs import load_spec
from whgfuzz._targets.truth import Truth
from whgfuzz._targets.verdicts import Judge
from whgfuzz_oracle.ops import Conv
from whgfuzz_oracle.values import Case, Limits

Test = Callable[[Trial], Verdict]


def trial_of(case: Case, scope: Scope = EVERYTHING) -> Trial | None:
    return Truth().expect(case, scope, Limits())


def shrunk(start: Trial, test: Test, scope: Scope = EVERYTHING) -> Shrinker:
    shrinker = Shrinker(start, test(start), test, Truth(), scope, Limits(), 600)
    shrinker.run()
    return shrinker


def nonzero_values(trial: Trial) -> int:
    """Among its inputs and its convs' weights."""
    nodes = trial.solution.graph.nodes if trial.solution.graph else ()
    lists = [node.op.weights for node in nodes if isinstance(node.op, Conv)]
    lists += [tensor.data for decode in trial.case.decodes for tensor in decode.inputs]
    return sum(len(values) - values.count(0) for values in lists)


def asking_catalogue(*faults: str) -> Test:
    runtime = plant(faults)

    def test(trial: Trial) -> Verdict:
        try:
            return Judge().compare(entry_to_try(trial, "x"), runtime.answer(trial.case))
        except Crash as crash:
            return Verdict(CRASH, "killed", log=crash.log.encode())

    return test


def _asking(reply: Callable[[dict], dict]) -> Test:
    def test(trial: Trial) -> Verdict:
        entry = entry_to_try(trial, "x")
        return Judge()(entry, msgspec.json.encode(reply(msgspec.json.decode(entry.request))))

    return test


def asking_optimised(fault: str) -> Test:
    ask = _asking(partial(optimised_faults.reply, runtime=optimised_faults.FAULTS[fault].runtime))

    def test(trial: Trial) -> Verdict:
        try:
            return ask(trial)
        except KeyError:
            # A planted bug in fusion can drop a tensor that is still read, which would end a real target.
            return Verdict(CRASH, "exited", log=b"KeyError")

    return test


def asking_dialect(fault: str) -> Test:
    return _asking(dialect_faults.FAULTS[fault].reply)


@cache
def dialect_scope() -> Scope:
    """The example dialect without its outside checker, which is a process."""
    return Scope(spec=load_spec(Path(__file__).parents[1] / "examples" / "dialect.py").with_checker(None))
