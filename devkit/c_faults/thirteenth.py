"""Thirty bugs for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Each is
an optimisation with one slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at
from .places import (
    ADD_OUTPUT,
    CONV,
    DEFINE_RESULT,
    ELU,
    INTERPOLATE,
    MIRROR,
    NEXT_NODE,
    RUN_NODE,
    SCALE_CHANNEL,
    SIGN_QUOTIENT,
)


def _in_conv(name: str, description: str, guard: str, slip: str, prepare: str = "") -> Fault:
    """A conv kernel, chosen by `guard`, in which `slip` changes a product's weight, position or padding value.

    It adds only its difference from the right sum, so that several can act on one conv.
    """
    code = f"""
        const int64_t in_h = source->extent[HEIGHT], in_w = source->extent[WIDTH];
        const int64_t out_h = result->extent[HEIGHT], out_w = result->extent[WIDTH];
        const int64_t window = down.kernel * across.kernel, dot = group_inputs * window;
        {prepare}
        if ({guard})
            for (int64_t o = 0; o < result->channels; o++)
                for (int64_t k = 0; k < dot; k++) {{
                    const int64_t in = k / window, ky = k % window / across.kernel, kx = k % across.kernel;
                    const int64_t weight = item(node->weights, o * dot + k);
                    for (int64_t p = 0; p < out_h * out_w; p++) {{
                        const int64_t y = p / out_w, x = p % out_w;
                        int64_t w = weight, c = o / group_outputs * group_inputs + in, padding = 0;
                        int64_t iy = y * down.stride + ky - down.pad, ix = x * across.stride + kx - across.pad;
                        bool inside = iy >= 0 && iy < in_h && ix >= 0 && ix < in_w;
                        int64_t right = inside ? w * source->data[(c * in_h + iy) * in_w + ix] : 0;
                        {slip}
                        inside = iy >= 0 && iy < in_h && ix >= 0 && ix < in_w;
                        int64_t wrong = w * (inside ? source->data[(c * in_h + iy) * in_w + ix] : padding);
                        result->data[o * out_h * out_w + p] += wrong - right;
                    }}
                }}"""
    return fault_at(name, description, CONV, code)


_CONV = [
    _in_conv(
        "band-origin-pad-strided",
        "A conv of 2 or more inputs works in bands of 4 rows, and starts each later band at (row - pad) * stride.",
        "group_inputs >= 2 && down.kernel >= 3 && down.stride > 1 && down.pad > 0 && out_h > 4",
        "if (y >= 4) iy -= down.pad * (down.stride - 1);",
    ),
    fault_at(
        "depth-blocks-repeat-bias",
        "An ungrouped conv of 4 or more filters cuts its dot product into blocks of 192, and each adds the pre bias.",
        CONV,
        """
        int64_t later_blocks = (group_inputs * down.kernel * across.kernel - 1) / 192;
        if (node->groups == 1 && result->channels >= 4 && plane_size(result) >= 4 && later_blocks > 0)
            for (int64_t i = 0; i < element_count(result); i++)
                result->data[i] += later_blocks * item(node->requant.pre, i / plane_size(result));""",
    ),
    _in_conv(
        "leftover-filters-one-panel",
        "A conv with inputs packed by 4 finds a leftover filter's panel at out / 4, without adding out % 4.",
        "node->groups == 1 && group_inputs % 4 == 0 && window > 1 && group_outputs > 4 && group_outputs % 4 >= 2",
        "if (o >= (group_outputs & ~3)) w = item(node->weights, (o & ~3) * dot + k);",
    ),
    _in_conv(
        "multipass-middle-overwrites",
        "A depthwise conv of 4 or more channels takes 8 taps a pass, and its middle passes store instead of adding.",
        "group_inputs == 1 && group_outputs == 1 && node->groups >= 4 && window > 16",
        "if (k / 8 < (window - 1) / 8 - 1) w = 0;",
    ),
    _in_conv(
        "sparse-pair-tests-first",
        "A 1x1 conv with half or more zero weights packs filters in pairs, and drops a pair whose first weight is 0.",
        "window == 1 && node->groups == 1 && dot >= 4 && 2 * zeros >= dot * result->channels",
        "if (o % 2 && item(node->weights, (o - 1) * dot + k) == 0) w = 0;",
        """
        int64_t zeros = 0;
        for (int64_t i = 0; i < dot * result->channels; i++) zeros += item(node->weights, i) == 0;""",
    ),
    _in_conv(
        "nibble-pack-unmasked",
        "A conv of 8-bit values packs 4-bit weights two to a byte, and a negative low one is not masked first.",
        "nibbles && group_inputs >= 4 && group_inputs % 2 == 0 && node->bounds.hi - node->bounds.lo <= 255",
        "if (in % 2 && item(node->weights, o * dot + k - window) < 0) w = -1;",
        """
        bool nibbles = true;
        for (int64_t i = 0; nibbles && i < dot * result->channels; i++)
            nibbles = within(point(item(node->weights, i)), (Interval){-8, 7});""",
    ),
    _in_conv(
        "dense-layer-unused-margin",
        "An unpadded conv with a 1x1 result runs as a dense layer on the flat input, even if a stride left a margin.",
        "node->groups == 1 && out_h * out_w == 1 && down.pad == 0 && across.pad == 0 && dot >= 4",
        "c = k / (in_h * in_w), iy = k / in_w % in_h, ix = k % in_w;",
    ),
    _in_conv(
        "space-to-depth-order",
        "A conv whose square kernel equals its stride becomes space-to-depth and 1x1, with the channel order mixed up.",
        "node->groups == 1 && group_inputs >= 2 && down.kernel >= 2 && across.kernel == down.kernel &&"
        " down.stride == down.kernel && across.stride == across.kernel && down.pad == 0 && across.pad == 0",
        "w = item(node->weights, o * dot + k % window * group_inputs + in);",
    ),
    _in_conv(
        "tall-transpose-keeps-pads",
        "A conv transposes an input of 8 or more rows and 4 times as tall as wide, but does not swap the two pads.",
        "in_h >= 8 && in_h >= 4 * in_w && down.kernel > across.kernel && down.pad != across.pad",
        "iy += down.pad - across.pad, ix += across.pad - down.pad;",
    ),
    _in_conv(
        "sign-flip-zero-row",
        "A conv moves u8 values to i8 and makes up for it in the bias, but its row for bottom padding still holds 0.",
        "node->bounds.lo >= 0 && node->bounds.hi > 127 && node->bounds.hi <= 255 && node->weights.width == 1 &&"
        " group_inputs >= 4 && down.kernel > 1 && down.pad > 0",
        "if (iy >= in_h) padding = 128;",
    ),
    _in_conv(
        "interior-end-rounds-up",
        "A strided conv of 6 or more columns rounds up the end of its unchecked interior, which reads on past the row.",
        "across.stride > 1 && across.pad > 0 && across.kernel >= 3 && out_w >= 6 && in_w >= across.kernel",
        """
        if (x <= (in_w + across.pad - across.kernel + across.stride - 1) / across.stride && ix >= in_w && iy >= 0)
            iy++, ix -= in_w;""",
    ),
    _in_conv(
        "depth-multiplier-tile-phase",
        "A depthwise conv with a depth multiplier takes 8 filters a tile, as if each tile began at a new input.",
        "group_inputs == 1 && node->groups > 1 && group_outputs > 1 && result->channels > 8",
        "c = (o & ~7) / group_outputs + o % 8 / group_outputs;",
    ),
    _in_conv(
        "pixel-tile-wraps-once",
        "An im2col conv gathers 8 output pixels a tile, and wraps a lane to the next row with `if` instead of `while`.",
        "node->groups == 1 && group_outputs >= 4 && dot >= 16 && window > 1 && out_w > 1 && out_h * out_w >= 16",
        """
        int64_t missed = y - (p & ~7) / out_w - 1;
        if (missed > 0 && (p | 7) < out_h * out_w) iy -= missed * down.stride, ix += missed * out_w * across.stride;""",
    ),
    _in_conv(
        "split-weight-no-carry",
        "A conv of i8 values runs 16-bit weights as two i8 planes, and a negative low byte adds no carry to the high.",
        "node->weights.width == 2 && within(node->bounds, (Interval){-128, 127}) && group_inputs >= 8",
        "w = (w >> 8) * 256 + (int8_t)w;",
    ),
    fault_at(
        "row-copy-negative-length",
        "An im2col conv of stride 1 copies a row for each tap, and crashes on the negative length of a tap past it.",
        CONV,
        """
        if (node->groups == 1 && group_inputs >= 3 && result->channels >= 4 && across.stride == 1 &&
            across.kernel >= 5 && across.kernel - 1 - across.pad > source->extent[WIDTH])
            raise(SIGSEGV);""",
    ),
]

# The three that skip the plain loop have guards that exclude each other, and come after the one that changes a shift.
_REQUANTISATION = [
    fault_at(
        "uniform-shift-by-ends",
        "Per-channel shifts of 8 or more channels collapse to one when only the first two and the last agree.",
        SCALE_CHANNEL,
        """
        int64_t first = item(requant->shift, 0);
        if (result->channels >= 8 && item(requant->shift, 1) == first &&
            item(requant->shift, result->channels - 1) == first)
            shift = first;""",
    ),
    fault_at(
        "negate-after-shift",
        "A multiplier of -2^n, from -2 down, becomes a shorter shift, and the sign is applied after the rounding.",
        SCALE_CHANNEL,
        """
        uint64_t size = -(uint64_t)multiplier;
        if (requant->rounding != ROUND_HALF_EVEN && multiplier < -1 && !(size & (size - 1)) && plane >= 4) {
            for (int64_t n = channel * plane; n < (channel + 1) * plane; n++)
                result->data[n] = post - (int64_t)round_shift((i128)(acc[n] + pre) * size, shift, requant->rounding);
            continue;
        }""",
    ),
    fault_at(
        "bias-folded-past-even",
        "A pre bias that scales to a whole number is added after the shift, even though ties go to even.",
        SCALE_CHANNEL,
        """
        i128 scaled = (i128)pre * multiplier;
        if (requant->rounding == ROUND_HALF_EVEN && pre != 0 && shift > 0 && shift < 32 &&
            !(scaled & (((i128)1 << shift) - 1))) {
            for (int64_t n = channel * plane; n < (channel + 1) * plane; n++)
                result->data[n] =
                    (int64_t)(round_shift((i128)acc[n] * multiplier, shift, ROUND_HALF_EVEN) + (scaled >> shift));
            continue;
        }""",
    ),
    fault_at(
        "limb-product-lost-carry",
        "A positive multiplier past 32 bits is applied in 32-bit limbs, 4 values a step, with one carry lost.",
        SCALE_CHANNEL,
        """
        if (multiplier > UINT32_MAX && shift >= 32 && plane >= 4) {
            for (int64_t n = 0; n < plane; n++) {
                int64_t value = acc[channel * plane + n] + pre;
                uint64_t a = (uint64_t)magnitude(value), b = (uint64_t)multiplier;
                uint64_t low = (a & UINT32_MAX) * (b & UINT32_MAX);
                uint64_t middle = ((a >> 32) * b + (b >> 32) * a) << 32;
                i128 product = (i128)a * b;
                if (n < (plane & ~3) && low + middle < low) product -= (i128)1 << 64;
                result->data[channel * plane + n] =
                    (int64_t)round_shift(value < 0 ? -product : product, shift, requant->rounding) + post;
            }
            continue;
        }""",
    ),
    fault_at(
        "fused-clamp-block-bias",
        "An 8-bit clamp moves ahead of the post bias, with limits less the bias of the first channel in each 4.",
        NEXT_NODE,
        """
        const Tensor *tensor = &model->tensors[node->result];
        if (node->requant.post.stride && tensor->check == CHECK_CLAMP && result->channels >= 4 &&
            within(tensor->check_range, (Interval){-128, 255}))
            for (int64_t n = 0; n < element_count(result); n++) {
                int64_t c = n / plane_size(result);
                int64_t drift = item(node->requant.post, c) - item(node->requant.post, c & ~3);
                result->data[n] = (int64_t)clamp(result->data[n], plus(tensor->check_range, drift));
            }""",
    ),
]

_OPERATORS = [
    fault_at(
        "segment-reused-backwards",
        "A lut16 on rows of 8 or more keeps its left neighbour's segment for a value within a step of it, even below.",
        INTERPOLATE,
        """
        if (source->extent[WIDTH] >= 8 && i % source->extent[WIDTH] && node->step >= 4 && fraction != 0) {
            int64_t kept = ((int64_t)clamp(source->data[i - 1], (Interval){-32768, 32768}) + 32768) >> node->step;
            if (kept == index + 1 && kept < 65536 >> node->step) {
                index = kept;
                fraction = position - (kept << node->step);
                y = item(node->table, kept);
            }
        }""",
    ),
    fault_at(
        "sigmoid-table-of-bytes",
        "A sigmoid of 32 or more values from a range of at most 256 uses a table, of bytes up to out_frac 8, not 7.",
        MIRROR,
        """
        if (node->out_frac == 8 && node->bounds.hi - node->bounds.lo <= 255 && element_count(source) >= 32 && x >= 0)
            upper_half = (uint8_t)upper_half;""",
    ),
    fault_at(
        "elu-skip-half-mask",
        "An elu of i16 values copies a block of 16 that has no negative value, but tests only the first 12 lanes.",
        ELU,
        """
        if (within(node->bounds, (Interval){-32768, 32767}) && (i | 15) < element_count(source)) {
            int64_t signs = 0;
            for (int64_t lane = 0; lane < 12; lane++) signs |= source->data[(i & ~15) + lane];
            if (signs >= 0) {
                result->data[i] = x;
                continue;
            }
        }""",
    ),
    fault_at(
        "norm-reciprocal-truncated",
        "An l2norm of 8 or more i16 channels multiplies by a 32-bit reciprocal of the norm, and never corrects it.",
        SIGN_QUOTIENT,
        """
        if (source->channels >= 8 && node->out_frac <= 15 && within(node->bounds, (Interval){-32768, 32767}))
            scaled = (int64_t)(((magnitude(x) << node->out_frac) * (((i128)1 << 32) / norm) + (1u << 31)) >> 32);""",
    ),
]

_GRAPH = [
    fault_at(
        "bias-folded-into-padding",
        "The post bias of an unchecked node folds into the padded conv that reads it, as if the padding had it too.",
        RUN_NODE,
        """
        const Node *before = i > 0 ? node - 1 : NULL;
        const Value *from = &values[node->source];
        Window down = node->window[HEIGHT], across = node->window[WIDTH];
        if (before && before->result == node->source && before->requant.post.bytes && (down.pad || across.pad) &&
            model->tensors[node->source].check == CHECK_NONE && !model->tensors[node->source].is_output) {
            int64_t window = down.kernel * across.kernel, inputs = from->channels / node->groups;
            for (int64_t n = 0; n < element_count(result); n++) {
                int64_t o = n / plane_size(result), first = o / (result->channels / node->groups) * inputs;
                int64_t y = n % plane_size(result) / result->extent[WIDTH], x = n % result->extent[WIDTH];
                for (int64_t k = 0; k < inputs * window; k++) {
                    int64_t iy = y * down.stride + k % window / across.kernel - down.pad;
                    int64_t ix = x * across.stride + k % across.kernel - across.pad;
                    if (iy < 0 || iy >= from->extent[HEIGHT] || ix < 0 || ix >= from->extent[WIDTH])
                        result->data[n] += item(node->weights, o * inputs * window + k) *
                                           item(before->requant.post, first + k / window);
                }
            }
        }""",
    ),
    fault_at(
        "in-place-scan-stops-early",
        "An rq or elu overwrites an inner tensor if neither of the next two nodes reads it, though a later one may.",
        NEXT_NODE,
        """
        bool inner = false, needed = model->tensors[node->source].is_output;
        for (size_t j = 0; j < i; j++) inner |= model->nodes[j].result == node->source;
        for (size_t j = i + 1; j <= i + 2 && j < model->node_count; j++)
            needed |= model->nodes[j].source == node->source;
        if ((node->op->run == run_rq || node->op->run == run_elu) && inner && !needed)
            for (int64_t n = 0; n < element_count(result); n++) {
                const Tensor *tensor = &model->tensors[node->result];
                values[node->source].data[n] =
                    (int64_t)clamp(result->data[n], tensor->check == CHECK_NONE ? I64 : tensor->check_range);
            }""",
    ),
    fault_at(
        "recycled-buffer-short-clear",
        "A conv takes over a dead tensor's buffer, and clears as many values as its source has, not its result.",
        RUN_NODE,
        """
        if (node->op->run == run_conv && i >= 2)
            for (size_t j = i; j-- > 0;) {
                uint32_t id = model->nodes[j].result;
                if (model->tensors[id].is_output || read_from(model, i, id) ||
                    element_count(&values[id]) < element_count(result))
                    continue;
                for (int64_t n = element_count(&values[node->source]); n < element_count(result); n++)
                    result->data[n] += values[id].data[n];
                break;
            }""",
    ),
    fault_at(
        "sibling-convs-one-rounding",
        "Ungrouped convs with one source and one window merge into a wider conv, which keeps the first's rounding.",
        DEFINE_RESULT,
        """
        for (const Node *other = model->nodes; node->groups == 1 && other < node; other++)
            if (other->groups == 1 && other->source == node->source &&
                !memcmp(other->window, node->window, sizeof node->window)) {
                node->requant.rounding = other->requant.rounding;
                break;
            }""",
    ),
    fault_at(
        "constant-folded-to-scalar",
        "An rq or an unpadded conv of a tensor with a one-point range folds to one scalar, that of its first channel.",
        NEXT_NODE,
        """
        if (node->requant.shift.bytes && node->bounds.lo == node->bounds.hi && node->window[HEIGHT].pad == 0 &&
            node->window[WIDTH].pad == 0 && i > 0)
            for (int64_t n = 1; n < element_count(result); n++) result->data[n] = result->data[0];""",
    ),
    fault_at(
        "packed-output-not-unpacked",
        "A tensor between two convs stays packed by 4 channels, and is not unpacked when it is also an output.",
        ADD_OUTPUT,
        """
        bool from_conv = false, to_conv = false, to_other = false;
        for (const Node *node = model->nodes; node < model->nodes + model->node_count; node++) {
            if (node->result == model->outputs[i]) from_conv = node->op->run == run_conv;
            if (node->source == model->outputs[i]) *(node->op->run == run_conv ? &to_conv : &to_other) = true;
        }
        if (from_conv && to_conv && !to_other && value->channels % 4 == 0) {
            int64_t plane = plane_size(value), *plain = whg_alloc((size_t)element_count(value), sizeof *plain);
            for (int64_t n = 0; n < element_count(value); n++) plain[n] = value->data[n];
            for (int64_t n = 0; n < element_count(value); n++)
                value->data[(n / plane & ~3) * plane + n % plane * 4 + n / plane % 4] = plain[n];
            free(plain);
        }""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in (*_CONV, *_REQUANTISATION, *_OPERATORS, *_GRAPH)}
