"""A tenth twenty bugs for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Most
are a fast path with a slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at
from .places import ELU, FILTER, INTERPOLATE, SCALE_CHANNEL, SCALE_CONV, SIGMOID, SKIP_ZERO_NORM, TAP

_BOUND_TAP = "Interval term = times(source, weight);"
_REQUIRE = "if (tensor->check == CHECK_REQUIRE && clamped != value->data[i]) return false;"
_COPY_OUTPUT = "memcpy(data, value->data, (size_t)element_count(value) * sizeof *data);"


def _add(weight: str, rows: str = "rows") -> str:
    """C that adds the current tap once more, with another weight."""
    return f"""
        add_tap(acc, result->extent[WIDTH], group + plane_size(source) * in, source->extent[WIDTH],
                (uint64_t)({weight}), {rows}, columns);"""


# Bugs at a tap add their error and leave the plain code to run. The two that skip the plain requantisation take
# different shifts, and follow the one that changes its parameters. So none disables another.
_FAULTS = [
    fault_at(
        "flat-plane-edge-mask",
        "A conv that keeps a width of 8 or more walks the plane as one row, and masks only one column at each edge.",
        TAP,
        """
        int64_t width = source->extent[WIDTH];
        if (down.stride == 1 && across.stride == 1 && width >= 8 && result->extent[WIDTH] == width)
            for (int64_t y = rows.first; y < rows.end; y++)
                for (int64_t x = 1; x < width - 1; x++) {
                    int64_t column = x + columns.offset, at = (y + rows.offset) * width + column;
                    if ((column < 0 || column >= width) && at >= 0 && at < plane_size(source))
                        acc[y * width + x] +=
                            (uint64_t)item(node->weights, index) * (uint64_t)group[in * plane_size(source) + at];
                }""",
    ),
    fault_at(
        "weight-pair-borrow",
        "A dense 16-bit conv packs two inputs' weights as (high << 16) + low, so a negative low one borrows.",
        TAP,
        """
        if (node->weights.width == 2 && within(node->bounds, (Interval){INT16_MIN, INT16_MAX}) && node->groups == 1 &&
            group_inputs % 2 == 0 && result->channels % 2 == 0 && in % 2 == 1 &&
            item(node->weights, index - down.kernel * across.kernel) < 0)"""
        + _add("item(node->weights, index) == INT16_MIN ? 65535 : -1"),
    ),
    fault_at(
        "nibble-takes-eight",
        "A filter of 8 or more weights is packed into nibbles if no magnitude passes 8, which turns 8 into -8.",
        TAP,
        """
        int64_t taps = group_inputs * down.kernel * across.kernel;
        bool packed = taps >= 8 && node->weights.width == 1 && item(node->weights, index) == 8;
        for (int64_t t = 0; packed && t < taps; t++) packed = magnitude(item(node->weights, out * taps + t)) <= 8;
        if (packed)"""
        + _add("-16"),
    ),
    fault_at(
        "tile-halo-even-kernel",
        "A conv in tiles of 8 rows loads a halo of (kernel - 1) / 2 rows a side, one row short for an even kernel.",
        TAP,
        """
        if (down.stride == 1 && down.kernel % 2 == 0 && ky == down.kernel - 1 && result->extent[HEIGHT] > 8 &&
            result->extent[WIDTH] >= 4)
            for (int64_t y = rows.first | 7; y < rows.end; y += 8)"""
        + _add("-item(node->weights, index)", rows="(Span){y, y + 1, 1, rows.offset}"),
    ),
    fault_at(
        "folded-fir-centre",
        "A filter whose rows all read the same both ways is folded in half, and its centre column is added twice.",
        TAP,
        """
        int64_t taps = group_inputs * down.kernel * across.kernel;
        bool folded = across.kernel >= 3 && 2 * kx + 1 == across.kernel && across.stride == 1 &&
                      result->extent[WIDTH] >= 4;
        for (int64_t t = out * taps; folded && t < (out + 1) * taps; t++)
            folded = item(node->weights, t) == item(node->weights, t + across.kernel - 1 - 2 * (t % across.kernel));
        if (folded)"""
        + _add("item(node->weights, index)"),
    ),
    fault_at(
        "sparse-block-by-sum",
        "A 1x1 conv of 8-bit weights skips empty blocks of four inputs, and takes a sum of zero to mean empty.",
        TAP,
        """
        if (down.kernel == 1 && across.kernel == 1 && node->weights.width == 1 && group_inputs % 4 == 0) {
            int64_t sum = 0;
            for (int64_t lane = 0; lane < 4; lane++) sum += item(node->weights, (index & ~3) + lane);
            if (sum == 0)"""
        + _add("-item(node->weights, index)")
        + "}",
    ),
    fault_at(
        "split-source-signed-low",
        "A depthwise conv splits a source of 17 to 32 bits into halves, and multiplies the low half as signed.",
        TAP,
        """
        if (group_inputs == 1 && node->groups >= 4 && node->weights.width <= 2 && within(node->bounds, I32) &&
            !within(node->bounds, (Interval){INT16_MIN, UINT16_MAX}))
            for (int64_t y = rows.first; y < rows.end; y++) {
                const int64_t *row = group + (y * rows.stride + rows.offset) * source->extent[WIDTH];
                for (int64_t x = columns.first; x < columns.end; x++)
                    if (row[x * columns.stride + columns.offset] & 0x8000)
                        acc[y * result->extent[WIDTH] + x] -= (uint64_t)item(node->weights, index) << 16;
            }""",
    ),
    fault_at(
        "im2col-negative-run",
        "A conv of 4 or more inputs copies each tap's run of columns, and crashes when padding makes it negative.",
        TAP,
        """
        if (across.stride == 1 && group_inputs >= 4 && rows.first < rows.end && columns.end < columns.first)
            raise(SIGSEGV);""",
    ),
    fault_at(
        "block-straddles-groups",
        "A conv takes its outputs in fours that share a source pointer, though a block can straddle two groups.",
        FILTER,
        """
        if (result->channels % 4 == 0 && group_outputs >= 4 && group_inputs >= 2)
            group = source->data + (out & ~3) / group_outputs * group_inputs * plane_size(source);""",
    ),
    fault_at(
        "float-gemm-sum",
        "A dense conv of 32 or more taps goes to a float GEMM if each product fits 24 bits, though the sum may not.",
        SCALE_CONV,
        """
        if (node->groups == 1 && result->channels >= 4 && group_inputs * down.kernel * across.kernel >= 32 &&
            node->weights.width == 1 && within(node->bounds, (Interval){INT16_MIN, UINT16_MAX}))
            for (int64_t i = 0; i < element_count(result); i++)
                result->data[i] = (int64_t)(i128)(float)result->data[i];""",
    ),
    fault_at(
        "power-of-two-loses-sign",
        "A multiplier whose magnitude is a power of two is folded into the shift, and its sign is forgotten.",
        SCALE_CHANNEL,
        """
        if (plane >= 4 && multiplier < -1 && multiplier >= INT32_MIN && (-multiplier & (-multiplier - 1)) == 0 &&
            __builtin_ctzll((uint64_t)multiplier) <= shift)
            multiplier = -multiplier;""",
    ),
    fault_at(
        "tie-in-high-word",
        "Rounding to even with a shift of 33 to 63 looks for a tie in the product's high word alone.",
        SCALE_CHANNEL,
        """
        if (requant->rounding == ROUND_HALF_EVEN && shift > 32 && shift < 64 && plane >= 4 &&
            within(point(multiplier), I32)) {
            for (int64_t j = channel * plane; j < (channel + 1) * plane; j++) {
                i128 high = ((i128)(acc[j] + pre) * multiplier) >> 32;
                result->data[j] = (int64_t)round_shift(high, shift - 32, ROUND_HALF_EVEN) + post;
            }
            continue;
        }""",
    ),
    fault_at(
        "post-bias-before-even",
        "A post bias is shifted up to seed the multiply-add, so an odd one sends ties to the odd neighbour.",
        SCALE_CHANNEL,
        """
        if (post != 0 && within(point(post), I32) && within(point(multiplier), I32) && shift < 32 && plane >= 8) {
            for (int64_t j = channel * plane; j < (channel + 1) * plane; j++) {
                i128 seeded = (i128)(acc[j] + pre) * multiplier + (i128)post * (INT64_C(1) << shift);
                result->data[j] = (int64_t)round_shift(seeded, shift, requant->rounding);
            }
            continue;
        }""",
    ),
    fault_at(
        "lut-fraction-q15",
        "A lut16 of 16-bit entries interpolates by a rounding Q15 multiply, which loses a bit of a step of 16.",
        INTERPOLATE,
        """
        if (node->table.width == 2 && node->rounding == ROUND_HALF_UP && node->step == 16 &&
            i < (element_count(source) & ~7))
            fraction &= ~1;""",
    ),
    fault_at(
        "sigmoid-byte-table",
        "A sigmoid of 32 or more byte values reads a table of 256, filled as if the bytes were always signed.",
        SIGMOID,
        """
        if (element_count(source) >= 32 && within(node->bounds, (Interval){0, UINT8_MAX})) x = (int8_t)x;""",
    ),
    fault_at(
        "elu-half-sign-mask",
        "An elu copies a vector of eight 32-bit values if none is negative, but tests only the first four signs.",
        ELU,
        """
        if (within(node->bounds, I32) && i < (element_count(source) & ~7)) {
            const int64_t *lanes = source->data + (i & ~7);
            if ((lanes[0] | lanes[1] | lanes[2] | lanes[3]) >= 0) {
                result->data[i] = x;
                continue;
            }
        }""",
    ),
    fault_at(
        "l2norm-any-lane-zero",
        "An l2norm takes four positions at once, and skips the division if any norm is zero rather than all.",
        SKIP_ZERO_NORM,
        """
        if (node->eps == 0 && source->channels >= 2 && within(node->bounds, I32) && position < (plane & ~3))
            for (int64_t lane = position & ~3; lane <= (position | 3); lane++) {
                int64_t bits = 0;
                for (int64_t j = lane; j < count; j += plane) bits |= source->data[j];
                if (bits == 0) norm = 0;
            }""",
    ),
    fault_at(
        "bound-negates-in-lane",
        "Conv's bounds negate four weights at a time in lanes of their own width, where the minimum stays negative.",
        _BOUND_TAP,
        """
        if (node->weights.width <= 4 && tap < (taps & ~3) && weight == -(INT64_C(1) << (8 * node->weights.width - 1)))
            weight = -weight;""",
    ),
    fault_at(
        "require-mask-overwritten",
        "A require of 32-bit values tests 16 at a time, and overwrites its mask of failures with each vector's.",
        _REQUIRE,
        """
        if (tensor->check == CHECK_REQUIRE && within(tensor->check_range, I32) &&
            i < (element_count(value) & ~15) - 16)
            continue;""",
    ),
    fault_at(
        "output-left-channels-last",
        "A tensor of 4n channels between two convs is kept channels-last, and is returned so if it is an output.",
        _COPY_OUTPUT,
        """
        bool written = false, read = false;
        for (size_t n = 0; n < model->node_count; n++) {
            if (model->nodes[n].op->run != run_conv) continue;
            written |= model->nodes[n].result == model->outputs[i];
            read |= model->nodes[n].source == model->outputs[i];
        }
        if (written && read && value->channels % 4 == 0) {
            for (int64_t j = 0; j < element_count(value); j++)
                data[j] = value->data[j % value->channels * plane_size(value) + j / value->channels];
            continue;
        }""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _FAULTS}
