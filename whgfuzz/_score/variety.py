"""Choosing vectors that differ from those already chosen.

The smallest cover has one witness for each mistake that we know of. Other mistakes lie where two features meet.
"""

from __future__ import annotations

import heapq
import zlib
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, combinations, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whgfuzz_oracle.integers import signed_bits
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import Limits

from .._core.executors import Executor
from .._core.vector import case_in, family_in
from .._dials.quantity import FEEDER, Kind, Quantity, Value
from .._dials.table import all_quantities
from .._dials.view import View, views_of
from .._dials.wiring import OPERATOR
from .spool import Spool, Spooled
from .survey import chunks

# Of a larger input, an even sample is considered.
MOST_CONSIDERED = 12_000
# Each of these counts together with each other one.
_PAIRED = (
    "in_channels", "channels", "groups", "kernel_h", "kernel_w", "stride_h", "stride_w", "pad", "out_height",
    "out_width", "source_bits", "weight_bits", "rounding", "shift", "multipliers", "bias", "check", "readers", "output",
    "acc32", FEEDER + OPERATOR,
)  # fmt: skip
_SIZE_STEPS, _BIT_STEPS = (1, 2, 3, 4, 8, 16, 32, 64, 256), (9, 17, 32, 33, 64, 65)
_MOST_NODES, _COST_OF_A_BYTE = 6, 1 / 10_000


def _coarse(quantity: Quantity, value: Value) -> Value:
    if isinstance(value, str) or quantity.options:
        return value
    if quantity.kind is Kind.SIZE:
        return f"{bisect_right(_SIZE_STEPS, value)} {value > 8 and value % 8 == 0}"
    is_a_width = quantity.name.endswith(("_bits", "shift", "_frac"))
    return f"{value < 0} {bisect_right(_BIT_STEPS, value if is_a_width else signed_bits([value]))} {value == 0}"


def _traits_of(view: View) -> Iterator[str]:
    quantities = [one for one in all_quantities(view) if one.name in _PAIRED or not one.name.startswith(FEEDER)]
    found = {
        one.name: f"{one.name}={_coarse(one, value)}" for one in quantities if (value := one.measure(view)) is not None
    }
    pairs = map(" ".join, combinations([found[name] for name in _PAIRED if name in found], 2))
    return (f"{view.op.name} {trait}" for trait in chain(found.values(), pairs))


def _traits(vectors: Sequence[Spooled], limits: Limits) -> list[NDArray[np.uint32]]:
    found = []
    for spooled in vectors:
        vector = spooled.vector()
        solution = solve(case_in(vector), limits, spooled.spec)
        words = {trait for view in views_of(solution)[-_MOST_NODES:] for trait in _traits_of(view)}
        words.add(f"{family_in(vector.id)} {solution.first_refusal and solution.first_refusal.condition}")
        found.append(np.array([zlib.crc32(word.encode()) for word in words], np.uint32))
    return found


class Variety(NamedTuple):
    """`kept` of the input's `traits` are in the chosen vectors and those `added`."""

    added: list[int]
    kept: int
    traits: int


def varied(spool: Spool, chosen: Collection[int], room: int, limits: Limits, executor: Executor) -> Variety:
    places = list(dict.fromkeys([*chosen, *islice(spool.interleaved(), MOST_CONSIDERED)]))
    tasks = ((chunk, limits) for chunk in chunks(spool.at(places), lambda vector: len(vector.line)))
    found = list(chain.from_iterable(executor.map(_traits, tasks)))
    _, numbers, holders = np.unique(np.concatenate(found), return_inverse=True, return_counts=True)
    traits = dict(zip(places, np.split(numbers, np.cumsum([len(one) for one in found])[:-1])))
    # A common trait comes with almost any choice, so the rare ones decide.
    worth = (1024 / np.sqrt(holders)).astype(np.int64) + 1
    for place in chosen:
        worth[traits[place]] = 0
    costs = {place: 1 + _COST_OF_A_BYTE * len(spool.read(place).line) for place in places}

    def rank(place: int) -> tuple[float, int]:
        return -int(worth[traits[place]].sum()) / costs[place], place

    queue, added = sorted(map(rank, places)), list[int]()
    while queue and len(added) < room:
        current = rank(heapq.heappop(queue)[1])
        if queue and current > queue[0]:
            heapq.heappush(queue, current)
        elif current[0]:
            added.append(place := current[1])
            worth[traits[place]] = 0
    return Variety(added, int(np.count_nonzero(worth == 0)), len(worth))
