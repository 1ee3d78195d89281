"""A trigger: the measured conditions under which a bug strikes, as findings and known failures store them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, Struct

from .._core.text import printable

_MOST_OTHERS = 3


def is_a_power_of_two(value: int) -> bool:
    """Of either sign."""
    return value.bit_count() == 1


class Condition(Struct, frozen=True, omit_defaults=True):
    """A quantity is at least `least`, at most `most`, or among `one_of`, which with a `modulus` are remainders.

    Or it is a `power_of_two`, or is none.
    """

    quantity: str
    least: int | None = None
    most: int | None = None
    one_of: tuple[int | str, ...] = ()
    modulus: Annotated[int, Meta(ge=0)] = 0
    # The nearest value past a bound that was seen to pass.
    passes: int | None = None
    power_of_two: bool | None = None

    @property
    def is_of_the_digits(self) -> bool:
        """It holds for scattered values, small and large."""
        return bool(self.modulus) or self.power_of_two is not None

    def holds(self, value: int | str | None) -> bool:
        if not isinstance(value, int):
            return value in self.one_of
        if self.power_of_two is not None:
            return is_a_power_of_two(value) == self.power_of_two
        if self.one_of:
            return (value % self.modulus if self.modulus else value) in self.one_of
        return (self.least is None or value >= self.least) and (self.most is None or value <= self.most)


class Trigger(Struct, kw_only=True):
    """Every failing case that was tried meets the `conditions` at one node, and took the `paths`.

    `fails_when` and `whatever` say so in words. `pattern` holds the conditions that a pattern can, for --match.
    """

    outcome: str
    # The refusal that is expected, or for a wrong profile what keeps the graph out of acc32. Empty for none.
    expects: tuple[str, ...] = ("",)
    crash_signature: str = ""
    fails_when: tuple[str, ...] = ()
    whatever: tuple[str, ...] = ()
    pattern: str | None = None
    conditions: tuple[Condition, ...] = ()
    paths: tuple[str, ...] = ()
    # Of some further cases that met the conditions.
    failed: int = 0
    tried: int = 0
    # The repro still failed with its inputs and weights drawn afresh.
    on_any_values: bool = True
    # What was wrong with the values, each as a percentage of the failing cases.
    symptoms: dict[str, Annotated[int, Meta(ge=0, le=100)]] = {}
    # The step after which the target's interval is first wrong. Empty if all are right in a failure at load.
    wrong_interval: str | None = None
    target_calls: int = 0
    # False if the time or the calls ran out first.
    complete: bool = True
    # A later failure showed that some conditions were not needed, and they were dropped.
    is_widened: bool = False
    # The repro's own quantities, as `name=value` with semicolons between, by which triggers are compared.
    measured_at: str = ""

    @property
    def is_bare(self) -> bool:
        """It names only operators, so meeting it says little."""
        return not any(self.expects) and all(one.quantity.endswith("operator") for one in self.conditions)

    @property
    def is_too_wide(self) -> bool:
        """Some cases that meet it pass."""
        return self.failed < self.tried or self.is_widened

    def remarks(self) -> list[str]:
        rate = [f"only {self.failed} of {self.tried} such cases failed"] if 0 < self.failed < self.tried else []
        rate += ["it needs particular values"] if self.tried and not self.failed else []
        rate += ["not every such case fails"] if self.is_widened else []
        return rate if self.complete else [*rate, "not all was tried"]

    def lines(self) -> Iterator[str]:
        remarks = self.remarks()
        yield f"fails when: {', '.join(self.fails_when)}" + (f" ({'; '.join(remarks)})" if remarks else "")
        if self.whatever:
            yield f"whatever: {', '.join(self.whatever)}"

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def repro_values(self) -> Mapping[str, int | str]:
        return values_in(self.measured_at)


@lru_cache(maxsize=1024)
def values_in(measured_at: str) -> Mapping[str, int | str]:
    pairs = (pair.partition("=") for pair in measured_at.split("; "))
    return {name: int(text) if re.fullmatch(r"-?[0-9]{1,99}", text) else text for name, _, text in pairs}


def trigger_lines(trigger: Trigger, others: Sequence[Trigger] = ()) -> Iterator[str]:
    first, *rest = trigger.lines()
    yield printable(first)
    yield from (printable(f"or when: {', '.join(other.fails_when)}") for other in others[:_MOST_OTHERS])
    yield from map(printable, rest)
    if trigger.pattern and ("[" in trigger.pattern or "->" in trigger.pattern):
        yield printable(f"more like it: --match {shlex.quote(trigger.pattern)}")
