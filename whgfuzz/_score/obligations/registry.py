"""The list of obligations, and the words that their sentences share."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct

GRAPH = "graph"
SCALING = "conv", "rq"
# In the order of a span's ends.
ENDS = "min", "max"
SIDES = "below", "above"
SIGNS = "negative", "positive"


class Obligation(Struct, frozen=True):
    """`name` is operator/group/case. A vector cannot meet it without every operator in `needs`."""

    name: str
    operator: str
    group: str
    sentence: str
    needs: frozenset[str]


OBLIGATIONS: dict[str, Obligation] = {}


def oblige(operator: str, group: str, case: str, sentence: str, *also_needs: str) -> None:
    name = f"{operator}/{group}/{case}"
    if name in OBLIGATIONS:
        raise ValueError(f"two obligations are named {name!r}")
    needs = frozenset({operator, *also_needs} - {GRAPH})
    OBLIGATIONS[name] = Obligation(name, operator, group, sentence, needs)


def oblige_each(operator: str, group: str, sentences: Mapping[str, str]) -> None:
    for case, sentence in sentences.items():
        oblige(operator, group, case, sentence)
