"""Errors that end a command with a message and an exit code."""

from __future__ import annotations


class InputError(ValueError):
    """A file or an argument cannot be used. The message names the place and the cause."""


class Disagreement(Exception):
    """Oracle and checker differ on a case. `request` is the case as a request line.

    That is a bug in whgfuzz, unless the checker is an `outside` one.
    """

    def __init__(self, detail: str, request: bytes, outside: bool = False) -> None:
        super().__init__(detail, request, outside)
        self.outside = outside
        self.detail = detail
        self.request = request

    def __str__(self) -> str:
        return self.detail


class ComputedOnce(UserWarning):
    """An expected value comes from a spec alone."""
