"""Rounds of five bugs that are made up from samples, with no target. They leave out the search and the experiments."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations, product
from random import Random

from whgfuzz._shrink.triggers.agreement import LEAST_TO_MERGE, Weights, mean_of, points_for
from whgfuzz._shrink.triggers.evidence import Portrait
from whgfuzz_oracle.spec import BUILT_IN

from .samples import Sample

GOOD, HIDDEN, SPLIT = "good", "a bug hidden", "over six findings"


def _grouped(forms: Sequence[Portrait], weights: Weights) -> list[list[int]]:
    points = {
        (one, other): points_for(forms[one], forms[other], BUILT_IN, weights)
        for one, other in combinations(range(len(forms)), 2)
    }
    groups = [[at] for at in range(len(forms))]

    def agreement(pair: tuple[list[int], list[int]]) -> float:
        return mean_of(points[min(both), max(both)] for both in product(*pair))

    while len(groups) > 1 and agreement(closest := max(combinations(groups, 2), key=agreement)) > LEAST_TO_MERGE:
        closest[0].extend(closest[1])
        groups.remove(closest[1])
    return groups


def play(samples: Sequence[Sample], weights: Weights, rounds: int) -> Counter[str]:
    """The samples are of one set."""
    random, by_bug, results = Random(0), defaultdict(list), Counter()
    for sample in samples:
        by_bug[sample.bug].append([Portrait(trigger, weights.rarity_of) for trigger in sample.triggers])
    for _ in range(rounds):
        met = [(bug, form) for bug in random.sample(sorted(by_bug), 5) for form in random.choice(by_bug[bug])]
        groups = _grouped([form for _, form in met], weights)
        covered = {met[group[0]][0] for group in groups}
        results[HIDDEN if len(covered) < 5 else SPLIT if len(groups) > 6 else GOOD] += 1
    return results
