"""The requantisation block."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import repeat
from typing import Any, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from . import authoring
from .arrays import SMALL, Array, preview
from .authoring import exact_span
from .integers import FLOOR, I64, ROUNDING_NAMES, TIES_UP, Span, hull, magnitude, narrowest, round_shift, signed_bits
from .requant_kernels import scale_narrow, scale_wide
from .stages import MACHINE_WORD, RESULT, Limit, Stages, being_bounded
from .wire import Payload, pack_signed

_HEAD = struct.Struct("<6BH")
_WIDTHS = (4, 8)
_STAGES = "acc", "acc+pre", "product", "q", RESULT
_LIMITS = dict.fromkeys(("acc", "acc+pre", "q", RESULT), MACHINE_WORD)
# The stage of a block's own result, where that is not the node's.
BLOCK_RESULT = "q+post"
BLOCK_PARAMETERS = "multiplier", "shift", "pre", "post"


def _as_tuple(parameter: int | Sequence[int] | None) -> tuple[int, ...]:
    if type(parameter) is tuple:
        return parameter
    if parameter is None:
        return ()
    return tuple(parameter) if hasattr(parameter, "__iter__") else (parameter,)


def _kind(parameter: int | Sequence[int] | None) -> int:
    return 0 if parameter is None else 2 if hasattr(parameter, "__iter__") else 1


class Requant(Struct, frozen=True, kw_only=True, gc=False):
    """y = round((acc + pre) * multiplier, shift) + post.

    A tuple holds one value for each channel, and an int one for all. There is at most one of `pre` and `post`.
    A width of None stores the values as narrowly as they allow.
    """

    multiplier: int | tuple[int, ...] | None = None
    shift: int | tuple[int, ...] = 0
    rounding: int = FLOOR
    pre: tuple[int, ...] | None = None
    post: tuple[int, ...] | None = None
    multiplier_bytes: int | None = None
    bias_bytes: int | None = None

    @property
    def multipliers(self) -> tuple[int, ...]:
        return _as_tuple(self.multiplier)

    @property
    def shifts(self) -> tuple[int, ...]:
        return _as_tuple(self.shift)

    @property
    def biases(self) -> tuple[int, ...]:
        return _as_tuple(self.post if self.pre is None else self.pre)

    @classmethod
    def parse(cls, payload: Payload, channels: int) -> Self:
        rounding, bias_kind, multiplier_kind, shift_kind, multiplier_bytes, bias_bytes, zero = payload.fields(_HEAD)
        payload.expect("rounding", rounding, (0, 1, 2))
        payload.expect("bias-kind", bias_kind, (0, 1, 2))
        payload.expect("multiplier-kind", multiplier_kind, (0, 1, 2))
        payload.expect("shift-kind", shift_kind, (1, 2))
        payload.expect("multiplier-bytes", multiplier_bytes, _WIDTHS if multiplier_kind else (0,))
        payload.expect("bias-bytes", bias_bytes, _WIDTHS if bias_kind else (0,))
        payload.expect_zero(zero)
        counts = (0, 1, channels)
        multipliers = payload.signed(counts[multiplier_kind], multiplier_bytes) if multiplier_kind else ()
        shifts = payload.octets(counts[shift_kind])
        payload.expect("shift", max(shifts), range(128))
        biases = payload.signed(channels, bias_bytes) if bias_kind else ()
        return cls(
            multiplier=multipliers[0] if multiplier_kind == 1 else multipliers or None,
            shift=shifts[0] if shift_kind == 1 else shifts,
            rounding=rounding,
            pre=biases if bias_kind == 1 else None,
            post=biases if bias_kind == 2 else None,
            multiplier_bytes=8 if multiplier_bytes == 8 and signed_bits(multipliers) <= 32 else None,
            bias_bytes=8 if bias_bytes == 8 and signed_bits(biases) <= 32 else None,
        )

    def encode(self) -> bytes:
        if self.pre is not None and self.post is not None:
            raise ValueError("a requantisation has a pre bias or a post bias, not both")
        multipliers, biases = self.multipliers, self.biases
        multiplier_bytes = (self.multiplier_bytes or narrowest(multipliers, _WIDTHS)) if multipliers else 0
        bias_bytes = (self.bias_bytes or narrowest(biases, _WIDTHS)) if biases else 0
        bias_kind = 1 if self.pre is not None else 2 if self.post is not None else 0
        kinds = bias_kind, _kind(self.multiplier), _kind(self.shift)
        return (
            _HEAD.pack(self.rounding, *kinds, multiplier_bytes, bias_bytes, 0)
            + (pack_signed(multipliers, multiplier_bytes) if multipliers else b"")
            + bytes(self.shifts)
            + (pack_signed(biases, bias_bytes) if biases else b"")
        )

    def distinct_channels(self) -> int:
        """How many channels need their own bounds: one stands for all when no parameter is per channel."""
        return max(len(self.multipliers), len(self.shifts), len(self.biases))

    def by_channel(self, channels: int) -> list[tuple[int, int, int, int]]:
        """Each channel's pre bias, multiplier, shift and post bias."""
        multiplier = 1 if self.multiplier is None else self.multiplier
        return list(
            zip(
                self.pre or repeat(0, channels),
                repeat(multiplier) if isinstance(multiplier, int) else multiplier,
                repeat(self.shift) if isinstance(self.shift, int) else self.shift,
                self.post or repeat(0),
            )
        )

    def of_channel(self, channel: int) -> tuple[int, int, int, int]:
        multiplier = 1 if self.multiplier is None else self.multiplier
        return (
            self.pre[channel] if self.pre else 0,
            multiplier if isinstance(multiplier, int) else multiplier[channel],
            self.shift if isinstance(self.shift, int) else self.shift[channel],
            self.post[channel] if self.post else 0,
        )

    def selecting(self, channels: Sequence[int]) -> Self:
        """The block of these channels alone."""
        lists = {name: values for name in BLOCK_PARAMETERS if isinstance(values := getattr(self, name), tuple)}
        return replace(self, **{name: tuple([values[at] for at in channels]) for name, values in lists.items()})

    def stages_for(self, accumulators: Sequence[Span]) -> Stages:
        rounding, parameters = self.rounding, self.by_channel(len(accumulators))
        acc: list[int] = []
        biased: list[int] = []
        product: list[int] = []
        q: list[int] = []
        y: list[int] = []
        for ends, (pre, multiplier, shift, post) in zip(accumulators, parameters):
            acc += ends
            biased += (lo := ends[0] + pre), (hi := ends[1] + pre)
            product += (lo := lo * multiplier), (hi := hi * multiplier)
            if rounding:
                q += (lo := round_shift(lo, shift, rounding)), (hi := round_shift(hi, shift, rounding))
            else:
                q += (lo := lo >> shift), (hi := hi >> shift)
            y += lo + post, hi + post
        stages = Stages(zip(_STAGES, map(hull, (acc, biased, product, q, y))))
        stages.limits = _LIMITS
        return stages

    def bounds(self, accumulator: Span | Sequence[Span]) -> Span:
        """The block's interval, from one interval for all channels or a list with one for each. Notes its limits."""
        op, noted = being_bounded()
        if isinstance(accumulator[0], tuple | list):
            spans = [exact_span(span) for span in accumulator]
            if self.distinct_channels() not in (1, len(spans)):
                raise ValueError(f"the block has {self.distinct_channels()} channels, not {len(spans)}")
        else:
            spans = [exact_span(accumulator)] * self.distinct_channels()
        stages, blocks = self.stages_for(spans), op.blocks()
        prefix = "" if len(blocks) < 2 else next((f"{name}." for name in blocks if blocks[name] is self), "")
        for name, span in stages.items():
            if name == RESULT:
                noted.note(prefix + BLOCK_RESULT, span, Limit(I64))
            else:
                noted.note(prefix + name, span, _LIMITS.get(name))
        return stages[RESULT]

    def apply(self, acc: Any, channel: int | None = None) -> Any:
        """One value of one channel, or an array whose first axis is the channel."""
        if channel is None:
            if not isinstance(acc, np.ndarray):
                raise TypeError("a block needs the channel of a single value")
            return authoring.exact([self.apply(plane, index) for index, plane in enumerate(acc)])
        if isinstance(acc, np.ndarray | np.generic) and acc.dtype != object:
            raise TypeError(f"values of the type {acc.dtype} may have wrapped; use Python's own integers")
        pre, multiplier, shift, post = self.of_channel(channel)
        return authoring.round_shift((acc + pre) * multiplier, shift, self.rounding) + post

    def acc32_misses(self) -> list[str]:
        misses = []
        if signed_bits(self.multipliers) > 32:
            misses.append("multiplier")
        if max(self.shifts) > 63:
            misses.append("shift")
        if signed_bits(self.biases) > 32:
            misses.append("bias")
        return misses

    def apply_within(self, acc: Array, stages: Stages) -> Array:
        """`apply` in machine words, for accumulators within `stages`, which the load has accepted."""
        rows = acc.reshape(len(acc), -1)
        if acc.size < SMALL:
            return np.array(self._apply_to_lists(rows.tolist()), np.int64).reshape(acc.shape)
        parameters = np.array(self.by_channel(self.distinct_channels()), np.int64)
        pre, multiplier, shift, post = parameters.T[:, :, None]
        if self.pre is not None:
            rows = rows + pre
        # A product below 2^62 leaves room in int64 for the rounding offset of any shift up to 62.
        narrow = magnitude(stages["product"]) < 1 << 62 and max(self.shifts) <= 62
        result = (scale_narrow if narrow else scale_wide)(rows, multiplier, shift, self.rounding)
        if self.post is not None:
            result += post
        return result.reshape(acc.shape)

    def _apply_to_lists(self, rows: list[list[int]]) -> list[int]:
        result = []
        for row, (pre, multiplier, shift, post) in zip(rows, self.by_channel(len(rows))):
            if self.rounding > TIES_UP:
                result += [round_shift((acc + pre) * multiplier, shift, self.rounding) + post for acc in row]
            else:
                offset = pre * multiplier + (post << shift) + (self.rounding << shift >> 1)
                result += [(acc * multiplier + offset) >> shift for acc in row]
        return result

    def describe(self) -> list[str]:
        parameters = {"pre": self.pre, "multiplier": self.multiplier, "shift": self.shift, "post": self.post}
        parts = [
            f"{name} {value if isinstance(value, int) else preview(value)}"
            for name, value in parameters.items()
            if value is not None
        ]
        widths = {"multiplier": self.multiplier_bytes, "bias": self.bias_bytes}
        parts += [f"{name} stored in {width} bytes" for name, width in widths.items() if width]
        return [", ".join([*parts, f"rounding {ROUNDING_NAMES[self.rounding]}"])]

    def explain(self, acc: int, channel: int) -> list[str]:
        pre, multiplier, shift, post = self.of_channel(channel)
        product = (acc + pre) * multiplier
        q = round_shift(product, shift, self.rounding)
        remainder = product & (1 << shift) - 1
        tie = ", a tie" if 2 * remainder == 1 << shift else ""
        return [
            f"product = (acc + pre) * multiplier = ({acc} + {pre}) * {multiplier} = {product}",
            f"product / 2^{shift} = {product >> shift} + {remainder} / 2^{shift}{tie}",
            f"q = {q} (rounding {ROUNDING_NAMES[self.rounding]})",
            f"y = q + post = {q} + {post} = {q + post}",
        ]
