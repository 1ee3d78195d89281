"""Turning conditions into the values that a builder may draw."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from whgfuzz_oracle.field_types import ArrayOf, Integer
from whgfuzz_oracle.integers import I64, U32_MAX, Span, clip, hull, signed
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.rules import ATTESTED_CHANNELS, ATTESTED_EXTENT, ATTESTED_KERNEL, ATTESTED_PAD, ATTESTED_STRIDE

from ..choices import Choices
from ..patterns import Condition, Step
from ..quantities import PAIRS, WORDS, fields_of, storage_bits
from ..space import Space

_FAR = 1 << 140
_SAME = {"out_channels": "channels"}
_SIZES = (
    "channels", "in_channels", "groups", "group_in_channels", "group_out_channels", "terms", "sources", "nodes",
    "kernel_h", "kernel_w", "stride_h", "stride_w", "in_height", "in_width", "out_height", "out_width",
)  # fmt: skip
_RANGE_ENDS = "source_min", "source_max", "result_min", "result_max", "weight_min", "weight_max", "multiplier"
_NATURAL = (
    dict.fromkeys(_SIZES, (1, U32_MAX))
    | dict.fromkeys(("pad_h", "pad_w", "readers"), (0, U32_MAX))
    | dict.fromkeys(_RANGE_ENDS, I64)
    | {"rounding": (0, 2), "shift": (0, 127), "acc_bits": (1, 64), "source_bits": (1, 64), "weight_bits": (1, 64)}
)


class Unmeetable(Exception):
    """No node can meet some conditions. The message says why."""


class Allowed(Struct, frozen=True):
    """`causes` are the conditions behind it, in words."""

    lo: int = -_FAR
    hi: int = _FAR
    excluded: frozenset[int] = frozenset()
    causes: tuple[str, ...] = ()

    def __contains__(self, value: int) -> bool:
        return self.lo <= value <= self.hi and value not in self.excluded

    def __and__(self, other: Allowed) -> Allowed:
        lo, hi, excluded = max(self.lo, other.lo), min(self.hi, other.hi), self.excluded | other.excluded
        while lo in excluded:
            lo += 1
        while hi in excluded:
            hi -= 1
        return Allowed(lo, hi, excluded, tuple(dict.fromkeys((*self.causes, *other.causes))))

    def nearest(self, value: int) -> int:
        value = clip(value, (self.lo, self.hi))
        while value in self.excluded:
            value += 1
        return value


_ANYTHING = Allowed()


def _allowed_by(sign: str, value: int, cause: str) -> Allowed:
    lo = {"=": value, ">=": value, ">": value + 1}.get(sign, -_FAR)
    hi = {"=": value, "<=": value, "<": value - 1}.get(sign, _FAR)
    return Allowed(lo, hi, frozenset([value] if sign == "!=" else []), (cause,))


class Steer:
    """What one node's fields may be. Steering is a best effort: what is built is still put to the filters."""

    def __init__(self) -> None:
        self.numbers: dict[str, Allowed] = {}
        self.words: dict[str, tuple[str, ...]] = {}

    def copy(self) -> Steer:
        other = Steer()
        other.numbers, other.words = dict(self.numbers), dict(self.words)
        return other

    def __getitem__(self, field: str) -> Allowed:
        return self.numbers.get(field, _ANYTHING)

    def narrow(self, field: str, allowed: Allowed) -> None:
        """Raises Unmeetable."""
        both = self[field] & allowed
        if both.lo > both.hi:
            raise Unmeetable(f"no {field} meets {' and '.join(both.causes)}")
        self.numbers[field] = both

    def pin(self, field: str, value: int) -> None:
        self.narrow(field, Allowed(value, value, causes=(f"{field}={value}",)))

    def add(self, kind: type[Operator], field: str, condition: Condition, origin: str = "") -> None:
        """Every value of the field will meet the condition. Raises Unmeetable."""
        if isinstance(condition.wanted, str):
            is_wanted = condition.sign == "="
            self.words[field] = tuple(
                word for word in self.words.get(field, WORDS[field]) if (word == condition.wanted) == is_wanted
            )
            if not self.words[field]:
                raise Unmeetable(f"no {field} meets {condition}{origin} and the other conditions on it")
            return
        if span := _natural_span(kind, field):
            asked = _allowed_by(condition.sign, condition.wanted, "")
            is_at_stake = asked.lo > span[1] or asked.hi < span[0]
            self.narrow(field, Allowed(*span, causes=(f"its range of {span[0]} to {span[1]}",) if is_at_stake else ()))
        self.narrow(field, _allowed_by(condition.sign, condition.wanted, f"{condition}{origin}"))

    def draw(self, c: Choices, field: str, usual: Callable[[], int]) -> int:
        """A usual value if one is allowed, and else one near the edge of what is."""
        allowed = self.numbers.get(field)
        if allowed is None:
            return usual()
        for _ in range(5):
            if (value := usual()) in allowed:
                return value
        edge = allowed.nearest(value)
        step = 0 if c.chance(0.25) else c.integer(0, max(abs(edge) // 2, 2))
        return allowed.nearest(edge + step if edge == allowed.lo else edge - step)

    def word(self, c: Choices, field: str, usual: str) -> str:
        allowed = self.words.get(field, (usual,))
        return usual if usual in allowed else c.pick(allowed)

    def allows_span(self, name: str, span: Span) -> bool:
        return (
            span[0] in self[f"{name}_min"]
            and span[1] in self[f"{name}_max"]
            and storage_bits(span) in self[f"{name}_bits"]
        )

    def span(self, name: str, usual: Callable[[], Span]) -> Span:
        for _ in range(3):
            if self.allows_span(name, span := usual()):
                return span
        least, most, bits = self[f"{name}_min"], self[f"{name}_max"], self[f"{name}_bits"]
        if storage_bits(span) not in bits:
            width = bits.nearest(storage_bits(span))
            span = signed(width) if span[0] < 0 or width == 64 else (0, (1 << width) - 1)
        lo = least.nearest(min(span[0], most.hi))
        return hull((lo, most.nearest(max(span[1], lo + 1))))


def _natural_span(kind: type[Operator], field: str) -> Span | None:
    declared = dict(kind.fields()).get(field)
    declared = declared.entry if isinstance(declared, ArrayOf) else declared
    if not isinstance(declared, Integer):
        return _NATURAL.get(field)
    lo, hi = (
        end if isinstance(end, int) else storable
        for end, storable in zip((declared.least, declared.most), declared.storable)
    )
    return lo, hi


def _fields_behind(kind: type[Operator], field: str) -> tuple[str, ...]:
    if kind is Conv:
        return PAIRS.get(field) or {"weights": ("weight_min", "weight_max")}.get(field) or (_SAME.get(field, field),)
    return (field if field in kind.__struct_fields__ else _SAME.get(field, field),)


@lru_cache(maxsize=256)
def steer_within(space: Space, name: str) -> Steer:
    """What the domain and the space leave to any node of this operator. Raises Unmeetable. Copy it to change it."""
    steer, kind = Steer(), space.spec.kinds[name]
    for step in space.aim.domain:
        for condition in step.conditions if step.is_about(kind) else ():
            for field in _fields_behind(kind, condition.field) if condition.field in fields_of(kind) else ():
                steer.add(kind, field, condition, " of the domain")
    if "size" in space.avoid:
        most = dict.fromkeys(("channels", "in_channels"), ATTESTED_CHANNELS) | dict.fromkeys(
            ("in_height", "in_width"), ATTESTED_EXTENT
        )
        for pair, size in zip(PAIRS.values(), (ATTESTED_KERNEL, ATTESTED_STRIDE, ATTESTED_PAD)):
            most |= dict.fromkeys(pair, size)
        for field, size in most.items():
            steer.narrow(field, Allowed(hi=size, causes=(f"the most that upstream's vectors attest, {size}",)))
    if "container" in space.avoid:
        steer.narrow("nodes", Allowed(hi=1, causes=("the one node that upstream's vectors attest",)))
    if space.acc32:
        steer.narrow("acc_bits", Allowed(hi=32, causes=("the profile acc32",)))
    return steer


def _fields_to_steer(c: Choices | None, kind: type[Operator], condition: Condition) -> tuple[str, ...]:
    """A match needs only one of a field's values. With no choices, only the fields that must meet it."""
    fields = _fields_behind(kind, condition.field)
    if len(fields) == 1:
        return fields
    if c is None:
        return ()
    if condition.field == "weights":
        return fields[1:] if ">" in condition.sign else fields[:1] if "<" in condition.sign else (c.pick(fields),)
    return c.pick((fields, fields, fields[:1], fields[1:]))


def steer_toward(c: Choices | None, space: Space, name: str, step: Step) -> Steer:
    """Raises Unmeetable."""
    steer, kind = steer_within(space, name).copy(), space.spec.kinds[name]
    for condition in step.conditions:
        if condition.field not in fields_of(kind):
            raise Unmeetable(f"{name} has no field {condition.field}")
        for field in _fields_to_steer(c, kind, condition):
            steer.add(kind, field, condition)
    for prefix in "source", "result", "weight":
        least, most = steer[f"{prefix}_min"], steer[f"{prefix}_max"]
        if least.lo > most.hi:
            raise Unmeetable(
                f"{prefix}_min would be above {prefix}_max, by {' and '.join((*least.causes, *most.causes))}"
            )
    return steer


@lru_cache(maxsize=256)
def operators_for(space: Space, step: Step) -> list[str]:
    """Those that may stand at this step of a pattern. Raises Unmeetable if none may."""
    names, causes = [], []
    for name in space.ops:
        try:
            if step.is_about(space.spec.kinds[name]):
                steer_toward(None, space, name, step)
                names.append(name)
        except Unmeetable as cause:
            causes.append(str(cause))
    if not names:
        raise Unmeetable(
            causes[0] if causes else f"the filters leave out {' and '.join(kind.name for kind in step.kinds)}"
        )
    return names


ANY_STEP = Step(())
