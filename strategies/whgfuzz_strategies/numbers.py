"""Ranges, and lists of values within a range."""

from __future__ import annotations

from whgfuzz_oracle.integers import I32, Span, clip, magnitude, signed

from .choices import Choices

I8, U8, I16, U16 = signed(8), (0, 255), signed(16), (0, 65535)
# Optimised code picks its kernel from the declared range, so these come up often.
MACHINE_RANGES = (I8, U8, I16, U16, I32)
_COMMON_RANGES = (I8, I8, I8, I8, U8, U8, U8, I16, I16, U16, I32, (-127, 127), (0, 127))

VARIED_PATTERNS = ("uniform", "uniform", "uniform", "uniform", "uniform", "ends", "scales", "ramp", "sparse")
PATTERNS = (*VARIED_PATTERNS, "minimum", "maximum", "one-hot", "near-ends")


def of_bits(c: Choices, bits: int) -> int:
    """A positive value of exactly this many bits."""
    return c.integer(1 << bits - 1, (1 << bits) - 1)


def either_sign(c: Choices, value: int) -> int:
    return -value if c.chance(0.5) else value


def random_span(c: Choices, least_bits: int, most_bits: int) -> Span:
    """A range whose width in two's complement is about `least_bits` to `most_bits`."""
    if c.chance(0.55):
        span = c.pick(_COMMON_RANGES)
        if least_bits <= (span[1] - span[0]).bit_length() <= most_bits:
            return span
    bits = c.integer(least_bits, most_bits)
    top = of_bits(c, bits - 1)
    style = c.pick(("across", "across", "across", "across", "full", "from-zero", "to-zero", "above", "below"))
    if style == "across":
        return -c.integer(top // 4 + 1, (1 << bits - 1)), top
    if style == "full":
        return signed(bits)
    near = 0 if style.endswith("zero") else top if c.chance(0.08) else c.integer(0, top // 2) or 1
    return (near, top) if style in ("from-zero", "above") else (-top, -near)


def fill(c: Choices, count: int, span: Span, pattern: str) -> list[int]:
    lo, hi = span
    if pattern == "uniform":
        return c.integers(count, lo, hi)
    if pattern in ("minimum", "maximum"):
        return [span[pattern == "maximum"]] * count
    if pattern == "ends":
        return [span[end] for end in c.integers(count, 0, 1)]
    if pattern == "near-ends":
        return [clip(lo + step if step >= 0 else hi + step + 1, span) for step in c.integers(count, -3, 2)]
    if pattern == "ramp":
        step = max((hi - lo) // max(count - 1, 1), 1)
        return [lo + index * step % (hi - lo + 1) for index in range(count)]
    rest = clip(0, span)
    if pattern == "one-hot":
        values = [rest] * count
        values[c.integer(0, count - 1)] = c.pick([end for end in span if end != rest] or span)
        return values
    values = c.integers(count, lo, hi)
    if pattern == "sparse":
        return [rest if skip else value for value, skip in zip(values, c.integers(count, 0, 2))]
    if pattern == "scales":
        shifts = c.integers(count, 0, magnitude(span).bit_length())
        return [rest + (value - rest >> shift) for value, shift in zip(values, shifts)]
    raise ValueError(f"unknown pattern {pattern}")


def nonzero(c: Choices, count: int, span: Span) -> list[int]:
    """Values of which each one shows in a sum."""
    return [value or span[1] for value in c.integers(count, *span)]


def around(*centres: int) -> list[int]:
    return [centre + step for centre in centres for step in (-1, 0, 1)]


def inside(values: list[int], span: Span) -> list[int]:
    """The distinct values that lie in `span`, in order."""
    return [value for value in dict.fromkeys(values) if span[0] <= value <= span[1]]


def long_size(c: Choices, most: int) -> int:
    """A power of two or a neighbour of one, as vector loops and tiles meet them; sometimes any size."""
    if c.chance(0.25):
        return c.integer(1, most)
    return min((1 << c.pick((3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8))) + c.integer(-1, 1), most)
