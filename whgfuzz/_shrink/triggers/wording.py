"""A trigger's conditions in words, and as a pattern."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from whgfuzz_oracle.integers import ROUNDING_NAMES
from whgfuzz_strategies.quantities import fields_of

from ..._core.differences import WRONG_PROFILE
from ..._dials.lists import ZERO_RUN
from ..._dials.products import TIMES
from ..._dials.quantity import FEEDER, NO, NONE, YES, Value, without_its_block
from ..._dials.table import quantity_named
from ..._dials.view import View
from ..._dials.wiring import HAS_FEEDER, OPERATOR
from ..._files.triggers import Condition, Trigger
from .meeting import CUT_SHORT, keys_in

# What a flag says when it is yes, and when it is no.
_FLAGS = {
    "tie": ("a rounding on a tie", "no tie"),
    "negative_tie": ("a negative value on a tie", "no negative value on a tie"),
    "positive_tie": ("a positive value on a tie", "no positive value on a tie"),
    "even_tie": ("a tie above an even value", "no tie above an even value"),
    "odd_tie": ("a tie above an odd value", "no tie above an odd value"),
    "inexact": ("a rounding that is not exact", "only exact roundings"),
    "negative_inexact": ("a negative value that is rounded", "no negative value that is rounded"),
    "exact_root": ("the root of a square", "no root of a square"),
    "nearly_exact_root": ("the root of one less than a square", "no root of one less than a square"),
    "past_half": ("a remainder of half or more", "only remainders below half"),
    "zero_filter": ("a filter of zeros", "no filter of zeros"),
    "cancelling_filter": ("a filter whose weights add up to 0", "no filter whose weights add up to 0"),
    "equal_filters": ("two equal filters", "no two equal filters"),
    "weight_varies": ("weights that differ", "equal weights"),
    "input_varies": ("input values that differ", "equal input values"),
    "output": ("its result is an output", "its result is no output"),
    "source_output": ("its source is an output", "its source is no output"),
    "has_feeder": ("its source is a node's result", "its source is an input"),
    "acc32": ("the graph fits acc32", "the graph does not fit acc32"),
    "exact_fit": ("a kernel as large as the padded input", "a kernel smaller than the padded input"),
    "square_kernel": ("a square kernel", "a kernel that is not square"),
    "square_stride": ("equal strides", "strides that differ"),
    "square_pad": ("equal pads", "pads that differ"),
    "square_input": ("a square input", "an input that is not square"),
    "leftover": ("the stride leaves positions over", "the stride leaves nothing over"),
    "window_of_padding": ("a pad as large as the kernel", "pads smaller than the kernel"),
    "abutting": ("a stride equal to the kernel", "a stride of 1 or other than the kernel"),
    "half_padding": ("a pad of half the kernel", "a pad other than half the kernel"),
    "equal_channels": ("as many channels out as in", "channels out and in that differ"),
    "equal_elements": ("as many elements out as in", "more or fewer elements out than in"),
    "kept_extent": ("an extent that stays as it is despite a stride", "no extent that stays as it is despite a stride"),
    "reshaped_decode": ("two decodes of one size and two shapes", "no two decodes of one size and two shapes"),
    "unread_result": ("a result that nothing reads", "no result that nothing reads"),
    "equal_nodes": ("two equal nodes on one source", "no two equal nodes on one source"),
    "peer": ("another node of its operator", "no other node of its operator"),
    "ids_in_order": ("tensor ids in order", "tensor ids out of order"),
    "outputs_in_order": ("outputs in the order of their ids", "outputs out of the order of their ids"),
    "shapes_change": ("decodes of different shapes", "decodes of one shape"),
    "stored_wide": ("values stored wider than they need", "no values stored wider than they need"),
    "declared": ("a declared extent", "no declared extent"),
    "result_above_check": ("a result above its check", "no result above its check"),
    "result_below_check": ("a result below its check", "no result below its check"),
    "source_above_check": ("an input above its check", "no input above its check"),
    "source_below_check": ("an input below its check", "no input below its check"),
    "check_at_bottom": ("a check that ends at its interval's bottom", "a check that ends past its interval's bottom"),
    "check_at_top": ("a check that starts at its interval's top", "a check that starts below its interval's top"),
    "at_require_min": ("a value at the lower end of a require", "no value at the lower end of a require"),
    "at_require_max": ("a value at the upper end of a require", "no value at the upper end of a require"),
}
# The fields of a pattern that mean the same, where the names differ. One value that meets a pattern's bound is enough.
_FIELDS = {"multiplier_max": "multiplier", "multiplier_min": "multiplier", "acc_bound_bits": "acc_bits"}
_OTHERWISE_IN_PATTERNS = {"acc_bits"}


def _owner_and_name(quantity: str) -> tuple[str, str]:
    return "the feeder's " if quantity.startswith(FEEDER) else "", quantity.removeprefix(FEEDER)


def _value_in_words(name: str, value: Value | None) -> str:
    if without_its_block(name) == "rounding" and isinstance(value, int) and value in range(len(ROUNDING_NAMES)):
        return ROUNDING_NAMES[value]
    return NONE if value is None else str(value)


def _choice_in_words(name: str, options: Sequence[Value]) -> str:
    if name in _FLAGS:
        return _FLAGS[name][0 if options[0] == YES else 1]
    return f"{name} = {' or '.join(_value_in_words(name, one) for one in options)}"


def change_in_words(name: str, old: Value | None, new: Value | None) -> str:
    owner, own = _owner_and_name(name)
    if own in _FLAGS:
        return _in_words(Condition(name, one_of=(new or NO,)))
    return f"{owner}{own} is {_value_in_words(own, new)}, not {_value_in_words(own, old)}"


def _residue_in_words(name: str, condition: Condition) -> str:
    modulus, rest = condition.modulus, condition.one_of[0]
    if modulus == 2:
        return f"{name} {'odd' if rest else 'even'}"
    if len(condition.one_of) > 1:
        return f"{name} not a multiple of {modulus}"
    return f"{name} {rest} past a multiple of {modulus}" if rest else f"{name} a multiple of {modulus}"


def is_lone_value(condition: Condition) -> bool:
    return condition.least is not None and condition.least == condition.most


def _in_words(condition: Condition) -> str:
    owner, name = _owner_and_name(condition.quantity)
    name = name.replace(TIMES, f" {TIMES} ")
    if condition.power_of_two is not None:
        return f"{owner}{name} {'a' if condition.power_of_two else 'not a'} power of two"
    if condition.modulus:
        return owner + _residue_in_words(name, condition)
    if condition.one_of:
        words = _choice_in_words(name, condition.one_of)
        return f"{words} (in the feeder)" if owner and name in _FLAGS else owner + words
    if name.endswith(ZERO_RUN):
        zeros = "a zero" if condition.least == 1 else f"{condition.least} zeros in a row"
        return f"{zeros} in {owner or 'the '}{name.removesuffix(ZERO_RUN)} list"
    if is_lone_value(condition):
        return f"{owner}{name} = {condition.least}"
    bound = f">= {condition.least}" if condition.most is None else f"<= {condition.most}"
    return f"{owner}{name} {bound}" + ("" if condition.passes is None else f" ({condition.passes} passes)")


def _pattern_conditions(condition: Condition, field: str, options: Sequence[Value]) -> list[str]:
    if condition.is_of_the_digits:
        return []
    if len(condition.one_of) == 1:
        return [f"{field}={condition.one_of[0]}"]
    if condition.one_of:
        return [f"{field}!={option}" for option in options if option not in condition.one_of]
    if is_lone_value(condition):
        return [f"{field}={condition.least}"]
    return [f"{field}>={condition.least}" if condition.most is None else f"{field}<={condition.most}"]


def _step(conditions: Sequence[Condition], prefix: str, view: View) -> str:
    spec = view.run.solution.spec
    own = {one: one.quantity.removeprefix(prefix) for one in conditions if one.quantity.startswith(prefix)}
    names = next((list(map(str, one.one_of)) for one, name in own.items() if name == OPERATOR), list(spec.names))
    parts = []
    for condition in own:
        name = without_its_block(own[condition])
        field = _FIELDS.get(name, name)
        if name not in _OTHERWISE_IN_PATTERNS and all(field in fields_of(spec.kinds[one]) for one in names):
            quantity = quantity_named(condition.quantity, view)
            parts += _pattern_conditions(condition, field, quantity.options if quantity else ())
    return ("*" if len(names) == len(spec.names) > 1 else "|".join(names)) + (f"[{', '.join(parts)}]" if parts else "")


def _pattern_of(conditions: Sequence[Condition], view: View) -> str:
    """It leaves out what a pattern cannot say, such as a remainder or a tie."""
    is_fed = any(one.quantity.startswith(FEEDER) or one == Condition(HAS_FEEDER, one_of=(YES,)) for one in conditions)
    return " -> ".join(_step(conditions, prefix, view) for prefix in ([FEEDER, ""] if is_fed else [""]))


def expectation_in_words(outcome: str, expects: Sequence[str]) -> list[str]:
    if outcome == WRONG_PROFILE:
        fewest = [keys for keys in expects if not any(keys_in(other) < keys_in(keys) for other in expects)]
        return [" or ".join(f"out of acc32 by {keys}" if keys else "the graph fits acc32" for keys in fewest)]
    if not all(expects):
        return []
    return [" or ".join("a graph cut short" if one == CUT_SHORT else f"a refusal for {one}" for one in expects)]


def with_conditions(trigger: Trigger, conditions: Sequence[Condition], view: View) -> Trigger:
    """They start with the operator. `view` is of a node that meets them."""
    operators, *others = conditions
    is_any = len(operators.one_of) == len(view.run.solution.spec.names) > 1
    subject = "any operator" if is_any else " or ".join(map(str, operators.one_of))
    words = subject, *expectation_in_words(trigger.outcome, trigger.expects), *map(_in_words, others)
    return replace(trigger, conditions=tuple(conditions), fails_when=words, pattern=_pattern_of(conditions, view))
