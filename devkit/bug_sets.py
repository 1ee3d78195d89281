"""Each set of planted bugs as one target, in which the environment variable WHG_BUGS switches some of them on."""

import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from devkit import dialect_faults, optimised_faults, rust_faults
from devkit.c_faults import building
from devkit.plain_faults import HELD_OUT
from whgfuzz._faults.registry import CATALOGUE

_LATER_C_SETS = (
    "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth", "eleventh", "twelfth",
    "thirteenth", "fourteenth", "fifteenth", "sixteenth", "seventeenth", "eighteenth", "nineteenth", "twentieth",
    "twenty-first", "twenty-second", "twenty-third", "twenty-fourth", "twenty-fifth", "twenty-sixth",
    "twenty-seventh", "twenty-eighth", "twenty-ninth", "thirtieth", "thirty-first", "thirty-second", "thirty-third",
    "narrow",
)  # fmt: skip
_C_MODULES = {"c": "first"} | {f"c-{name}": name.replace("-", "_") for name in _LATER_C_SETS}
NAMES = [*_C_MODULES, "rust", "plain", "optimised", "gated", "catalogue", "dialect"]
_GATED = [f"gates-{number}" for number in range(80)]
_DIALECT = Path(__file__).parents[1] / "examples" / "dialect.py"


class BugSet(NamedTuple):
    """`options` are those that whgfuzz needs for this target."""

    target: list[str]
    bugs: list[str]
    options: tuple[str, ...] = ()
    most_at_once: int = 5


def _given_the_bugs(*arguments: str) -> list[str]:
    return ["sh", "-c", 'exec "$@" "$WHG_BUGS"', "sh", sys.executable, "-m", *arguments]


def bug_set(name: str, folder: Path) -> BugSet:
    """A compiled one is built in `folder`."""
    if name in _C_MODULES:
        faults = import_module(f"devkit.c_faults.{_C_MODULES[name]}").FAULTS
        return BugSet([str(building.build(faults, folder))], list(faults))
    if name == "rust":
        broad = [bug for bug, fault in rust_faults.FAULTS.items() if fault.difficulty != "narrow"]
        return BugSet([str(rust_faults.build(folder).plain)], broad)
    if name == "catalogue":
        steady = [bug for bug, fault in CATALOGUE.items() if not fault.needs_history]
        return BugSet(_given_the_bugs("whgfuzz", "serve", "--fault"), steady)
    if name == "dialect":
        return BugSet(
            _given_the_bugs("devkit.dialect_faults"), list(dialect_faults.FAULTS), ("--spec", str(_DIALECT)), 1
        )
    bugs = {"plain": HELD_OUT, "optimised": optimised_faults.FAULTS, "gated": _GATED}[name]
    return BugSet([sys.executable, "-m", "devkit.several", name], sorted(bugs))
