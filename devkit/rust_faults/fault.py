"""What a planted bug consists of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from whgfuzz import Vector

# Planting puts the bug's number in place of the N.
SWITCH = "crate::planted::is(N)"


class Substitution(NamedTuple):
    file: str  # within the example's src
    old: str
    new: str


@dataclass(frozen=True)
class Fault:
    name: str
    sentence: str
    conditions: tuple[str, ...]
    substitutions: tuple[Substitution, ...]
    witness: Callable[[], Vector]
    kind: Literal["wrong-value", "wrong-shape", "wrong-refusal", "crash"] = "wrong-value"
    keyed_to_constant: bool = False
    needs_avx2: bool = False

    @property
    def difficulty(self) -> Literal["broad", "medium", "narrow"]:
        count = len(self.conditions)
        return "broad" if count <= 2 else "medium" if count <= 4 else "narrow"


def when(*tests: str, then: str) -> str:
    """Rust that runs `then` inside nested ifs, of which the bug's switch is the outermost."""
    return "".join(f"if {test} {{\n" for test in (SWITCH, *tests)) + then + "\n}" * (len(tests) + 1) + "\n"


def before(file: str, anchor: str, text: str) -> Substitution:
    return Substitution(file, anchor, text + anchor)


def after(file: str, anchor: str, text: str) -> Substitution:
    return Substitution(file, anchor, f"{anchor}\n{text}")
