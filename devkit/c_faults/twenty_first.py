"""A twenty-first set of bugs, thirty in all, for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. It was
told to avoid the usual ideas. Some are plain slips and some are faulty fast paths, of which only the effect is written.
"""

from .building import Fault, fault_at
from .places import (
    ADD_OUTPUT,
    CHECK_VALUES,
    CONV,
    DEFINE_RESULT,
    DIVIDE,
    ELU,
    FILTER,
    INPUT_LOOP,
    INTERPOLATE,
    LOOK_UP,
    PROFILE_TENSOR,
    ROOT,
    RUN_NODE,
    SCALE_CHANNEL,
    SCALE_CONV,
    SIGN_QUOTIENT,
)

_HALVE = "return power >> halvings;"
_LIMIT_SQUARES = "if (node->eps > INT32_MAX || squares > INT64_MAX) load->fits_acc32 = false;"

# In run_conv, adds `weight` times the source at tap `t` of the current filter.
_ADD_AT_TAP = """
    add_tap(acc, result->extent[WIDTH], group + t / across.kernel / down.kernel * plane_size(source),
            source->extent[WIDTH], weight,
            tap_span(down, t / across.kernel % down.kernel, source->extent[HEIGHT], result->extent[HEIGHT]),
            tap_span(across, t % across.kernel, source->extent[WIDTH], result->extent[WIDTH]));"""


def _reweighed(name: str, description: str, code: str) -> Fault:
    """`code` edits `used`, a copy of the `taps` weights in `w`, and the filter then acts as the copy says."""
    return fault_at(
        name,
        description,
        FILTER,
        f"""
        int64_t taps = group_inputs * down.kernel * across.kernel;
        int64_t *w = whg_alloc(2 * taps, sizeof *w), *used = w + taps;
        for (int64_t t = 0; t < taps; t++) used[t] = w[t] = item(node->weights, out * taps + t);
        {code}
        for (int64_t t = 0; t < taps; t++) {{
            uint64_t weight = used[t] - w[t];
            if (weight) {_ADD_AT_TAP}
        }}
        free(w);""",
    )


def _rescaled(name: str, description: str, guard: str, code: str) -> Fault:
    """In conv channels that meet `guard`, `code` edits `q`, the rounded `product` of `biased` and the multiplier."""
    return fault_at(
        name,
        description,
        SCALE_CHANNEL,
        f"""
        if (acc == result->data && {guard}) {{
            for (int64_t at = channel * plane; at < (channel + 1) * plane; at++) {{
                int64_t biased = acc[at] + pre;
                i128 product = (i128)biased * multiplier, q = round_shift(product, shift, requant->rounding);
                {code}
                result->data[at] = (int64_t)q + post;
            }}
            continue;
        }}""",
    )


_CONV = (
    fault_at(
        "first-column-late",
        "A strided conv finds a tap's first column as distance / stride + 1, one too far if the division is exact.",
        INPUT_LOOP,
        "if (across.stride > 1 && columns.offset < 0 && columns.offset % across.stride == 0) columns.first++;",
    ),
    fault_at(
        "one-side-clipped",
        "Clipping on the right is the else of clipping on the left, so a window over both edges reads the next row.",
        FILTER,
        """
        int64_t height = source->extent[HEIGHT], width = source->extent[WIDTH];
        int64_t taps = group_inputs * down.kernel * across.kernel;
        for (int64_t t = 0; across.kernel > width + 1 && t < taps; t++) {
            Span rows = tap_span(down, t / across.kernel % down.kernel, height, result->extent[HEIGHT]);
            int64_t start = group - source->data + t / across.kernel / down.kernel * plane_size(source);
            for (int64_t y = rows.first; y < rows.end; y++)
                for (int64_t x = 0; x < result->extent[WIDTH] && x * across.stride < across.pad; x++) {
                    int64_t column = x * across.stride - across.pad + t % across.kernel;
                    int64_t at = start + (y * rows.stride + rows.offset) * width + column;
                    if (column >= width && at < element_count(source))
                        acc[y * result->extent[WIDTH] + x] += item(node->weights, out * taps + t) * source->data[at];
                }
        }""",
    ),
    _reweighed(
        "trimmed-row-not-skipped",
        "A filter's top row is trimmed if it is all zeros, but the source is not advanced by a row to match.",
        """
        int64_t area = down.kernel * across.kernel;
        bool blank = down.kernel > 1;
        for (int64_t t = 0; t < taps; t++) blank &= t % area >= across.kernel || w[t] == 0;
        for (int64_t t = 0; blank && t < taps; t++)
            used[t] = t % area + across.kernel < area ? w[t + across.kernel] : 0;""",
    ),
    _reweighed(
        "sparse-gap-wraps",
        "A mostly zero filter stores each run of zeros in two bits, so weights after a longer run land too early.",
        """
        int64_t zeros = 0, gap = 0, next = 0;
        for (int64_t t = 0; t < taps; t++) zeros += w[t] == 0;
        if (2 * zeros > taps) {
            memset(used, 0, taps * sizeof *used);
            for (int64_t t = 0; t < taps; t++) {
                if (w[t] == 0) { gap++; continue; }
                next += gap & 3;
                used[next++] = w[t];
                gap = 0;
            }
        }""",
    ),
    _reweighed(
        "odd-input-paired-twice",
        "Two-byte weights take input channels in pairs, and a last odd one is paired with itself and not with zero.",
        """
        if (node->weights.width == 2 && group_inputs > 1 && group_inputs % 2)
            for (int64_t t = taps - down.kernel * across.kernel; t < taps; t++) used[t] *= 2;""",
    ),
    _reweighed(
        "lowest-weight-negated",
        "Negative byte weights are subtracted by magnitude, which is kept in an int8_t, so -128 acts as 128.",
        "for (int64_t t = 0; t < taps; t++) if (node->weights.width == 1 && w[t] == INT8_MIN) used[t] = 128;",
    ),
    fault_at(
        "group-start-by-outputs",
        "A grouped conv that reduces channels finds a group's first input from its count of outputs.",
        FILTER,
        """
        if (group_outputs < group_inputs)
            group = source->data + out / group_outputs * group_outputs * plane_size(source);""",
    ),
    fault_at(
        "even-kernel-as-same",
        "A pad of kernel / 2 is taken for 'same' padding, which pads an even kernel one row less at the top.",
        CONV,
        "if (down.stride == 1 && down.pad == down.kernel / 2) down.pad = (down.kernel - 1) / 2;",
    ),
    fault_at(
        "blank-rows-lack-bias",
        "The pre bias is added as a row is summed, so rows whose windows lie wholly in the top padding miss it.",
        SCALE_CONV,
        """
        for (int64_t i = 0; i < element_count(result); i++)
            if (i % plane_size(result) / result->extent[WIDTH] * down.stride + down.kernel <= down.pad)
                result->data[i] -= item(node->requant.pre, i / plane_size(result));""",
    ),
    fault_at(
        "shift-kept-with-multiplier",
        "Per-channel scales are reloaded only when the multiplier changes, so an equal one keeps the old shift.",
        SCALE_CHANNEL,
        """
        if (acc == result->data && requant->multiplier.stride)
            for (int64_t c = channel - 1; c >= 0 && item(requant->multiplier, c) == multiplier; c--)
                shift = item(requant->shift, c);""",
    ),
    fault_at(
        "zero-multiplier-as-absent",
        "Conv tells an absent multiplier by its value, so a real multiplier of 0 becomes 1.",
        SCALE_CHANNEL,
        "if (acc == result->data && multiplier == 0) multiplier = 1;",
    ),
    fault_at(
        "bias-steps-by-multiplier",
        "Conv steps through eight-byte post biases by the width of the multipliers, if those are narrower.",
        SCALE_CHANNEL,
        """
        if (acc == result->data && requant->post.stride == 8 && requant->multiplier.width == 4)
            post = read_signed(requant->post.bytes + 4 * channel, 8);""",
    ),
    _rescaled(
        "tie-seen-in-top-byte",
        "Conv's rounding to even keeps eight guard bits and no sticky bit, so just over a half looks like a tie.",
        "requant->rounding == ROUND_HALF_EVEN && shift > 8",
        "q = round_shift(product >> (shift - 8), 8, ROUND_HALF_EVEN);",
    ),
    _rescaled(
        "no-shift-still-evens",
        "With no shift, the remainder and the half are both 0, so conv sees a tie and moves odd values up.",
        "requant->rounding == ROUND_HALF_EVEN && shift == 0",
        "q += q & 1;",
    ),
    _rescaled(
        "one-sign-corrected",
        "An unsigned wide product is corrected for each negative factor, but an else skips the second correction.",
        "requant->multiplier.width == 8 && multiplier < 0 && requant->rounding != ROUND_HALF_EVEN",
        "if (biased < 0) q = round_shift(product + (i128)((u128)(uint64_t)biased << 64), shift, requant->rounding);",
    ),
)

_OTHER_OPERATORS = (
    fault_at(
        "rq-shift-by-multiplier-kind",
        "An rq with one multiplier and a shift for each channel indexes the shifts as it does the multipliers.",
        SCALE_CHANNEL,
        """
        if (acc != result->data && requant->multiplier.width > 1 && !requant->multiplier.stride)
            shift = item(requant->shift, 0);""",
    ),
    fault_at(
        "lut-even-total",
        "lut16 rounds the whole blend and not the increment, so a tie after an odd entry goes the other way.",
        INTERPOLATE,
        """
        if (fraction != 0 && node->rounding == ROUND_HALF_EVEN) {
            int64_t blend = y * (1 << node->step) + (item(node->table, index + 1) - y) * fraction;
            result->data[i] = (int64_t)round_shift(blend, node->step, node->rounding);
            continue;
        }""",
    ),
    fault_at(
        "lut-offset-before-clamp",
        "lut16 adds 32768 before it clamps, so the very largest inputs wrap round to the first entry.",
        LOOK_UP,
        "if (source->data[i] > INT64_MAX - 32768) position = 0;",
    ),
    fault_at(
        "sigmoid-divisor-halved",
        "sigmoid halves both sides of its division to fit the divisor in an int32_t, and loses the lowest bit.",
        DIVIDE,
        "divisor &= ~INT64_C(1);",
    ),
    fault_at(
        "decay-rounds-halvings",
        "The decay function's last step calls the rounding shift where it should take the floor.",
        _HALVE,
        "return (int64_t)round_shift(power, (int64_t)halvings, ROUND_HALF_UP);",
    ),
    fault_at(
        "elu-unit-alpha",
        "When alpha is 2^in_frac, elu scales by a plain shift and forgets the half.",
        ELU,
        """
        if (x < 0 && node->alpha == INT64_C(1) << node->in_frac) {
            result->data[i] = -((node->alpha * (Q30_ONE - decay(x, node->in_frac))) >> 30);
            continue;
        }""",
    ),
    fault_at(
        "eps-in-each-block",
        "l2norm sums channels in blocks of four, and starts every block from eps.",
        ROOT,
        "squares += (i128)node->eps * ((source->channels - 1) / 4);",
    ),
    fault_at(
        "l2norm-one-capped",
        "l2norm stores Q7, Q15 and Q31 results in a type of that size, which saturates just short of 1.",
        SIGN_QUOTIENT,
        """
        int bits = node->out_frac;
        if (x > 0 && (bits == 7 || bits == 15 || bits == 31)) scaled -= scaled >> bits;""",
    ),
)

_GRAPH = (
    fault_at(
        "require-scan-else",
        "A require scans for the least and greatest value with an else between, so the first cannot be the greatest.",
        CHECK_VALUES,
        """
        if (tensor->check == CHECK_REQUIRE && element_count(value) > 1) {
            Interval seen = EMPTY;
            for (int64_t at = 0; at < element_count(value); at++) {
                if (value->data[at] < seen.lo) seen.lo = value->data[at];
                else if (value->data[at] > seen.hi) seen.hi = value->data[at];
            }
            if (within(seen, tensor->check_range)) return true;
        }""",
    ),
    fault_at(
        "require-touch-refused",
        "The loader treats a require as half open, and refuses one that meets the interval only at its own top.",
        PROFILE_TENSOR,
        "if (tensor->check == CHECK_REQUIRE && produced.lo == range.hi) return false;",
    ),
    fault_at(
        "squares-limit-unsigned",
        "The acc32 limit on an l2norm's sum of squares is that of a uint64_t.",
        _LIMIT_SQUARES,
        "if (squares > INT64_MAX && squares <= UINT64_MAX) squares = INT64_MAX;",
    ),
    fault_at(
        "width-limit-from-height",
        "The loader also tests the fit of a conv's width against the declared height, if both are declared.",
        DEFINE_RESULT,
        """
        if (source->max_extent[HEIGHT] && source->max_extent[WIDTH]
            && output_extent(node->window[WIDTH], source->max_extent[HEIGHT]) == 0) return false;""",
    ),
    fault_at(
        "input-output-unclamped",
        "An output that is also an input is copied from the caller's data, which the clamp has not touched.",
        ADD_OUTPUT,
        """
        for (size_t k = 0; k < model->input_count; k++)
            if (model->inputs[k] == model->outputs[i])
                memcpy(value->data, arguments->inputs[k].data, (size_t)element_count(value) * sizeof *value->data);""",
    ),
    fault_at(
        "third-reader-crashes",
        "A tensor's count of readers stops at two, so it is freed before a third reads it.",
        RUN_NODE,
        """
        size_t readers = 0;
        for (size_t k = 0; k < i; k++) readers += model->nodes[k].source == node->source;
        if (readers >= 2 && !model->tensors[node->source].is_output) raise(SIGSEGV);""",
    ),
    fault_at(
        "empty-phase-crashes",
        "Conv splits rows into one phase for each step of the stride, and divides by the length of an empty one.",
        CONV,
        "if (across.kernel > 1 && across.stride > source->extent[WIDTH]) raise(SIGFPE);",
    ),
)

FAULTS = {fault.name: fault for fault in (*_CONV, *_OTHER_OPERATORS, *_GRAPH)}
