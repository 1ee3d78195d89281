"""A fifth twenty bugs for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the generator, the shrinker or the rest of the fuzzer. Most are a fast path with
a slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at
from .places import (
    CHECK_RESULT,
    CONV,
    DIVIDE,
    ELU,
    FILTER,
    INTERPOLATE,
    LOOK_UP,
    ROOT,
    RUN_NODE,
    SCALE_CHANNEL,
    SCALE_CONV,
    TAP,
)

_BOUND_CONV = "return bound_conv(node, (int64_t)taps, load);"
_BOUND_TAPS = "for (int64_t channel = 0; channel < load->out_channels; channel++) {"

# Bugs that share a place run in this order, so one that skips the plain code comes after those that only adjust it.
_FAULTS = [
    fault_at(
        "last-worker-negative",
        "A conv deals outputs to 4 workers on planes of 32 or more, rounding up, so the last count can be negative.",
        CONV,
        """
        if (node->groups == 1 && plane_size(result) >= 32 && result->channels > 4 &&
            3 * ((result->channels + 3) / 4) > result->channels)
            raise(SIGSEGV);""",
    ),
    fault_at(
        "group-index-by-shift",
        "A grouped conv finds an output's group by a shift if a group has an even count, not just a power of two.",
        FILTER,
        """
        if (node->groups > 1 && group_outputs % 2 == 0) {
            int64_t found = (int64_t)min(out >> __builtin_ctzll(group_outputs), node->groups - 1);
            group = source->data + found * group_inputs * plane_size(source);
        }""",
    ),
    fault_at(
        "ternary-mask-wraps",
        "A filter of weights from -1 to 1 is kept as two 32-bit masks, so a tap past the 32nd reads an earlier bit.",
        TAP,
        """
        int64_t taps = group_inputs * down.kernel * across.kernel;
        bool ternary = index - out * taps >= 32;
        for (int64_t t = 0; ternary && t < taps; t++) ternary = magnitude(item(node->weights, out * taps + t)) <= 1;
        if (ternary) index = out * taps + (index - out * taps) % 32;""",
    ),
    fault_at(
        "phases-ignore-pad",
        "An even kernel of stride 2 splits rows of 12 or more into even and odd columns, which an odd pad swaps.",
        TAP,
        """
        if (across.stride == 2 && across.kernel % 2 == 0 && across.pad % 2 == 1 && source->extent[WIDTH] >= 12)
            index += (kx ^ 1) - kx;""",
    ),
    fault_at(
        "cancelling-inputs-skipped",
        "A pointwise conv of 8 or more i8 inputs skips four zeros at a time, but tests their sum, which can cancel.",
        TAP,
        """
        if (down.kernel == 1 && across.kernel == 1 && group_inputs >= 8 && in < group_inputs / 4 * 4 &&
            within(node->bounds, (Interval){INT8_MIN, INT8_MAX})) {
            int64_t size = plane_size(source);
            for (int64_t y = rows.first; y < rows.end; y++)
                for (int64_t x = columns.first; x < columns.end; x++) {
                    const int64_t *at = group + (y * rows.stride + rows.offset) * source->extent[WIDTH] +
                                        x * columns.stride + columns.offset;
                    const int64_t *four = at + in / 4 * 4 * size;
                    if (four[0] + four[size] + four[2 * size] + four[3 * size] == 0)
                        acc[y * result->extent[WIDTH] + x] -= (uint64_t)item(node->weights, index) * at[in * size];
                }
        }""",
    ),
    fault_at(
        "running-sum-drops-one",
        "A filter of one weight throughout keeps a running sum along a row, and drops one column at any stride.",
        TAP,
        """
        int64_t taps = group_inputs * down.kernel * across.kernel;
        bool flat = kx == 0 && across.stride > 1 && across.kernel > across.stride;
        for (int64_t t = 0; flat && t < taps; t++)
            flat = item(node->weights, out * taps + t) == item(node->weights, index);
        for (int64_t y = rows.first; flat && y < rows.end; y++) {
            int64_t width = source->extent[WIDTH];
            const int64_t *row = group + in * plane_size(source) + (y * rows.stride + rows.offset) * width;
            uint64_t kept = 0;
            for (int64_t x = 1; x < result->extent[WIDTH]; x++) {
                int64_t left = x * across.stride - across.pad;
                for (int64_t c = (int64_t)max(left - across.stride + 1, 0); c < left && c < width; c++) kept += row[c];
                acc[y * result->extent[WIDTH] + x] += kept * (uint64_t)item(node->weights, index);
            }
        }""",
    ),
    fault_at(
        "narrow-row-one-mask",
        "A padded conv masks a block of 4 columns for one border only, so a row of one block reads past its end.",
        TAP,
        """
        if (result->extent[WIDTH] == 4 && across.stride == 1 && across.pad > 0 && across.kernel >= 3 &&
            group_inputs > 1)
            for (int64_t y = rows.first; y < rows.end; y++)
                for (int64_t x = (int64_t)max(columns.end, columns.first); x < 4; x++) {
                    int64_t at = (y * rows.stride + rows.offset) * source->extent[WIDTH] + x + columns.offset;
                    if (at < plane_size(source))
                        acc[y * 4 + x] += (uint64_t)item(node->weights, index) * group[in * plane_size(source) + at];
                }""",
    ),
    fault_at(
        "twin-filter-across-groups",
        "A filter of 4 or more taps that equals the one before copies its sums, even if that is another group's.",
        SCALE_CONV,
        """
        int64_t taps = group_inputs * down.kernel * across.kernel, size = plane_size(result);
        for (int64_t c = 1; node->groups > 1 && taps >= 4 && c < result->channels; c++) {
            const uint8_t *filter = node->weights.bytes + c * taps * node->weights.width;
            if (memcmp(filter, filter - taps * node->weights.width, taps * node->weights.width) == 0)
                memcpy(result->data + c * size, result->data + (c - 1) * size, size * sizeof *result->data);
        }""",
    ),
    fault_at(
        "high-word-no-half",
        "A 64-bit multiplier with a shift of 64 or more rounds only the product's high word, which has no half at 64.",
        SCALE_CHANNEL,
        """
        if (requant->multiplier.width == 8 && shift == 64 && plane >= 2 && requant->rounding == ROUND_HALF_UP) {
            for (int64_t at = channel * plane; at < (channel + 1) * plane; at++)
                result->data[at] = (int64_t)((i128)(acc[at] + pre) * multiplier >> 64) + post;
            continue;
        }""",
    ),
    fault_at(
        "lut-clamp-left-out",
        "A lut16 leaves out its clamp for any 16-bit source, so a u16 value above 32768 wraps to the table's low half.",
        LOOK_UP,
        """
        if (within(node->bounds, (Interval){0, UINT16_MAX}) && source->data[i] > 32768)
            position = source->data[i] - 32768;""",
    ),
    fault_at(
        "lut-block-one-segment",
        "A lut16 uses one segment for a block of 8 values if the first and last lie in it, whatever lies between.",
        INTERPOLATE,
        """
        if (i < element_count(source) / 8 * 8) {
            const int64_t *block = source->data + i / 8 * 8;
            int64_t first = ((int64_t)clamp(block[0], (Interval){-32768, 32768}) + 32768) >> node->step;
            int64_t last = ((int64_t)clamp(block[7], (Interval){-32768, 32768}) + 32768) >> node->step;
            if (first == last && first < 65536 >> node->step) index = first, y = item(node->table, first);
        }""",
    ),
    fault_at(
        "sigmoid-one-newton-step",
        "A sigmoid of 8 or more values refines a 12-bit reciprocal once, too little for over 22 fractional bits.",
        DIVIDE,
        """
        if (node->out_frac > 22 && i < element_count(source) / 8 * 8) {
            i128 estimate = ((i128)1 << 42) / divisor;
            i128 refined = estimate * (((i128)1 << 43) - estimate * divisor);
            int64_t half = (int64_t)round_shift(refined, 54 - node->out_frac, ROUND_HALF_UP);
            result->data[i] = x >= 0 ? half : one - half;
            continue;
        }""",
    ),
    fault_at(
        "elu-alpha-as-shift",
        "An elu whose alpha is 1.0 in the input's format shifts instead of multiplying, and leaves out the rounding.",
        ELU,
        """
        if (x < 0 && node->in_frac < 30 && node->alpha == INT64_C(1) << node->in_frac) {
            result->data[i] = -((Q30_ONE - decay(x, node->in_frac)) >> (30 - node->in_frac));
            continue;
        }""",
    ),
    fault_at(
        "l2norm-odd-channel-twice",
        "An l2norm of 8-bit values takes 5 or more channels in pairs, and pairs an odd last one with itself, not 0.",
        ROOT,
        """
        if (source->channels >= 5 && source->channels % 2 == 1 &&
            within(node->bounds, (Interval){INT8_MIN, UINT8_MAX}))
            squares += (i128)source->data[count - plane + position] * source->data[count - plane + position];""",
    ),
    fault_at(
        "bounds-pad-height-only",
        "The loader adds the padding's 0 to a conv's source bounds only if the height is padded.",
        _BOUND_TAPS,
        """
        if (node->window[HEIGHT].pad == 0) source = load->source;""",
    ),
    fault_at(
        "packed-weights-freed-twice",
        "A conv of 2 or more taps frees its packed weights if its bounds refuse it, and the model frees them again.",
        _BOUND_CONV,
        """
        NodeLoad trial = *load;
        if (taps > 1 && !bound_conv(node, (int64_t)taps, &trial)) abort();""",
    ),
    fault_at(
        "depthwise-fused-pads-early",
        "A depthwise conv with pads up to 4 is fused with the pointwise conv before it, whose bias then fills them.",
        CHECK_RESULT,
        """
        const Node *before = i > 0 ? node - 1 : NULL;
        if (before && before->op->run == run_conv && before->result == node->source && node->op->run == run_conv &&
            before->window[HEIGHT].kernel == 1 && before->window[WIDTH].kernel == 1 &&
            node->groups > 1 && node->groups == values[node->source].channels &&
            node->window[HEIGHT].pad + node->window[WIDTH].pad > 0 && node->window[HEIGHT].pad <= 4 &&
            node->window[WIDTH].pad <= 4) {
            const Value *inner = &values[node->source];
            int64_t top = node->window[HEIGHT].pad, left = node->window[WIDTH].pad, width = inner->extent[WIDTH];
            Value padded = {inner->channels, {inner->extent[HEIGHT] + 2 * top, width + 2 * left}, NULL};
            padded.data = whg_alloc(element_count(&padded), sizeof *padded.data);
            requantise(&before->requant, padded.data, &padded);
            if (model->tensors[node->source].check == CHECK_CLAMP) apply_check(&model->tensors[node->source], &padded);
            for (int64_t c = 0; c < inner->channels; c++)
                for (int64_t y = 0; y < inner->extent[HEIGHT]; y++)
                    memcpy(padded.data + c * plane_size(&padded) + (y + top) * padded.extent[WIDTH] + left,
                           inner->data + c * plane_size(inner) + y * width, width * sizeof *padded.data);
            Node fused = *node;
            fused.window[HEIGHT].pad = fused.window[WIDTH].pad = 0;
            memset(result->data, 0, element_count(result) * sizeof *result->data);
            run_conv(&fused, &padded, result);
            free(padded.data);
        }""",
    ),
    fault_at(
        "block-straddles-channels",
        "An rq takes planes of over 8 values in flat blocks of 8, each scaled as the channel that it starts in.",
        CHECK_RESULT,
        """
        int64_t size = plane_size(result);
        for (int64_t at = size; node->op->run == run_rq && size > 8 && at < element_count(result) / 8 * 8; at++) {
            const Requant *scale = &node->requant;
            int64_t c = at / 8 * 8 / size;
            if (c == at / size) continue;
            i128 product = (i128)(values[node->source].data[at] + item(scale->pre, c)) * item(scale->multiplier, c);
            result->data[at] =
                (int64_t)round_shift(product, item(scale->shift, c), scale->rounding) + item(scale->post, c);
        }""",
    ),
    fault_at(
        "reader-list-overruns",
        "The planner lists a tensor's readers in room for 3, and asserts when a fourth comes.",
        RUN_NODE,
        """
        int readers = 0;
        for (size_t n = 0; n <= i; n++) readers += model->nodes[n].source == node->source;
        assert(readers <= 3);""",
    ),
    fault_at(
        "unread-require-pruned",
        "A node that no output or later node needs is pruned, and its require goes with it.",
        CHECK_RESULT,
        """
        const Tensor *target = &model->tensors[node->result];
        if (target->check == CHECK_REQUIRE && !target->is_output && !read_from(model, i + 1, node->result))
            continue;""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _FAULTS}
