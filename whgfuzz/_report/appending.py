"""What came of `--append`."""

from .._core.text import plural, printable
from .._generate.append import Appended, Destination
from .terminal import say


def say_appended(destination: Destination, counts: Appended, *, foreign: int = 0) -> None:
    """`foreign` vectors expect what only a reference gave."""
    added, path = counts.grades.total(), printable(str(destination.path))
    grades = ", ".join(f"{count:,} {grade}" for grade, count in sorted(counts.grades.items()))
    say(f"Added {plural(added, 'vector')} to {path}: {grades}" if added else f"Added nothing to {path}")
    reasons = {
        "already there": counts.present,
        f"that do not belong in a file of {destination.stem}": counts.elsewhere,
        "whose expectation whgfuzz does not share": foreign,
    }
    if left_out := [f"{count:,} {reason}" for reason, count in reasons.items() if count]:
        say(f"Left out: {', '.join(left_out)}")
    if counts.computed_once:
        say(f"{counts.computed_once:,} of those added were computed once, by the spec alone.")
