"""How much alike two shrunk failures are.

A shrunk case needs all that it has. But shrinking ends at one of several places, which differ in the little that it
takes to make a bug show: a second column here, a pad there. So each trait that both have counts for their being one
bug, and each that only one has counts against. The points were fitted to shrunk failures of about 100 planted bugs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from math import log2
from typing import NamedTuple, TypeAlias

from whgfuzz_oracle.field_types import Integer
from whgfuzz_oracle.spec import Spec
from whgfuzz_strategies.equivalences import IDENTITIES

from ..._core.differences import WRONG_LOAD, WRONG_PROFILE, WRONG_VALUE
from ..._core.outcomes import Verdict
from ..._core.trial import Trial
from ..._dials.peers import PEER
from ..._dials.products import value_in
from ..._dials.quantity import FEEDER, NO, YES, Value
from ..._dials.table import all_quantities
from ..._dials.view import View
from ..._dials.wiring import OPERATOR
from ..._files.triggers import Condition, Trigger
from .meeting import expectation_of, stage_of
from .needs import is_near_a_product
from .slips import has_wrapped, slip_of, wrong_by

Values: TypeAlias = Mapping[str, Value | None]

# Not quantities, since they need the target's reply: how far off the first wrong value is, in what way, and if the
# profile is wrong too, what keeps the graph out of acc32.
WRONG_BY, SLIP = "wrong_by", "slip"
WRONGLY_ADMITTED = "wrongly_admitted"
# Nor are these, which no turn sets: all of a graph's operators, the most readers of a tensor, and how many of its
# outputs a node reads.
_ALL_OPERATORS, _MOST_READERS, _READ_OUTPUTS = "all_operators", "most_readers", "read_outputs"
SEVERAL_OPERATORS = 3
_WITH_A_PEER = Condition(PEER, one_of=(YES,))


class Repro(NamedTuple):
    """A shrunk failure, as far as a trigger records one."""

    values: Values
    outcome: str
    expects: Collection[str]
    # It was seen to fail whichever operator feeds the node.
    is_of_any_feeder: bool = False
    # It was seen to pass without the other nodes of its operator.
    needs_a_peer: bool = False
    # Its trigger's, if it has one.
    conditions: Sequence[Condition] = ()

    def _of_either_node(self, names: Iterable[str]) -> list[Value | None]:
        return [self.values.get(prefix + name) for name in names for prefix in ("", FEEDER)]

    def largest(self, *names: str) -> int:
        return max([abs(value) for value in self._of_either_node(names) if isinstance(value, int)], default=0)

    def has(self, words: Container[str], *names: str) -> bool:
        return any(value in words for value in self._of_either_node(names))

    def widest(self, suffix: str) -> int:
        return self.largest(*[name for name in self.values if name.endswith(suffix)])

    @property
    def operators(self) -> set[Value | None]:
        """Conv and rq can stand in for each other, and for no node at all."""
        return set(self._of_either_node([OPERATOR])) - {None, *IDENTITIES}

    @property
    def feeders(self) -> set[Value]:
        """The operators behind which it was seen to fail, unless any will do."""
        listed = (one.one_of for one in self.conditions if one.quantity == FEEDER + OPERATOR)
        return set() if self.is_of_any_feeder else set(next(listed, ()))

    @property
    def is_of_state(self) -> bool:
        """It needs an earlier decode. No bug was seen to have both such a repro and another."""
        return self.largest("decodes") > 1

    @property
    def is_of_the_wiring(self) -> bool:
        """A slip in planning memory shows through whichever nodes stand there, and no trigger holds all its forms."""
        if self.needs_a_peer:
            return False
        if self.largest("nodes") != 2:
            return self.largest("nodes") > 2
        return self.is_of_any_feeder or self.largest("outputs") > 1 or FEEDER + OPERATOR not in self.values


def is_of_any(trigger: Trigger, operator: str) -> bool:
    """`operator` names the quantity: the node's own, or its feeder's."""
    return any(one.quantity == operator and len(one.one_of) >= SEVERAL_OPERATORS for one in trigger.conditions)


def repro_of(trigger: Trigger) -> Repro:
    is_of_any_feeder, needs_a_peer = is_of_any(trigger, FEEDER + OPERATOR), _WITH_A_PEER in trigger.conditions
    values = trigger.repro_values()
    return Repro(values, trigger.outcome, trigger.expects, is_of_any_feeder, needs_a_peer, trigger.conditions)


def repro_at(view: View, trial: Trial, verdict: Verdict) -> Repro:
    values = {one.name: value for one in all_quantities(view) if (value := one.measure(view)) is not None}
    readers = Counter(source for node in view.graph.nodes for source in set(node.sources))
    values |= {
        WRONG_BY: wrong_by(trial.expected, verdict),
        _ALL_OPERATORS: " ".join(sorted(node.op.name for node in view.graph.nodes)),
        _MOST_READERS: max(readers.values()),
        _READ_OUTPUTS: len(readers.keys() & view.graph.outputs),
    }
    if slip := slip_of(trial.expected, verdict):
        values[SLIP] = slip
    if verdict.difference and verdict.difference.also == WRONG_PROFILE:
        values[WRONGLY_ADMITTED] = expectation_of(trial.solution, WRONG_PROFILE)
    return Repro(values, verdict.outcome, [expectation_of(trial.solution, verdict.outcome)])


def _above(least: int, *names: str) -> Callable[[Repro], bool]:
    return lambda repro: repro.largest(*names) > least


def _flagged(word: str, *names: str) -> Callable[[Repro], bool]:
    return lambda repro: repro.has([word], *names)


_TRAITS: list[tuple[float, Callable[[Repro], bool]]] = [
    (0.9, _above(1, "groups")),
    (1.4, _above(1, "stride")),
    (0.3, _above(1, "stride_h")),
    (0.3, _above(1, "stride_w")),
    (0.8, _above(0, "pad")),
    (1.2, _above(1, "nodes")),
    (1.6, _above(1, "outputs")),
    (1.5, _above(0, _READ_OUTPUTS)),
    (0.9, _above(1, "inputs")),
    (0.9, _above(1, "decodes")),
    (1.0, _flagged(YES, "unread_result")),
    (1.0, _flagged(YES, "equal_nodes")),
    (0.8, _flagged(YES, "declared")),
    (1.2, _flagged(YES, "max_elements")),
    (0.8, _flagged(YES, "stored_wide")),
    (1.2, _flagged(NO, "ids_in_order", "outputs_in_order")),
    (0.6, lambda repro: repro.has(("clamp", "require"), "check")),
    (0.8, _flagged(YES, "source_above_check", "source_below_check", "result_above_check", "result_below_check")),
    (0.8, _above(0, "rounding")),
    (0.7, _above(1, "rounding")),
    (0.5, _above(0, "shift")),
    (0.8, _flagged(YES, "shift_varies", "bias_varies", "multiplier_varies")),
    (0.5, lambda repro: repro.has(("pre", "post"), "bias")),
    (1.2, lambda repro: has_wrapped(repro.largest(WRONG_BY))),
]


class _Scale(NamedTuple):
    """Points for two numbers past `idle` that are about equal, and against them for each doubling between the two."""

    idle: int
    if_near: float
    for_a_doubling: float

    def points(self, one: int, other: int) -> float:
        lo, hi = sorted((max(one, self.idle), max(other, self.idle)))
        is_near = lo > self.idle and hi <= 1.2 * lo + 0.5
        for_them = self.if_near * (2 if lo > 8 * self.idle else 1) if is_near else 0
        return for_them - self.for_a_doubling * min(log2(hi / lo), 3)


def _points_for_the_extents(one: Repro, other: Repro) -> float:
    """To an operator other than conv, channels and pixels are often all one."""
    name = "out_pixels" if one.largest("terms") and other.largest("terms") else "out_elements"
    return _EXTENT.points(one.largest(name), other.largest(name))


def _computed_bits(repro: Repro) -> int:
    return repro.largest("input_bits", "acc_bits", "product_bits", "y_bits")


def _array_bits(repro: Repro) -> int:
    lists = {name.removesuffix("_varies") for name in repro.values if name.endswith("_varies")}
    return repro.largest(*[f"{name}_bits" for name in lists - {"input", "multiplier", "bias"}])


_SIZES: list[tuple[_Scale, Callable[[Repro], int]]] = [
    (_Scale(1, 0.9, 1.0), lambda repro: repro.largest("terms")),
    (_Scale(1, 0.5, 0.3), lambda repro: repro.largest("group_out_channels") or repro.largest("channels")),
    (_Scale(7, 0.0, 0.8), _computed_bits),
    (_Scale(7, 0.0, 0.4), lambda repro: repro.largest("input_bits")),
    (_Scale(7, 0.7, 0.4), lambda repro: max(repro.widest("_bound_bits"), repro.largest("source_bits"))),
    (_Scale(4, 1.0, 0.1), _array_bits),
]
# Few bugs need many nodes, and how those are wired is then mostly chance. Whether a node reads an output is not.
_MANY_NODES = _Scale(5, 4.5, 0.0)
_EXTENT, _FIELD = _Scale(1, 0.7, 0.8), _Scale(4, 1.4, 0.3)
_FOR_THE_OPERATOR, _AGAINST_THE_OPERATOR, _FOR_THE_OUTCOME, _FOR_THE_REFUSAL = 0.9, 1.9, 1.4, 0.5
_FOR_A_PEER, _FOR_THE_LEAST_KERNELS, _FOR_A_PRODUCT = 3.0, 2.0, 2.0
_AGAINST_AN_OPERATOR, _AGAINST_TWICE_THE_NODES, _AGAINST_A_READER = 1.8, 3.5, 1.5


def _field_size(repro: Repro, spec: Spec) -> int:
    """Its largest field: a small one as it is, and a wide one in bits. One at its limit is often idle."""
    kind, sizes = spec.kinds.get(str(repro.values.get(OPERATOR))), [0]
    for name, type_ in kind.fields() if kind else ():
        if name and isinstance(type_, Integer) and (value := repro.largest(name)) != type_.most:
            sizes.append(value if type_.size == 1 else value.bit_length())
    return max(sizes)


def _need_twins(*both: Repro) -> bool:
    """Peers on one source, which one was seen to need. A pass that merges such nodes goes wrong for any operator."""
    is_needed = any(one.quantity == "source_readers" and one.least for repro in both for one in repro.conditions)
    return is_needed and all(repro.needs_a_peer and repro.largest(_MOST_READERS) > 1 for repro in both)


def _points_for_the_graphs(one: Repro, other: Repro) -> float:
    """For two of several nodes. A node whose operator is idle has become a stand-in, the same one in each."""
    if any(repro.largest("nodes") < 2 or _ALL_OPERATORS not in repro.values for repro in (one, other)):
        return 0
    need_like_peers = one.needs_a_peer and other.needs_a_peer and one.values[OPERATOR] == other.values[OPERATOR]
    if need_like_peers or _need_twins(one, other):
        return _FOR_A_PEER
    mine, its = (set(str(repro.values[_ALL_OPERATORS]).split()) for repro in (one, other))
    unmatched = (mine - its - other.feeders) | (its - mine - one.feeders)
    operators = max(len(unmatched), 0 if one.values[OPERATOR] == other.values[OPERATOR] else 1)
    doublings = abs(log2(one.largest("nodes") / other.largest("nodes")))
    readers = abs(one.largest(_MOST_READERS) - other.largest(_MOST_READERS))
    against = _AGAINST_AN_OPERATOR * operators + _AGAINST_TWICE_THE_NODES * doublings + _AGAINST_A_READER * readers
    if bool(one.largest(_READ_OUTPUTS)) != bool(other.largest(_READ_OUTPUTS)):
        return -against
    return _MANY_NODES.points(one.largest("nodes"), other.largest("nodes")) - against


def _are_the_least_kernels(one: Repro, other: Repro) -> bool:
    """A bug that needs only some kernel shrinks to 1 x 2 or to 2 x 1, by chance."""
    kernels = {(repro.largest("kernel_h"), repro.largest("kernel_w")) for repro in (one, other)}
    return kernels == {(1, 2), (2, 1)} and one.values.get(WRONG_BY) == other.values.get(WRONG_BY)


def _lies_at_the_product(one: Repro, other: Repro) -> bool:
    return any(is_near_a_product(limit, value_in(one.values, limit.quantity)) for limit in other.conditions)


def _points_for_the_sizes(one: Repro, other: Repro) -> float:
    if _lies_at_the_product(one, other) or _lies_at_the_product(other, one):
        return _FOR_A_PRODUCT
    scaled = (scale.points(size_in(one), size_in(other)) for scale, size_in in _SIZES)
    return sum(scaled, _points_for_the_extents(one, other))


def likeness(one: Repro, other: Repro, spec: Spec, *, is_of_any_operator: bool = False) -> float:
    """Above 0, they are more likely one bug than two."""
    points = _points_for_the_graphs(one, other) + _points_for_the_sizes(one, other)
    points += _FOR_THE_LEAST_KERNELS if _are_the_least_kernels(one, other) else 0
    for weight, holds in _TRAITS:
        if holds(one) or holds(other):
            points += weight if holds(one) and holds(other) else -weight
    if not (is_of_any_operator or one.is_of_the_wiring or _need_twins(one, other)):
        points += _FIELD.points(_field_size(one, spec), _field_size(other, spec))
        if one.operators or other.operators:
            points += _FOR_THE_OPERATOR if one.operators == other.operators else -_AGAINST_THE_OPERATOR
    if one.outcome != other.outcome:
        points -= _FOR_THE_OUTCOME if stage_of(one.outcome) != stage_of(other.outcome) else _FOR_THE_REFUSAL
    elif one.outcome not in (WRONG_VALUE, WRONG_LOAD, WRONG_PROFILE):
        points += _FOR_THE_OUTCOME
    if any(one.expects) or any(other.expects):
        points += -_FOR_THE_REFUSAL if set(one.expects).isdisjoint(other.expects) else _FOR_THE_REFUSAL
    return points
