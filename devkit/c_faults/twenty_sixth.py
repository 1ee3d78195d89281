"""A twenty-sixth set of bugs, thirty in all, for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Most
are a fast path with a slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import fault_at, in_filter, in_scaling, in_tap, misreading, with_node_field
from .places import (
    BOUND_FILTER,
    CHECK_RESULT,
    CONV,
    ELU,
    INTERPOLATE,
    ROOT,
    SIGN_QUOTIENT,
)

_DEFINE_INPUT = "return define_tensor(model, tensor, I64);"
_LIMIT_RESULT = "return (i128)result->channels * result->extent[HEIGHT] * result->extent[WIDTH] <= model->max_elements;"


_FROM_I16 = "within(node->bounds, (Interval){INT16_MIN, INT16_MAX})"
_THREE_BY_THREE = "down.kernel == 3 && across.kernel == 3"
_PRODUCT = "i128 product = (i128)(acc[at] + pre) * multiplier;"
_MAKER = """
    const Node *maker = NULL;
    for (size_t j = 0; j < i; j++)
        if (model->nodes[j].result == node->source) maker = &model->nodes[j];"""


def _rerun(guard: str, code: str) -> str:
    """A statement for CHECK_RESULT: under `guard`, `code` overwrites each result `y` given its source value `x`."""
    return f"""
        if ({guard})
            for (int64_t at = 0; at < element_count(result); at++) {{
                int64_t x = values[node->source].data[at], y = result->data[at];
                {code}
                result->data[at] = y;
            }}"""


_CONV = [
    in_filter(
        "winograd-input-in-i16",
        "A 3x3 stride-1 conv of 4 or more i16 channels keeps Winograd's sums of neighbouring inputs in 16 bits.",
        f"""
        int64_t height = source->extent[HEIGHT], width = source->extent[WIDTH], wide = result->extent[WIDTH];
        if ({_THREE_BY_THREE} && down.stride == 1 && across.stride == 1 && group_inputs >= 4 && {_FROM_I16})
            for (int64_t line = 0; line < taps / 3; line++)
                for (int64_t y = 0; y < result->extent[HEIGHT]; y++)
                    for (int64_t x = 0; x + 1 < wide; x += 2) {{
                        int64_t sy = y + line % 3 - down.pad, d[4] = {{0}}, g[3];
                        if (sy < 0 || sy >= height) continue;
                        for (int64_t k = 0, sx = x - across.pad; k < 4; k++, sx++)
                            if (sx >= 0 && sx < width) d[k] = group[(line / 3 * height + sy) * width + sx];
                        for (int k = 0; k < 3; k++) g[k] = item(filter, 3 * line + k);
                        int64_t error[] = {{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]}};
                        for (int k = 0; k < 4; k++) error[k] = (int16_t)error[k] - error[k];
                        int64_t even = error[1] / 2 * (g[0] + g[1] + g[2]), odd = error[2] / 2 * (g[0] - g[1] + g[2]);
                        acc[y * wide + x] += error[0] * g[0] + even + odd;
                        acc[y * wide + x + 1] += even - odd - error[3] * g[2];
                    }}""",
    ),
    in_filter(
        "byte-pairs-saturate",
        "A plain 1x1 conv of 8 or more u8 channels by i8 weights saturates each pair of products to i16.",
        """
        if (taps == group_inputs && taps >= 8 && filter.width == 1 && within(node->bounds, (Interval){0, 255}) &&
            down.stride == 1 && across.stride == 1 && down.pad == 0 && across.pad == 0)
            for (int64_t t = 0, plane = plane_size(source); t + 1 < taps; t += 2)
                for (int64_t at = 0; at < plane; at++) {
                    int64_t pair = item(filter, t) * group[t * plane + at];
                    pair += item(filter, t + 1) * group[(t + 1) * plane + at];
                    acc[at] += (int64_t)clamp(pair, (Interval){INT16_MIN, INT16_MAX}) - pair;
                }""",
    ),
    misreading(
        "depth-multiplier-interleaved",
        "A 3x3 depthwise conv of 4 or more channels with two filters to a channel pairs filters and channels in turn.",
        f"{_THREE_BY_THREE} && group_inputs == 1 && group_outputs == 2 && node->groups >= 4",
        "in_rows && in_columns ? source->data[(out % node->groups * height + sy) * width + sx] : 0",
    ),
    misreading(
        "stride-two-assumes-even-width",
        "A 3x3 conv with stride 2 and pad 1, on rows of 16 or more, never masks the right pad, which odd widths reach.",
        f"{_THREE_BY_THREE} && down.stride == 2 && across.stride == 2 && across.pad == 1 && width >= 16",
        "sx == width && in_rows && sy + 1 < height ? plane[sy * width + sx] : v",
    ),
    in_filter(
        "bias-in-every-depth-block",
        "A filter is summed in blocks of 384 taps, and each block's accumulator starts from the pre bias.",
        """
        for (int64_t at = 0; at < plane_size(result); at++)
            acc[at] += (taps - 1) / 384 * item(node->requant.pre, out);""",
    ),
    in_filter(
        "sparse-gap-in-a-byte",
        "A 1x1 filter that is three quarters zeros stores its gaps as byte offsets in a u8, so 64 channels wrap.",
        """
        int64_t used = 0;
        for (int64_t t = 0; t < taps; t++) used += item(filter, t) != 0;
        if (taps == group_inputs && 4 * used <= taps) {
            Span rows = tap_span(down, 0, source->extent[HEIGHT], result->extent[HEIGHT]);
            Span columns = tap_span(across, 0, source->extent[WIDTH], result->extent[WIDTH]);
            for (int64_t t = 0, last = 0, reached = 0, plane = plane_size(source); t < taps; t++) {
                uint64_t w = item(filter, t);
                if (w == 0) continue;
                reached += (uint8_t)(4 * (t - last)) / 4;
                last = t;
                add_tap(acc, result->extent[WIDTH], group + t * plane, source->extent[WIDTH], -w, rows, columns);
                add_tap(acc, result->extent[WIDTH], group + reached * plane, source->extent[WIDTH], w, rows, columns);
            }
        }""",
    ),
    misreading(
        "patches-by-reshape",
        "An unpadded square conv whose stride is its kernel reshapes the source, though a row may have columns over.",
        """across.kernel >= 2 && down.kernel == across.kernel && down.stride == down.kernel &&
           across.stride == across.kernel && down.pad == 0 && across.pad == 0 && node->groups == 1""",
        "plane[sy * result->extent[WIDTH] * across.kernel + sx]",
    ),
    misreading(
        "zero-row-without-zero-point",
        "A signed source that fits a byte only by a zero point has its pad rows filled with the byte 0.",
        """node->weights.width == 1 && node->bounds.lo < 0 && node->bounds.hi >= 0 &&
           node->bounds.hi - node->bounds.lo <= 255 && !within(node->bounds, (Interval){INT8_MIN, INT8_MAX})""",
        "in_rows ? v : (int64_t)node->bounds.lo",
    ),
    with_node_field(
        "bool nibbles;",
        in_tap(
            "nibble-weights-admit-eight",
            "A conv with 32 or more taps packs weights into nibbles if no magnitude exceeds 8, so +8 reads as -8.",
            """({
                int64_t taps = group_inputs * down.kernel * across.kernel;
                if (index == 0) {
                    bool small = taps >= 32;
                    for (int64_t t = 0; small && t < taps * result->channels; t++)
                        small = magnitude(item(node->weights, t)) <= 8;
                    ((Node *)node)->nibbles = small;
                }
                node->nibbles;
            })""",
            "if (w == 8) w = -8;",
        ),
    ),
    misreading(
        "band-halo-as-padding",
        "A conv of 2^16 multiply-adds and 16 rows is split in four bands, each of which applies the top pad afresh.",
        """down.pad > 0 && result->extent[HEIGHT] >= 16 &&
           (i128)element_count(result) * group_inputs * down.kernel * across.kernel >= 1 << 16""",
        "sy < (y - y % ((result->extent[HEIGHT] + 3) / 4)) * down.stride ? 0 : v",
    ),
    fault_at(
        "depthwise-pointer-array",
        "A depthwise conv lists a pointer for each tap in a stack array of 81, and a larger kernel overruns it.",
        CONV,
        """
        if (node->groups > 1 && group_inputs == 1 && group_outputs == 1 && down.kernel * across.kernel > 81)
            raise(SIGSEGV);""",
    ),
]

_SCALING = [
    in_scaling(
        "high-multiply-rounds-twice",
        "A normalised Q31 multiplier goes through a rounding high multiply, and the rest of the shift rounds again.",
        "mode == ROUND_HALF_UP && multiplier >= Q30_ONE && multiplier <= INT32_MAX && shift > 31 && shift < 63",
        _PRODUCT,
        """(int64_t)(within(point(acc[at] + pre), I32) ? round_shift(round_shift(product, 31, mode), shift - 31, mode)
                                                       : round_shift(product, shift, mode)) + post""",
    ),
    in_scaling(
        "negated-after-shift",
        "A multiplier of -2, -4 and so on is folded into the shift, and the sign is applied after rounding.",
        """multiplier < -1 && multiplier >= INT32_MIN && (-multiplier & (-multiplier - 1)) == 0 &&
           mode == ROUND_HALF_UP""",
        _PRODUCT,
        "post - (int64_t)round_shift(-product, shift, mode)",
    ),
    in_scaling(
        "scalar-tail-ties-up",
        "On planes of 32 or more, the scalar tail after the 16-lane loop rounds ties up when they should go to even.",
        "mode == ROUND_HALF_EVEN && plane >= 32",
        _PRODUCT,
        "(int64_t)round_shift(product, shift, at % plane >= plane / 16 * 16 ? ROUND_HALF_UP : mode) + post",
    ),
    fault_at(
        "packed-before-post-bias",
        "An rq clamped to a byte packs q to i16 with saturation before it adds a post bias that may be larger.",
        CHECK_RESULT,
        """
        const Tensor *made = &model->tensors[node->result];
        bool to_byte = within(made->check_range, (Interval){INT8_MIN, INT8_MAX}) ||
                       within(made->check_range, (Interval){0, UINT8_MAX});"""
        + _rerun(
            "node->op->run == run_rq && made->check == CHECK_CLAMP && to_byte",
            """int64_t post = item(node->requant.post, at / plane_size(result));
               y = (int64_t)clamp(y - post, (Interval){INT16_MIN, INT16_MAX}) + post;""",
        ),
    ),
]

_ACTIVATIONS = [
    fault_at(
        "slopes-in-i16",
        "A lut16 of 257 or 513 two-byte entries precomputes its slopes in 16 bits.",
        INTERPOLATE,
        """
        if (fraction != 0 && node->table.width == 2 && (node->step == 7 || node->step == 8)) {
            int16_t slope = (int16_t)(item(node->table, index + 1) - y);
            result->data[i] = y + (int64_t)round_shift(slope * fraction, node->step, node->rounding);
            continue;
        }""",
    ),
    fault_at(
        "sigmoid-table-one-short",
        "A sigmoid is tabulated in 256 entries when hi - lo is at most 256, so the 257th value wraps to the first.",
        CHECK_RESULT,
        _rerun(
            "node->op->run == run_sigmoid && node->bounds.hi - node->bounds.lo == 256",
            """int64_t lo = (int64_t)node->bounds.lo;
               if (x == node->bounds.hi) run_sigmoid(node, &(Value){1, {1, 1}, &lo}, &(Value){1, {1, 1}, &y});""",
        ),
    ),
    fault_at(
        "elu-saturates-at-sixteen",
        "An elu returns -alpha from -16.0 down, which is exact only while alpha is below about 2^22.",
        ELU,
        """
        if (x < 0 && magnitude(x) >> node->in_frac >= 16) {
            result->data[i] = -node->alpha;
            continue;
        }""",
    ),
    fault_at(
        "reciprocal-rounded-down",
        "An l2norm of 16 or more i16 channels multiplies by a reciprocal that is rounded down, so ties fall.",
        SIGN_QUOTIENT,
        f"""
        if (source->channels >= 16 && node->out_frac <= 15 && {_FROM_I16})
            scaled = (int64_t)((magnitude(x) * (((i128)1 << (48 + node->out_frac)) / norm) + ((i128)1 << 47)) >> 48);
        """,
    ),
    fault_at(
        "square-pair-sign-extended",
        "An l2norm of 4 or more i16 channels sign-extends each pair of squares from i32, which two -32768s overflow.",
        ROOT,
        f"""
        if (source->channels >= 4 && {_FROM_I16})
            for (int64_t i = position; i + plane < count; i += 2 * plane)
                if (source->data[i] == INT16_MIN && source->data[i + plane] == INT16_MIN) squares -= (i128)1 << 32;""",
    ),
]

_GRAPH = [
    fault_at(
        "expanded-table-shared",
        "Two lut16 nodes with the same table share its expansion, although their rounding modes differ.",
        CHECK_RESULT,
        """
        for (size_t j = 0; j < i && node->op->run == run_lut16; j++) {
            const Node *twin = &model->nodes[j];
            if (twin->op != node->op || twin->step != node->step || twin->table.width != node->table.width) continue;
            if (memcmp(twin->table.bytes, node->table.bytes, ((65536 >> node->step) + 1) * node->table.width)) continue;
            run_lut16(twin, &values[node->source], result);
            break;
        }""",
    ),
    fault_at(
        "fused-elu-overwrites-output",
        "An elu that is the only reader of a conv runs in the conv's epilogue, even if the conv's result is an output.",
        CHECK_RESULT,
        _MAKER
        + """
        if (node->op->run == run_elu && maker && maker + 1 == node && maker->op->run == run_conv &&
            !read_from(model, i + 1, node->source))
            memcpy(values[node->source].data, result->data, element_count(result) * sizeof *result->data);""",
    ),
    fault_at(
        "shifts-merged",
        "Two rq nodes in a row that only shift, ties up, are merged into one shift, which rounds once and not twice.",
        CHECK_RESULT,
        _MAKER
        + """
        bool merged = maker && model->tensors[node->source].check == CHECK_NONE &&
                      !model->tensors[node->source].is_output;
        for (int k = 0; merged && k < 2; k++) {
            const Node *part = k ? node : maker;
            const Requant *r = &part->requant;
            merged = part->op->run == run_rq && r->rounding == ROUND_HALF_UP && !r->shift.stride &&
                     !r->multiplier.stride && !r->pre.stride && !r->post.stride && item(r->shift, 0) < 32 &&
                     item(r->multiplier, 0) == 1 && item(r->pre, 0) == 0 && item(r->post, 0) == 0;
        }"""
        + _rerun(
            "merged",
            """int64_t both = item(maker->requant.shift, 0) + item(node->requant.shift, 0);
               y = (int64_t)round_shift(values[maker->source].data[at], both, ROUND_HALF_UP);""",
        ),
    ),
    fault_at(
        "pruned-above-a-require",
        "Pruning keeps a dead node for its require and keeps that node's source, but not what the source is made from.",
        CHECK_RESULT,
        """
        bool *live = whg_alloc(model->tensor_count, sizeof *live), kept = false;
        for (size_t j = model->node_count; j-- > i;) {
            const Node *later = &model->nodes[j];
            const Tensor *made = &model->tensors[later->result];
            if (made->is_output || live[later->result]) live[later->result] = live[later->source] = true;
            if (made->check == CHECK_REQUIRE && (j == i || later->source == node->result)) kept = true;
        }
        if (!kept && !live[node->result]) memset(result->data, 0, element_count(result) * sizeof *result->data);
        free(live);""",
    ),
    fault_at(
        "twin-taken-after-clamp",
        "A sigmoid or elu that repeats an earlier one on the same source copies its result, clamp and all.",
        CHECK_RESULT,
        """
        for (size_t j = 0; j < i && (node->op->run == run_sigmoid || node->op->run == run_elu); j++) {
            const Node *twin = &model->nodes[j];
            if (twin->op != node->op || twin->source != node->source || twin->in_frac != node->in_frac ||
                twin->out_frac != node->out_frac || twin->alpha != node->alpha) continue;
            memcpy(result->data, values[twin->result].data, element_count(result) * sizeof *result->data);
            break;
        }""",
    ),
]

_STATE = [
    with_node_field(
        "int64_t planned[AXES], planned_pitch;",
        misreading(
            "offsets-keyed-on-result",
            "A strided conv rebuilds its table of offsets only for a new result shape, so it keeps an old pitch.",
            """across.stride > 1 && down.kernel > 1 && ({
                if (memcmp(node->planned, result->extent, sizeof node->planned)) {
                    memcpy(((Node *)node)->planned, result->extent, sizeof node->planned);
                    ((Node *)node)->planned_pitch = width;
                }
                node->planned_pitch != width;
            })""",
            """in_rows && sx >= 0 && sx < node->planned_pitch && sy * node->planned_pitch + sx < height * width
                   ? plane[sy * node->planned_pitch + sx] : 0""",
        ),
    ),
    with_node_field(
        "bool dirty; int64_t left_over[64];",
        fault_at(
            "refusal-skips-clearing",
            "A conv's small scratch buffer is cleared after its check, so a failed require leaves it to the next run.",
            CHECK_RESULT,
            """
            const Tensor *made = &model->tensors[node->result];
            int64_t count = element_count(result);
            if (node->op->run == run_conv && made->check == CHECK_REQUIRE && count <= 64) {
                Node *state = (Node *)node;
                if (state->dirty) {
                    Node bare = *node;
                    bare.requant = (Requant){ROUND_FLOOR, ALL_ZEROS, ALL_ONES, ALL_ZEROS, ALL_ZEROS};
                    memset(result->data, 0, count * sizeof *result->data);
                    run_conv(&bare, &values[node->source], result);
                    for (int64_t at = 0; at < count; at++) result->data[at] += state->left_over[at];
                    requantise(&node->requant, result->data, result);
                }
                memset(state->left_over, 0, sizeof state->left_over);
                memcpy(state->left_over, result->data, count * sizeof *result->data);
                state->dirty = !apply_check(made, result);
                if (state->dirty) return false;
            }""",
        ),
    ),
]

_LOADING = [
    fault_at(
        "repeated-filter-not-bounded",
        "Loading skips a filter of 4 or more taps that repeats the one before, though its requantisation may differ.",
        BOUND_FILTER,
        """
        const uint8_t *filter = node->weights.bytes + channel * taps * node->weights.stride;
        size_t size = taps * node->weights.stride;
        if (channel > 0 && taps >= 4 && item(node->requant.shift, channel) >= 0 && !memcmp(filter - size, filter, size))
            continue;""",
    ),
    fault_at(
        "limit-counts-padded-channels",
        "A conv's result of more than 8 channels is held to max_elements after its channels are padded to eights.",
        _LIMIT_RESULT,
        """
        i128 padded = (i128)((result->channels + 7) / 8 * 8) * result->extent[HEIGHT] * result->extent[WIDTH];
        if (node->op->run == run_conv && result->channels > 8 && padded > model->max_elements) return false;""",
    ),
    fault_at(
        "declared-extents-in-u16",
        "An input's declared height and width are packed into one 32-bit word.",
        _DEFINE_INPUT,
        "for (int axis = 0; axis < AXES; axis++) tensor->max_extent[axis] &= UINT16_MAX;",
    ),
]

FAULTS = {fault.name: fault for fault in (*_CONV, *_SCALING, *_ACTIVATIONS, *_GRAPH, *_STATE, *_LOADING)}
