"""The target's side of the protocol."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

from msgspec.json import encode
from msgspec.structs import replace

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.layout import outline
from whgfuzz_oracle.spec import UNKNOWN_OPERATOR, Spec
from whgfuzz_oracle.translation import as_built_in
from whgfuzz_oracle.values import Answer, Case, Limits

from .._core.errors import InputError
from .._core.outcomes import UNSUPPORTED
from .._core.scope import Scope
from .._core.text import printable
from .._core.vector import reply_line
from .._files import fields
from .tracing import Recorder

Answering: TypeAlias = Callable[[Case], Answer]


class ImplementationFailed(Exception):
    """The user's function raised. Its traceback is the target's log."""


def oracle_answering(limits: Limits, spec: Spec) -> Answering:
    from .._core.agreement import agree

    return lambda case: agree(case, limits, spec).answer


def faulty_answering(names: Sequence[str], limits: Limits, spec: Spec) -> Answering:
    """A fault of the catalogue acts only in graphs that have nothing of the spec's own."""
    from whgfuzz_oracle.solve import solve

    from .._faults import CATALOGUE, Crash, Hang, plant
    from .._faults.mutants import faults_for, mutants_of

    known = faults_for(spec)
    for name in names:
        if name not in known:
            raise InputError(f"unknown fault '{printable(name)}'; `whgfuzz serve --list-faults` lists them")
    runtime, mutated = plant([name for name in names if name in CATALOGUE]), spec
    mutants = [mutants_of(spec)[name] for name in names if name not in CATALOGUE]
    if len({mutant.fault.ops for mutant in mutants}) < len(mutants):
        raise InputError("each of a spec's operators can have only one fault at a time")
    for mutant in mutants:
        mutated = mutated.with_kind(mutant.spec.kinds[min(mutant.fault.ops)])

    def answer(case: Case) -> Answer:
        if (graph := as_built_in(case.graph, spec)) is None:
            return solve(case, limits, mutated).answer
        try:
            return runtime.answer(Case(graph, case.decodes))
        except Crash as crash:
            print(crash.log, file=sys.stderr, flush=True)
            # A sanitizer exits in this way too, and leaves no core file in the user's folder.
            sys.exit(1)
        except Hang:
            while True:
                time.sleep(60)

    return answer


def _import_file(file: Path) -> ModuleType:
    from importlib import util

    found = util.spec_from_file_location(file.stem, file)
    assert found and found.loader
    module = util.module_from_spec(found)
    sys.modules.setdefault(file.stem, module)
    found.loader.exec_module(module)
    return module


def python_answering(name: str) -> Answering:
    """`name` is module:function or path/to/file.py:function."""
    from importlib import import_module

    from .python import answer_of, check_signature

    module_name, _, function_name = name.rpartition(":")
    if not module_name or not function_name:
        raise InputError(f"{printable(name)}: write the implementation as module:function")
    file = Path(module_name) if module_name.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"{file}: no such file")
    sys.path.insert(0, str(file.absolute().parent if file else Path.cwd()))
    try:
        module = _import_file(file) if file else import_module(module_name)
    except Exception as error:
        raise InputError(f"cannot import {module_name}: {type(error).__name__}: {error}") from None
    try:
        function = reduce(getattr, function_name.split("."), module)
    except AttributeError:
        raise InputError(f"{module_name} has no function {function_name}") from None
    check_signature(function)  # type: ignore[arg-type]
    answer = partial(answer_of, function)  # type: ignore[arg-type]

    def guarded(case: Case) -> Answer:
        try:
            return answer(case)
        except Exception as error:
            raise ImplementationFailed from error

    return guarded


def _within(answering: Answering, scope: Scope, case: Case) -> Answer:
    if scope.ops and not scope.has_operators(set(outline(case.graph, scope.spec).operators) - {UNKNOWN_OPERATOR}):
        return Answer(UNSUPPORTED)
    if scope.domain and replace(scope, match=None).outside_the_aim(case):
        return Answer(UNSUPPORTED)
    answer = answering(case)
    return answer if scope.has_profile(answer.profiles) else Answer(UNSUPPORTED)


def _with_feedback(reply: bytes, feedback: dict[str, object]) -> bytes:
    return reply.removesuffix(b"}\n") + b',"feedback":%b}\n' % encode(feedback) if feedback else reply


def serve(make_answering: Callable[[], Answering], scope: Scope, limits: Limits, recorder: Recorder) -> None:
    # Replies keep the real standard output to themselves; whatever an implementation prints goes to the log.
    sys.stdout.flush()
    with open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)
        answering = make_answering()
        for number, line in enumerate(iter(partial(sys.stdin.buffer.readline, limits.line_bytes + 2), b""), 1):
            if line.isspace():
                continue
            try:
                if len(line) > limits.line_bytes + 1:
                    raise LimitExceeded(
                        f"the line is past {limits.line_bytes} bytes (--max-line-bytes raises the limit)"
                    )
                request = fields.parse_object(line.removeprefix(b"\xef\xbb\xbf"))
                name, case = fields.field(request, "id", str), fields.case(request)
                answer, feedback = recorder.record(partial(_within, answering, scope, case))
                replies.write(_with_feedback(reply_line(name, answer), feedback))
            except (fields.FieldError, LimitExceeded) as error:
                raise InputError(f"standard input:{number}: {error}") from None
            replies.flush()
