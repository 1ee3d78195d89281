"""The ways in which the oracle declines: a refusal that the format defines, a resource limit, or a faulty spec."""

from __future__ import annotations

from .values import FIELD_RANGE, GEOMETRY_MISMATCH, MODEL_MISMATCH

# Every condition that refuses a graph of the built-in operators, by load step.
LOAD_CONDITIONS: dict[int, tuple[str, ...]] = {
    1: (
        "header-short", "magic", "version", "header-reserved", "no-nodes", "no-inputs", "no-outputs",
        "max-elements-zero", "max-elements-large",
    ),
    2: ("inputs-short", "input-reserved", "input-id", "input-twice", "outputs-short", "output-id", "output-twice"),
    3: ("tensors-short", "no-channels", "tensor-constant", "check-kind", "check-order", "check-unused-range"),
    4: (
        "nodes-short", "node-constant", "unknown-op", "source-id", "result-id", "payload-short", "payload-long",
        "trailing-bytes", "conv-zero", "weight-bytes", "rounding", "bias-kind", "multiplier-kind", "shift-kind",
        "multiplier-bytes", "bias-bytes", "payload-reserved", "shift", "step", "entry-bytes", "in-frac", "out-frac",
    ),
    5: ("read-before-defined", "defined-twice", "never-defined"),
    6: ("groups-input", "groups-output", "result-channels"),
    7: ("declared-misfit",),
    8: ("acc", "acc+pre", "q", "y", "squares", "empty-require"),
}  # fmt: skip
RANGE_CONDITIONS = ("input-require", "result-require", "operator-range")
_STEPS = {condition: step for step, conditions in LOAD_CONDITIONS.items() for condition in conditions}


class Refusal(Exception):
    """The format refuses a graph or a decode.

    `code` is what an implementation answers, `step` the load step (None for a decode), `condition` a short name
    for the test that failed, and `reason` a sentence for people.
    """

    def __init__(self, condition: str, reason: str, *, step: int | None = None) -> None:
        super().__init__(condition, reason)
        self.condition = condition
        self.reason = reason
        self.step = step or _STEPS.get(condition)
        if self.step is not None:
            self.code = MODEL_MISMATCH
        else:
            self.code = FIELD_RANGE if condition in RANGE_CONDITIONS else GEOMETRY_MISMATCH

    def __str__(self) -> str:
        return self.reason if self.step is None else f"step {self.step}: {self.reason}"


class LimitExceeded(Exception):
    """A vector asks for more work than the limits allow. This says nothing on whether the format accepts it."""


class SpecError(Exception):
    """A mistake in a spec. The message gives its file, line and cause."""
