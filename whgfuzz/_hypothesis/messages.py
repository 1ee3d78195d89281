"""A shrunk failure in a screenful."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator

from .._core.differences import Difference
from .._core.explain import arithmetic, describe
from .._core.text import plural
from .._core.trial import Trial
from .._core.vector import Vector, size_of, vector_line
from .._files.triggers import Trigger
from .._generate.generate import row_in_family
from .._shrink.engine import Shrinker

_MOST_LINES, _MOST_CHARACTERS, _LONGEST_VECTOR = 20, 200, 1500


def in_words(trial: Trial, found: Difference | None = None) -> list[str]:
    """Indented, and cut to fit."""
    lines = describe(trial.solution)
    if found and found.decode is not None and found.output is not None and found.element is not None:
        lines += arithmetic(trial.solution, found.decode, found.output, (found.element,))
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = ["..."]
    return [f"  {line}" if len(line) <= _MOST_CHARACTERS else f"  {line[:_MOST_CHARACTERS]}..." for line in lines]


def _ways_to_keep(vector: Vector) -> Iterator[str]:
    line = vector_line(vector)
    yield "To keep it, paste this above the test, with `import whgfuzz` and `from hypothesis import example`:"
    if len(line) <= _LONGEST_VECTOR:
        text = line.decode().strip()
        yield from (f"@example(whgfuzz.parse_vector({text!r}))", "As a line of a vector file:", text)
        return
    with tempfile.NamedTemporaryFile(prefix="whgfuzz-", suffix=".jsonl", delete=False) as file:
        file.write(line)
    yield f"@example(*whgfuzz.read_vectors({file.name!r}))"
    yield f"Its line has {len(line):,} bytes, so it is in that file. Move the file to where it will last."


def report_of(shrinker: Shrinker, trigger: Trigger, place: str) -> str:
    """Raises Disagreement."""
    best, verdict = shrinker.best, shrinker.verdict
    vector = best.vector(f"{row_in_family(best).stem}/shrunk/0")
    effort = f"in {plural(shrinker.calls, 'call')}" + ("" if shrinker.finished else ", when the time ran out")
    lines = [
        f"{vector.id}: {verdict.outcome}: {verdict.detail}",
        *([f"place: {place}"] if place else []),
        *trigger.lines(),
        f"shrunk to size {size_of(best.case)} {effort}:",
        *in_words(best, verdict.difference),
        *_ways_to_keep(vector),
    ]
    return "\n".join(lines)
