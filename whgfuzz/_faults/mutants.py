"""Wrong versions of a spec's own operators, made from their declarations."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import lru_cache
from itertools import pairwise, product
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from whgfuzz_oracle.field_types import Amount, ArrayOf, Block, Context, FieldType, Integer, Width, Zeros, amount_in
from whgfuzz_oracle.integers import U64_MAX, Span, clip
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.payloads import Field
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.stages import Stages
from whgfuzz_oracle.variants import variant_of, with_field_type, with_fields
from whgfuzz_oracle.wire import Payload
from whgfuzz_strategies.own.goals import Goal, closest_to, goals_of
from whgfuzz_strategies.own.sample import Own, Standing
from whgfuzz_strategies.reading import names_in

from .registry import CATALOGUE, Fault


class Mutant(NamedTuple):
    fault: Fault
    spec: Spec


class _Variant(NamedTuple):
    name: str
    kind: str
    sentence: str
    operator: type[Operator]


def _with_limits(type_: Integer, **changes: Any) -> Integer:
    other = copy(type_)
    vars(other).update(changes)
    return other


def _unchecked(type_: Integer) -> Integer:
    return _with_limits(type_, least=type_.storable[0], most=type_.storable[1], one_of=None)


def _reading(type_: FieldType, read: Callable[[Payload, str, Context], Any]) -> FieldType:
    other = copy(type_)
    vars(other)["read"] = read
    return other


def _misread(type_: Integer | ArrayOf, change: Callable[[int], int]) -> FieldType:
    """The value changes before it meets the limits that were declared, though not those of its type."""
    entry = type_.entry if isinstance(type_, ArrayOf) else type_
    least = -U64_MAX if entry.least == entry.storable[0] else entry.least
    most = U64_MAX if entry.most == entry.storable[1] else entry.most
    limits, raw = _with_limits(entry, least=least, most=most, storable=(-U64_MAX, U64_MAX)), copy(type_)
    if isinstance(raw, ArrayOf):
        raw.entry = _unchecked(entry)
    else:
        raw = _unchecked(entry)

    def read(payload: Payload, name: str, node: Context) -> Any:
        value = raw.read(payload, name, node)
        values = tuple(map(change, value if isinstance(value, tuple) else [value]))
        if values:
            limits.check(payload, name, values, node)
        return values if isinstance(value, tuple) else values[0]

    return _reading(type_, read)


def _wrapped(bits: int, is_signed: bool) -> Callable[[int], int]:
    offset = 1 << bits - 1 if is_signed else 0
    return lambda value: (value + offset) % (1 << bits) - offset


def _ignored(type_: FieldType) -> FieldType:
    def read(payload: Payload, name: str, node: Context) -> Any:
        value = type_.read(payload, name, node)
        if isinstance(type_, ArrayOf):
            return (clip(0, type_.entry.allowed(node)),) * len(value)
        return clip(0, type_.allowed(node)) if isinstance(type_, Integer) else Requant()

    return _reading(type_, read)


def _moved(limit: Amount, step: int) -> Amount:
    return lambda node: amount_in(limit, node) + step


def _limit_mistakes(type_: Integer) -> Iterator[tuple[str, str, FieldType]]:
    if type_.one_of or type_.least == type_.most:
        yield "unchecked", "is not checked", _unchecked(type_)
        return
    for end, name in enumerate(("least", "most")):
        if (limit := getattr(type_, name)) != type_.storable[end]:
            for step, side in (-1, "low"), (1, "high"):
                yield (
                    f"{name}-{side}",
                    f"has a {name} value that is one too {side}",
                    _with_limits(type_, **{name: _moved(limit, step)}),
                )
    if type_.acc32 and type_.acc32[1] < type_.storable[1]:
        for step, side in (-1, "low"), (1, "high"):
            span = type_.acc32[0], type_.acc32[1] + step
            yield f"acc32-{side}", f"has a limit in acc32 that is one too {side}", _with_limits(type_, acc32=span)


def _reading_mistakes(type_: FieldType, is_used: bool) -> Iterator[tuple[str, str, FieldType]]:
    if isinstance(type_, Integer | ArrayOf) and not getattr(type_, "width_field", None):
        entry = type_.entry if isinstance(type_, ArrayOf) else type_
        bits = 8 * entry.size
        # Where the top bit is never valid, either sign refuses it.
        least, most = (end if isinstance(end, int) else 0 for end in (entry.least, entry.most))
        if least < 0 or most >= 1 << bits - 1:
            yield "sign", "is read with the wrong sign", _misread(type_, _wrapped(bits, not entry.is_signed))
        if bits > 8:
            yield "cut", f"is cut to {bits // 2} bits", _misread(type_, _wrapped(bits // 2, entry.is_signed))
    if is_used and not isinstance(type_, Width) and not (isinstance(type_, Integer) and type_.least == type_.most):
        yield "ignored", "is ignored", _ignored(type_)


def _can_swap(one: FieldType, other: FieldType) -> bool:
    if isinstance(one, Integer) and isinstance(other, Integer):
        is_fixed = all(isinstance(end, int) for end in (one.least, one.most, other.least, other.most))
        return one.size == other.size and is_fixed
    return isinstance(one, Block) and isinstance(other, Block)


def _field_variants(kind: type[Operator]) -> Iterator[_Variant]:
    fields, used = kind.fields(), names_in(kind)
    for at, (name, type_) in enumerate(fields):
        if isinstance(type_, Zeros):
            skipped = _reading(type_, lambda payload, name, node, count=type_.count: payload.octets(count))  # type: ignore[misc]
            lax = with_fields(kind, [*fields[:at], Field("", skipped), *fields[at + 1 :]])
            yield _Variant(f"reserved-{at}-unchecked", "field limits", "reserved bytes are not checked", lax)
            continue
        for case, words, other in _reading_mistakes(type_, name in used):
            yield _Variant(f"{name}-{case}", "fields", f"{name} {words}", with_field_type(kind, name, other))
        for case, words, other in (
            _limit_mistakes(type_) if isinstance(type_, Integer) and not isinstance(type_, Width) else ()
        ):
            yield _Variant(f"{name}-{case}", "field limits", f"{name} {words}", with_field_type(kind, name, other))
    for at, (one, next_one) in enumerate(pairwise(fields)):
        if _can_swap(one.type, next_one.type):
            swapped = with_fields(kind, [*fields[:at], next_one, one, *fields[at + 2 :]])
            yield _Variant(
                f"{one.name}-{next_one.name}-swapped", "fields", f"{one.name} and {next_one.name} are swapped", swapped
            )


def _with_moved_limit(kind: type[Operator], standing: Standing, goal: Goal, step: int) -> type[Operator]:
    which = "acc32" if standing == Standing.ACC32 else "load"

    def stages(op: Operator, spans: Sequence[Span], channels: Sequence[int]) -> Stages:
        found = kind.stages(op, spans, channels)
        if (limit := found.limits.get(goal.stage)) and (span := getattr(limit, which)):
            moved = (span[0], span[1] + step) if goal.end else (span[0] - step, span[1])
            found.limits[goal.stage] = limit._replace(**{which: moved})
        return found

    return variant_of(kind, stages=stages)


def _stage_variants(own: Own) -> Iterator[_Variant]:
    """Only where a graph is known that tells the two apart."""
    for standing, where in (Standing.ACC64, "load"), (Standing.ACC32, "acc32"):
        for goal, (overshoot, step, word) in product(goals_of(own, standing), ((0, -1, "strict"), (1, 1, "lax"))):
            sample, kind = (
                closest_to(own, standing, goal).get(overshoot),
                _with_moved_limit(own.kind, standing, goal, step),
            )
            if sample and replace(sample, op=kind(**asdict(sample.op))).standing != sample.standing:
                end = "most" if goal.end else "least"
                sentence = f"the {end} that {goal.stage} may be, for {where}, is too {word} by one"
                yield _Variant(f"{goal.stage}-{where}-{end}-{word}", "stage limits", sentence, kind)


@lru_cache(maxsize=16)
def mutants_of(spec: Spec) -> dict[str, Mutant]:
    mutants = {}
    for own in [Own(spec, name) for name in spec.own_names]:
        for variant in (*_field_variants(own.kind), *_stage_variants(own)):
            name, sentence = f"{own.name}/{variant.name}", f"in {own.name}, {variant.sentence}"
            fault = Fault(name, variant.kind, sentence, frozenset({own.name}), needs_history=False)
            mutants[name] = Mutant(fault, spec.with_kind(variant.operator))
    return mutants


def faults_for(spec: Spec) -> dict[str, Fault]:
    """The catalogue's, less those of operators that the spec replaces or drops, and then its mutants."""
    kept = {name: fault for name, fault in CATALOGUE.items() if not fault.ops or fault.ops & set(spec.built_in_names)}
    return kept | {name: mutant.fault for name, mutant in mutants_of(spec).items()}
