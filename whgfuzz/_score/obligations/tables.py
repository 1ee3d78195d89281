"""lut16: the ends of its domain, its steps and its entries."""

from __future__ import annotations

from whgfuzz_oracle.integers import I32, signed, signed_bits
from whgfuzz_oracle.ops import Lut16
from whgfuzz_oracle.ops.lut16 import DOMAIN

from .evidence import Evidence, holding
from .registry import ENDS, SIGNS, oblige, oblige_each

_EDGES = {edge + offset for edge in DOMAIN for offset in (-1, 0, 1)}
_ENTRY_LIMITS = {value: f"entry-i{bits}-{end}" for bits in (16, 32) for end, value in zip(ENDS, signed(bits))}

for _x in sorted(_EDGES):
    oblige("lut16", "boundary", f"x={_x}", f"x is {_x}")
oblige_each(
    "lut16",
    "boundary",
    {"on-entry": "x falls on an entry inside the table", "after-entry": "f is 1", "before-entry": "f is 2^step - 1"},
)
oblige_each(
    "lut16",
    "parameters",
    {
        "step-0": "step is 0",
        "step-16": "step is 16, and x lies between the two entries",
        "wide-entry-storage": "entries that fit 2 bytes are stored in 4",
    },
)
for _case in _ENTRY_LIMITS.values():
    oblige(
        "lut16", "extremes", _case, f"the entry that is read is the {_case.removeprefix('entry-').replace('-', ' ')}"
    )
for _sign in SIGNS:
    for _bits in 16, 32:
        oblige(
            "lut16", "wide", f"rise-{_sign}-{_bits}", f"two i{_bits} entries have a {_sign} difference past i{_bits}"
        )
    oblige("lut16", "wide", f"product-{_sign}-32", f"the difference times f is {_sign} and past i32")


def _cases(lut: Lut16, x: int) -> list[str]:
    segment, fraction = lut.locate(x)
    start = lut.table[segment]
    end = lut.table[segment + 1] if fraction else start
    rise, sign, entry_bits = end - start, SIGNS[end > start], signed_bits((start, end))
    return holding(
        {
            f"boundary/x={x}": x in _EDGES,
            "boundary/on-entry": not fraction and lut.step > 0 and DOMAIN[0] < x < DOMAIN[1],
            "boundary/after-entry": fraction == 1 and lut.step > 1 and rise != 0,
            "boundary/before-entry": fraction == (1 << lut.step) - 1 and lut.step > 1 and rise != 0,
            "parameters/step-0": lut.step == 0,
            "parameters/step-16": lut.step == 16 and rise != 0,
            "parameters/wide-entry-storage": lut.entry_bytes is not None,
            f"extremes/{_ENTRY_LIMITS.get(start)}": start in _ENTRY_LIMITS,
            f"wide/rise-{sign}-16": entry_bits <= 16 < signed_bits((rise,)),
            f"wide/rise-{sign}-32": not I32[0] <= rise <= I32[1],
            f"wide/product-{sign}-32": not I32[0] <= rise * fraction <= I32[1],
        }
    )


def find(evidence: Evidence) -> None:
    for trace, node, lut in evidence.runs(Lut16):
        for index, x in enumerate(trace.values[node.source].ravel().tolist()):
            for case in _cases(lut, x):
                evidence.claim(f"lut16/{case}", trace.shows_off_by_one, node.result, index)
