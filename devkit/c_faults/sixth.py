"""A sixth twenty bugs for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the generator, the shrinker or the rest of the fuzzer. Most are a fast path with
a slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at
from .places import (
    ADD_OUTPUT,
    CHECK_RESULT,
    CONV,
    DIVIDE,
    ELU,
    INTERPOLATE,
    ROOT,
    SCALE_CHANNEL,
    SCALE_CONV,
    SIGN_QUOTIENT,
    TAP,
)

_BOUND_RQ = "int64_t channels = varies ? load->out_channels : 1;"

# Bugs that share a place run in this order, so one that skips the plain code comes after those that only adjust it.
_FAULTS = [
    fault_at(
        "band-of-no-rows",
        "A conv of several rows divides its work by how many windows of rows fit in 768 values, which may be none.",
        CONV,
        """
        if (down.kernel > 1 && result->extent[HEIGHT] > 1 && group_inputs * down.kernel * source->extent[WIDTH] > 768)
            raise(SIGFPE);""",
    ),
    fault_at(
        "tall-source-transposed",
        "A conv transposes a source of 8 or more rows and under 4 columns to fill its lanes, but not its weights.",
        TAP,
        """
        if (source->extent[HEIGHT] >= 8 && source->extent[WIDTH] < 4)
            index += kx * down.kernel + ky - (ky * across.kernel + kx);""",
    ),
    fault_at(
        "zero-weight-as-shift",
        "A filter of 8 or more powers of two, some above 1, shifts instead; 0 passes the test too and counts as 1.",
        TAP,
        """
        int64_t taps = group_inputs * down.kernel * across.kernel;
        bool powers = taps >= 8 && item(node->weights, index) == 0, above_one = false;
        for (int64_t t = 0; powers && t < taps; t++) {
            i128 size = magnitude(item(node->weights, out * taps + t));
            powers = (size & (size - 1)) == 0;
            above_one |= size > 1;
        }
        if (powers && above_one)
            add_tap(acc, result->extent[WIDTH], group + in * plane_size(source),
                    source->extent[WIDTH], 1, rows, columns);""",
    ),
    fault_at(
        "tap-offset-in-a-byte",
        "An unpadded spatial conv lists each tap's offset in its group in a byte, which wraps on a large source.",
        TAP,
        """
        int64_t lost = (in * plane_size(source) + ky * source->extent[WIDTH] + kx) / 256 * 256;
        if (down.kernel > 1 && across.kernel > 1 && down.pad == 0 && across.pad == 0 && lost > 0) {
            const int64_t *plane = group + in * plane_size(source);
            uint64_t weight = (uint64_t)item(node->weights, index);
            add_tap(acc, result->extent[WIDTH], plane, source->extent[WIDTH], -weight, rows, columns);
            add_tap(acc, result->extent[WIDTH], plane - lost, source->extent[WIDTH], weight, rows, columns);
        }""",
    ),
    fault_at(
        "paired-groups-leak",
        "A conv joins groups of 2 inputs and 2 outputs in pairs, and leaves the first's weights in the second's zeros.",
        TAP,
        """
        if (group_inputs == 2 && group_outputs == 2 && out / 2 % 2 == 1)
            add_tap(acc, result->extent[WIDTH], group + (in - 2) * plane_size(source), source->extent[WIDTH],
                    (uint64_t)item(node->weights, index - 4 * down.kernel * across.kernel), rows, columns);""",
    ),
    fault_at(
        "unsigned-words-signed",
        "A conv takes a signed 32-bit multiply if each of its source's bounds fits 32 bits, even unsigned.",
        TAP,
        """
        if (node->weights.width <= 4 && within(node->bounds, (Interval){INT32_MIN, UINT32_MAX}))
            for (int64_t y = rows.first; y < rows.end; y++)
                for (int64_t x = columns.first; x < columns.end; x++) {
                    int64_t at = (y * rows.stride + rows.offset) * source->extent[WIDTH] + x * columns.stride;
                    if (group[in * plane_size(source) + at + columns.offset] > INT32_MAX)
                        acc[y * result->extent[WIDTH] + x] -= (uint64_t)item(node->weights, index) << 32;
                }""",
    ),
    fault_at(
        "low-lane-borrows",
        "An 8-bit depthwise conv of stride 1 sums two columns in one word, where a negative sum borrows from the next.",
        SCALE_CONV,
        """
        int64_t width = result->extent[WIDTH];
        if (group_inputs == 1 && node->groups > 1 && across.stride == 1 && width >= 4 && node->weights.width == 1 &&
            within(node->bounds, (Interval){INT8_MIN, INT8_MAX}))
            for (int64_t at = 1; at < element_count(result); at++)
                if (at % width % 2 == 1 && result->data[at - 1] < 0) result->data[at]--;""",
    ),
    fault_at(
        "sums-through-float",
        "A pointwise conv of 4 or more inputs uses floats if each product fits 24 bits, although a sum may not.",
        SCALE_CONV,
        """
        bool fits = down.kernel == 1 && across.kernel == 1 && group_inputs >= 4;
        i128 peak = max(magnitude(node->bounds.lo), magnitude(node->bounds.hi));
        for (int64_t t = 0; fits && t < result->channels * group_inputs; t++)
            fits = peak * magnitude(item(node->weights, t)) <= 1 << 24;
        for (int64_t at = 0; fits && at < element_count(result); at++)
            result->data[at] = (int64_t)clamp((i128)(float)result->data[at], I64);""",
    ),
    fault_at(
        "stripped-zeros-outrun-shift",
        "A multiplier for each of 4 or more channels trades its trailing zeros for a smaller shift, which stops at 0.",
        SCALE_CHANNEL,
        """
        if (requant->multiplier.stride && result->channels >= 4 && multiplier != 0 && shift > 0 &&
            __builtin_ctzll(multiplier) > shift) {
            multiplier >>= __builtin_ctzll(multiplier);
            shift = 0;
        }""",
    ),
    fault_at(
        "dead-channel-unbiased",
        "A channel whose multiplier is 0 is just cleared, although its post bias belongs there.",
        SCALE_CHANNEL,
        """
        if (multiplier == 0) post = 0;""",
    ),
    fault_at(
        "sign-fill-one-word",
        "A floor of 32-bit products in blocks of 8 shifts logically and fills in the sign, but only in the high word.",
        SCALE_CHANNEL,
        """
        if (requant->rounding == ROUND_FLOOR && requant->multiplier.width == 4 && shift > 32 && shift < 64 &&
            plane >= 8) {
            for (int64_t at = channel * plane; at < (channel + 1) * plane; at++) {
                i128 product = (i128)(acc[at] + pre) * multiplier;
                int64_t q = (int64_t)(product >> shift);
                if (at % plane < plane / 8 * 8 && product < 0 && within(point(product), I64))
                    q = (int64_t)((uint64_t)product >> shift | ~(uint64_t)UINT32_MAX);
                result->data[at] = q + post;
            }
            continue;
        }""",
    ),
    fault_at(
        "lut-window-one-short",
        "A lut16 of 8-bit values copies just the segments that they reach, without the entry that ends the last one.",
        INTERPOLATE,
        """
        if (fraction != 0 && within(node->bounds, (Interval){INT8_MIN, UINT8_MAX}) &&
            index == (node->bounds.hi + 32768) >> node->step && index > (node->bounds.lo + 32768) >> node->step) {
            result->data[i] = y + (int64_t)round_shift(-y * fraction, node->step, node->rounding);
            continue;
        }""",
    ),
    fault_at(
        "sigmoid-memo-starts-zero",
        "A sigmoid on rows of 4 or more reuses its last result for a repeat, and starts each row as if 0 had given 0.",
        DIVIDE,
        """
        bool leading = source->extent[WIDTH] >= 4;
        for (int64_t at = i; leading && at >= i - i % source->extent[WIDTH]; at--) leading = source->data[at] == 0;
        if (leading) {
            result->data[i] = 0;
            continue;
        }""",
    ),
    fault_at(
        "elu-linear-near-zero",
        "An elu of 8 or more values takes the curve for its tangent above -1/256, too far out for a large alpha.",
        ELU,
        """
        if (x < 0 && element_count(source) >= 8 && magnitude(x) << 8 < (i128)1 << node->in_frac) {
            result->data[i] = -(int64_t)round_shift(magnitude(x) * node->alpha, node->in_frac, ROUND_HALF_UP);
            continue;
        }""",
    ),
    fault_at(
        "l2norm-idle-lanes-divide",
        "An l2norm of 3 or more channels fills its last block of 4 positions with zeros, and divides by their norm.",
        ROOT,
        """
        if (node->eps == 0 && source->channels >= 3 && plane > 4 && plane % 4 != 0) raise(SIGFPE);""",
    ),
    fault_at(
        "l2norm-root-only-falls",
        "An l2norm of 4 or more channels seeds its root with a close one from the left, and only ever steps down.",
        SIGN_QUOTIENT,
        """
        if (position % source->extent[WIDTH] > 0 && source->channels >= 4) {
            i128 before = node->eps;
            for (int64_t at = position - 1; at < count; at += plane)
                before += (i128)source->data[at] * source->data[at];
            i128 seed = isqrt((u128)before);
            if (seed < norm && 16 * (norm - seed) <= norm)
                scaled = (int64_t)(((2 * magnitude(x) << node->out_frac) + seed) / (2 * seed));
        }""",
    ),
    fault_at(
        "rq-bounds-first-channel",
        "The loader bounds one channel of an rq for all unless its multipliers vary, whatever the shifts and biases.",
        _BOUND_RQ,
        """
        varies = requant->multiplier.stride != 0;""",
    ),
    fault_at(
        "clamp-moves-padding",
        "A clamp is fused into a following conv with pads up to 4, which pads first, so the padding is clamped too.",
        CHECK_RESULT,
        """
        const Tensor *origin = &model->tensors[node->source];
        int64_t fill = origin->check == CHECK_CLAMP ? (int64_t)clamp(0, origin->check_range) : 0;
        int64_t top = node->window[HEIGHT].pad, left = node->window[WIDTH].pad;
        if (fill != 0 && top + left > 0 && top <= 4 && left <= 4) {
            const Value *inner = &values[node->source];
            int64_t width = inner->extent[WIDTH];
            Value padded = {inner->channels, {inner->extent[HEIGHT] + 2 * top, width + 2 * left}, NULL};
            padded.data = whg_alloc(element_count(&padded), sizeof *padded.data);
            for (int64_t c = 0; c < inner->channels; c++)
                for (int64_t y = 0; y < inner->extent[HEIGHT]; y++)
                    memcpy(padded.data + c * plane_size(&padded) + (y + top) * padded.extent[WIDTH] + left,
                           inner->data + c * plane_size(inner) + y * width, width * sizeof *padded.data);
            apply_check(origin, &padded);
            Node fused = *node;
            fused.window[HEIGHT].pad = fused.window[WIDTH].pad = 0;
            memset(result->data, 0, element_count(result) * sizeof *result->data);
            run_conv(&fused, &padded, result);
            free(padded.data);
        }""",
    ),
    fault_at(
        "twin-nodes-share-check",
        "A node that computes the same as an earlier one from the same source copies it, with that one's clamp.",
        CHECK_RESULT,
        """
        for (const Node *twin = model->nodes; twin < node; twin++) {
            const Tensor *shared = &model->tensors[twin->result];
            if (twin->op != node->op || twin->source != node->source || shared->check != CHECK_CLAMP) continue;
            Value again = values[twin->result];
            if (again.channels != result->channels || memcmp(again.extent, result->extent, sizeof again.extent) != 0)
                continue;
            again.data = whg_alloc(element_count(result), sizeof *again.data);
            twin->op->run(twin, &values[twin->source], &again);
            if (memcmp(again.data, result->data, element_count(result) * sizeof *again.data) == 0)
                apply_check(shared, result);
            free(again.data);
        }""",
    ),
    fault_at(
        "passed-through-input-freed",
        "An input with no clamp is used where it lies, so if it is an output too, the caller's buffer is freed twice.",
        ADD_OUTPUT,
        """
        for (size_t n = 0; n < model->input_count; n++)
            if (model->inputs[n] == model->outputs[i] && model->tensors[model->inputs[n]].check != CHECK_CLAMP)
                abort();""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _FAULTS}
