"""The first difference between two answers."""

from __future__ import annotations

from math import prod

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.values import OK, Answer, Result, Tensor

from .text import printable

WRONG_LOAD, WRONG_PROFILE, WRONG_REFUSAL = "wrong-load", "wrong-profile", "wrong-refusal"
WRONG_SHAPE, WRONG_VALUE = "wrong-shape", "wrong-value"


class Difference(Struct, frozen=True):
    """`decode`, `output` and `element` (an index into the data) say where, as far as they apply.

    If both the profiles and a decode are wrong, `also` is the outcome that this one was put before.
    """

    outcome: str
    detail: str
    decode: int | None = None
    output: int | None = None
    element: int | None = None
    also: str = ""


def against_stored(detail: str) -> str:
    """Rewords a difference whose second answer came from a file, not from a target."""
    return detail.replace("expected", "computed").replace(", got", ", stored")


def position_of(element: int, shape: tuple[int, ...]) -> list[int]:
    return [element // prod(shape[axis + 1 :]) % shape[axis] for axis in range(len(shape))]


def _word(value: object) -> str:
    return printable(str(list(value) if isinstance(value, tuple) else value), most=80)


def _in_tensor(want: Tensor, have: Tensor) -> tuple[str, str, int | None]:
    """The outcome, the words and the first wrong element, for two that differ."""
    if want.shape != have.shape or len(want.data) != len(have.data):
        size = "" if want.shape != have.shape else f" with {len(have.data)} values"
        return WRONG_SHAPE, f"expected shape {_word(want.shape)}, got {_word(have.shape)}{size}", None
    wrong = [at for at, (one, other) in enumerate(zip(want.data, have.data)) if one != other]
    at = wrong[0]
    words = f"element {position_of(at, want.shape)}: expected {want.data[at]}, got {_word(have.data[at])}"
    return WRONG_VALUE, words + (f" ({len(wrong)} of {len(want.data)} differ)" if len(want.data) > 1 else ""), at


def tensor_difference(expected: Tensor, actual: Tensor) -> str:
    """Empty if there is none."""
    return "" if expected == actual else _in_tensor(expected, actual)[1]


def _in_decode(index: int, expected: Result, actual: Result, any_refusal: bool) -> Difference | None:
    if isinstance(expected, str) or isinstance(actual, str):
        if any_refusal and isinstance(expected, str) and isinstance(actual, str):
            return None
        wanted, got = (_word(result) if isinstance(result, str) else "outputs" for result in (expected, actual))
        return Difference(WRONG_REFUSAL, f"decode {index}: expected {wanted}, got {got}", index)
    if len(expected) != len(actual):
        return Difference(WRONG_SHAPE, f"decode {index}: expected {len(expected)} outputs, got {len(actual)}", index)
    for output, (want, have) in enumerate(zip(expected, actual)):
        if want != have:
            outcome, words, element = _in_tensor(want, have)
            detail = f"decode {index}, output {output}{':' if element is None else ','} {words}"
            return Difference(outcome, detail, index, output, element)
    return None


def _in_decodes(expected: Answer, actual: Answer, any_refusal: bool) -> Difference | None:
    for index, (want, have) in enumerate(zip(expected.results, actual.results)):
        if want != have and (difference := _in_decode(index, want, have, any_refusal)):
            return difference
    return None


def first_difference(
    expected: Answer, actual: Answer, *, any_refusal: bool = False, profiles_last: bool = False
) -> Difference | None:
    """Profiles count only when both answers have them and the graph loads."""
    if expected.load != actual.load and not (any_refusal and OK not in (expected.load, actual.load)):
        return Difference(WRONG_LOAD, f"load: expected {_word(expected.load)}, got {_word(actual.load)}")
    if expected.load != OK:
        return None
    in_decodes = _in_decodes(expected, actual, any_refusal)
    if expected.profiles is None or actual.profiles is None or expected.profiles == actual.profiles:
        return in_decodes
    words = f"profiles: expected {_word(expected.profiles)}, got {_word(actual.profiles)}"
    if in_decodes is None:
        return Difference(WRONG_PROFILE, words)
    if profiles_last:
        return replace(in_decodes, detail=f"{in_decodes.detail}; {words}", also=WRONG_PROFILE)
    return Difference(WRONG_PROFILE, f"{words}; {in_decodes.detail}", also=in_decodes.outcome)
