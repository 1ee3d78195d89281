"""Making text from outside safe to show."""

from __future__ import annotations


def printable(text: str | bytes, *, lines: bool = False, most: int | None = None) -> str:
    """Spells out control and other unprintable characters, which would act on a terminal or break XML."""
    if isinstance(text, bytes):
        text = text.decode("utf-8", "backslashreplace")
    if most is not None and len(text) > most:
        text = text[:most] + "..."
    if text.isprintable():
        return text
    kept = "\n\t" if lines else ""
    return "".join([char if char.isprintable() or char in kept else ascii(char)[1:-1] for char in text])


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
