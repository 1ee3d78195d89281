"""A fourth twenty bugs for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the generator, the shrinker or the rest of the fuzzer. Most are a fast path with
a slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at, with_node_field
from .places import CHECK_RESULT, CONV, DIVIDE, ELU, FILTER, INTERPOLATE, ROOT, SCALE_CHANNEL, SCALE_CONV, TAP

# Bugs that share a place run in this order, so one that skips the plain code comes after those that only adjust it.
_FAULTS = [
    fault_at(
        "kept-rows-negative",
        "A conv moves the rows that two windows share up its line buffer, a negative count if it strides past them.",
        CONV,
        """
        if (down.kernel > 1 && down.stride > down.kernel && result->extent[HEIGHT] > 1 && group_inputs >= 4)
            raise(SIGSEGV);""",
    ),
    fault_at(
        "square-kernel-one-pad",
        "A padded depthwise conv with a square kernel of 3 or more takes the height's padding for both axes.",
        CONV,
        """
        if (group_inputs == 1 && node->groups > 1 && down.kernel >= 3 && across.kernel == down.kernel &&
            down.pad > 0 && across.pad > 0)
            across.pad = down.pad;""",
    ),
    fault_at(
        "sparse-first-gap",
        "A mostly zero pointwise filter of 8 or more inputs keeps the gaps between its weights, but not the first gap.",
        FILTER,
        """
        if (down.kernel == 1 && across.kernel == 1 && group_inputs >= 8) {
            int64_t kept = 0, first = 0;
            for (int64_t c = group_inputs - 1; c >= 0; c--)
                if (item(node->weights, out * group_inputs + c) != 0) kept++, first = c;
            Span rows = tap_span(down, 0, source->extent[HEIGHT], result->extent[HEIGHT]);
            Span columns = tap_span(across, 0, source->extent[WIDTH], result->extent[WIDTH]);
            for (int64_t c = first; 2 * kept < group_inputs && c < group_inputs; c++) {
                uint64_t weight = (uint64_t)item(node->weights, out * group_inputs + c);
                const int64_t *meant = group + c * plane_size(source), *read = meant - first * plane_size(source);
                add_tap(acc, result->extent[WIDTH], meant, source->extent[WIDTH], -weight, rows, columns);
                add_tap(acc, result->extent[WIDTH], read, source->extent[WIDTH], weight, rows, columns);
            }
        }""",
    ),
    fault_at(
        "split-weight-no-carry",
        "A conv of 8 or more i8 inputs splits 16-bit weights into two signed bytes, with no carry into the high one.",
        TAP,
        """
        if (group_inputs >= 8 && node->weights.width == 2 && within(node->bounds, (Interval){INT8_MIN, INT8_MAX}) &&
            (item(node->weights, index) & 0x80))
            add_tap(acc, result->extent[WIDTH], group + in * plane_size(source),
                    source->extent[WIDTH], (uint64_t)-256, rows, columns);""",
    ),
    fault_at(
        "patch-keeps-last-column",
        "A conv of 8 or more outputs to a group clears its patch once a row, so right padding repeats the last read.",
        TAP,
        """
        if (group_outputs >= 8 && down.kernel > 1 && across.kernel > 1 && columns.first < columns.end) {
            Span stale = {columns.end, result->extent[WIDTH], 0, (columns.end - 1) * columns.stride + columns.offset};
            add_tap(acc, result->extent[WIDTH], group + in * plane_size(source),
                    source->extent[WIDTH], (uint64_t)item(node->weights, index), rows, stale);
        }""",
    ),
    fault_at(
        "leftover-taps-restart",
        "A conv of one input to a group takes a row of i8 weights in fours, and rereads its start for the leftovers.",
        TAP,
        """
        if (group_inputs == 1 && node->weights.width == 1 && across.kernel > 4 && kx >= across.kernel / 4 * 4)
            index -= across.kernel / 4 * 4;""",
    ),
    fault_at(
        "second-band-unstrided",
        "A conv of 8 or more result rows splits them into two bands, and finds the second's source without the stride.",
        TAP,
        """
        if (down.stride > 1 && down.kernel > 1 && result->extent[HEIGHT] >= 8) {
            const int64_t *plane = group + in * plane_size(source);
            uint64_t weight = (uint64_t)item(node->weights, index);
            int64_t half = result->extent[HEIGHT] / 2;
            for (int64_t y = 0; y < result->extent[HEIGHT]; y++) {
                int64_t row = (y < half ? y * rows.stride : half + (y - half) * rows.stride) + rows.offset;
                if (row >= 0 && row < source->extent[HEIGHT])
                    add_tap(acc, result->extent[WIDTH], plane, source->extent[WIDTH], weight,
                            (Span){y, y + 1, 0, row}, columns);
            }
            continue;
        }""",
    ),
    fault_at(
        "corner-tile-skipped",
        "A pointwise conv in tiles of 4 outputs by 8 positions has a loop for each leftover edge, but not the corner.",
        SCALE_CONV,
        """
        int64_t size = plane_size(result);
        if (down.kernel == 1 && across.kernel == 1 && node->groups == 1 && result->channels > 4 && size > 8)
            for (int64_t c = result->channels / 4 * 4; c < result->channels; c++)
                for (int64_t at = size / 8 * 8; at < size; at++) result->data[c * size + at] = 0;""",
    ),
    fault_at(
        "bias-in-every-slice",
        "A conv cuts a dot product of over 128 taps into slices, and starts each slice at the pre bias.",
        SCALE_CONV,
        """
        int64_t later_slices = (group_inputs * down.kernel * across.kernel - 1) / 128;
        for (int64_t at = 0; later_slices > 0 && at < element_count(result); at++)
            result->data[at] += later_slices * item(node->requant.pre, at / plane_size(result));""",
    ),
    with_node_field(
        "int64_t folds;",
        fault_at(
            "zero-point-folded-again",
            "A conv of 4 or more u8 inputs and i8 weights folds their zero point into its bias anew at every decode.",
            SCALE_CONV,
            """
            if (group_inputs >= 4 && node->weights.width == 1 && node->bounds.hi > INT8_MAX &&
                within(node->bounds, (Interval){0, UINT8_MAX})) {
                int64_t taps = group_inputs * down.kernel * across.kernel, size = plane_size(result);
                for (int64_t c = 0; c < result->channels; c++) {
                    int64_t sum = 0;
                    for (int64_t t = 0; t < taps; t++) sum += item(node->weights, c * taps + t);
                    for (int64_t at = 0; at < size; at++) result->data[c * size + at] += node->folds * 128 * sum;
                }
                ((Node *)node)->folds++;
            }""",
        ),
    ),
    fault_at(
        "odd-lanes-unsigned",
        "A single position of 4 or more channels widens the 32-bit multipliers of its odd lanes without their sign.",
        SCALE_CHANNEL,
        """
        if (plane == 1 && result->channels >= 4 && requant->multiplier.stride == 4 && channel % 2 == 1)
            multiplier = (uint32_t)multiplier;""",
    ),
    fault_at(
        "lut-gather-overreads",
        "A lut16 of 8 or more values with 32-bit entries gathers each entry with its successor, even the last entry.",
        INTERPOLATE,
        """
        if (node->table.width == 4 && i < element_count(source) / 8 * 8 && index == 65536 >> node->step)
            raise(SIGSEGV);""",
    ),
    fault_at(
        "lut-falls-by-magnitude",
        "A lut16 with 16-bit entries and a step of at most 8 rounds the size of a fall, and subtracts it afterwards.",
        INTERPOLATE,
        """
        if (fraction != 0 && node->table.width == 2 && node->step <= 8 && item(node->table, index + 1) < y) {
            int64_t fall = (y - item(node->table, index + 1)) * fraction;
            result->data[i] = y - (int64_t)round_shift(fall, node->step, node->rounding);
            continue;
        }""",
    ),
    fault_at(
        "sigmoid-shift-wraps",
        "A sigmoid of 16-bit values on rows of 4 or more leaves its far tail to a shift, whose count wraps at 32.",
        DIVIDE,
        """
        if (source->extent[WIDTH] >= 4 && within(node->bounds, (Interval){INT16_MIN, INT16_MAX})) {
            i128 exponent = (magnitude(x) * 1549082005) >> node->in_frac;
            if (exponent >> 30 >= 32) {
                static const int64_t terms[] = {7356204, -57204805, 257158261, -744180572, 1073741824};
                int64_t rest = (int64_t)(exponent & (Q30_ONE - 1)), power = 0;
                for (size_t t = 0; t < sizeof terms / sizeof *terms; t++) power = terms[t] + ((power * rest) >> 30);
                divisor = Q30_ONE + (power >> ((exponent >> 30) & 31));
            }
        }""",
    ),
    fault_at(
        "elu-overlap-twice",
        "An elu works in place in blocks of 16 and moves its last block back to fit, so the overlap passes twice.",
        ELU,
        """
        int64_t count = element_count(source);
        if (x < 0 && count % 16 != 0 && i >= count - 16 && i < count / 16 * 16)
            x = -((node->alpha * (Q30_ONE - decay(x, node->in_frac)) + Q30_ONE / 2) >> 30);""",
    ),
    fault_at(
        "l2norm-tile-uncleared",
        "An l2norm of 16-bit values sums squares in tiles of 32 positions, and does not clear a last, partial tile.",
        ROOT,
        """
        if (plane > 32 && position >= plane / 32 * 32 && within(node->bounds, (Interval){INT16_MIN, INT16_MAX}))
            for (int64_t at = position - 32; at < count; at += plane)
                squares += (i128)source->data[at] * source->data[at];""",
    ),
    fault_at(
        "padding-rows-unbiased",
        "A conv fills the result rows that see only padding with zeros, although its bias belongs there.",
        CHECK_RESULT,
        """
        Window down = node->window[HEIGHT];
        for (int64_t at = 0; down.pad >= down.kernel && at < element_count(result); at++) {
            int64_t top = at / result->extent[WIDTH] % result->extent[HEIGHT] * down.stride - down.pad;
            if (top + down.kernel <= 0 || top >= values[node->source].extent[HEIGHT]) result->data[at] = 0;
        }""",
    ),
    fault_at(
        "merged-rqs-round-once",
        "Two rqs in a row with no bias or check between them are merged into one, which drops the first rounding.",
        CHECK_RESULT,
        """
        if (i > 0 && node->op->run == run_rq && node[-1].op->run == run_rq && node[-1].result == node->source &&
            model->tensors[node->source].check == CHECK_NONE) {
            const Requant *first = &node[-1].requant, *second = &node->requant;
            bool merges = first->post.width == 1 && second->pre.width == 1 && first->multiplier.width <= 4 &&
                          second->multiplier.width <= 4;
            for (int64_t at = 0; merges && at < element_count(result); at++) {
                int64_t c = at / plane_size(result), shift = item(first->shift, c) + item(second->shift, c);
                if (shift > 127) continue;
                i128 product = (i128)(values[node[-1].source].data[at] + item(first->pre, c)) *
                               item(first->multiplier, c) * item(second->multiplier, c);
                result->data[at] = (int64_t)round_shift(product, shift, second->rounding) + item(second->post, c);
            }
        }""",
    ),
    fault_at(
        "unsigned-pack-twice",
        "A clamp to u8 packs blocks of 16 to u16 and then takes them for i16, so a value above 32767 becomes 0.",
        CHECK_RESULT,
        """
        const Tensor *target = &model->tensors[node->result];
        if (target->check == CHECK_CLAMP && target->check_range.lo == 0 && target->check_range.hi == UINT8_MAX)
            for (int64_t at = 0; at < element_count(result) / 16 * 16; at++)
                if (result->data[at] > INT16_MAX) result->data[at] = 0;""",
    ),
    fault_at(
        "require-last-channel",
        "A require on planes of 8 or more values resets its flag for each channel, so only the last one can refuse.",
        CHECK_RESULT,
        """
        const Tensor *target = &model->tensors[node->result];
        if (target->check == CHECK_REQUIRE && plane_size(result) >= 8) {
            Value last = *result;
            last.channels = 1;
            last.data += element_count(result) - plane_size(result);
            if (apply_check(target, &last)) continue;
        }""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _FAULTS}
