"""What a reply says of the code that its request ran. None of it has a part in a verdict."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Annotated, TypeAlias

import msgspec
from msgspec import Meta, Raw, Struct

from whgfuzz_oracle.integers import U64_MAX

from .._core.text import printable

# What one command remembers. More is ignored, so that a flood costs bounded memory.
MOST_EDGES, MOST_CONSTANTS, MOST_PATHS, MOST_COMBINATIONS = 1 << 18, 1 << 12, 1 << 10, 1 << 12
# Past these, one reply's feedback is ignored. A first reply may hold every edge of a large program's start.
_MOST_BYTES, _MOST_PATHS, _MOST_CHARACTERS = 2 << 20, 256, 80
_MEMBER = rb'"feedback"\s*:.*?'
_NEXT_KEY = rb'\s*"(?:id|load|profiles|decodes)"\s*:'
_IN_A_REPLY = re.compile(rb"%b,(?=%b)|,\s*%b(?=\}\s*$)" % (_MEMBER, _NEXT_KEY, _MEMBER), re.DOTALL)
_Decimal: TypeAlias = Annotated[str, Meta(pattern=r"^-?[0-9]{1,40}$")]


class Feedback(Struct, frozen=True):
    """`paths` are sorted and safe to show. `problem` says why what the target sent was ignored."""

    edges: Sequence[int] = ()
    constants: Sequence[int] = ()
    paths: tuple[str, ...] = ()
    problem: str = ""


class _Sent(Struct, gc=False):
    edges: Sequence[int | _Decimal] = ()
    constants: Sequence[int | _Decimal] = ()
    paths: Sequence[str] = ()


class _Reply(Struct, gc=False):
    feedback: Raw = Raw(b"null")


_decode_reply, _decode_sent = msgspec.json.Decoder(_Reply).decode, msgspec.json.Decoder(_Sent | None).decode


def feedback_in(reply: bytes) -> Feedback | None:
    if b'"feedback"' not in reply:
        return None
    try:
        raw = _decode_reply(reply).feedback
        if len(raw) > _MOST_BYTES:
            return Feedback(problem=f"one reply had more than {_MOST_BYTES:,} bytes of it")
        sent = _decode_sent(raw)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return Feedback(problem=printable(str(error), most=120))
    if sent is None:
        return None
    if len(names := set(sent.paths)) > _MOST_PATHS:
        return Feedback(problem=f"one reply named more than {_MOST_PATHS} paths")
    paths = sorted({printable(name, most=_MOST_CHARACTERS) for name in names})
    return Feedback([int(edge) & U64_MAX for edge in sent.edges], list(map(int, sent.constants)), tuple(paths))


def without_feedback(reply: bytes) -> bytes:
    """Cuts it out as text, since it may be what keeps the reply from being JSON."""
    start = reply.find(b'"feedback"')
    found = start >= 0 and (_IN_A_REPLY.match(reply, start) or _IN_A_REPLY.match(reply, reply.rfind(b",", 0, start)))
    return reply[: found.start()] + reply[found.end() :] if found else reply
