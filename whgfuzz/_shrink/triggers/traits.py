"""All that is known of a measured failure, as a set of small facts that two failures can have in common."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cache, lru_cache
from math import prod
from typing import NamedTuple

from whgfuzz_oracle.shapes import AXES
from whgfuzz_strategies.equivalences import IDENTITIES

from ..._dials.overlap import TOUCHING
from ..._dials.products import TIMES
from ..._dials.quantity import FEEDER, NONE, YES, Value
from ..._dials.regularities import REGULARITIES
from ..._dials.values import SOURCE_RANGE
from ..._dials.wiring import OPERATOR
from ..._files.triggers import Condition, Trigger, is_a_power_of_two, values_in
from .likeness import SEVERAL_OPERATORS, WRONG_BY
from .needs import is_a_need


class Sort(Enum):
    # Of the repro: a choice or a rough size, and a very number.
    FEATURE = "feature"
    NUMBER = "number"
    # Of the trigger: which quantity it bounds, and the very condition.
    NEED = "need"
    EDGE = "edge"
    SYMPTOM = "symptom"


class Trait(NamedTuple):
    sort: Sort
    topic: str
    text: str

    @property
    def key(self) -> str:
        return f"{self.sort.value}: {self.text}"


# A name is of the first topic whose pattern it holds. What is left over is an operator's own field.
_TOPICS = {
    "channels": "channels|groups",
    "kernel": "kernel|terms",
    "stride": "stride|abutting|leftover|kept_extent",
    "padding": "pad",
    "extents": "extent|pixels|elements|square_input|exact_fit",
    "arrays": "weight|table|filter",
    "scales": "multiplier|shift|bias|stored",
    "rounding": "rounding|tie|inexact|past_half|root",
    "checks": "check|require|refused",
    "ranges": "source_(m|b|ra)|result_|bound",
    "values": "input_|acc_|product_|y_",
    "wiring": "reader|output|feeder|peer|nodes|inputs|order|unread|all_operators|decode|shapes|declared",
    "operator": OPERATOR,
    "slip": f"slip|{WRONG_BY}",
}
_COUNTS, _BITS = (1, 2, 3, 4, 8, 16, 32, 128, 1024), (4, 8, 15, 24, 31, 48, 63)
# Below these, two repros have the same number merely because both are shrunk.
_TELLING_COUNT, _TELLING_BITS, _TELLING_MAGNITUDE = 3, 7, 100
_USUALLY = 80
# Shrinking brings these about whatever the bug.
_OF_ANY_REPRO = *TOUCHING, *REGULARITIES, "exact_root"


@cache
def _topic_of(name: str) -> str:
    return next((topic for topic, pattern in _TOPICS.items() if re.search(pattern, name)), "fields")


@cache
def _plain_name(name: str) -> str:
    """A bug's forms differ by chance in the axis, and in which of two nodes has what."""
    if TIMES in name:
        return "product_elements"
    name = name if name.endswith(OPERATOR) else name.removeprefix(FEEDER)
    return re.sub("_[hw]$", "_axis", re.sub("_(height|width)$", "_extent", name))


def _trait(sort: Sort, name: str, what: object) -> Trait:
    return Trait(sort, _topic_of(name), f"{name} {what}")


def _of_a_magnitude(name: str, value: int) -> Iterator[Trait]:
    name, size = re.sub("_(min|max)$", "_magnitude", name), abs(value)
    if value < 0:
        yield _trait(Sort.FEATURE, name, "negative")
    if size >= _TELLING_MAGNITUDE:
        yield _trait(Sort.NUMBER, name, size)
    if size >= _TELLING_MAGNITUDE and is_a_power_of_two(size):
        yield _trait(Sort.FEATURE, name, "a power of two")


def _of_a_value(name: str, value: Value) -> Iterator[Trait]:
    if isinstance(value, str) or (name == "rounding" and value):
        yield _trait(Sort.FEATURE, name, value)
    if isinstance(value, str):
        return
    if name.endswith(("_min", "_max")) or name in (WRONG_BY, SOURCE_RANGE):
        yield from _of_a_magnitude(name, value)
        return
    steps, telling = (_BITS, _TELLING_BITS) if name.endswith("_bits") else (_COUNTS, _TELLING_COUNT)
    yield from (_trait(Sort.FEATURE, name, f">= {step}") for step in steps if abs(value) >= step)
    if abs(value) >= telling:
        yield _trait(Sort.NUMBER, name, abs(value))


def _coincidences(values: Mapping[str, Value]) -> Iterator[tuple[str, bool]]:
    """Code takes a shortcut where two numbers happen to be equal. No quantity names these."""
    numbers = {name: value for name, value in values.items() if isinstance(value, int)}
    for axis in AXES if "terms" in numbers and "in_height" in numbers else ():
        source, result = (numbers.get(f"{side}_{axis}", 0) for side in ("in", "out"))
        kernel, stride, pad = (numbers.get(f"{name}_{axis[0]}", 0) for name in ("kernel", "stride", "pad"))
        yield "same_extent", source == result and (pad > 0 or stride > 1)
        yield "kernel_of_the_input", source == kernel > 1
        yield "kernel_past_the_input", kernel > source
        yield "one_window_extent", kernel > 1 and result == 1
        yield "stride_past_the_window", stride > kernel
    yield "square_pixels", numbers.get("out_height", 0) == numbers.get("out_width") != 1
    yield "depthwise_groups", numbers.get("groups", 1) > 1 and numbers.get("group_in_channels") == 1
    yield "source_range_point", numbers.get(SOURCE_RANGE) == 0
    has_the_sources_ends = all(values.get(f"result_{end}") == values.get(f"source_{end}") for end in ("min", "max"))
    yield "same_check", values.get("check", NONE) != NONE and has_the_sources_ends
    yield "shift_or_scale_varies", YES in [values.get(f"{name}_varies") for name in ("shift", "bias", "multiplier")]


@lru_cache(maxsize=1024)
def _of_the_repro(measured_at: str) -> frozenset[Trait]:
    values = {
        name: value for name, value in values_in(measured_at).items() if name and not name.endswith(_OF_ANY_REPRO)
    }
    sizes = [size for name in ("in_channels", "in_height", "in_width") if isinstance(size := values.get(name), int)]
    values |= {"in_elements": prod(sizes)} if len(sizes) == 3 else {}
    values |= {name: YES for name, holds in _coincidences(values) if holds}
    return frozenset(trait for name, value in values.items() for trait in _of_a_value(_plain_name(name), value))


def _operators_in_words(condition: Condition) -> str:
    if len(condition.one_of) >= SEVERAL_OPERATORS:
        return "any"
    return " or ".join(sorted(map(str, IDENTITIES if set(condition.one_of) == set(IDENTITIES) else condition.one_of)))


def _of_a_condition(condition: Condition) -> Iterator[Trait]:
    name = _plain_name(condition.quantity)
    if name.endswith(OPERATOR):
        yield _trait(Sort.NEED, name, _operators_in_words(condition))
        return
    if condition.power_of_two is not None:
        yield _trait(Sort.NEED, name, f"is {'a' if condition.power_of_two else 'no'} power of two")
        return
    yield _trait(Sort.EDGE, name, (condition.least, condition.most, condition.one_of, condition.modulus))
    bound = "is large" if is_a_need(condition) else "is limited"
    what = "has a remainder" if condition.modulus else " or ".join(map(str, condition.one_of)) or bound
    yield _trait(Sort.NEED, re.sub("_(min|max|bits|bytes)$", "_magnitude", name), what)


def _of_the_failure(trigger: Trigger) -> Iterator[Trait]:
    yield Trait(Sort.FEATURE, "outcome", trigger.outcome)
    yield from (Trait(Sort.FEATURE, "refusal", f"expects {one}") for one in trigger.expects if one)
    if trigger.wrong_interval is not None:
        yield Trait(Sort.FEATURE, "interval", f"wrong interval: {trigger.wrong_interval or 'none'}")
    yield from (Trait(Sort.SYMPTOM, "symptoms", name) for name, share in trigger.symptoms.items() if share >= _USUALLY)


def traits_of(trigger: Trigger) -> frozenset[Trait]:
    of_conditions = [trait for condition in trigger.conditions for trait in _of_a_condition(condition)]
    return _of_the_repro(trigger.measured_at).union(of_conditions, _of_the_failure(trigger))
