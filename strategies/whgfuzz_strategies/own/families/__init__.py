"""The boundary families under any spec."""

from collections.abc import Iterator
from copy import copy
from functools import lru_cache, partial
from itertools import chain, cycle, product

from msgspec.structs import replace

from whgfuzz_oracle.built_in import BARE_BLOCK
from whgfuzz_oracle.spec import BUILT_IN, Spec

from ...families import BOUNDARY_FAMILIES, Family, Plan
from ..sample import Own
from . import graphs, limits, malformed, shapes, values
from .borrowed import hosts_in, moved_into, renumbered_cases
from .registry import plans_for

# Importing these modules registers their plans.
__all__ = ["boundary_families", "graphs", "limits", "malformed", "shapes", "values"]

_OWN_FAMILIES = {
    "field": "Catches a field that is read too narrowly or with the wrong sign, or that goes wrong at one value.",
    "curve": "Catches a comparison, a saturation or a step that falls one input too early or too late.",
    "scalar": "Catches a wrong count, range or index of scalars, or one that is narrowed.",
}
# These say nothing of a block that the operator's own plans do not.
_NOT_MOVED = (
    "open_rule", "malformed", "truncated", "twin", "state", "wiring", "pair", "declared", "volume", "large",
    "layer_cover", "coincidence",
)  # fmt: skip


def _borrowed(spec: Spec, family: Family) -> Family:
    borrowed = copy(family)
    borrowed.plans = []
    for plan in family.plans:
        if plan.operators.issubset(spec.built_in_names):
            borrowed.plans.append(replace(plan, builder=partial(renumbered_cases, spec, plan.builder)))
    return borrowed


def _block_plans(own: Own) -> Iterator[tuple[str, Plan]]:
    """The blocks of one operator take turns, so that it gets each vector once."""
    hosts = cycle(hosts_in(own))
    for family in BOUNDARY_FAMILIES.values():
        for plan in family.plans if not (family.name in _NOT_MOVED or family.is_searched) else ():
            if plan.operators == {BARE_BLOCK} and (host := next(hosts, None)):
                yield family.name, Plan(moved_into, (host, plan), operators=frozenset({own.name}))


def _spec_plans(spec: Spec) -> Iterator[tuple[str, Plan]]:
    first = spec.names[0]
    yield "malformed", Plan(malformed.unknown_numbers, (spec, first), operators=frozenset({first}))
    counts = sorted({0, 1, 2, spec.scalars - 1, spec.scalars, spec.scalars + 1, 257, 65537, (1 << 31) + 1})
    for name, count in product(spec.names, counts) if spec.scalars else ():
        if name == first or spec.kinds[name].takes("scalars") or count == 1:
            yield "scalar", Plan(graphs.scalar_counts, (spec, name, count), operators=frozenset({name}))


@lru_cache(maxsize=16)
def boundary_families(spec: Spec) -> dict[str, Family]:
    if spec.by_code == BUILT_IN.by_code and not spec.scalars:
        return BOUNDARY_FAMILIES
    families = {name: _borrowed(spec, family) for name, family in BOUNDARY_FAMILIES.items()}
    families |= {name: Family(name, sentence) for name, sentence in _OWN_FAMILIES.items()}
    owns = [Own(spec, name) for name in spec.own_names]
    for name, plan in chain(_spec_plans(spec), *map(plans_for, owns), *map(_block_plans, owns)):
        families[name].plans.append(plan)
    return families
