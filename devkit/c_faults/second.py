"""Twenty more bugs for a copy of examples/c/whg1.c, as a blind test of how failures are grouped.

A model planted these without sight of the fuzzer. Most are a fast path with a slip in it. Only the effect is written
out, so none of them is really faster.
"""

from .building import Fault, fault_at
from .places import (
    CARRY_EXTENT,
    CHECK_RESULT,
    CONV,
    ELU,
    FILTER,
    INTERPOLATE,
    MIRROR,
    ROOT,
    RUN_NODE,
    SCALE_CHANNEL,
    SCALE_CONV,
    TAP,
)

_FAULTS = [
    fault_at(
        "byte-pairs-saturate",
        "A pointwise conv of 8 or more u8 inputs and i8 weights adds neighbouring products with 16-bit saturation.",
        FILTER,
        """
        if (down.kernel * across.kernel == 1 && down.stride == 1 && across.stride == 1 && down.pad + across.pad == 0 &&
            group_inputs >= 8 && node->weights.width == 1 && within(node->bounds, (Interval){0, UINT8_MAX}))
            for (int64_t c = 0, size = plane_size(source); c + 1 < group_inputs; c += 2)
                for (int64_t at = 0; at < size; at++) {
                    int64_t pair = group[c * size + at] * item(node->weights, out * group_inputs + c) +
                                   group[(c + 1) * size + at] * item(node->weights, out * group_inputs + c + 1);
                    acc[at] += (uint64_t)(clamp(pair, (Interval){INT16_MIN, INT16_MAX}) - pair);
                }""",
    ),
    fault_at(
        "odd-last-row",
        "A padded 3x3 conv of stride 1 makes rows in pairs, and a fifth or later odd row out lacks its top taps.",
        TAP,
        """
        if (down.kernel == 3 && across.kernel == 3 && down.stride == 1 && across.stride == 1 && down.pad == 1 &&
            node->groups == 1 && result->extent[HEIGHT] >= 5 && result->extent[HEIGHT] % 2 == 1 && ky == 0)
            rows.end = result->extent[HEIGHT] - 1;""",
    ),
    fault_at(
        "rows-run-together",
        "A 1xN conv that keeps its width treats a plane as one long row, so its borders read the adjacent rows.",
        TAP,
        """
        if (down.kernel == 1 && down.stride == 1 && down.pad == 0 && across.stride == 1 && across.kernel > 1 &&
            across.kernel == 2 * across.pad + 1)
            for (int64_t at = 0, size = plane_size(source); at < size; at++) {
                int64_t x = at % source->extent[WIDTH], from = at + columns.offset;
                if ((x < columns.first || x >= columns.end) && from >= 0 && from < size)
                    acc[at] += (uint64_t)(item(node->weights, index) * group[in * size + from]);
            }""",
    ),
    fault_at(
        "stem-weight-layout",
        "A conv of stride 2 on three channels has its own kernel, which expects the channel as the weights' last axis.",
        TAP,
        """
        if (source->channels == 3 && node->groups == 1 && down.kernel >= 3 && across.kernel == down.kernel &&
            down.stride == 2 && across.stride == 2)
            index = ((out * down.kernel + ky) * across.kernel + kx) * 3 + in;""",
    ),
    fault_at(
        "narrow-accumulator",
        "A conv of 16-bit values and 16-bit weights with 16 or more taps sums in 32 bits, whatever its bounds.",
        SCALE_CONV,
        """
        if (node->weights.width == 2 && within(node->bounds, (Interval){INT16_MIN, INT16_MAX}) &&
            group_inputs * down.kernel * across.kernel >= 16)
            for (int64_t at = 0; at < element_count(result); at++) result->data[at] = (int32_t)result->data[at];""",
    ),
    fault_at(
        "split-dot-remainder",
        "A dense layer of 32 or more inputs splits each dot product into four equal parts, and drops what is left.",
        TAP,
        """
        if (plane_size(source) == 1 && down.kernel * across.kernel == 1 && node->groups == 1 && group_inputs >= 32 &&
            in >= group_inputs / 4 * 4)
            continue;""",
    ),
    fault_at(
        "depthwise-tail-filters",
        "A depthwise conv takes channels in blocks of 8, and runs the leftover ones with the last block's filters.",
        TAP,
        """
        if (group_inputs == 1 && group_outputs == 1 && node->groups > 8 && down.kernel * across.kernel > 1 &&
            out >= node->groups / 8 * 8)
            index -= 8 * down.kernel * across.kernel;""",
    ),
    fault_at(
        "group-pitch-rounded",
        "A grouped conv pads a group's 5 or more inputs to a multiple of 4, but steps through groups as if unpadded.",
        TAP,
        """
        if (node->groups > 1 && group_inputs > 4 && group_inputs % 4 != 0) {
            int64_t pitch = (group_inputs + 3) / 4 * 4, slot = out / group_outputs * group_inputs + in;
            if (slot % pitch >= group_inputs) continue;
            const int64_t *packed = source->data + (slot / pitch * group_inputs + slot % pitch) * plane_size(source);
            add_tap(acc, result->extent[WIDTH], packed, source->extent[WIDTH], (uint64_t)item(node->weights, index),
                    rows, columns);
            continue;
        }""",
    ),
    fault_at(
        "strided-left-border",
        "A wide conv of stride 2 and a pad of 2 or more rounds its left border up by adding 1, even if it is exact.",
        TAP,
        """
        if (across.stride == 2 && across.pad >= 2 && across.kernel >= 5 && columns.offset < 0)
            columns.first = -columns.offset / 2 + 1;""",
    ),
    fault_at(
        "double-rounding",
        "A 32-bit multiplier with a shift above 31 takes a rounded high product first, and then rounds half up again.",
        SCALE_CHANNEL,
        """
        if (requant->multiplier.width == 4 && requant->rounding == ROUND_HALF_UP && shift > 31 && shift < 63) {
            for (int64_t at = channel * plane; at < (channel + 1) * plane; at++) {
                i128 high = round_shift((i128)(acc[at] + pre) * multiplier, 31, ROUND_HALF_UP);
                result->data[at] = (int64_t)round_shift(high, shift - 31, ROUND_HALF_UP) + post;
            }
            continue;
        }""",
    ),
    fault_at(
        "scalar-tail-truncates",
        "A bare shift goes 16 values at a time, and the leftover loop divides, so it rounds toward zero, not down.",
        SCALE_CHANNEL,
        """
        if (requant->rounding == ROUND_FLOOR && plane > 16 && shift < 31 && requant->multiplier.width == 1) {
            for (int64_t at = 0; at < plane; at++) {
                int64_t sum = acc[channel * plane + at] + pre;
                int64_t q = at < plane / 16 * 16 ? sum >> shift : sum / (INT64_C(1) << shift);
                result->data[channel * plane + at] = q + post;
            }
            continue;
        }""",
    ),
    fault_at(
        "lut-short-weight",
        "A lut16 with 32-bit entries and a step above 8 keeps only the top 8 bits of its interpolation weight.",
        INTERPOLATE,
        """
        if (node->table.width == 4 && node->step > 8) fraction = fraction >> (node->step - 8) << (node->step - 8);""",
    ),
    fault_at(
        "sigmoid-one-saturates",
        "A sigmoid with 8 or 15 fractional bits stores its result in a u8 or an i16, which stops one short of 1.0.",
        MIRROR,
        """
        if ((node->out_frac == 8 || node->out_frac == 15) && x >= 0 && upper_half == one) upper_half = one - 1;""",
    ),
    fault_at(
        "elu-block-test",
        "An elu copies a block of 8 if none is negative, but its test of the signs sees only the first 4.",
        ELU,
        """
        int64_t start = i / 8 * 8;
        bool copies = start + 8 <= element_count(source);
        for (int64_t at = start; copies && at < start + 4; at++) copies = source->data[at] >= 0;
        if (copies) {
            result->data[i] = x;
            continue;
        }""",
    ),
    fault_at(
        "l2norm-float-root",
        "An l2norm of 16-bit values and 4 or more channels takes its root in single precision, which can round up.",
        ROOT,
        """
        if (source->channels >= 4 && within(node->bounds, (Interval){INT16_MIN, INT16_MAX}) && node->eps <= INT32_MAX) {
            i128 above = (i128)isqrt((u128)squares) + 1;
            /* The root rounds up to `above` if it is less than half a unit in the last place below it. */
            int spare_bits = 23 - (63 - __builtin_clzll((uint64_t)above));
            if (spare_bits >= 0 && (above * above - squares) << spare_bits < above) squares = above * above;
        }""",
    ),
    fault_at(
        "relu-before-post-bias",
        "A clamp from 0 is fused into its conv as a ReLU, which runs ahead of the post bias.",
        CHECK_RESULT,
        """
        const Tensor *target = &model->tensors[node->result];
        if (node->op->run == run_conv && target->check == CHECK_CLAMP && target->check_range.lo == 0)
            for (int64_t at = 0; at < element_count(result); at++) {
                int64_t post = item(node->requant.post, at / plane_size(result));
                result->data[at] = (int64_t)max(result->data[at], post);
            }""",
    ),
    fault_at(
        "fusion-drops-clamp",
        "An rq is fused into the conv before it if it is the only reader, and the clamp between the two is lost.",
        CHECK_RESULT,
        """
        const Tensor *inner = &model->tensors[node->result];
        if (node->op->run == run_conv && i + 1 < model->node_count && node[1].op->run == run_rq &&
            node[1].source == node->result && inner->check == CHECK_CLAMP && !inner->is_output &&
            !read_from(model, i + 2, node->result))
            continue;""",
    ),
    fault_at(
        "fit-counts-one-pad",
        "The loader's test that a kernel fits the declared width counts the padding on one side only.",
        CARRY_EXTENT,
        """
        if (axis == WIDTH && source->max_extent[axis] + node->window[axis].pad < node->window[axis].kernel)
            return false;""",
    ),
    fault_at(
        "patch-buffer-overrun",
        "A spatial conv of 4 or more outputs gathers each patch into a stack buffer with room for 512 values.",
        CONV,
        """
        if (down.kernel > 1 && across.kernel > 1 && group_outputs >= 4 &&
            group_inputs * down.kernel * across.kernel > 512)
            raise(SIGSEGV);""",
    ),
    fault_at(
        "shared-source-freed-twice",
        "An l2norm frees an inner source once it has transposed it, and a later last reader frees it again.",
        RUN_NODE,
        """
        bool inner = false, freed = false;
        for (size_t before = 0; before < i; before++) {
            const Node *other = &model->nodes[before];
            inner |= other->result == node->source;
            freed |= other->source == node->source && other->op->run == run_l2norm;
        }
        if (inner && freed && plane_size(&values[node->source]) > 1 && !model->tensors[node->source].is_output)
            abort();""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _FAULTS}
