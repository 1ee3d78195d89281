"""From a shrunk failure to its trigger, and the nearest case that passes."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from whgfuzz_oracle.values import Case, Limits
from whgfuzz_strategies.quantities import PAIRS

from ..._core.inner import unread_results
from ..._core.outcomes import PASS, Verdict
from ..._core.scope import Scope
from ..._core.trial import Trial
from ..._dials.products import TIMES
from ..._dials.quantity import FEEDER, YES, Kind
from ..._dials.sizes import CHANNELS, MOST_SIZE
from ..._dials.view import View, views_of
from ..._dials.wiring import OPERATOR
from ..._files.triggers import Condition, Trigger
from ..._targets.crashes import crash_signature
from ..._targets.truth import Truth
from ..mending import with_one_byte_mended
from .envelope import Envelope, edge_of, nearest_passing
from .lab import Lab, OutOfBudget, Step
from .likeness import Values, repro_at
from .meeting import expectation_of
from .needs import is_a_need
from .study import Study
from .symptoms import symptoms_among
from .variants import Variant, Variants, values_outside
from .wording import change_in_words, expectation_in_words, with_conditions

_VALUES = "the input values", "the weights"
# A repro may need this much only to make its bug show.
_SIZE_TO_SHOW, _LARGE = 3, 6
_MOST_EXAMINED, _MOST_MENDED = 120, 6
_CALLS_FOR_THE_TWIN, _SECONDS_FOR_THE_TWIN = 24, 1.0


class Measured(NamedTuple):
    """`twin` differs from the repro as `twin_differs` says. `failing` are cases that the trigger was learnt from."""

    trigger: Trigger
    twin: Trial | None = None
    twin_differs: str = ""
    failing: Sequence[Case] = ()


def _idle_neighbour(views: Sequence[View], wrong: View) -> View | None:
    """Shrinking keeps a node that leads nowhere only if it does the harm, as by writing over what it reads."""
    unread, node = unread_results(wrong.graph), wrong.node
    if len(unread) != 1 or len(views) != 2:
        return None
    idle = next(view for view in views if view.node.result in unread)
    return idle if idle.node.source in (node.source, node.result) else None


def anchor_of(trial: Trial, verdict: Verdict) -> View | None:
    """The node that gives the wrong output or the refusal, or else the last. But a node that spoils it comes first."""
    views, solution = views_of(trial.solution), trial.solution
    if not views or trial.is_foreign:
        return None
    graph, output = views[0].graph, verdict.difference.output if verdict.difference else None
    tensors = list(solution.bounds.overflows.values()) if solution.bounds else []
    tensors += graph.outputs[output : output + 1] if output is not None else []
    wrong = next((view for view in views if view.node.result in tensors), views[-1])
    return _idle_neighbour(views, wrong) or wrong


def _of_the_wiring(envelope: Envelope, named: Container[str]) -> Iterator[Condition]:
    """What a repro of many nodes would have lost in shrinking, if it could. No single turn takes these out alone."""
    seen = envelope.seen
    nodes, readers = (min(one for one in seen[name] if isinstance(one, int)) for name in ("nodes", "readers"))
    if nodes > 2 and readers and seen["output"] == {YES} and "output" not in named:
        yield Condition("output", one_of=(YES,))
    if nodes > 2 and "nodes" not in named:
        yield Condition("nodes", least=nodes)


def _of_the_size(envelope: Envelope, found: Iterable[Condition]) -> list[Condition]:
    """A bug that needs a pattern of values loses it in a smaller case, whose passing then seems to prove nothing."""
    if any(is_a_need(one) and envelope.quantities[one.quantity].kind is Kind.SIZE for one in found):
        return []
    least = {name: min(envelope.seen[name]) for name in ("terms", "out_elements") if name in envelope.seen}
    return [Condition(name, least=size) for name, size in least.items() if isinstance(size, int) and size > _LARGE]


def _of_huge_windows(envelope: Envelope, named: Container[str]) -> Iterator[Condition]:
    """No turn goes so far, and shrinking would not have left it there for nothing."""
    for name in (name for pair in PAIRS.values() for name in pair if name in envelope.seen and name not in named):
        if isinstance(least := min(envelope.seen[name]), int) and least > MOST_SIZE:
            yield Condition(name, least=least)


def _of_unturned_fields(lab: Lab, named: Container[str]) -> Iterator[Condition]:
    """A spec may tie a field to others so that no turn moves it. Its other values must not pass for known."""
    op, envelope = lab.repro.view.op, lab.envelope
    for name in op.__struct_fields__ if op.name in lab.variants.scope.spec.own_names else ():
        quantity, value = envelope.quantities.get(name), lab.repro[name]
        is_unturned = envelope.seen.get(name) == {value} and all(one[name] in (value, None) for one in envelope.passing)
        if quantity and isinstance(value, int) and is_unturned and name not in named and len(set(quantity.span)) > 1:
            yield Condition(name, one_of=(value,)) if quantity.options else Condition(name, least=value, most=value)


def _conditions(envelope: Envelope) -> list[Condition]:
    """The operators come first, since only those that failed are known to."""
    chosen, quantities = envelope.fewest(), envelope.quantities
    operators = [name for name in (OPERATOR, FEEDER + OPERATOR) if name in envelope.seen]
    found = [
        Condition(name, one_of=tuple([one for one in quantities[name].options if one in envelope.seen[name]]))
        for name in operators
    ]
    for condition, numbers in chosen.items():
        name, seen, edge = condition.quantity, envelope.seen[condition.quantity], edge_of(condition)
        bounds = [one for one in chosen if one.quantity == name and edge_of(one) is not None]
        if edge is not None and len(seen) == 1 and (len(bounds) == 2 or edge in quantities[name].span):
            found.append(Condition(name, least=edge, most=edge))
        elif edge is not None:
            found.append(
                replace(condition, passes=nearest_passing(condition, [envelope.passing[at] for at in numbers]))
            )
        elif name not in operators:
            found.append(condition)
    found += _of_huge_windows(envelope, {one.quantity for one in found})
    found += _of_the_size(envelope, found)
    return list(dict.fromkeys([*found, *_of_the_wiring(envelope, {one.quantity for one in found})]))


def _is_the_allocators(condition: Condition, envelope: Envelope) -> bool:
    """Whether a block comes used or cleared goes by its size, and a large one comes cleared."""
    is_of_a_block = envelope.quantities[condition.quantity].theme in (CHANNELS, "the height", "the width")
    is_a_limit = condition.least is None and condition.most is not None and condition.most > _SIZE_TO_SHOW
    return is_of_a_block and (is_a_limit or condition.is_of_the_digits)


def _whatever(envelope: Envelope, conditions: Iterable[Condition], *, is_exact: bool) -> list[str]:
    """What was varied, and made no difference."""
    names = {one.quantity for one in conditions}
    names |= {factor for name in names for factor in name.split(TIMES)}
    named = {envelope.quantities[name].theme for name in names if name != OPERATOR} | set(() if is_exact else _VALUES)
    of_derived = {envelope.quantities[name].theme for name in names if envelope.quantities[name].is_derived}
    found = []
    for name, quantity in envelope.quantities.items():
        if name not in envelope.varied or quantity.is_derived or name in names or name.startswith(FEEDER):
            continue
        if quantity.theme not in named:
            found.append(quantity.theme)
        elif quantity.kind is Kind.SIZE and quantity.theme not in of_derived:
            found.append(name)
    return list(dict.fromkeys(found))


def _is_of_another_input(view: View, verdict: Verdict) -> bool:
    """The wrong output is an input that the node does not read. No turn touches it, so none clears anything."""
    graph, output = view.graph, verdict.difference.output if verdict.difference else None
    unread = {entry.tensor for entry in graph.inputs}.difference(view.node.sources)
    return output is not None and not unread.isdisjoint(graph.outputs[output : output + 1])


def _twin(lab: Lab, conditions: Sequence[Condition]) -> tuple[Trial | None, str]:
    """The repro with one condition just unmet, or else its nearest neighbour that passed."""
    repro, quantities = lab.repro, lab.envelope.quantities
    named = [one for one in conditions if not one.quantity.endswith(OPERATOR)]
    options: list[Variant] = []
    lab.allow(_CALLS_FOR_THE_TWIN, _SECONDS_FOR_THE_TWIN)
    with suppress(OutOfBudget):
        for condition in named:
            quantity = quantities[condition.quantity]
            for value in values_outside(condition, quantity, repro[quantity.name])[:1]:
                ways = islice(lab.ways(repro, Step(quantity, value)), 2)
                options += [way for way in ways if not way.meets([condition]) and lab.outcome(way) is False]

    def differences(variant: Variant) -> list[str]:
        return [name for name in quantities if variant[name] != repro[name]]

    options = options or [lab.envelope.passing[at] for at in sorted(lab.neighbours)]
    if not options:
        return None, ""
    twin = min(options, key=lambda variant: len(differences(variant)))
    unmet = [one.quantity for one in conditions if not twin.meets([one]) and twin[one.quantity] is not None]
    changes = [change_in_words(name, repro[name], twin[name]) for name in (unmet or differences(twin))[:1]]
    return twin.trial, changes[0] if changes else "other values"


def _studied(lab: Lab) -> tuple[Study, bool]:
    """And whether the budget was enough."""
    study = Study(lab)
    try:
        study.run()
    except OutOfBudget:
        return study, False
    return study, True


def _has_lost_the_repros_size(lab: Lab) -> bool:
    """A bug that needs a large height or a large width seems to need neither, once the case has grown."""
    sizes = [lab.repro[name] for name, one in lab.envelope.quantities.items() if one.kind is Kind.SIZE]
    is_large = any(isinstance(size, int) and size > _SIZE_TO_SHOW for size in sizes)
    return is_large and not any(map(is_a_need, _conditions(lab.envelope)))


def _in_text(values: Values) -> str:
    return "; ".join(f"{name}={value}" for name, value in values.items())


def _beside_a_mended_twin(
    trigger: Trigger, trial: Trial, test: Callable[[Trial], Verdict], where: Variants
) -> Measured:
    """A malformed graph has no quantities, so its twin's stand for them."""
    mendings = with_one_byte_mended(trial) if trial.is_malformed and not trial.borrowed else ()
    for case, change in islice(mendings, _MOST_MENDED):
        twin = where.truth.expect(case, where.scope, where.limits)
        if twin and (verdict := test(twin)).outcome == PASS and (view := anchor_of(twin, verdict)):
            return Measured(replace(trigger, measured_at=_in_text(repro_at(view, twin, verdict).values)), twin, change)
    return Measured(trigger)


def find_trigger(
    trial: Trial,
    verdict: Verdict,
    test: Callable[[Trial], Verdict],
    truth: Truth,
    scope: Scope,
    limits: Limits,
    seconds: float,
    *,
    gives_garbage: bool = False,
) -> Measured:
    """`test` puts a trial to the target. The twin has not been confirmed."""
    outcome, expects = verdict.outcome, [expectation_of(trial.solution, verdict.outcome)]
    bare = Trigger(outcome=outcome, crash_signature=crash_signature(verdict))
    if (view := anchor_of(trial, verdict)) is None:
        words = expectation_in_words(outcome, expects) or ["this graph"]
        trigger = replace(bare, expects=tuple(expects), fails_when=tuple(words))
        return _beside_a_mended_twin(trigger, trial, test, Variants(trial, truth, scope, limits))
    repro = Variant(trial, view)
    lab = Lab(repro, verdict, test, Variants(trial, truth, scope, limits), seconds)
    study, complete = _studied(lab)
    if complete and _has_lost_the_repros_size(lab):
        study, complete = _studied(lab := lab.strict())
    envelope = lab.envelope
    conditions = [one for one in _conditions(envelope) if not (gives_garbage and _is_the_allocators(one, envelope))]
    conditions += _of_unturned_fields(lab, {one.quantity for one in conditions}) if complete else ()
    twin, twin_differs = _twin(lab, conditions)
    whatever = _whatever(envelope, conditions, is_exact=study.failed == study.tried and lab.is_dense)
    trigger = replace(
        bare,
        expects=tuple(lab.expects),
        whatever=() if _is_of_another_input(view, verdict) else tuple(whatever),
        paths=tuple(sorted(lab.paths)) if complete else (),
        failed=study.failed,
        tried=study.tried,
        on_any_values=lab.is_dense or not trial.case.decodes,
        symptoms=symptoms_among(islice(lab.failures(), _MOST_EXAMINED)),
        target_calls=lab.calls,
        complete=complete,
        measured_at=_in_text(repro_at(view, trial, verdict).values),
    )
    failing = [variant.trial.case for variant in lab.failing]
    return Measured(with_conditions(trigger, conditions, view), twin, twin_differs, failing)
