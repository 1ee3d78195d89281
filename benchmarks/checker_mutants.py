"""How many automatic mutants of the checker does a corpus kill?

    python benchmarks/checker_mutants.py generated

The mutants are those of every cosmic-ray operator that needs no configuration, and the corpus is their only test.
equivalent_mutants.toml lists the ones that no valid vector file can tell from the checker, with the reasons.
Needs cosmic-ray, and Linux for fork and the memory limit.
"""

from __future__ import annotations

import argparse
import gc
import mmap
import os
import resource
import signal
import sys
import tomllib
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy
from importlib import import_module
from importlib.machinery import ModuleSpec
from itertools import accumulate
from pathlib import Path
from random import Random
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.plugins import get_operator, operator_names

import whgfuzz
import whgfuzz_checker

PACKAGE = whgfuzz_checker.__name__
SOURCES = {path.stem: path.read_text() for path in sorted(Path(whgfuzz_checker.__file__).parent.glob("*.py"))}
EQUIVALENTS = Path(__file__).with_name("equivalent_mutants.toml")

# Far more than the checker needs for any vector of the default corpus; the unmutated run confirms it for others.
SECONDS_FOR_A_VECTOR = 0.5
EXTRA_MEMORY = 256 << 20

OUTCOMES = SURVIVED, WRONG_ANSWER, EXCEPTION, RESOURCES = "survived", "wrong answer", "exception", "time or memory"


class Mutant(NamedTuple):
    """`scope` and `line`, which is the line as mutated, identify it wherever that line moves."""

    module: str
    source: str
    number: int
    scope: str
    line: str


def _scope_of(module: str, node: Any) -> str:
    names = []
    while node := node.search_ancestor("funcdef", "classdef"):
        names.append(node.name.value)
    return ".".join([module, *reversed(names)])


def mutants_of(module: str) -> Iterator[Mutant]:
    source = SOURCES[module]
    lines = source.splitlines(keepends=True)
    line_starts = [0, 0, *accumulate(map(len, lines))]
    operators = [operator() for operator in map(get_operator, operator_names()) if not operator.arguments()]
    for node in ast_nodes(get_ast(source)):
        for operator in operators:
            for index, _ in enumerate(operator.mutation_positions(node)):
                # Operators edit in place. Giving them a copy of one node spares parsing the module for each mutant.
                changed = operator.mutate(deepcopy(node, {id(node.parent): node.parent}), index)
                start, end = (
                    line_starts[row] + column for row, column in (node.get_start_pos_of_prefix(), node.end_pos)
                )
                mutated = source[:start] + (changed.get_code() if changed else "") + source[end:]
                pairs = enumerate(zip(lines, mutated.splitlines(keepends=True)), 1)
                number, line = next((number, new) for number, (old, new) in pairs if old != new)
                yield Mutant(module, mutated, number, _scope_of(module, node), " ".join(line.split()))


class _Importer:
    """Serves the checker's modules from code objects."""

    def __init__(self, code: dict[str, CodeType]) -> None:
        self._code = code

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=name == PACKAGE) if name.split(".")[0] == PACKAGE else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(self._code[module.__name__.partition(".")[2] or "__init__"], vars(module))


def passes(checker: ModuleType, vector: whgfuzz.Vector) -> bool:
    try:
        model = checker.load(vector.graph)
    except checker.Refused as refused:
        return refused.code == vector.load
    if vector.load != "ok" or (vector.profiles and model.profiles != vector.profiles):
        return False
    for decode, expected in zip(vector.decodes, vector.expected):
        try:
            outputs = model.decode([(tensor.shape, tensor.data) for tensor in decode.inputs], decode.scalars)
            result = tuple([whgfuzz.Tensor(shape, tuple(data)) for shape, data in outputs])
        except checker.Refused as refused:
            result = refused.code
        if result != expected:
            return False
    return True


class Trials:
    """Runs each mutant in a process of its own, starting with the vectors that killed the latest ones."""

    def __init__(self, vectors: Sequence[whgfuzz.Vector]) -> None:
        # Neighbours in a file are alike, so a shuffle meets a killer sooner.
        self._vectors = Random(0).sample(vectors, len(vectors))
        self._code = {module: compile(source, module, "exec") for module, source in SOURCES.items()}
        self._position = memoryview(mmap.mmap(-1, 8)).cast("q")

    def run(self, mutant: Mutant | None) -> tuple[str, str]:
        """The outcome, and the id of the last vector tried."""
        self._position[0] = 0
        if (child := os.fork()) == 0:
            outcome = EXCEPTION
            try:
                outcome = self._in_child(mutant)
            except MemoryError:
                outcome = RESOURCES
            finally:
                os._exit(OUTCOMES.index(outcome))
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        self._vectors.insert(0, self._vectors.pop(self._position[0]))
        return OUTCOMES[code] if code >= 0 else RESOURCES, self._vectors[0].id

    def _in_child(self, mutant: Mutant | None) -> str:
        memory = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE + EXTRA_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        # The signal's default action also ends a mutant that is stuck inside one huge power.
        signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_A_VECTOR)
        warnings.simplefilter("ignore")
        if mutant:
            self._code[mutant.module] = compile(mutant.source, mutant.module, "exec")
        for name in [name for name in sys.modules if name.split(".")[0] == PACKAGE]:
            del sys.modules[name]
        sys.meta_path.insert(0, _Importer(self._code))
        checker = import_module(PACKAGE)
        for position, vector in enumerate(self._vectors):
            self._position[0] = position
            signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_A_VECTOR)
            if not passes(checker, vector):
                return WRONG_ANSWER
        return SURVIVED


def known_equivalents() -> set[tuple[str, str]]:
    groups = tomllib.loads(EQUIVALENTS.read_text())["equivalent"]
    return {(scope, line) for group in groups for scope, lines in group["mutants"].items() for line in lines}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="vector files or corpus folders")
    parser.add_argument("--fail-under", type=float, default=0, metavar="PERCENT")
    parser.add_argument("--try-equivalents", action="store_true", help="also run them, and fail if one dies")
    options = parser.parse_args()

    mutants = [mutant for module in SOURCES for mutant in mutants_of(module)]
    equivalents = known_equivalents()
    if stale := equivalents - {(mutant.scope, mutant.line) for mutant in mutants}:
        parser.error(f"{EQUIVALENTS.name} lists mutants that no longer exist: {sorted(stale)}")
    trials = Trials([vector for path in options.paths for vector in whgfuzz.read_vectors(path)])
    gc.freeze()
    outcome, last = trials.run(None)
    if outcome != SURVIVED:
        parser.error(f"the unmutated checker fails {last}: {outcome}")

    counts, wrongly_listed = Counter[str](), 0
    for mutant in mutants:
        place = f"{mutant.scope}:{mutant.number}: {mutant.line}"
        if (mutant.scope, mutant.line) not in equivalents:
            outcome, _ = trials.run(mutant)
            counts[outcome] += 1
            if outcome == SURVIVED:
                print(f"survived {place}", flush=True)
        elif options.try_equivalents:
            outcome, last = trials.run(mutant)
            if outcome != SURVIVED:
                wrongly_listed += 1
                print(f"listed as equivalent, but {last} kills {place}", flush=True)

    tried = counts.total()
    killed = tried - counts[SURVIVED]
    print(f"{len(mutants)} mutants, {len(mutants) - tried} equivalent")
    print(f"killed {killed} of {tried} ({killed / tried:.2%}):", ", ".join(f"{counts[o]} by {o}" for o in OUTCOMES[1:]))
    return int(wrongly_listed > 0 or 100 * killed < options.fail_under * tried)


if __name__ == "__main__":
    sys.exit(main())
