"""Serves the bugs that WHG_BUGS names, all at once: `python -m devkit.several plain|optimised|gated`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from random import Random

import msgspec

from devkit import optimised_faults
from devkit.gated import HARMS, Gated
from devkit.plain_faults import HELD_OUT
from devkit.random_gates import random_gates
from whgfuzz._core.vector import reply_line
from whgfuzz._faults.runtime import Runtime
from whgfuzz._files.fields import case as case_from
from whgfuzz._files.fields import parse_object
from whgfuzz_oracle.arrays import Array
from whgfuzz_oracle.values import Answer, Case


def _serving(answer: Callable[[Case], Answer]) -> Callable[[bytes], bytes]:
    def reply(line: bytes) -> bytes:
        request = parse_object(line)
        return reply_line(request["id"], answer(case_from(request)))

    return reply


def plain_server(names: Sequence[str]) -> Callable[[bytes], bytes]:
    return _serving(type("Several", (*[HELD_OUT[name] for name in names], Runtime), {})().answer)


def gated_server(names: Sequence[str]) -> Callable[[bytes], bytes]:
    """A bug's name is the seed of its conditions and its harm."""
    bugs = [{"op": "conv", "when": random_gates(it)[1], "harm": it.choice(list(HARMS))} for it in map(Random, names)]
    return _serving(Gated(bugs).answer)


def optimised_server(names: Sequence[str]) -> Callable[[bytes], bytes]:
    """Its bugs do not call each other, so each hook is combined here."""
    faulty = [optimised_faults.FAULTS[name].runtime for name in names]

    class Several(optimised_faults.Runtime):
        def optimise(self) -> None:
            for one in faulty:
                one.optimise(self)

        def kernel(self, step: optimised_faults.Step, x: Array) -> Array | None:
            return next((y for one in faulty if (y := one.kernel(self, step, x)) is not None), None)

        def last_use(self, step: optimised_faults.Step) -> int:
            return min(one.last_use(self, step) for one in (optimised_faults.Runtime, *faulty))

    return lambda line: msgspec.json.encode(optimised_faults.reply(msgspec.json.decode(line), Several)) + b"\n"


if __name__ == "__main__":
    bugs = list(filter(None, os.environ.get("WHG_BUGS", "").split(",")))
    answer = {"plain": plain_server, "optimised": optimised_server, "gated": gated_server}[sys.argv[1]](bugs)
    for line_read in sys.stdin.buffer:
        sys.stdout.buffer.write(answer(line_read))
        sys.stdout.buffer.flush()
