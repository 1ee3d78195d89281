"""Choosing few cheap sets that together hold every bit."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping


def bits_of(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def cover(masks: Mapping[int, int], costs: Mapping[int, float]) -> list[int]:
    """Keys whose masks together hold every bit of any mask, in order. None of them can be dropped."""
    holders = Counter(bit for mask in masks.values() for bit in bits_of(mask))
    # A common bit comes with almost any choice, so the rare ones decide.
    worth = {bit: count**-0.5 for bit, count in holders.items()}
    missing = sum(1 << bit for bit in holders)

    def rank(key: int) -> tuple[float, int]:
        return -sum([worth[bit] for bit in bits_of(masks[key] & missing)]) / costs[key], key

    queue, chosen = sorted(map(rank, masks)), []
    while missing:
        key = heapq.heappop(queue)[1]
        # Ranks only fall, so one that still leads when it is computed again is the best.
        if queue and (current := rank(key)) > queue[0]:
            heapq.heappush(queue, current)
        else:
            chosen.append(key)
            missing &= ~masks[key]
    held = Counter(bit for key in chosen for bit in bits_of(masks[key]))
    kept = []
    for key in sorted(chosen, key=lambda key: (-costs[key], key)):
        if all(held[bit] > 1 for bit in bits_of(masks[key])):
            held.subtract(bits_of(masks[key]))
        else:
            kept.append(key)
    return sorted(kept)
