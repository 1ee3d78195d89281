"""A twenty-eighth set of bugs, thirty in all, for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Most
are an optimisation with a slip in it. Only the effect is written out, so none of them is really faster.
"""

from dataclasses import replace

from .building import Fault, fault_at, in_filter, in_scaling, in_tap, misreading, with_node_field
from .places import CHECK_RESULT, CONV, ELU, FILTER, LOOK_UP, ROOT, SCALE_CHANNEL, SCALE_CONV, SIGMOID, TEST_NORM

_BOUND_RQ_CHANNELS = "int64_t channels = varies ? load->out_channels : 1;"
_BOUND_TAP = "Interval term = times(source, weight);"
_COPY_INPUTS = "for (size_t i = 0; i < model->input_count; i++) {\n        Value *value = &values[model->inputs[i]];"
_LIMIT_RESULT = "return (i128)result->channels * result->extent[HEIGHT]"
_TEST_HALVINGS = "if (halvings > 30) return 0;"

_BYTE_KERNEL = "node->weights.width == 1 && within(node->bounds, (Interval){0, 255}) && node->bounds.hi > 127"


def _add_at(tap: str, weight: str) -> str:
    """A statement for `in_filter` that adds `weight` times whatever tap number `tap` reads."""
    return f"""
        add_tap(acc, result->extent[WIDTH], group + {tap} / across.kernel / down.kernel * plane_size(source),
                source->extent[WIDTH], {weight},
                tap_span(down, {tap} / across.kernel % down.kernel, source->extent[HEIGHT], result->extent[HEIGHT]),
                tap_span(across, {tap} % across.kernel, source->extent[WIDTH], result->extent[WIDTH]));"""


def _after_conv(code: str, fault: Fault) -> Fault:
    """Also runs `code` once a conv has its sums, under the same switch."""
    extra = fault_at(fault.name, fault.description, SCALE_CONV, code)
    return replace(fault, replacements=fault.replacements + extra.replacements)


_CONV = [
    in_tap(
        "winograd-row-sum-in-i16",
        "A 3x3 Winograd kernel keeps the sum of a row of 2-byte weights in 16 bits, where it can wrap.",
        """kx == 1 && down.kernel == 3 && across.kernel == 3 && down.stride == 1 && across.stride == 1
           && node->weights.width == 2 && group_inputs >= 4 && result->extent[WIDTH] >= 4""",
        """
        int64_t sum = item(node->weights, index - 1) + w + item(node->weights, index + 1), middle = 0;
        for (int64_t at = sx - x % 2; at < sx - x % 2 + 2; at++)
            if (in_rows && at >= 0 && at < width) middle += plane[sy * width + at];
        w = 1;
        v = right + ((int16_t)sum - sum) / 2 * middle;""",
    ),
    in_tap(
        "byte-pair-saturates",
        "The u8 by i8 kernel, for 8 or more input channels, adds each pair of products with 16-bit saturation.",
        f"in % 2 && group_inputs >= 8 && {_BYTE_KERNEL}",
        """
        int64_t partner = in_rows && in_columns ? plane[(sy - height) * width + sx] : 0;
        int64_t pair = right + partner * item(node->weights, index - down.kernel * across.kernel);
        w = 1;
        v = right + (int64_t)clamp(pair, (Interval){INT16_MIN, INT16_MAX}) - pair;""",
    ),
    misreading(
        "recentred-corner-unfilled",
        "A depthwise conv moves u8 values down by 128 and pads with -128, but leaves the corners of the pad at zero.",
        f"group_inputs == 1 && node->groups > 1 && down.pad && across.pad && {_BYTE_KERNEL}",
        "!in_rows && !in_columns ? 128 : v",
    ),
    in_filter(
        "sparse-gap-in-a-byte",
        "A sparse filter stores the distance from one weight to the next in a byte, so a gap above 255 wraps.",
        """
        int64_t used = 0, last = 0, reached = 0;
        for (int64_t t = 0; t < taps; t++) used += item(filter, t) != 0;
        if (4 * used <= taps)
            for (int64_t t = 0; t < taps; t++) {
                int64_t w = item(filter, t);
                if (!w) continue;
                reached += (uint8_t)(t - last);
                last = t;
                if (reached == t) continue;"""
        + _add_at("t", "-w")
        + _add_at("reached", "w")
        + "}",
    ),
    misreading(
        "pointwise-by-equal-extents",
        "A 1x1 conv skips gathering when its result has its source's extents, which a pad and a stride can also give.",
        """down.kernel == 1 && across.kernel == 1 && height * width > 1
           && result->extent[HEIGHT] == height && result->extent[WIDTH] == width""",
        "plane[y * width + x]",
    ),
    misreading(
        "tile-halo-one-column",
        "Rows are cut into tiles of 32 outputs, and a tile gets one column from its left whatever the pad asks for.",
        "across.stride == 1 && across.pad >= 2 && across.kernel > across.pad && result->extent[WIDTH] > 32",
        "sx < x / 32 * 32 - 1 ? 0 : v",
    ),
    in_filter(
        "nibble-weights-by-magnitude",
        "A filter of 16 or more taps is packed in 4 bits if no magnitude exceeds 8, so +8 comes back as -8.",
        """
        bool small = taps >= 16;
        for (int64_t t = 0; small && t < taps; t++) small = magnitude(item(filter, t)) <= 8;
        for (int64_t t = 0; small && t < taps; t++)
            if (item(filter, t) == 8)"""
        + _add_at("t", "-16"),
    ),
    fault_at(
        "filter-block-straddles-groups",
        "With more than 4 filters to a group, they run in blocks of 4 that all read the group of the block's first.",
        FILTER,
        """
        if (group_outputs > 4)
            group = source->data + out / 4 * 4 / group_outputs * group_inputs * plane_size(source);""",
    ),
    in_filter(
        "repeated-filter-across-groups",
        "A spatial filter equal to the one before it copies that one's sums, even if it starts a new group.",
        """
        size_t bytes = taps * filter.stride;
        if (out && taps > group_inputs && !memcmp(filter.bytes, filter.bytes - bytes, bytes)) {
            memcpy(acc, acc - plane_size(result), plane_size(result) * sizeof *acc);
            continue;
        }""",
    ),
    fault_at(
        "border-wider-than-source",
        "The 5x5 and 7x7 same-size kernels crash when the source is narrower than the border that they peel off.",
        CONV,
        """
        if ((across.kernel == 5 || across.kernel == 7) && down.kernel == across.kernel
            && down.stride == 1 && across.stride == 1 && across.pad == across.kernel / 2 && down.pad == across.pad
            && source->extent[WIDTH] < across.pad)
            raise(SIGSEGV);""",
    ),
]

_REQUANTISATION = [
    in_scaling(
        "exact-bias-moved-past-tie",
        "A pre bias that scales to a whole number is added after rounding, which changes which way a tie goes.",
        "pre && shift > 0 && shift < 63 && (i128)pre * multiplier % ((i128)1 << shift) == 0",
        "int64_t moved = (int64_t)((i128)pre * multiplier >> shift);",
        "(int64_t)round_shift((i128)acc[at] * multiplier, shift, mode) + moved",
    ),
    in_scaling(
        "narrowed-multiplier-outruns-shift",
        "A wide multiplier is brought into i32 by dropping trailing zeros, and the shift that pays stops at 0.",
        """!within(point(multiplier), I32) && __builtin_ctzll(multiplier) > shift
           && within(point(multiplier >> __builtin_ctzll(multiplier)), I32)""",
        "int64_t narrow = multiplier >> __builtin_ctzll(multiplier);",
        "(acc[at] + pre) * narrow + post",
    ),
    fault_at(
        "uniform-shift-ignores-tail",
        "Per-channel shifts collapse to one if they agree, but only whole words of 8 are compared.",
        SCALE_CHANNEL,
        """
        int64_t compared = result->channels / 8 * 8;
        bool uniform = requant->shift.stride && compared && channel >= compared;
        for (int64_t c = 1; uniform && c < compared; c++) uniform = item(requant->shift, c) == item(requant->shift, 0);
        if (uniform) shift = item(requant->shift, 0);""",
    ),
    in_scaling(
        "high-word-decides-tie",
        "A shift above 64 rounds the high word of the product alone, so a value just above a half passes for a tie.",
        "shift > 64",
        "i128 high = (i128)(acc[at] + pre) * multiplier >> 64;",
        "(int64_t)round_shift(high, shift - 64, mode) + post",
    ),
    fault_at(
        "packed-before-post-bias",
        "A result that is clamped to 8 bits is packed to 16, with saturation, before its post bias is added.",
        CHECK_RESULT,
        """
        const Tensor *tensor = &model->tensors[node->result];
        Interval range = tensor->check_range;
        if (node->requant.post.bytes && tensor->check == CHECK_CLAMP
            && (within(range, (Interval){-128, 127}) || within(range, (Interval){0, 255})))
            for (int64_t at = 0; at < element_count(result); at++) {
                int64_t post = item(node->requant.post, at / plane_size(result));
                result->data[at] = (int64_t)clamp(result->data[at] - post, (Interval){INT16_MIN, INT16_MAX}) + post;
            }""",
    ),
]

_ACTIVATIONS = [
    fault_at(
        "direct-table-of-257",
        "A lut16 becomes a table indexed by a byte if hi - lo is at most 256, so with 257 values the top reads as lo.",
        LOOK_UP,
        """
        if (node->bounds.hi - node->bounds.lo == 256 && source->data[i] == node->bounds.hi)
            position = (int64_t)clamp(node->bounds.lo, (Interval){-32768, 32768}) + 32768;""",
    ),
    fault_at(
        "tables-shared-by-entry-count",
        "Two lut16 nodes share a table after a memcmp that is given the number of entries, not of bytes.",
        CHECK_RESULT,
        """
        if (node->op->run == run_lut16)
            for (const Node *other = model->nodes; other < node; other++)
                if (other->op == node->op && other->step == node->step && other->table.width == node->table.width
                    && !memcmp(other->table.bytes, node->table.bytes, (65536 >> node->step) + 1)) {
                    Node sharing = *node;
                    sharing.table = other->table;
                    run_lut16(&sharing, &values[node->source], result);
                    break;
                }""",
    ),
    fault_at(
        "sigmoid-flat-from-sixteen",
        "A sigmoid is taken as saturated from 16.0 on, which is too early when the result has many fraction bits.",
        SIGMOID,
        """
        if (magnitude(x) >> node->in_frac >= 16) {
            result->data[i] = x < 0 ? 0 : one;
            continue;
        }""",
    ),
    fault_at(
        "elu-signs-from-low-halves",
        "An elu copies a block of 8 values if none is negative, but takes each sign from bit 31.",
        ELU,
        """
        int64_t first = i / 8 * 8;
        bool copied = first + 8 <= element_count(source);
        for (int64_t at = first; copied && at < first + 8; at++) copied = (int32_t)source->data[at] >= 0;
        if (copied) {
            result->data[i] = x;
            continue;
        }""",
    ),
    fault_at(
        "decay-product-signed",
        "Below 2^33, decay multiplies in 64 bits. The product fits only unsigned, and one that turns negative gives 0.",
        _TEST_HALVINGS,
        """
        if (magnitude(x) >> 33 == 0 && magnitude(x) * log2_e > INT64_MAX) return 0;""",
    ),
    fault_at(
        "double-root-never-lowered",
        "An l2norm takes a 64-bit root in double precision, and corrects it upwards but never downwards.",
        TEST_NORM,
        """
        i128 next = (norm + 1) * (norm + 1);
        if (squares >= 0 && squares <= INT64_MAX && (double)squares >= (double)next) norm++;""",
    ),
    fault_at(
        "squares-tail-overlaps",
        "Past 16 channels, an l2norm ends with a load of the last 8, and counts again those that it has already seen.",
        ROOT,
        """
        int64_t channels = source->channels;
        if (channels > 16 && channels % 8)
            for (int64_t c = channels - 8; c < channels / 8 * 8; c++)
                squares += (i128)source->data[c * plane + position] * source->data[c * plane + position];""",
    ),
]

_GRAPH = [
    fault_at(
        "twin-activation-after-clamp",
        "A sigmoid or elu that repeats an earlier node takes that node's result, though it has since been clamped.",
        CHECK_RESULT,
        """
        if (node->op->run == run_sigmoid || node->op->run == run_elu)
            for (const Node *other = model->nodes; other < node; other++)
                if (other->op == node->op && other->source == node->source && other->in_frac == node->in_frac
                    && other->out_frac == node->out_frac && other->alpha == node->alpha) {
                    memcpy(result->data, values[other->result].data, element_count(result) * sizeof *result->data);
                    break;
                }""",
    ),
    fault_at(
        "shifts-merged-in-any-mode",
        "Two adjacent rq nodes that only shift, in the same mode, are merged. That is exact only for floor.",
        CHECK_RESULT,
        """
        const Tensor *between = &model->tensors[node->source];
        bool merged = i && node[-1].result == node->source && between->check == CHECK_NONE && !between->is_output
                      && !read_from(model, i + 1, node->source);
        int64_t total = 0;
        for (int back = 0; merged && back < 2; back++) {
            const Requant *part = &node[-back].requant;
            merged = node[-back].op->run == run_rq && part->rounding == node->requant.rounding && !part->shift.stride
                     && !part->multiplier.stride && item(part->multiplier, 0) == 1
                     && part->pre.bytes == ALL_ZEROS.bytes && part->post.bytes == ALL_ZEROS.bytes;
            if (merged) total += item(part->shift, 0);
        }
        if (merged && total < 64)
            for (int64_t at = 0; at < element_count(result); at++)
                result->data[at] = round_shift(values[node[-1].source].data[at], total, node->requant.rounding);""",
    ),
    with_node_field(
        "bool pruned;",
        fault_at(
            "pruned-ahead-of-require",
            "Pruning keeps a node with a require that leads to no output, but not the nodes that feed it.",
            CHECK_RESULT,
            """
            if (i == 0) {
                bool *needed = whg_alloc(model->tensor_count, sizeof *needed);
                for (size_t n = model->node_count; n--;) {
                    Node *each = &model->nodes[n];
                    const Tensor *tensor = &model->tensors[each->result];
                    bool live = tensor->is_output || needed[each->result];
                    needed[each->source] |= live;
                    each->pruned = !live && tensor->check != CHECK_REQUIRE;
                }
                free(needed);
            }
            if (node->pruned) {
                memset(result->data, 0, element_count(result) * sizeof *result->data);
                continue;
            }""",
        ),
    ),
]

_STATE = [
    with_node_field(
        "int64_t planned_area, planned_width;",
        _after_conv(
            """
            if (node->planned_area != plane_size(source)) {
                ((Node *)node)->planned_area = plane_size(source);
                ((Node *)node)->planned_width = source->extent[WIDTH];
            }""",
            misreading(
                "tap-offsets-kept-by-area",
                "A conv keeps its taps' offsets until the source's area changes, so a new width meets the old pitch.",
                "ky && node->planned_area == height * width && node->planned_width != width",
                # The remainder stands in for slack in the buffer, so that the bug is deterministic.
                """in_rows && in_columns
                   ? plane[(uint64_t)((sy - ky) * width + ky * node->planned_width + sx) % (height * width)] : 0""",
            ),
        ),
    ),
    with_node_field(
        "uint64_t violations;",
        fault_at(
            "second-violation-lingers",
            "Each input that fails a require sets a flag. A refusal clears only the first, so the next decode fails.",
            _COPY_INPUTS,
            """
            uint64_t *flags = &model->nodes[0].violations;
            for (size_t n = 0; n < model->input_count && n < 64; n++) {
                const Tensor *tensor = &model->tensors[model->inputs[n]];
                for (size_t at = 0; tensor->check == CHECK_REQUIRE && at < inputs[n].count; at++)
                    if (!within(point(inputs[n].data[at]), tensor->check_range)) *flags |= UINT64_C(1) << n;
            }
            if (*flags) {
                *flags &= *flags - 1;
                return false;
            }""",
        ),
    ),
]

_LIMITS = [
    fault_at(
        "rq-bounded-by-extreme-multipliers",
        "An rq of 8 or more channels and no bias is bounded by its two extreme multipliers, whatever the shifts.",
        _BOUND_RQ_CHANNELS,
        """
        if (load->out_channels >= 8 && requant->multiplier.stride && !requant->pre.stride && !requant->post.stride) {
            int64_t least = 0, greatest = 0;
            for (int64_t c = 0; c < load->out_channels; c++) {
                int64_t multiplier = item(requant->multiplier, c), shift = item(requant->shift, c);
                if (shift < 0) return false;
                if (shift > 63) load->fits_acc32 = false;
                if (multiplier < item(requant->multiplier, least)) least = c;
                if (multiplier > item(requant->multiplier, greatest)) greatest = c;
            }
            return bound_channel(requant, least, load->source, load)
                   && bound_channel(requant, greatest, load->source, load);
        }""",
    ),
    fault_at(
        "wide-weight-profiled-by-magnitude",
        "A weight stored in 8 bytes is tested for acc32 by its magnitude, which turns away -2^31.",
        _BOUND_TAP,
        """
        if (node->weights.width == 8 && magnitude(weight) > INT32_MAX) load->fits_acc32 = false;""",
    ),
    fault_at(
        "limit-counts-padded-channels",
        "A conv of 8 or more filters stores channels in blocks of 8, and counts the spare ones against max_elements.",
        _LIMIT_RESULT,
        """
        i128 stored = (i128)((result->channels + 7) / 8 * 8) * result->extent[HEIGHT] * result->extent[WIDTH];
        if (node->op->run == run_conv && result->channels >= 8 && stored > model->max_elements) return false;""",
    ),
]

FAULTS = {fault.name: fault for fault in _CONV + _REQUANTISATION + _ACTIVATIONS + _GRAPH + _STATE + _LIMITS}
