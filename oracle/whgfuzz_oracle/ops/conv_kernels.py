"""Conv's accumulator as matrix products, by the fastest arithmetic that the bounds prove exact."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..arrays import Array

Pair: TypeAlias = tuple[int, int]
_Matrix: TypeAlias = NDArray[Any]

# A float holds every integer up to these, so sums that stay within them never round, in whatever order BLAS adds.
FLOAT32_EXACT = 1 << 24
FLOAT64_EXACT = 1 << 53
# Below this many multiply-adds, converting to floats costs more than BLAS saves.
BLAS_WORTHWHILE = 1 << 13
# Elements in one tile of patches: this bounds memory and keeps the tile in cache.
_TILE = 1 << 17


def correlate(
    source: Array, weights: Array, kernel: Pair, stride: Pair, pad: Pair, largest_value: int, largest_sum: int
) -> Array:
    """`weights` is [groups][filters in a group][terms]; `largest_sum` bounds every partial sum's magnitude."""
    height = (source.shape[1] + 2 * pad[0] - kernel[0]) // stride[0] + 1
    width = (source.shape[2] + 2 * pad[1] - kernel[1]) // stride[1] + 1
    if weights.size * height * width < BLAS_WORTHWHILE:
        # Unsigned words wrap by definition, and the load has proved that the complete sum fits int64.
        values, factors = source.view(np.uint64), weights.view(np.uint64)
        return _multiply_patches(values, factors, kernel, stride, pad, height, width).view(np.int64)

    def multiply(values: _Matrix, factors: _Matrix) -> _Matrix:
        # The sums are exact, but NumPy on Apple silicon is reported to raise floating-point flags for them.
        with np.errstate(all="ignore"):
            return _multiply_patches(values, factors, kernel, stride, pad, height, width)

    # A factor too large for the float can only meet zeros, or `largest_sum` would be larger than it.
    if largest_sum <= FLOAT64_EXACT:
        kind = np.float32 if largest_sum <= FLOAT32_EXACT else np.float64
        return multiply(source.astype(kind), weights.astype(kind)).astype(np.int64)
    return _multiply_limbs(multiply, source, weights, largest_value)


def _multiply_limbs(
    multiply: Callable[[_Matrix, _Matrix], _Matrix], source: Array, weights: Array, largest_value: int
) -> Array:
    """Splits both sides until each product of limbs is exact in float64, and adds the pieces modulo 2^64."""
    budget = 53 - (weights.shape[2] - 1).bit_length()
    value_bits = max(largest_value.bit_length(), 1)
    weight_bits = max(-int(weights.min()), int(weights.max()), 1).bit_length()
    value_limb = min(range(1, budget), key=lambda bits: -(-value_bits // bits) * -(-weight_bits // (budget - bits)))
    weight_limbs = _limbs(weights, weight_bits, budget - value_limb)
    total: Any = np.uint64(0)
    for value_shift, values in _limbs(source, value_bits, value_limb):
        for weight_shift, factors in weight_limbs:
            if value_shift + weight_shift < 64:
                piece = multiply(values, factors).astype(np.int64).view(np.uint64)
                total = total + (piece << np.uint64(value_shift + weight_shift))
    result: Array = total.view(np.int64)
    return result


def _limbs(values: Array, bits: int, limb: int) -> list[tuple[int, _Matrix]]:
    """Limbs of magnitude at most 2^limb, each with its shift. The top one keeps the sign."""
    *lower, top = range(0, bits, limb)
    pieces = [(shift, values >> shift & (1 << limb) - 1) for shift in lower] + [(top, values >> top)]
    return [(shift, piece.astype(np.float64)) for shift, piece in pieces]


def _multiply_patches(
    source: _Matrix, weights: _Matrix, kernel: Pair, stride: Pair, pad: Pair, height: int, width: int
) -> _Matrix:
    groups, filters, terms = weights.shape
    patches = _patch_reader(source, kernel, stride, pad, height, width)
    positions = max(_TILE // (groups * terms), 1)
    if height * width <= positions:
        whole = patches(slice(0, height), slice(0, width)).reshape(groups, terms, -1)
        sums: _Matrix = weights @ whole
        return sums.reshape(-1, height, width)
    result: _Matrix = np.empty((groups * filters, height, width), source.dtype)
    tile_height = max(positions // width, 1)
    for top in range(0, height, tile_height):
        for left in range(0, width, positions):
            rows, columns = slice(top, min(top + tile_height, height)), slice(left, min(left + positions, width))
            tile = result[:, rows, columns]
            tile[...] = (weights @ patches(rows, columns).reshape(groups, terms, -1)).reshape(tile.shape)
    return result


def _patch_reader(
    source: _Matrix, kernel: Pair, stride: Pair, pad: Pair, height: int, width: int
) -> Callable[[slice, slice], _Matrix]:
    """Returns a function from output rows and columns to [channel][kernel row][kernel column][row][column]."""
    channels, in_height, in_width = source.shape
    padded_shape = channels, in_height + 2 * pad[0], in_width + 2 * pad[1]
    if channels * padded_shape[1] * padded_shape[2] <= 4 * source.size + (1 << 16):
        padded = np.zeros(padded_shape, source.dtype)
        padded[:, pad[0] : pad[0] + in_height, pad[1] : pad[1] + in_width] = source
        plane, row, item = padded.strides
        steps = plane, row, item, row * stride[0] * (height > 1), item * stride[1] * (width > 1)
        windows: _Matrix = np.ndarray((channels, *kernel, height, width), source.dtype, padded, 0, steps)
        return lambda rows, columns: windows[..., rows, columns]

    # The padding would dwarf the input, so every padded position reads one extra row or column of zeros.
    bordered = np.zeros((channels, in_height + 1, in_width + 1), source.dtype)
    bordered[:, :in_height, :in_width] = source

    def indices(axis: int, outputs: slice) -> _Matrix:
        extent = source.shape[1 + axis]
        # The default integer has 32 bits on Windows before NumPy 2.
        taps = np.arange(kernel[axis], dtype=np.int64)
        starts = np.arange(outputs.start, outputs.stop, dtype=np.int64) * stride[axis] - pad[axis]
        at = taps[:, None] + starts
        found: _Matrix = np.where((at < 0) | (at >= extent), extent, at)
        return found

    return lambda rows, columns: bordered[:, indices(0, rows)[:, None, :, None], indices(1, columns)[None, :, None, :]]
