"""An eighth twenty bugs for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Most
are a fast path with a slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at, with_node_field
from .places import CHECK_RESULT, CONV, DEFINE_RESULT, DIVIDE, ELU, FILTER, INTERPOLATE, ROOT, SCALE_CHANNEL, TAP

_JOIN_CHANNEL = "load->result = hull(load->result, y);"
_COPY_OUTPUT = "memcpy(data, value->data, (size_t)element_count(value) * sizeof *data);"

# A bug that skips the plain code has its place to itself, so that none disables another.
_FAULTS = [
    fault_at(
        "winograd-halved-weights",
        "A 3x3 conv of 4 or more inputs pairs its columns by Winograd's F(2,3), and halves weight sums as integers.",
        TAP,
        """
        if (down.kernel == 3 && across.kernel == 3 && down.stride == 1 && across.stride == 1 && group_inputs >= 4 &&
            kx == 0 &&
            (item(node->weights, index) ^ item(node->weights, index + 1) ^ item(node->weights, index + 2)) & 1)
            for (int64_t y = rows.first; y < rows.end; y++)
                for (int64_t x = 0; x < (result->extent[WIDTH] & ~1); x++) {
                    int64_t column = (x ^ 1) + 1 - across.pad;
                    const int64_t *row = group + in * plane_size(source) + (y + rows.offset) * source->extent[WIDTH];
                    if (column >= 0 && column < source->extent[WIDTH])
                        acc[y * result->extent[WIDTH] + x] -= row[column];
                }""",
    ),
    fault_at(
        "deinterleave-odd-width",
        "A conv of stride 2 splits rows of 8 or more into even and odd columns, and drops the last of an odd width.",
        TAP,
        """
        if (across.stride == 2 && across.kernel > 1 && source->extent[WIDTH] >= 8)
            columns = tap_span(across, kx, source->extent[WIDTH] & ~1, result->extent[WIDTH]);""",
    ),
    fault_at(
        "zero-point-sum-16",
        "A conv recentres u8 values for a signed dot product, and keeps the weight sum that undoes it in 16 bits.",
        FILTER,
        """
        if (within(node->bounds, (Interval){0, 255}) && node->bounds.hi > 127 && node->weights.width <= 2) {
            int64_t taps = group_inputs * down.kernel * across.kernel, sum = 0;
            for (int64_t tap = 0; tap < taps; tap++) sum += item(node->weights, out * taps + tap);
            for (int64_t i = 0; i < plane_size(result); i++) acc[i] += 128 * ((int16_t)sum - sum);
        }""",
    ),
    fault_at(
        "sign-trick-minimum",
        "An i8 dot product of 16 or more inputs moves each value's sign onto its weight, where -128 stays negative.",
        TAP,
        """
        if (node->weights.width == 1 && within(node->bounds, (Interval){-128, 127}) && in < (group_inputs & ~15) &&
            item(node->weights, index) == -128)
            for (int64_t y = rows.first; y < rows.end; y++)
                for (int64_t x = columns.first; x < columns.end; x++) {
                    int64_t row = y * rows.stride + rows.offset, column = x * columns.stride + columns.offset;
                    int64_t value = group[in * plane_size(source) + row * source->extent[WIDTH] + column];
                    if (value < 0) acc[y * result->extent[WIDTH] + x] += 256 * value;
                }""",
    ),
    fault_at(
        "whole-rows-ignore-pad",
        "A kernel as wide as its input with one output column reads whole rows, even if padding has moved the window.",
        CONV,
        """
        if (across.kernel == source->extent[WIDTH] && result->extent[WIDTH] == 1) across.pad = 0;""",
    ),
    with_node_field(
        "int64_t table_width, table_plane;",
        fault_at(
            "offset-table-stale",
            "A conv rebuilds its table of row offsets only for a larger plane, not for a new width.",
            TAP,
            """
            if (down.kernel > 1 || across.kernel > 1 || down.stride > 1) {
                if (node->table_plane < plane_size(source)) {
                    ((Node *)node)->table_plane = plane_size(source);
                    ((Node *)node)->table_width = source->extent[WIDTH];
                }
                const int64_t *values = group + in * plane_size(source);
                for (int64_t y = rows.first; node->table_width != source->extent[WIDTH] && y < rows.end; y++)
                    for (int64_t x = columns.first; x < columns.end; x++) {
                        int64_t row = y * rows.stride + rows.offset, column = x * columns.stride + columns.offset;
                        int64_t stale = values[(row * node->table_width + column) % plane_size(source)];
                        int64_t error = stale - values[row * source->extent[WIDTH] + column];
                        acc[y * result->extent[WIDTH] + x] += item(node->weights, index) * error;
                    }
            }""",
        ),
    ),
    fault_at(
        "interior-width-wraps",
        "A conv counts the columns clear of both borders unsigned, which wraps for a kernel 2 wider than the input.",
        CONV,
        """
        if (across.stride == 1 && across.kernel > source->extent[WIDTH] + 1 && group_outputs >= 4) raise(SIGSEGV);""",
    ),
    fault_at(
        "multiplier-zeros-stripped",
        "An 8-byte multiplier is narrowed by moving its trailing zeros into the shift, which stops at 0.",
        SCALE_CHANNEL,
        """
        if (requant->multiplier.width == 8 && multiplier != 0 && !within(point(multiplier), I32)) {
            int zeros = __builtin_ctzll((uint64_t)multiplier);
            if (zeros > shift && within(point(multiplier >> zeros), I32)) multiplier >>= zeros, shift = 0;
        }""",
    ),
    fault_at(
        "high-product-sign",
        "A shift of 64 or more takes the unsigned high product, and corrects it for the value's sign alone.",
        SCALE_CHANNEL,
        """
        if (shift >= 64 && multiplier < 0 && plane >= 4) multiplier = (int64_t)((uint64_t)multiplier >> 1), shift--;""",
    ),
    fault_at(
        "shifts-compared-by-word",
        "Per-channel shifts count as uniform if each group of four bytes equals the first, whatever is in that group.",
        SCALE_CHANNEL,
        """
        if (requant->shift.stride && result->channels % 4 == 0 &&
            !memcmp(requant->shift.bytes, requant->shift.bytes + 4, (size_t)result->channels - 4))
            shift = item(requant->shift, 0);""",
    ),
    fault_at(
        "pre-bias-scaled-apart",
        "A pre bias with a power-of-two multiplier is scaled once and added afterwards, so the two parts round apart.",
        SCALE_CHANNEL,
        """
        if (requant->multiplier.width > 1 && multiplier > 1 && !(multiplier & (multiplier - 1)) && shift < 32) {
            post += (int64_t)round_shift((i128)pre * multiplier, shift, requant->rounding);
            pre = 0;
        }""",
    ),
    fault_at(
        "lut-slope-kept-at-knot",
        "lut16 reloads its slope when the segment changes, but a value on a knot moves the segment without a reload.",
        INTERPOLATE,
        """
        if (fraction != 0 && i > 0 && source->data[i - 1] + 32768 == index << node->step) {
            int64_t old = index;
            for (int64_t j = i - 2; j >= 0; j--) {
                int64_t earlier = (int64_t)clamp(source->data[j], (Interval){-32768, 32768}) + 32768;
                if (earlier & ((1 << node->step) - 1)) {
                    old = earlier >> node->step;
                    break;
                }
            }
            int64_t slope = item(node->table, old + 1) - item(node->table, old);
            y += (int64_t)round_shift(slope * fraction, node->step, node->rounding);
            fraction = 0;
        }""",
    ),
    fault_at(
        "sigmoid-cutoff-early",
        "sigmoid saturates from |x| = 8 on, which is exact up to 10 output bits but is used up to 16.",
        DIVIDE,
        """
        if (node->out_frac <= 16 && magnitude(x) >> node->in_frac >= 8) divisor = Q30_ONE;""",
    ),
    fault_at(
        "elu-sign-mask-low-half",
        "elu copies a block of four with no negative value, but reads each sign from bit 31.",
        ELU,
        """
        if ((i | 3) < element_count(source)) {
            const int64_t *block = source->data + (i & ~3);
            if ((int32_t)(block[0] | block[1] | block[2] | block[3]) >= 0) {
                result->data[i] = x;
                continue;
            }
        }""",
    ),
    fault_at(
        "l2norm-eps-first-tile",
        "l2norm sums squares in tiles of 16 positions, and starts each tile after the first from 0 rather than eps.",
        ROOT,
        """
        if (position >= 16) squares -= node->eps;""",
    ),
    fault_at(
        "l2norm-newton-zero",
        "l2norm of 4 or more channels takes its root by Newton's method, which divides by zero when the sum is 0.",
        ROOT,
        """
        if (source->channels >= 4 && squares == 0) raise(SIGFPE);""",
    ),
    fault_at(
        "bounds-hull-else",
        "At load, a channel that lowers the result's interval is not also tested for raising it.",
        _JOIN_CHANNEL,
        """
        if (channel > 0 && y.lo < load->result.lo && y.hi > load->result.hi) y.hi = load->result.hi;""",
    ),
    fault_at(
        "saturating-store-near-miss",
        "At load, a clamp on a conv or rq becomes an 8-bit or 16-bit saturating store if its upper end matches one.",
        DEFINE_RESULT,
        """
        Interval *range = &result->check_range;
        if (op <= 2 && result->check == CHECK_CLAMP && (range->hi == 127 || range->hi == 32767) && range->lo < 0)
            range->lo = -range->hi - 1;""",
    ),
    fault_at(
        "sibling-key-in-frac-only",
        "A sigmoid, elu or l2norm copies the result of an earlier one on the same source, comparing only in_frac.",
        CHECK_RESULT,
        """
        for (size_t j = 0; node->op >= &OPERATORS[3] && j < i; j++) {
            const Node *twin = &model->nodes[j];
            if (twin->op == node->op && twin->source == node->source && twin->in_frac == node->in_frac)
                memcpy(result->data, values[twin->result].data, (size_t)element_count(result) * sizeof *result->data);
        }""",
    ),
    fault_at(
        "output-left-channels-last",
        "A tensor that only pointwise convs read is stored channels-last, and stays so if it is an output too.",
        _COPY_OUTPUT,
        """
        int readers = 0, pointwise = 0;
        for (size_t j = 0; j < model->node_count; j++) {
            const Node *reader = &model->nodes[j];
            if (reader->source != model->outputs[i]) continue;
            readers++;
            pointwise += reader->groups == 1 && reader->window[HEIGHT].kernel == 1 && reader->window[WIDTH].kernel == 1;
        }
        if (readers > 0 && pointwise == readers && value->channels >= 4) {
            for (int64_t j = 0; j < element_count(value); j++)
                data[j] = value->data[j % value->channels * plane_size(value) + j / value->channels];
            continue;
        }""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _FAULTS}
