"""Shrinking a case on which a spec and its outside checker disagree."""

from contextlib import suppress

from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case, Limits

from .._core.agreement import outside_verdict
from .._core.outcomes import Verdict
from .._core.scope import Scope
from .._core.trial import Trial
from .._targets.truth import Truth
from .engine import Shrinker

_SECONDS = 30


def shrunk_disagreement(case: Case, spec: Spec, limits: Limits) -> tuple[Trial, Verdict] | None:
    """None if the two now agree. The trial's expectation is the spec's word alone."""
    scope, truth = Scope(spec=spec), Truth()
    start = truth.expect(case, scope, limits)
    if start is None or not (verdict := outside_verdict(start.solution)).failed:
        return None
    shrinker = Shrinker(start, verdict, lambda trial: outside_verdict(trial.solution), truth, scope, limits, _SECONDS)
    with suppress(KeyboardInterrupt):
        shrinker.run()
    return shrinker.best, shrinker.verdict
