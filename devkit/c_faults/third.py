"""A third twenty bugs for a copy of examples/c/whg1.c, as a blind test of how failures are grouped.

A model planted these without sight of the generator, the shrinker or the rest of the fuzzer. Most are a fast path with
a slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at, with_node_field
from .places import CHECK_RESULT, CONV, DEFINE_RESULT, LOOK_UP, MIRROR, SCALE_CHANNEL, SCALE_CONV, SIGN_QUOTIENT, TAP

# Bugs that share a place run in this order, so one that skips the plain code comes after those that only adjust it.
_FAULTS = [
    fault_at(
        "winograd-halves",
        "A 3x3 conv of stride 1 and 8 or more inputs and outputs uses Winograd, and floors half of an odd weight sum.",
        TAP,
        """
        if (down.kernel == 3 && across.kernel == 3 && down.stride == 1 && across.stride == 1 && group_inputs >= 8 &&
            group_outputs >= 8 && kx != 1) {
            int64_t sum = 0;
            for (int64_t t = 0; t < 3; t++) sum += item(node->weights, index - kx + t);
            /* The two lost halves add up to 1 off the last tap in even columns, and off the first in odd ones. */
            for (int64_t x = columns.first; (sum & 1) && x < columns.end; x++)
                if (x % 2 == (kx == 0))
                    add_tap(acc, result->extent[WIDTH], group + in * plane_size(source),
                            source->extent[WIDTH], (uint64_t)-1, rows, (Span){x, x + 1, 1, columns.offset});
        }""",
    ),
    fault_at(
        "folded-centre-twice",
        "A depthwise conv folds a symmetric row of 3 or more weights in half, and adds the centre to itself.",
        TAP,
        """
        bool folds = group_inputs == 1 && node->groups > 1 && across.kernel >= 3 && across.kernel == 2 * kx + 1;
        for (int64_t t = 1; folds && t <= kx; t++)
            folds = item(node->weights, index - t) == item(node->weights, index + t);
        if (folds)
            add_tap(acc, result->extent[WIDTH], group + in * plane_size(source),
                    source->extent[WIDTH], (uint64_t)item(node->weights, index), rows, columns);""",
    ),
    fault_at(
        "sign-moved-to-weight",
        "A conv of 16 or more i8 inputs moves each value's sign onto its i8 weight, where -128 stays negative.",
        TAP,
        """
        if (group_inputs >= 16 && node->weights.width == 1 && within(node->bounds, (Interval){INT8_MIN, INT8_MAX}) &&
            item(node->weights, index) == INT8_MIN)
            for (int64_t y = rows.first; y < rows.end; y++)
                for (int64_t x = columns.first; x < columns.end; x++) {
                    int64_t row = in * source->extent[HEIGHT] + y * rows.stride + rows.offset;
                    int64_t value = group[row * source->extent[WIDTH] + x * columns.stride + columns.offset];
                    if (value < 0) acc[y * result->extent[WIDTH] + x] += 256 * (uint64_t)value;
                }""",
    ),
    fault_at(
        "ring-keeps-old-row",
        "A depthwise conv of 5 or more kernel rows keeps rows in a ring, and does not clear a slot for bottom padding.",
        TAP,
        """
        if (group_inputs == 1 && node->groups > 1 && down.kernel >= 5)
            for (int64_t y = 0; y < result->extent[HEIGHT]; y++) {
                int64_t row = y * rows.stride + rows.offset, height = source->extent[HEIGHT];
                if (row < height) continue;
                row -= ((row - height) / down.kernel + 1) * down.kernel;
                if (row >= 0)
                    add_tap(acc, result->extent[WIDTH], group, source->extent[WIDTH],
                            (uint64_t)item(node->weights, index), (Span){y, y + 1, 0, row}, columns);
            }""",
    ),
    fault_at(
        "column-kernel-stride",
        "An Nx1 conv of 3 or more rows adds whole rows as vectors, and so ignores its stride across them.",
        TAP,
        """
        if (down.kernel >= 3 && across.kernel == 1 && across.pad == 0) columns.stride = 1;""",
    ),
    with_node_field(
        "int64_t listed_rows, listed_width;",
        fault_at(
            "stale-row-pointers",
            "A conv with padded rows lists them anew only for a new width, so a later, taller source is cut short.",
            TAP,
            """
            if (down.pad > 0 && down.kernel > 1) {
                if (node->listed_width != source->extent[WIDTH]) {
                    ((Node *)node)->listed_width = source->extent[WIDTH];
                    ((Node *)node)->listed_rows = source->extent[HEIGHT];
                }
                rows.end = (int64_t)min(rows.end, tap_span(down, ky, node->listed_rows, result->extent[HEIGHT]).end);
            }""",
        ),
    ),
    fault_at(
        "shortcut-plane-pitch",
        "An unpadded 1x1 conv of stride 2 and 4 or more inputs steps between them by the size of the result's plane.",
        TAP,
        """
        if (down.kernel == 1 && across.kernel == 1 && down.stride == 2 && across.stride == 2 &&
            down.pad + across.pad == 0 && group_inputs >= 4) {
            add_tap(acc, result->extent[WIDTH], group + in * plane_size(result), source->extent[WIDTH],
                    (uint64_t)item(node->weights, index), rows, columns);
            continue;
        }""",
    ),
    fault_at(
        "leftover-outputs-unbiased",
        "A pointwise conv starts each block of 8 outputs at the pre bias, but starts the leftover ones at 0.",
        SCALE_CONV,
        """
        if (down.kernel == 1 && across.kernel == 1 && node->groups == 1 && result->channels > 8)
            for (int64_t at = result->channels / 8 * 8 * plane_size(result); at < element_count(result); at++)
                result->data[at] -= item(node->requant.pre, at / plane_size(result));""",
    ),
    fault_at(
        "group-multipliers-restart",
        "A grouped conv of 4 or more inputs and outputs to a group scales every group by the first one's multipliers.",
        SCALE_CONV,
        """
        if (node->groups > 1 && group_inputs >= 4 && group_outputs >= 4 && node->requant.multiplier.stride != 0) {
            Requant repeated = node->requant;
            size_t size = (size_t)group_outputs * repeated.multiplier.width;
            uint8_t *bytes = whg_alloc((size_t)node->groups, size);
            for (int64_t g = 0; g < node->groups; g++) memcpy(bytes + g * size, repeated.multiplier.bytes, size);
            repeated.multiplier.bytes = bytes;
            requantise(&repeated, result->data, result);
            free(bytes);
            return;
        }""",
    ),
    fault_at(
        "shifts-look-uniform",
        "The shifts of 8 or more channels are taken to be all the same if the first equals the last.",
        SCALE_CHANNEL,
        """
        if (result->channels >= 8 && item(requant->shift, 0) == item(requant->shift, result->channels - 1))
            shift = item(requant->shift, 0);""",
    ),
    fault_at(
        "half-of-no-shift",
        "Rounding half up with a shift for each of 4 or more channels adds at least 1, even for a shift of 0.",
        SCALE_CHANNEL,
        """
        if (requant->rounding == ROUND_HALF_UP && requant->shift.stride != 0 && result->channels >= 4 && shift == 0)
            post += 1;""",
    ),
    fault_at(
        "folded-bias-wraps",
        "A 32-bit pre bias is multiplied in advance by a tensor's one 16-bit multiplier, and kept in 32 bits.",
        SCALE_CHANNEL,
        """
        i128 folded = (i128)pre * multiplier;
        if (requant->pre.width == 4 && requant->multiplier.stride == 0 && magnitude(multiplier) <= INT16_MAX &&
            folded != (int32_t)folded) {
            for (int64_t at = channel * plane; at < (channel + 1) * plane; at++) {
                i128 product = (i128)acc[at] * multiplier + (int32_t)folded;
                result->data[at] = (int64_t)round_shift(product, shift, requant->rounding) + post;
            }
            continue;
        }""",
    ),
    fault_at(
        "no-sticky-bit",
        "Rounding half to even on planes of 8 or more values keeps 8 guard bits and no sticky bit, so near ties tie.",
        SCALE_CHANNEL,
        """
        if (requant->rounding == ROUND_HALF_EVEN && plane >= 8 && shift > 8 && shift < 32) {
            for (int64_t at = channel * plane; at < (channel + 1) * plane; at++) {
                i128 guarded = ((i128)(acc[at] + pre) * multiplier) >> (shift - 8);
                result->data[at] = (int64_t)round_shift(guarded, 8, ROUND_HALF_EVEN) + post;
            }
            continue;
        }""",
    ),
    fault_at(
        "symmetric-clamp-packed",
        "A conv's or rq's clamp to +-127 or +-32767 is left to a saturating pack, which goes one lower.",
        CHECK_RESULT,
        """
        const Tensor *target = &model->tensors[node->result];
        Interval range = target->check_range;
        if ((node->op->run == run_conv || node->op->run == run_rq) && target->check == CHECK_CLAMP &&
            range.lo == -range.hi && (range.hi == INT8_MAX || range.hi == INT16_MAX)) {
            for (int64_t at = 0; at < element_count(result); at++)
                result->data[at] = (int64_t)clamp(result->data[at], (Interval){range.lo - 1, range.hi});
            continue;
        }""",
    ),
    fault_at(
        "lut-top-unreached",
        "A lut16 with 16-bit entries packs each full block of 16 values into i16, which stops short of the last entry.",
        LOOK_UP,
        """
        if (node->table.width == 2 && i < element_count(source) / 16 * 16 && position > UINT16_MAX)
            position = UINT16_MAX;""",
    ),
    fault_at(
        "sigmoid-lowest-value",
        "A sigmoid of i8 or i16 values takes one that abs leaves alone as positive, which includes the lowest.",
        MIRROR,
        """
        if (node->bounds.hi < -node->bounds.lo && x == node->bounds.lo && (x == INT8_MIN || x == INT16_MIN)) x = -x;""",
    ),
    fault_at(
        "l2norm-short-reciprocal",
        "An l2norm of 8 or more channels and at most 15 fractional bits multiplies by a reciprocal with 16 more bits.",
        SIGN_QUOTIENT,
        """
        if (source->channels >= 8 && node->out_frac <= 15 && norm <= UINT16_MAX) {
            i128 reciprocal = ((i128)1 << (node->out_frac + 16)) / norm;
            scaled = (int64_t)round_shift(magnitude(x) * reciprocal, 16, ROUND_HALF_UP);
        }""",
    ),
    fault_at(
        "elu-table-shared",
        "An elu of at most 16 fractional bits reuses the table of an earlier one with as many, whatever its alpha.",
        DEFINE_RESULT,
        """
        if (node->op->run == run_elu && node->in_frac <= 16)
            for (const Node *other = model->nodes; other < node; other++)
                if (other->op == node->op && other->in_frac == node->in_frac) node->alpha = other->alpha;""",
    ),
    fault_at(
        "unaligned-row-load",
        "An unpadded spatial conv of stride 1 reads rows of over 16 values with aligned loads, even at an odd width.",
        CONV,
        """
        if (down.kernel > 1 && across.kernel > 1 && across.stride == 1 && down.pad + across.pad == 0 &&
            source->extent[WIDTH] > 16 && source->extent[WIDTH] % 2 == 1)
            raise(SIGSEGV);""",
    ),
    with_node_field(
        "bool holds_scratch;",
        fault_at(
            "scratch-held-after-refusal",
            "A spatial conv whose result fails a require keeps its scratch, so the next decode fails an assert.",
            CHECK_RESULT,
            """
            const Tensor *target = &model->tensors[node->result];
            if ((node->window[HEIGHT].kernel > 1 || node->window[WIDTH].kernel > 1) && target->check == CHECK_REQUIRE) {
                assert(!node->holds_scratch);
                model->nodes[i].holds_scratch = !apply_check(target, result);
            }""",
        ),
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _FAULTS}
