"""sigmoid and elu: zero and its neighbours, where the decay runs out, and the ends of each parameter."""

from __future__ import annotations

from whgfuzz_oracle.integers import I32, U32_MAX
from whgfuzz_oracle.ops import Elu, Sigmoid
from whgfuzz_oracle.ops.decay import LOG2_E, MAX_IN_FRAC, ONE, decay

from .evidence import Evidence, holding
from .registry import SIGNS, oblige, oblige_each

_OF_THE_DECAY = {
    "boundary/last-bit": "the decay's last bit decides the result",
    "boundary/decay-1": "the decay is 1, its last value above 0, and that decides the result",
    "boundary/halvings-30": "n is 30, the last value before the cutoff",
    "boundary/halvings-31": "n is 31, the first value past the cutoff",
    "boundary/halvings-64": "n is 64 or more, too long for a machine shift",
    "wide/exponent": "|x| * 1549082005 passes 64 bits while the decay is above 0",
}

for _operator, _signs in ("sigmoid", SIGNS), ("elu", SIGNS[:1]):
    for _x in -1, 0, 1:
        oblige(_operator, "boundary", f"x={_x}", f"x is {_x}")
    for _sign in _signs:
        for _name, _sentence in _OF_THE_DECAY.items():
            _group, _case = _name.split("/")
            oblige(_operator, _group, f"{_sign}-{_case}", f"x is {_sign}, and {_sentence}")
    for _frac in 0, MAX_IN_FRAC:
        oblige(_operator, "parameters", f"in-frac-{_frac}", f"in_frac is {_frac}, with a decay between 0 and 2^30")
oblige_each("sigmoid", "parameters", {"out-frac-0": "out_frac is 0", "out-frac-30": "out_frac is 30"})
oblige("sigmoid", "boundary", "tie", "x is 0 and out_frac is 0, so the quotient is on a tie")
oblige("elu", "boundary", "tie", "alpha * (2^30 - decay) is on a tie")
oblige_each(
    "elu",
    "parameters",
    {
        "alpha-0": "alpha is 0, and x is negative",
        "alpha-top-bit": "alpha is 2^31 or more, and x is negative",
        "alpha-max": "alpha is 2^32 - 1, and x is negative",
    },
)


def _from_decay(op: Sigmoid | Elu, x: int, decayed: int) -> int:
    if isinstance(op, Elu):
        return -((op.alpha * (ONE - decayed) + (ONE >> 1)) >> 30)
    divisor = ONE + decayed
    upper = ((ONE << op.out_frac) + (divisor >> 1)) // divisor
    return upper if x >= 0 else (1 << op.out_frac) - upper


def _mistakes(op: Sigmoid | Elu, x: int, y: int) -> dict[str, tuple[int, ...]]:
    """Each case that x is, with the results that a mistake there would give."""
    cases = {f"boundary/x={x}": abs(x) <= 1}
    if isinstance(op, Sigmoid):
        cases |= {f"parameters/out-frac-{op.out_frac}": op.out_frac in (0, 30), "boundary/tie": x == op.out_frac == 0}
    if x == 0 or (x > 0 and isinstance(op, Elu)):
        return dict.fromkeys(holding(cases), (y - 1, y + 1))
    sign, exponent, decayed = SIGNS[x > 0], abs(x) * LOG2_E, decay(abs(x), op.in_frac)
    halvings = exponent >> op.in_frac + 30
    if isinstance(op, Elu):
        cases |= {
            "boundary/tie": op.alpha * (ONE - decayed) % ONE == ONE >> 1,
            "parameters/alpha-0": op.alpha == 0,
            "parameters/alpha-top-bit": op.alpha > I32[1] and y < 0,
            "parameters/alpha-max": op.alpha == U32_MAX and y < 0,
        }
    mistakes: dict[str, tuple[int, ...]] = dict.fromkeys(holding(cases), (y - 1, y + 1))
    # A small alpha or out_frac rounds the decay away, so these are judged by the decay that a mistake would give.
    for case, holds, wrong_decays in (
        (f"boundary/{sign}-last-bit", 1 < decayed < ONE, (decayed - 1, decayed + 1)),
        (f"boundary/{sign}-decay-1", decayed == 1, (0,)),
        (f"boundary/{sign}-halvings-{halvings}", halvings in (30, 31), (decayed ^ 1,)),
        (f"boundary/{sign}-halvings-64", halvings >= 64, (ONE >> 1,)),
        (f"wide/{sign}-exponent", exponent >> 64 and decayed, (ONE,)),
        (f"parameters/in-frac-{op.in_frac}", op.in_frac in (0, MAX_IN_FRAC) and 0 < decayed < ONE, (decayed >> 1,)),
    ):
        if holds:
            mistakes[case] = tuple([_from_decay(op, x, wrong) for wrong in wrong_decays])
    return mistakes


def find(evidence: Evidence) -> None:
    for trace, node, op in evidence.runs(Sigmoid, Elu):
        assert isinstance(op, Sigmoid | Elu)
        results = trace.produced[node.result].ravel().tolist()
        for index, (x, y) in enumerate(zip(trace.values[node.source].ravel().tolist(), results)):
            for case, wrong in _mistakes(op, x, y).items():
                if evidence.wants(name := f"{op.name}/{case}") and any(value != y for value in wrong):
                    evidence.claim(name, trace.shows, node.result, index, *wrong)
