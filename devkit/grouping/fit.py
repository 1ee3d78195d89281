"""Fits agreement.json to the samples. It needs the `fitting` extra."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from math import log, sqrt
from pathlib import Path
from random import Random
from typing import NamedTuple

import click
import msgspec
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from whgfuzz._files.documents import FORMAT_VERSION, write_document
from whgfuzz._shrink.triggers import agreement
from whgfuzz._shrink.triggers.agreement import WEIGHTS, Weights
from whgfuzz._shrink.triggers.evidence import Portrait, evidence
from whgfuzz._shrink.triggers.traits import Sort, traits_of
from whgfuzz_oracle.spec import BUILT_IN

from .rounds import play
from .samples import Sample, read_samples

# A trait that fewer bugs have counts as if this many had it.
_FEWEST_BUGS = 3
# Pairs of two bugs that are drawn, and how much they weigh together for each pair of one bug.
_DRAWN, _ODDS = 40_000, 6
# The inverse of the penalty on large weights.
_LOOSENESS = 3.0
_FOLDS, _ROUNDS = 3, 100


class Pair(NamedTuple):
    one: Portrait
    other: Portrait
    is_one_bug: bool
    weight: float


def with_rarities(samples: Sequence[Sample]) -> Weights:
    """Each bug counts once, however many runs and forms it has."""
    runs, bugs = Counter(sample.key for sample in samples), Counter()
    for sample in samples:
        for trait in (trait for trigger in sample.triggers for trait in traits_of(trigger)):
            bugs[trait] += 1 / len(sample.triggers) / runs[sample.key]
    rarities = {
        trait.key: round(log(len(runs) / max(count, _FEWEST_BUGS)), 2)
        for trait, count in bugs.items()
        if count > _FEWEST_BUGS or trait.sort not in (Sort.NUMBER, Sort.EDGE)
    }
    return Weights(FORMAT_VERSION, round(log(len(runs) / _FEWEST_BUGS), 2), dict(sorted(rarities.items())))


def pairs_among(samples: Sequence[Sample], weights: Weights) -> Iterator[Pair]:
    """Forms of one bug are paired within a run, since there a later one has escaped the earlier's trigger."""
    random, runs, total = Random(0), Counter(sample.key for sample in samples), 0.0
    portraits = [[Portrait(trigger, weights.rarity_of) for trigger in sample.triggers] for sample in samples]
    for sample, forms in zip(samples, portraits):
        pairs = list(combinations(forms, 2))
        for pair in pairs:
            total += (weight := 1 / sqrt(len(pairs) * runs[sample.key]))
            yield Pair(*pair, True, weight)
    by_example = defaultdict(list)
    for at, sample in enumerate(samples):
        by_example[sample.example].append(at)
    for number in range(_DRAWN):
        # One author's bugs are more alike than two authors', and only those meet in a run.
        one = random.randrange(len(samples))
        other = random.choice(by_example[samples[one].example] if number % 2 else range(len(samples)))
        if samples[one].bug != samples[other].bug:
            yield Pair(random.choice(portraits[one]), random.choice(portraits[other]), False, _ODDS * total / _DRAWN)


def fitted(samples: Sequence[Sample]) -> Weights:
    weights, columns = with_rarities(samples), DictVectorizer(sparse=False)
    pairs = [
        pair for pair in pairs_among(samples, weights) if pair.one.trigger.conditions or pair.other.trigger.conditions
    ]
    rows = columns.fit_transform(evidence(pair.one, pair.other, BUILT_IN) for pair in pairs)
    model = LogisticRegression(C=_LOOSENESS, max_iter=1000)
    model.fit(rows, [pair.is_one_bug for pair in pairs], sample_weight=[pair.weight for pair in pairs])
    points = {name: round(float(value), 3) for name, value in zip(columns.feature_names_, model.coef_[0])}
    return msgspec.structs.replace(weights, constant=round(float(model.intercept_[0]), 3), points=points)


@click.command(help=__doc__)
@click.option(
    "--held-out", is_flag=True, help="Write nothing. Play rounds of each set, with weights fitted without it."
)
def main(held_out: bool) -> None:
    samples = read_samples()
    if not held_out:
        write_document(Path(agreement.__file__).with_name(WEIGHTS), fitted(samples))
        return
    examples, total = sorted({sample.example for sample in samples}), Counter()
    for fold in (examples[start::_FOLDS] for start in range(_FOLDS)):
        weights = fitted([sample for sample in samples if sample.example not in fold])
        for example in fold:
            total += (results := play([sample for sample in samples if sample.example == example], weights, _ROUNDS))
            click.echo(f"{example}: {dict(results)}")
    click.echo(", ".join(f"{name}: {count / total.total():.1%}" for name, count in total.most_common()))


if __name__ == "__main__":
    main()
