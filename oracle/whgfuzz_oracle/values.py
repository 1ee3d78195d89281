"""What goes into an implementation and what comes out. Free of NumPy, so that `run` starts fast."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from msgspec import Struct

OK = "ok"
MODEL_MISMATCH = "model_mismatch"
GEOMETRY_MISMATCH = "geometry_mismatch"
FIELD_RANGE = "field_range"
BOTH_PROFILES = ("acc32", "acc64")
ACC64_ONLY = ("acc64",)


class Tensor(Struct, frozen=True, gc=False):
    """Row-major integers. A well-formed input has the shape (channels, height, width)."""

    shape: tuple[int, ...]
    data: tuple[int, ...]


class Decode(Struct, frozen=True, gc=False):
    """The arguments of one run of a loaded graph."""

    inputs: tuple[Tensor, ...]
    scalars: tuple[int, ...] = ()


# A decode's outputs, or the code that refuses it.
Result: TypeAlias = tuple[Tensor, ...] | str


class Case(Struct, frozen=True, gc=False):
    """A vector without its answers: a graph's bytes and the decodes to run on it."""

    graph: bytes
    decodes: tuple[Decode, ...] = ()


class Answer(Struct, frozen=True, gc=False):
    """What an implementation makes of a case. `profiles` is None when a target does not say."""

    load: str
    profiles: tuple[str, ...] | None = None
    results: tuple[Result, ...] = ()


REFUSED = Answer(MODEL_MISMATCH, BOTH_PROFILES)


class Limits(Struct, frozen=True, kw_only=True):
    """How much work one vector may ask for. A few bytes of padding can ask for hours."""

    elements: int = 1 << 26
    multiply_adds: int = 1 << 30
    line_bytes: int = 64 << 20


DEFAULT_LIMITS = Limits()


def one_input(shape: Sequence[int], data: Sequence[int]) -> Decode:
    return Decode((Tensor(tuple(shape), tuple(data)),))


# Writing an element and reading it back costs about as much as this many multiply-adds do in compiled code.
ELEMENT_WORK = 128
