"""Errors that end a command with a message and an exit code."""

from __future__ import annotations


class InputError(ValueError):
    """A file or an argument cannot be used. The message names the place and the cause."""


class Disagreement(Exception):
    """Oracle and checker differ on a case, which is a bug in whgfuzz. `request` is the case as a request line."""

    def __init__(self, detail: str, request: bytes) -> None:
        super().__init__(detail, request)
        self.detail = detail
        self.request = request

    def __str__(self) -> str:
        return self.detail
