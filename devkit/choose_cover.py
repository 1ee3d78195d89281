"""Chooses the layers of the family `layer_cover`, and rewrites the list of their numbers.

Run it after any change to how layers are drawn. It draws triples of facts from layers of any size, and greedily takes
the numbered layer that has the most new triples for its cost, until the budget is spent.
"""

from __future__ import annotations

import heapq
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from math import prod
from operator import and_, or_
from pathlib import Path
from random import Random

import click

from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.families import cover_numbers
from whgfuzz_strategies.layered.cover import Setting, draw_setting, numbered_setting

# A multiply-add and an element take the checker's time, which counts as this many bytes.
_BYTES_FOR_A_MULTIPLY_ADD, _BYTES_FOR_AN_ELEMENT = 1 / 120, 1 / 8
_BUDGET_BYTES = 3_250_000

Fact = tuple[str, object]


def _size_facts(name: str, size: int, most: int) -> Iterator[Fact]:
    yield from (
        (name, f">={least}")
        for least in (2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024)
        if least <= min(size, most)
    )
    yield from ((name, f"<={greatest}") for greatest in (1, 4, 8) if size <= greatest)
    yield from ((f"{name} residue", (step, size % step == 0)) for step in (2, 4, 8, 16, 32) if size >= step)


def facts_of(setting: Setting) -> set[Fact]:
    layer, style = setting.layer, setting.style
    channels, filters, groups = layer.source[0], layer.out_channels, layer.groups
    sizes = {
        "in": (channels, 256), "out": (filters, 256), "terms": (layer.terms, 1024),
        "group in": (channels // groups, 64), "group out": (filters // groups, 64),
        "height": (layer.result[1], 48), "width": (layer.result[2], 64), "source width": (layer.source[2], 64),
    }  # fmt: skip
    facts = {fact for name, (size, most) in sizes.items() for fact in _size_facts(name, size, most)}
    for name, (height, width) in ("kernel", layer.kernel), ("stride", layer.stride), ("pad", layer.pad):
        facts |= {(name, (height, width)), (f"{name} h", height), (f"{name} w", width), (name, height == width)}
    grouping = (
        "dense"
        if groups == 1
        else "grouped"
        if groups < channels
        else "depthwise"
        if filters == groups
        else "multiplied"
    )
    words = {
        "grouping": grouping, "groups": min(groups, 5), "square": (channels == filters, channels > filters),
        "same pad": layer.source[1:] == layer.result[1:], "source": setting.span, "signed source": setting.span[0] < 0,
        "8-bit source": setting.span[1] < 256, "weights": setting.weight_span,
        "8-bit weights": setting.weight_span[1] < 128,
        "multiplier": style.multiplier, "shift": style.shift, "rounding": style.rounding, "bias": style.bias,
        "check": style.check, "result": style.check == "clamp" and style.target, "before": setting.before,
        "readers": len(setting.after), "output": setting.is_output, "extreme": setting.is_extreme,
    }  # fmt: skip
    # A fast path mostly asks for a whole window and 8-bit data, and only then for sizes.
    facts |= {
        ("window", (layer.kernel, layer.stride, layer.pad, grouping)),
        ("types", (setting.span[1] < 256, setting.weight_span[1] < 128)),
    }
    facts.add(("bulk", min(channels, filters) >= 8 and min(layer.result[1:]) >= 4))
    return facts | set(words.items()) | {("after", name) for name in setting.after}


def bytes_of(setting: Setting) -> int:
    layer = setting.layer
    weight_bytes = 1 if setting.weight_span[1] < 128 else 2 if setting.weight_span[1] < 1 << 15 else 4
    source = prod(layer.source) * (3 + len(str(setting.span[1])))
    if setting.before:
        source = min(prod(layer.source[1:]) * 18, 2300 + prod(layer.source[1:]) * 6) + 24 * layer.source[0] + 300
    digits = len(str(setting.style.target[1])) if setting.style.shift != "none" else 8
    result = prod(layer.result) * (3 + digits) if setting.is_output else 0
    folded = len(setting.after) * (prod(layer.result[1:]) * 10 + 12 * layer.out_channels + 400)
    return (
        600 + 2 * weight_bytes * layer.terms * layer.out_channels + 12 * layer.out_channels + source + result + folded
    )


def cost_of(setting: Setting) -> float:
    layer = setting.layer
    elements = prod(layer.source) * 2 + prod(layer.result) * (1 + 2 * len(setting.after))
    return (
        bytes_of(setting)
        + prod(layer.result) * layer.terms * _BYTES_FOR_A_MULTIPLY_ADD
        + elements * _BYTES_FOR_AN_ELEMENT
    )


class Triples:
    """Three facts of one layer, at times on its fast path too. A set of them is an integer with a bit for each."""

    def __init__(self, count: int, seed: int) -> None:
        self.count, random = count, Random(seed)
        self._having: list[dict[Fact, int]] = [defaultdict(int) for _ in range(6)]
        for index in range(count):
            by_quantity = defaultdict(list)
            for fact in sorted(facts_of(draw_setting(SeededChoices("triple", seed, index), 1 << 26)), key=str):
                by_quantity[fact[0]].append(fact)
            drawn = [random.choice(by_quantity[quantity]) for quantity in random.sample(list(by_quantity), 3)]
            on_a_fast_path = [by_quantity[quantity][0] for quantity in ("window", "types", "bulk")]
            for having, fact in zip(self._having, drawn + (on_a_fast_path if index % 3 == 0 else drawn)):
                having[fact] |= 1 << index

    def reached_by(self, setting: Setting) -> int:
        facts = facts_of(setting)
        return reduce(and_, [reduce(or_, [having.get(fact, 0) for fact in facts]) for having in self._having])

    def share_of(self, numbers: Iterable[int]) -> float:
        return reduce(or_, [self.reached_by(numbered_setting(number)) for number in numbers]).bit_count() / self.count


def choose(triples: Triples, candidates: int) -> list[int]:
    heap = []
    for number in range(candidates):
        setting = numbered_setting(number)
        if bytes_of(setting) < _BUDGET_BYTES // 25:
            reached, cost = triples.reached_by(setting), cost_of(setting)
            heap.append((-reached.bit_count() / cost, number, reached, cost))
    heapq.heapify(heap)
    chosen, covered, spent = [], 0, 0
    while heap and spent < _BUDGET_BYTES:
        _, number, reached, cost = heapq.heappop(heap)
        gain = (reached & ~covered).bit_count() / cost
        if heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, number, reached, cost))
        else:
            chosen.append(number)
            covered, spent = covered | reached, spent + bytes_of(numbered_setting(number))
    return chosen


@click.command(help=__doc__)
@click.option("--candidates", default=50_000)
def main(candidates: int) -> None:
    chosen = choose(Triples(30_000, seed=0), candidates)
    numbers = textwrap.fill(", ".join(map(str, chosen)) + ",", 120, initial_indent="    ", subsequent_indent="    ")
    text = f'"""Written by `python -m devkit.choose_cover`."""\n\nCHOSEN = (\n{numbers}\n)  # fmt: skip\n'
    Path(cover_numbers.__file__).write_text(text)
    click.echo(f"{len(chosen)} layers reach {Triples(5000, seed=1).share_of(chosen):.1%} of fresh triples")


if __name__ == "__main__":
    main()
