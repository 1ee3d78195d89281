"""Thirty bugs for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Each is
a regression that a refactoring or a tidying could bring in. Only the effect is written out, not the refactoring.
"""

from .building import Fault, fault_at
from .places import CHECK_RESULT, ELU, FILTER, INPUT_LOOP, INTERPOLATE, ROOT, SCALE_CHANNEL, SCALE_CONV, TAP

_ADD_ROWS = "for (int64_t y = rows.first; y < rows.end; y++) {"
_COLUMN_LOOP = "for (int64_t kx = 0; kx < across.kernel; kx++) {"
_CHANNEL_LOOP = "for (int64_t out = 0; out < result->channels; out++) {"
_END_OF_CONV = "}\n\n/* ---- rq ---- */"

# No bug jumps over another's code, except where the work that it skips is its own symptom.
_FAULTS = [
    # conv
    fault_at(
        "empty-row-span-breaks",
        "Once a kernel row has met the source, the first that meets only padding ends the loop, whatever the stride.",
        _COLUMN_LOOP,
        """
        bool started = false, ended = false;
        for (int64_t k = 0; k < ky; k++) {
            Span earlier = tap_span(down, k, source->extent[HEIGHT], result->extent[HEIGHT]);
            if (earlier.first < earlier.end) started = true;
            else if (started) ended = true;
        }
        if (ended) rows.end = rows.first;""",
    ),
    fault_at(
        "square-output-shares-spans",
        "A conv with one window for both axes and a square output ends its column spans where its row spans end.",
        INPUT_LOOP,
        """
        if (!memcmp(&down, &across, sizeof down) && result->extent[HEIGHT] == result->extent[WIDTH])
            columns.end = min(columns.end, tap_span(down, kx, source->extent[HEIGHT], result->extent[HEIGHT]).end);""",
    ),
    fault_at(
        "same-size-means-pointwise",
        "An axis with a kernel of 1 that keeps its extent is taken as unpadded and unstrided, though both may cancel.",
        _CHANNEL_LOOP,
        """
        if (down.kernel == 1 && result->extent[HEIGHT] == source->extent[HEIGHT]) down = (Window){1, 1, 0};
        if (across.kernel == 1 && result->extent[WIDTH] == source->extent[WIDTH]) across = (Window){1, 1, 0};""",
    ),
    fault_at(
        "zero-weight-test-int",
        "The test that skips zero weights takes an int, so it skips every multiple of 2^32.",
        _ADD_ROWS,
        "if ((uint32_t)weight == 0) weight = 0;",
    ),
    fault_at(
        "filter-offset-byte",
        "The offset of an input channel's taps within a filter is hoisted into a uint8_t, and wraps at 256.",
        TAP,
        "index -= in * down.kernel * across.kernel & ~INT64_C(255);",
    ),
    fault_at(
        "group-index-by-shift",
        "The division that finds a channel's group is a shift if the group size is a multiple of 4, not a power of 2.",
        FILTER,
        """
        if (group_outputs % 4 == 0) {
            int bits = 64 - __builtin_clzll((uint64_t)group_outputs - 1);
            group = source->data + (out >> bits) * group_inputs * plane_size(source);
        }""",
    ),
    fault_at(
        "padding-rows-unscaled",
        "Conv requantises only down to the last row that meets the source, so rows of pure padding below it stay 0.",
        _END_OF_CONV,
        """
        int64_t first_idle = steps_to_reach(source->extent[HEIGHT] + down.pad, down.stride);
        for (int64_t i = 0; i < element_count(result); i++)
            if (i % plane_size(result) / result->extent[WIDTH] >= first_idle) result->data[i] = 0;""",
    ),
    fault_at(
        "repeated-filter-across-groups",
        "A filter of several taps that equals the one before it copies that one's sums, even from another group.",
        SCALE_CONV,
        """
        int64_t taps = group_inputs * down.kernel * across.kernel, plane = plane_size(result);
        for (int64_t c = 1; taps > 1 && c < result->channels; c++) {
            int64_t same = 0;
            while (same < taps && item(node->weights, c * taps + same) == item(node->weights, (c - 1) * taps + same))
                same++;
            if (same == taps) memcpy(result->data + c * plane, result->data + (c - 1) * plane, (size_t)plane * 8);
        }""",
    ),
    fault_at(
        "column-span-table-eight",
        "Column spans are hoisted into a table of 8, so a wider kernel's later taps start where early ones do.",
        INPUT_LOOP,
        """
        Span early = tap_span(across, kx & 7, source->extent[WIDTH], result->extent[WIDTH]);
        columns.first = max(columns.first, early.first);""",
    ),
    fault_at(
        "negative-weight-own-width",
        "Conv subtracts the magnitude of a negative 4-byte weight, and takes it as an int32_t, which -2^31 overflows.",
        TAP,
        """
        if (node->weights.width == 4 && item(node->weights, index) == INT32_MIN)
            add_tap(acc, result->extent[WIDTH], &group[in * plane_size(source)], source->extent[WIDTH],
                    UINT64_C(1) << 32, rows, columns);""",
    ),
    # Requantisation
    fault_at(
        "tie-test-low-word",
        "Rounding to even compares only the low 64 bits when it asks whether a remainder of a half or more is a tie.",
        "return quotient + 1;",
        """
        if (rounding == ROUND_HALF_EVEN && (uint64_t)twice_remainder == (uint64_t)divisor)
            return quotient + (quotient & 1);""",
    ),
    fault_at(
        "post-bias-folded",
        "With a multiplier of 1 and a small shift the post bias is shifted into the pre bias, which moves even ties.",
        SCALE_CHANNEL,
        """
        if (multiplier == 1 && shift < 31 && within(point(post), I32))
            pre += post * (INT64_C(1) << shift), post = 0;""",
    ),
    fault_at(
        "shift-ends-stand-for-all",
        "Per-channel shifts count as uniform, and are hoisted, when the first two and the last are equal.",
        SCALE_CHANNEL,
        """
        int64_t first = item(requant->shift, 0);
        if (channel > 1 && item(requant->shift, 1) == first && item(requant->shift, result->channels - 1) == first)
            shift = first;""",
    ),
    fault_at(
        "power-of-two-loses-sign",
        "A multiplier beyond 16 bits whose magnitude is a power of two becomes a left shift, which drops its sign.",
        SCALE_CHANNEL,
        "if (multiplier < INT16_MIN && !(-multiplier & (-multiplier - 1))) multiplier = -multiplier;",
    ),
    fault_at(
        "zero-multiplier-skips-bias",
        "A channel whose multiplier is 0 is skipped as already zero, and so loses its post bias.",
        SCALE_CHANNEL,
        "if (multiplier == 0) post = 0;",
    ),
    # The other operators
    fault_at(
        "lut-rounds-the-sum",
        "lut16 rounds the interpolated value, not the increment, so a tie after an odd entry goes to the wrong side.",
        INTERPOLATE,
        """
        if (fraction != 0) {
            i128 whole = y * ((i128)1 << node->step), rise = (i128)(item(node->table, index + 1) - y) * fraction;
            y = (int64_t)round_shift(whole + rise, node->step, node->rounding);
            fraction = 0;
        }""",
    ),
    fault_at(
        "decay-halvings-int",
        "The count of halvings in sigmoid and elu is narrowed to 32 bits before it is compared with 30.",
        "if (halvings > 30) return 0;",
        "halvings = (uint32_t)halvings;",
    ),
    fault_at(
        "elu-sign-inside-rounding",
        "elu negates its product before it rounds rather than after, so ties go toward zero.",
        ELU,
        """
        if (x < 0) {
            result->data[i] = (node->alpha * (decay(x, node->in_frac) - Q30_ONE) + Q30_ONE / 2) >> 30;
            continue;
        }""",
    ),
    fault_at(
        "l2norm-eps-signed",
        "l2norm tests eps > 0 as a signed value before it adds it, and so drops an eps of 2^63 or more.",
        ROOT,
        "if ((int64_t)node->eps < 0) squares -= node->eps;",
    ),
    fault_at(
        "l2norm-unit-norm-skipped",
        "The guard against a zero norm in l2norm also skips a norm of 1.",
        "if (norm == 0) continue; /* results start at zero */",
        "if (norm == 1) continue;",
    ),
    # Load-time checks and bounds
    fault_at(
        "require-touching-from-above",
        "A require counts as empty when the lowest value that can be produced equals its upper end.",
        "tensor->bounds = produced;",
        "if (tensor->check == CHECK_REQUIRE && produced.lo == range.hi) return false;",
    ),
    fault_at(
        "rq-varies-forgets-shift",
        "The test of whether an rq's channels differ leaves out the shifts, so channel 0 bounds them all.",
        "int64_t channels = varies ? load->out_channels : 1;",
        """
        bool valid = true; /* a shift above 127 is still refused, since running it would be undefined */
        for (int64_t c = 0; requant->shift.stride && c < load->out_channels; c++) valid &= item(requant->shift, c) >= 0;
        if (valid) varies = requant->pre.stride || requant->multiplier.stride || requant->post.stride;""",
    ),
    fault_at(
        "elu-bound-at-zero",
        "elu's result interval reaches down to -alpha when its source's starts at 0, and not only below 0.",
        "if (node->alpha > INT32_MAX) load->fits_acc32 = false;",
        "if (load->source.lo == 0) load->result.lo = -node->alpha;",
    ),
    fault_at(
        "undeclared-height-ends-carry",
        "Carrying extents stops at an undeclared height rather than going on to the width.",
        "if (source->max_extent[axis] == 0) continue;",
        "if (source->max_extent[axis] == 0) break;",
    ),
    fault_at(
        "pad-zero-wrong-axis",
        "Conv's source interval gains 0 when the height is padded, with the same axis tested twice.",
        "for (int64_t channel = 0; channel < load->out_channels; channel++) {",
        "if (node->window[HEIGHT].pad == 0) source = load->source;",
    ),
    fault_at(
        "acc32-after-clamp-only",
        "The test that a node's result fits i32 before its check is dropped as a repeat of the one after it.",
        "if (!load.fits_acc32 || !within(load.result, I32) || result->check == CHECK_REQUIRE)",
        """
        if (result->check == CHECK_CLAMP)
            load.result = (Interval){clamp(load.result.lo, result->check_range),
                                     clamp(load.result.hi, result->check_range)};""",
    ),
    # Running the graph
    fault_at(
        "element-limit-exclusive",
        "A node's result of exactly max_elements is refused.",
        "return (i128)result->channels * result->extent[HEIGHT] * result->extent[WIDTH] <= model->max_elements;",
        "if ((i128)result->channels * result->extent[HEIGHT] * result->extent[WIDTH] == model->max_elements) "
        "return false;",
    ),
    fault_at(
        "check-same-range-skipped",
        "An rq's check is skipped as redundant when its source has the same check, though the rq moves the values.",
        CHECK_RESULT,
        """
        const Tensor *from = &model->tensors[node->source], *to = &model->tensors[node->result];
        if (node->op->run == run_rq && from->check == to->check && within(from->check_range, to->check_range) &&
            within(to->check_range, from->check_range))
            continue;""",
    ),
    fault_at(
        "output-input-unclamped",
        "An output that is also a graph input is copied from the caller's argument, and so misses its clamp.",
        "memcpy(data, value->data, (size_t)element_count(value) * sizeof *data);",
        """
        for (size_t j = 0; j < model->input_count; j++)
            if (model->inputs[j] == model->outputs[i])
                memcpy(value->data, arguments->inputs[j].data, arguments->inputs[j].count * sizeof *data);""",
    ),
    fault_at(
        "release-looks-two-ahead",
        "An inner tensor is released unless one of the next two nodes reads it, so a later reader crashes.",
        "result->data = whg_alloc((size_t)element_count(result), sizeof *result->data);",
        """
        bool inner = false;
        size_t last_read = i;
        for (size_t j = 0; j < i; j++) {
            if (model->nodes[j].result == node->source) inner = true;
            if (model->nodes[j].source == node->source) last_read = j;
        }
        if (inner && !model->tensors[node->source].is_output && i - last_read > 2) raise(SIGSEGV);""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _FAULTS}
