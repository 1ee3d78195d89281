"""l2norm: a zero norm, roots at and under a square, quotients on a tie, and wide terms."""

from __future__ import annotations

from collections.abc import Iterator
from math import isqrt

from whgfuzz_oracle.ops import L2Norm

from .evidence import Evidence
from .registry import SIGNS, oblige, oblige_each

_MAGNITUDES = {"small": "below 2^53", "past-double": "between 2^53 and 2^64", "past-64": "2^64 or more"}

for _magnitude, _words in _MAGNITUDES.items():
    oblige("l2norm", "boundary", f"square-{_magnitude}", f"the root's argument is a square, {_words}")
    oblige("l2norm", "boundary", f"under-square-{_magnitude}", f"the root's argument is one under a square, {_words}")
for _sign in SIGNS:
    oblige("l2norm", "boundary", f"{_sign}-tie", f"x is {_sign}, and its quotient is on a tie")
    oblige("l2norm", "boundary", f"{_sign}-whole-norm", f"x is {_sign}, and as large as the norm")
    oblige("l2norm", "wide", f"{_sign}-dividend", f"x is {_sign}, and 2 * |x| * 2^out_frac passes 64 bits")
oblige_each(
    "l2norm",
    "boundary",
    {"zero-norm": "every channel is 0, and so is eps", "eps-alone": "every channel is 0, and eps is not"},
)
oblige_each(
    "l2norm",
    "parameters",
    {
        "out-frac-0": "out_frac is 0",
        "out-frac-62": "out_frac is 62",
        "eps": "eps changes a result",
        "eps-past-32": "the bits of eps above the 32nd change a result",
        "eps-top-bit": "the top bit of eps changes a result",
    },
)


def _normalised(x: int, norm: int, out_frac: int) -> int:
    size = ((abs(x) << out_frac + 1) + norm) // (2 * norm) if norm else 0
    return -size if x < 0 else size


def _wrong_norms(op: L2Norm, total: int) -> Iterator[tuple[str, int]]:
    """Each case that the root's argument is, with the norm that a mistake there would give."""
    norm = isqrt(total)
    magnitude = "small" if total < 1 << 53 else "past-double" if total < 1 << 64 else "past-64"
    if norm > 1 and norm * norm == total:
        yield f"boundary/square-{magnitude}", norm - 1
    if (norm + 1) ** 2 == total + 1:
        yield f"boundary/under-square-{magnitude}", norm + 1
    for case, lost in ("eps", op.eps), ("eps-past-32", op.eps >> 32 << 32), ("eps-top-bit", op.eps >> 63 << 63):
        if lost:
            yield f"parameters/{case}", isqrt(total - lost)


def _mistakes(op: L2Norm, x: int, y: int, norm: int) -> Iterator[tuple[str, int]]:
    """Each case that a nonzero x is, with the result that a mistake there would give."""
    sign, dividend, nearer_zero = SIGNS[x > 0], abs(x) << op.out_frac + 1, y - 1 if x > 0 else y + 1
    if (dividend + norm) % (2 * norm) == 0:
        yield f"boundary/{sign}-tie", nearer_zero
    if abs(x) == norm:
        yield f"boundary/{sign}-whole-norm", nearer_zero
    if dividend >> 64:
        yield f"wide/{sign}-dividend", nearer_zero
    if op.out_frac in (0, 62) and y:
        yield f"parameters/out-frac-{op.out_frac}", nearer_zero


def find(evidence: Evidence) -> None:
    for trace, node, op in evidence.runs(L2Norm):
        source, tensor = trace.values[node.source], node.result
        columns = source.reshape(len(source), -1).T.tolist()
        for position, column in enumerate(columns):
            total = op.eps + sum([x * x for x in column])
            if total == op.eps:
                name = f"l2norm/boundary/{'eps-alone' if total else 'zero-norm'}"
                evidence.claim(name, trace.shows_off_by_one, tensor, position)
                continue
            norm, wrong_norms = isqrt(total), list(_wrong_norms(op, total))
            for channel, x in enumerate(column):
                if x:
                    index, y = channel * len(columns) + position, _normalised(x, norm, op.out_frac)
                    of_the_root = [(case, _normalised(x, other, op.out_frac)) for case, other in wrong_norms]
                    for case, wrong in *of_the_root, *_mistakes(op, x, y, norm):
                        if wrong != y:
                            evidence.claim(f"l2norm/{case}", trace.shows, tensor, index, wrong)
