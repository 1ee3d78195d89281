"""The vectors that a campaign keeps, and which of them to vary next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import isqrt
from random import Random
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from whgfuzz_oracle.values import Case

from ..._files.kept import MOST_BYTES, MOST_VECTORS, KeptRequest, request_text
from ..._targets.feedback import MOST_COMBINATIONS, MOST_CONSTANTS, MOST_EDGES, MOST_PATHS
from .hearing import LIGHTER_BY, Novelty

Feature: TypeAlias = int | tuple[str, ...]
# What any vector costs, as work.
_FIXED_WORK = 1 << 16
# No one vector may take much of the file.
_MOST_BYTES_OF_ONE = MOST_BYTES // 16
# Each step by which mutation has climbed to a vector doubles its share, up to this many.
_MOST_STEPS = 5
_FOR_NEW_CONSTANTS = 16


class Kept(Struct, eq=False):
    """`holds` counts the edges and combinations of paths that no much lighter vector is known to reach."""

    case: Case
    request: str
    work: int
    rarity: int = 1
    paths: tuple[str, ...] = ()
    # Those that came first with this vector, until they have been tried in it.
    constants: Sequence[int] = ()
    holds: int = 0
    steps: int = 0
    picks: int = 0
    is_from_the_file: bool = False
    is_trimmed: bool = False

    def stored(self) -> KeptRequest:
        return KeptRequest(self.request, self.rarity)


class _Holding(NamedTuple):
    by: Kept
    rarity: int


class Keep:
    def __init__(self, stored: Iterable[KeptRequest]) -> None:
        # In compiled code a byte of a request costs about this much work.
        self.vectors = {
            one.request: Kept(one.case(), one.request, 32 * len(one.request), max(one.rarity, 1), is_from_the_file=True)
            for one in stored
        }
        self._bytes = sum(map(len, self.vectors))
        self._holdings: dict[Feature, _Holding] = {}
        self.edges = self.combinations = 0
        self.constants: dict[int, None] = {}
        self.paths: Counter[str] = Counter()

    def count_paths(self, counts: Mapping[str, int]) -> None:
        for name, count in counts.items():
            if name in self.paths or len(self.paths) < MOST_PATHS:
                self.paths[name] += count

    def offer(self, novelty: Novelty, rarity: int, steps: int) -> None:
        constants = [one for one in novelty.constants if one not in self.constants]
        self.constants.update(dict.fromkeys(constants[: MOST_CONSTANTS - len(self.constants)]))
        features: list[Feature] = [*novelty.edges, *([novelty.paths] if novelty.paths else [])]
        taken = [feature for feature in features if self._is_open_to(feature, novelty.work)]
        if not taken and not constants:
            return
        request = request_text(novelty.case)
        kept = self.vectors.get(request) or Kept(novelty.case, request, novelty.work)
        kept.work, kept.paths, kept.constants = novelty.work, novelty.paths, constants or kept.constants
        for feature in taken:
            if self._is_open_to(feature, novelty.work):
                self._hand_over(feature, kept, rarity, steps)
        if request not in self.vectors and len(request) <= _MOST_BYTES_OF_ONE:
            self.vectors[request] = kept
            self._bytes += len(request)
        if len(self.vectors) > MOST_VECTORS or self._bytes > MOST_BYTES:
            for least in self.by_worth()[-len(self.vectors) // 8 :]:
                self._drop(least)

    def _is_open_to(self, feature: Feature, work: int) -> bool:
        if holding := self._holdings.get(feature):
            return holding.by.work > LIGHTER_BY * work
        return self.edges < MOST_EDGES if isinstance(feature, int) else self.combinations < MOST_COMBINATIONS

    def _hand_over(self, feature: Feature, kept: Kept, rarity: int, steps: int) -> None:
        if holding := self._holdings.get(feature):
            old, rarity = holding
            old.holds -= 1
            steps = old.steps
            if not (old.holds or old.is_from_the_file):
                kept.constants = kept.constants or old.constants
                self._drop(old)
        elif isinstance(feature, int):
            self.edges += 1
        else:
            self.combinations += 1
            # Graphs of many nodes give new combinations without end, so how long one took says little.
            rarity, steps = isqrt(rarity), 0
        self._holdings[feature] = _Holding(kept, rarity)
        kept.holds, kept.rarity, kept.steps = kept.holds + 1, max(kept.rarity, rarity), max(kept.steps, steps)

    def _drop(self, kept: Kept) -> None:
        """What it holds stays known, so its memory is let go here."""
        if self.vectors.get(kept.request) is kept:
            del self.vectors[kept.request]
            self._bytes -= len(kept.request)
        kept.case, kept.request = Case(b""), ""

    def by_worth(self) -> list[Kept]:
        """The most valuable first."""
        return sorted(self.vectors.values(), key=lambda one: (not one.holds, -one.stored().worth()))

    def _weight(self, kept: Kept, most_taken: int) -> float:
        on_a_rare_path = most_taken / min([self.paths[name] or 1 for name in kept.paths], default=most_taken)
        promise = (kept.rarity * on_a_rare_path) ** 0.5 * 2 ** min(kept.steps, _MOST_STEPS)
        if kept.constants:
            promise *= _FOR_NEW_CONSTANTS
        return float(promise / (_FIXED_WORK + kept.work) / (1 + kept.picks / 16) ** 2)

    def pick(self, random: Random, count: int) -> list[Kept]:
        """Light vectors on rare ground come first, and each gives way as it is used."""
        vectors, most_taken = list(self.vectors.values()), max(self.paths.values(), default=1)
        return random.choices(vectors, [self._weight(one, most_taken) for one in vectors], k=count)
