"""The requantisation block: its forms, its shifts, its wide products, and inputs that attain each stage's limits."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.graph import Node
from whgfuzz_oracle.integers import I32, I64, round_shift
from whgfuzz_oracle.ops import Conv, Requant, Rq

from ..trace import Trace
from .evidence import Evidence
from .limits import STAGES
from .registry import ENDS, SCALING, SIGNS, oblige, oblige_each

_SHIFTS = 1, 31, 32, 33, 63, 64, 65, 127
_PRODUCT_BITS = 32, 64, 96
_LIMITS = {value: f"i{bits}-{end}" for bits, span in ((32, I32), (64, I64)) for end, value in zip(ENDS, span)}
_FORMS = {
    "no-multiplier": "there is no multiplier",
    "one-multiplier": "one multiplier serves several channels",
    "one-shift": "one shift serves several channels",
    "negative-multiplier": "a multiplier is negative",
    "multiplier-by-channel": "the multiplier differs between channels",
    "shift-by-channel": "the shift differs between channels",
    "pre-by-channel": "the pre bias differs between channels",
    "post-by-channel": "the post bias differs between channels",
    "wide-multiplier-storage": "multipliers that fit 4 bytes are stored in 8",
    "wide-bias-storage": "biases that fit 4 bytes are stored in 8",
}

for _operator in SCALING:
    oblige_each(_operator, "parameters", _FORMS)
    for _shift in _SHIFTS:
        oblige(
            _operator, "parameters", f"shift-{_shift}", f"a shift is {_shift}, and one less would give another result"
        )
    for _bits in _PRODUCT_BITS:
        for _sign in SIGNS:
            oblige(_operator, "wide", f"product-{_sign}-{_bits}", f"a {_sign} product needs more than {_bits} bits")
    for _stage in STAGES[_operator]:
        for _limit in _LIMITS.values():
            oblige(_operator, "attained", f"{_stage}-{_limit}", f"an input takes {_stage} to the {_limit} exactly")


def _forms(requant: Requant, channels: int) -> Iterator[tuple[str, Requant]]:
    """Each form that the block has, with a block that gets it wrong."""
    multipliers, shifts = requant.multipliers, requant.shifts
    if not multipliers:
        yield "no-multiplier", replace(requant, multiplier=0)
    elif min(multipliers) < 0:
        yield (
            "negative-multiplier",
            replace(requant, multiplier=tuple([max(m, 0) for _, m, _, _ in requant.by_channel(channels)])),
        )
    if channels > 1 and len(multipliers) == 1:
        yield "one-multiplier", replace(requant, multiplier=multipliers + (0,) * (channels - 1))
    if channels > 1 and len(shifts) == 1:
        yield "one-shift", replace(requant, shift=shifts + (shifts[0] ^ 1,) * (channels - 1))
    for field, values in ("multiplier", multipliers), ("shift", shifts), ("pre", requant.pre), ("post", requant.post):
        if values and len(set(values)) > 1:
            yield f"{field}-by-channel", replace(requant, **{field: values[:1] * channels})
    if requant.multiplier_bytes:
        yield "wide-multiplier-storage", replace(requant, multiplier=0)
    if requant.bias_bytes:
        yield "wide-bias-storage", replace(requant, pre=None, post=None)


def _find_in_elements(evidence: Evidence, trace: Trace, node: Node, op: Conv | Rq) -> None:
    requant, tensor, accumulators = op.requant, node.result, trace.accumulators[node.result]
    mode, rows = requant.rounding, accumulators.reshape(len(accumulators), -1).tolist()
    results = trace.produced[tensor].ravel().tolist()
    widths = [
        (bits, positive, name)
        for bits in _PRODUCT_BITS
        for positive, sign in enumerate(SIGNS)
        if evidence.wants(name := f"{op.name}/wide/product-{sign}-{bits}")
    ]
    for channel, (row, (pre, multiplier, shift, post)) in enumerate(zip(rows, requant.by_channel(len(rows)))):
        shift_name = f"{op.name}/parameters/shift-{shift}"
        for index, acc in enumerate(row, channel * len(row)):
            biased, y = acc + pre, results[index]
            product = biased * multiplier
            if shift in _SHIFTS and (wrong := round_shift(product, shift - 1, mode) + post) != y:
                evidence.claim(shift_name, trace.shows, tensor, index, wrong)
            for bits, positive, name in widths:
                half = 1 << bits - 1
                if (product >= half) if positive else (product < -half):
                    wrapped = (product + half) % (2 * half) - half
                    evidence.claim(name, trace.shows, tensor, index, round_shift(wrapped, shift, mode) + post)
            for stage, value, exists in ("acc", acc, True), ("acc+pre", biased, pre):
                if value in _LIMITS and exists:
                    # The mistake at a limit is to wrap, and a shift that hides one unit does not hide that.
                    wrong = round_shift((~value + biased - value) * multiplier, shift, mode) + post
                    evidence.claim(f"{op.name}/attained/{stage}-{_LIMITS[value]}", trace.shows, tensor, index, wrong)
            for stage, value, exists in ("q", y - post, post), ("y", y, True):
                if value in _LIMITS and exists:
                    evidence.claim(
                        f"{op.name}/attained/{stage}-{_LIMITS[value]}", trace.shows_off_by_one, tensor, index
                    )


def find(evidence: Evidence) -> None:
    for trace, node, op in evidence.runs(Conv, Rq):
        assert isinstance(op, Conv | Rq)
        for form, wrong in _forms(op.requant, len(trace.produced[node.result])):
            evidence.claim(f"{op.name}/parameters/{form}", trace.shows_run, node, replace(op, requant=wrong))
        _find_in_elements(evidence, trace, node, op)
