"""Reading a target's reply and judging it."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct

from whgfuzz_oracle.spec import UNKNOWN_OPERATOR
from whgfuzz_oracle.values import OK, Answer

from .._core.differences import WRONG_LOAD, Difference, first_difference
from .._core.outcomes import PASSED, SKIP, UNSUPPORTED, Verdict
from .._core.scope import EVERYTHING, Scope
from .._core.text import printable
from .._core.vector import Vector
from .._files import fields
from .._files.entries import Entry
from .._files.findings import Exhibit
from .feedback import without_feedback


class WrongId(fields.FieldError):
    def __init__(self, found: str, wanted: str) -> None:
        super().__init__(f'it has the id "{printable(found, most=80)}" and the request had "{printable(wanted)}"')
        self.found = found


def _members_of(line: bytes) -> dict[str, Any]:
    try:
        return fields.parse_object(line)
    except fields.FieldError as error:
        with suppress(fields.FieldError):
            return fields.parse_object(without_feedback(line))
        raise fields.FieldError(f"{error}: {printable(line, most=80)}") from None


def read_reply(line: bytes, name: str, decodes: int) -> Answer:
    """Raises FieldError with the cause."""
    if not line.lstrip().startswith(b"{"):
        shown = printable(line.strip(), most=120)
        raise fields.FieldError(
            (
                f'standard output has "{shown}", which is not a JSON object'
                if shown
                else "standard output has an empty line"
            )
            + "; write logs to standard error"
        )
    if line.strip() == b"{":
        raise fields.FieldError("a reply must be on one line, so do not indent the JSON")
    members = _members_of(line)
    if (found := fields.field(members, "id", str)) != name:
        raise WrongId(found, name)
    load = fields.field(members, "load", str)
    if load != OK:
        if members.get("decodes"):
            raise fields.FieldError(
                f'load is "{printable(load, most=40)}" and not "ok", so decodes must be empty or absent'
            )
        return Answer(load)
    replies = fields.field(members, "decodes", list) if decodes or members.get("decodes") is not None else []
    if len(replies) != decodes:
        raise fields.FieldError(f"decodes has {len(replies)} entries and the request had {decodes}")
    results = [fields.result(reply, f"decodes[{index}]", in_reply=True) for index, reply in enumerate(replies)]
    return Answer(OK, fields.profiles(members) if members.get("profiles") is not None else None, tuple(results))


def answers_in(exhibit: Exhibit) -> tuple[Vector, Answer | None]:
    """Its vector, and its reply if that can be read. Raises FieldError for a vector that cannot."""
    vector = fields.vector_from(exhibit.vector)
    try:
        return vector, read_reply(msgspec.json.encode({**(exhibit.actual or {}), "id": ""}), "", len(vector.decodes))
    except fields.FieldError:
        return vector, None


class _RawReply(Struct, gc=False):
    id: str
    load: str
    profiles: tuple[str, ...] | None = None
    decodes: Raw = Raw(b"[]")


_decode_raw = msgspec.json.Decoder(_RawReply).decode


def _is_literally_right(entry: Entry, line: bytes) -> bool:
    try:
        reply = _decode_raw(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False
    return (
        reply.id == entry.id
        and reply.load == entry.load
        and bytes(reply.decodes) == entry.results
        and (reply.profiles is None or reply.profiles == entry.profiles)
    )


class Judge(Struct, frozen=True):
    scope: Scope = EVERYTHING
    any_refusal: bool = False
    # For a search, in which a known wrong profile would stand for every wrong value behind it.
    profiles_last: bool = False

    def __call__(self, entry: Entry, line: bytes) -> Verdict:
        """Raises FieldError for a reply that breaks the protocol."""
        if _is_literally_right(entry, line):
            return PASSED
        return self.compare(entry, read_reply(line, entry.id, len(entry.vector().decodes)))

    def compare(self, entry: Entry, actual: Answer) -> Verdict:
        if actual.load != OK and not self.scope.has_profile(entry.profiles):
            return Verdict(SKIP, "outside the profile, and declined", actual)
        if actual.load == UNSUPPORTED:
            operators = entry.operators()
            is_declared = self.scope.declares_support and self.scope.has_operators(operators)
            if not is_declared or UNKNOWN_OPERATOR in operators:
                return Verdict(SKIP, UNSUPPORTED, actual)
            detail = f"load: expected {entry.load}, got unsupported for a graph within the declared support"
            return Verdict(WRONG_LOAD, detail, actual, Difference(WRONG_LOAD, detail))
        expected = Answer(entry.load, entry.profiles, entry.vector().expected)
        difference = first_difference(expected, actual, any_refusal=self.any_refusal, profiles_last=self.profiles_last)
        return Verdict(difference.outcome, difference.detail, actual, difference) if difference else PASSED
