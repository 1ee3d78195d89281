"""A model planted these thirty bugs without sight of the fuzzer, as a blind test of it.

They are the thirty-second set for a copy of examples/c/whg1.c. Of the other sets the model saw only the first lines of
one, for its form. Most are an optimisation with a slip in it. Only the effect is written out, so none is really faster.
"""

from dataclasses import replace

from .building import Fault, fault_at, in_filter, misreading, with_node_field
from .places import (
    BOUND_FILTER,
    CHECK_INPUT,
    CHECK_RESULT,
    CONV,
    DEFINE_RESULT,
    MIRROR,
    RUN_NODE,
    SCALE_CHANNEL,
    SIGN_QUOTIENT,
    TEST_NORM,
)

_AFTER_SCALING = "shift, requant->rounding) + post;"
_LAST_TENSOR_FIELD = "bool defined, is_output;"
_SCAN_TABLE = "for (int64_t i = 0; i < entries; i++) load->result"
_STORE_CLAMPED = "value->data[i] = clamped;"
_STORE_ENTRY = "result->data[i] = y;"
_TEST_EXTENT = "if (result->max_extent[axis] == 0) return false;"

# For `in_filter`: a loop over the outputs, in which READ(c, r, k) is the group's channel c at row r and column k.
_EACH_OUTPUT = """
    #define READ(c, r, k) ((r) >= 0 && (r) < source->extent[HEIGHT] && (k) >= 0 && (k) < source->extent[WIDTH] \\
        ? group[(c) * plane_size(source) + (r) * source->extent[WIDTH] + (k)] : 0)
    for (int64_t at = 0; at < plane_size(result); at++) {
        int64_t y = at / result->extent[WIDTH], x = at %% result->extent[WIDTH];
        int64_t top = y * down.stride - down.pad, left = x * across.stride - across.pad;
        %s
    }
    #undef READ"""

# Within `_EACH_OUTPUT`: the value under tap `t`.
_UNDER_TAP = "READ(t / across.kernel / down.kernel, top + t / across.kernel % down.kernel, left + t % across.kernel)"

# For the runner: `producer` makes this node's source or is NULL, and `private` says that nothing else sees the source.
_PRODUCER = """
    const Node *producer = NULL;
    const Tensor *between = &model->tensors[node->source];
    bool private = !between->is_output;
    for (size_t n = 0; n < model->node_count; n++) {
        if (model->nodes[n].result == node->source) producer = &model->nodes[n];
        if (n != i && model->nodes[n].source == node->source) private = false;
    }"""


def _add_tap(tap: str, weight: str) -> str:
    """A statement for `in_filter` that adds `weight` times whatever lies under tap number `tap`."""
    return f"""
        add_tap(acc, result->extent[WIDTH], group + ({tap}) / across.kernel / down.kernel * plane_size(source),
                source->extent[WIDTH], {weight},
                tap_span(down, ({tap}) / across.kernel % down.kernel, source->extent[HEIGHT], result->extent[HEIGHT]),
                tap_span(across, ({tap}) % across.kernel, source->extent[WIDTH], result->extent[WIDTH]));"""


def _only_shifts(node: str) -> str:
    """A condition: the node is an rq with one shift and no other parameter."""
    return f"""({node}->op->run == run_rq && !{node}->requant.shift.stride
        && {node}->requant.multiplier.bytes == ALL_ONES.bytes
        && {node}->requant.pre.bytes == ALL_ZEROS.bytes && {node}->requant.post.bytes == ALL_ZEROS.bytes)"""


def _misscaling(name: str, description: str, guard: str, wrong: str) -> Fault:
    """Under `guard`, `sum` scales to `wrong`. The error is noted first, since scaling may overwrite the accumulator."""
    errors = "errors_" + name.replace("-", "_")
    note = f"""
        int mode = requant->rounding;
        if ({guard}) {{
            {errors} = whg_alloc(plane, sizeof(int64_t));
            for (int64_t at = 0; at < plane; at++) {{
                i128 sum = acc[channel * plane + at] + pre;
                {errors}[at] = (int64_t)(({wrong}) - round_shift(sum * multiplier, shift, mode) - post);
            }}
        }}"""
    add = f"""
        for (int64_t at = 0; {errors} && at < plane; at++) result->data[channel * plane + at] += {errors}[at];
        free({errors});"""
    fault = fault_at(name, description, SCALE_CHANNEL, note)
    declare = (SCALE_CHANNEL, f"int64_t *{errors} = NULL;\n{SCALE_CHANNEL}")
    return replace(fault, replacements=(declare, *fault.replacements, (_AFTER_SCALING, _AFTER_SCALING + add)))


def _also(fault: Fault, *more: tuple[str, str]) -> Fault:
    return replace(fault, replacements=(*fault.replacements, *more))


_CONV = [
    in_filter(
        "winograd-inputs-in-i16",
        "A 3x3 conv of stride 1 over 4 or more i16 channels keeps Winograd's input sums in i16, where they wrap.",
        """
        if (down.kernel == 3 && across.kernel == 3 && down.stride == 1 && across.stride == 1 && group_inputs >= 4
            && filter.width <= 2 && within(node->bounds, (Interval){INT16_MIN, INT16_MAX})) {"""
        + _EACH_OUTPUT
        % """
        if ((x | 1) >= result->extent[WIDTH]) continue;
        for (int64_t line = 0; line < taps / 3; line++) {
            int64_t d[4], g[3];
            for (int k = 0; k < 4; k++) d[k] = READ(line / 3, top + line % 3, left - x % 2 + k);
            for (int k = 0; k < 3; k++) g[k] = item(filter, 3 * line + k);
            int64_t e[] = {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
            for (int k = 0; k < 4; k++) e[k] = (int16_t)e[k] - e[k];
            int64_t even = e[1] / 2 * (g[0] + g[1] + g[2]), odd = e[2] / 2 * (g[0] - g[1] + g[2]);
            acc[at] += x % 2 ? even - odd - e[3] * g[2] : e[0] * g[0] + even + odd;
        }"""
        + "\n}",
    ),
    in_filter(
        "byte-pairs-saturate",
        "A pointwise conv of u8 values and i8 weights sums channel pairs in saturating i16, in blocks of 8 channels.",
        "if (taps == group_inputs && filter.width == 1 && within(node->bounds, (Interval){0, 255})) {"
        + _EACH_OUTPUT
        % """
        for (int64_t c = 0; c < taps / 8 * 8; c += 2) {
            int64_t pair = item(filter, c) * READ(c, top, left) + item(filter, c + 1) * READ(c + 1, top, left);
            acc[at] += (int64_t)clamp(pair, (Interval){INT16_MIN, INT16_MAX}) - pair;
        }"""
        + "\n}",
    ),
    misreading(
        "zero-row-lacks-zero-point",
        "A conv that offsets a lopsided 8-bit source into u8 leaves the offset out of its shared row of padding.",
        "node->weights.width == 1 && node->bounds.lo < 0 && node->bounds.hi > 127"
        " && node->bounds.hi - node->bounds.lo <= 255",
        "in_rows ? v : (int64_t)node->bounds.lo",
    ),
    in_filter(
        "sparse-gap-in-a-nibble",
        "A filter that is at least three quarters zeros stores each run of zeros in 4 bits, so a run of 16 wraps.",
        """
        int64_t used = 0, lost = 0, gap = 0;
        for (int64_t t = 0; t < taps; t++) used += item(filter, t) != 0;
        for (int64_t t = 0; used >= 2 && 4 * used <= taps && t < taps; t++) {
            uint64_t w = item(filter, t);
            if (!w) { gap++; continue; }
            lost += gap & ~15;
            gap = 0;"""
        + _add_tap("t", "-w")
        + _add_tap("t - lost", "w")
        + "}",
    ),
    with_node_field(
        "int64_t planned_out[AXES], planned_in[AXES];",
        _also(
            misreading(
                "indirection-keyed-by-output",
                "A conv rebuilds its pointer table only for a new output shape, so a source that grew ends in padding.",
                "down.kernel * across.kernel > 1 && node->planned_out[HEIGHT] == result->extent[HEIGHT]"
                " && node->planned_out[WIDTH] == result->extent[WIDTH]",
                "sy < node->planned_in[HEIGHT] && sx < node->planned_in[WIDTH] ? v : 0",
            ),
            (
                CONV,
                """
                if (memcmp(node->planned_out, result->extent, sizeof result->extent)) {
                    memcpy(((Node *)node)->planned_out, result->extent, sizeof result->extent);
                    memcpy(((Node *)node)->planned_in, source->extent, sizeof source->extent);
                }
                """
                + CONV,
            ),
        ),
    ),
    misreading(
        "band-halo-is-the-pad",
        "A padded conv run in bands of 16 rows takes the pad as the halo below a band, too little for some kernels.",
        "down.pad > 0 && result->extent[HEIGHT] >= 32",
        "sy < (y / 16 + 1) * 16 * down.stride + down.pad ? v : 0",
    ),
    in_filter(
        "nibble-weights-by-magnitude",
        "A filter of 16 or more taps is packed into 4 bits if no magnitude exceeds 8, which turns 8 into -8.",
        """
        bool packs = taps >= 16;
        for (int64_t t = 0; t < taps; t++) packs &= magnitude(item(filter, t)) <= 8;
        for (int64_t t = 0; packs && t < taps; t++)
            if (item(filter, t) == 8)"""
        + _add_tap("t", "-16"),
    ),
    in_filter(
        "sgemm-judged-by-product",
        "A conv with 32 or more taps and 4 or more filters sums in float if each product, not the sum, is within 2^24.",
        """
        i128 peak = max(magnitude(node->bounds.lo), magnitude(node->bounds.hi));
        bool exact = taps >= 32 && group_outputs >= 4;
        for (int64_t t = 0; exact && t < taps * result->channels; t++)
            exact = magnitude(item(node->weights, t)) * peak <= 1 << 24;
        if (exact) {"""
        + _EACH_OUTPUT
        % f"""
        float rounded = 0;
        int64_t sum = 0;
        for (int64_t t = 0; t < taps; t++) {{
            int64_t product = item(filter, t) * {_UNDER_TAP};
            rounded += (float)product;
            sum += product;
        }}
        if (rounded > -1e18f && rounded < 1e18f) acc[at] += (int64_t)rounded - sum;"""
        + "\n}",
    ),
    in_filter(
        "twin-filter-across-groups",
        "A filter of 4 or more taps that repeats the one before it reuses its sums, even across a group boundary.",
        """
        size_t bytes = taps * filter.width;
        int64_t first = out;
        while (taps >= 4 && first > 0 && !memcmp(node->weights.bytes + (first - 1) * bytes, filter.bytes, bytes))
            first--;
        const int64_t *other = source->data + first / group_outputs * group_inputs * plane_size(source);
        for (int64_t t = 0; other != group && t < taps; t++) {
            uint64_t w = item(filter, t);"""
        + _add_tap("t", "-w")
        + "const int64_t *group = other;"
        + _add_tap("t", "w")
        + "}",
    ),
    in_filter(
        "split-depth-repeats-bias",
        "An ungrouped conv splits its sum into panels of 256 taps and starts each panel from the pre bias.",
        """
        for (int64_t at = 0; node->groups == 1 && at < plane_size(result); at++)
            acc[at] += (taps - 1) / 256 * item(node->requant.pre, out);""",
    ),
]

_SCALING = [
    _misscaling(
        "q31-rounds-twice",
        "A normalised Q31 multiplier with ties up uses a rounding high multiply, then rounds again in the shift.",
        "mode == ROUND_HALF_UP && multiplier >> 30 == 1 && shift > 31 && shift < 63",
        "(within(point(sum), I32) ? round_shift(round_shift(sum * multiplier, 31, mode), shift - 31, mode)"
        " : round_shift(sum * multiplier, shift, mode)) + post",
    ),
    _misscaling(
        "post-bias-folded-before-ties",
        "An i16 post bias with no multiplier is folded in ahead of a short shift, so an odd one moves ties to even.",
        "requant->multiplier.bytes == ALL_ONES.bytes && shift <= 15 && post == (int16_t)post",
        "round_shift(sum + post * ((i128)1 << shift), shift, mode)",
    ),
    _misscaling(
        "channel-tail-keeps-shifts",
        "A 1x1 result is scaled 8 channels at a time, and the tail keeps the shifts of the last whole block.",
        "plane == 1 && channel >= 8 && channel >= result->channels / 8 * 8",
        "round_shift(sum * multiplier, item(requant->shift, channel - 8), mode) + post",
    ),
    fault_at(
        "shift-chain-merged",
        "Two rq nodes in a row that only shift, in the same mode, are merged into one shift that rounds once.",
        CHECK_RESULT,
        _PRODUCER
        + f"""
        if (producer && private && between->check == CHECK_NONE && {_only_shifts("node")} && {_only_shifts("producer")}
            && node->requant.rounding == producer->requant.rounding) {{
            int first = item(producer->requant.shift, 0), second = item(node->requant.shift, 0);
            int mode = node->requant.rounding;
            for (int64_t at = 0; first + second < 64 && at < element_count(result); at++) {{
                int64_t x = values[producer->source].data[at];
                result->data[at] +=
                    round_shift(x, first + second, mode) - round_shift(round_shift(x, first, mode), second, mode);
            }}
        }}""",
    ),
]

_POINTWISE = [
    fault_at(
        "slopes-stored-in-i16",
        "A lut16 with 2-byte entries and a step of 7 or 8 precomputes the differences between entries in i16.",
        _STORE_ENTRY,
        """
        if (fraction && node->table.width == 2 && (node->step == 7 || node->step == 8)) {
            int64_t slope = item(node->table, index + 1) - item(node->table, index);
            y += round_shift((int16_t)slope * fraction, node->step, node->rounding)
                - round_shift(slope * fraction, node->step, node->rounding);
        }""",
    ),
    fault_at(
        "tables-shared-by-half",
        "A lut16 shares an earlier node's table after a memcmp whose length is in entries rather than bytes.",
        DEFINE_RESULT,
        """
        for (const Node *other = model->nodes; node->op->run == run_lut16 && other < node; other++)
            if (other->op == node->op && other->step == node->step && other->table.width == node->table.width
                && !memcmp(other->table.bytes, node->table.bytes, (65536 >> node->step) + 1)) {
                node->table = other->table;
                break;
            }""",
    ),
    fault_at(
        "byte-table-of-257",
        "A lut16 is expanded into a byte-indexed table when hi - lo is at most 256, so the 257th value wraps to lo.",
        CHECK_RESULT,
        """
        if (node->op->run == run_lut16 && node->bounds.hi - node->bounds.lo == 256) {
            int64_t ends[] = {(int64_t)node->bounds.lo, (int64_t)node->bounds.hi}, mapped[2] = {0, 0};
            run_lut16(node, &(Value){1, {1, 2}, ends}, &(Value){1, {1, 2}, mapped});
            for (int64_t at = 0; at < element_count(result); at++)
                if (values[node->source].data[at] == ends[1]) result->data[at] += mapped[0] - mapped[1];
        }""",
    ),
    fault_at(
        "sigmoid-flat-from-eleven",
        "A sigmoid with at most 16 output bits saturates from 11.0, a cut-off that is only safe up to 14 bits.",
        MIRROR,
        "if (node->out_frac <= 16 && magnitude(x) >> node->in_frac >= 11) upper_half = one;",
    ),
    fault_at(
        "shift-absorbed-by-sigmoid",
        "An rq that only shifts is absorbed into the in_frac of the sigmoid after it, which drops its rounding.",
        CHECK_RESULT,
        _PRODUCER
        + f"""
        if (node->op->run == run_sigmoid && producer && private && between->check == CHECK_NONE
            && {_only_shifts("producer")} && node->in_frac + item(producer->requant.shift, 0) <= 62) {{
            Node fused = *node;
            fused.in_frac += item(producer->requant.shift, 0);
            for (int64_t at = 0; at < element_count(result); at++) {{
                int64_t wrong = 0, right = 0;
                run_sigmoid(&fused, &(Value){{1, {{1, 1}}, values[producer->source].data + at}},
                            &(Value){{1, {{1, 1}}, &wrong}});
                run_sigmoid(node, &(Value){{1, {{1, 1}}, values[node->source].data + at}},
                            &(Value){{1, {{1, 1}}, &right}});
                result->data[at] += wrong - right;
            }}
        }}""",
    ),
    fault_at(
        "elu-sign-mask-of-low-words",
        "An elu copies a block of 8 values through if none is negative, judging signs by the low 32 bits.",
        CHECK_RESULT,
        """
        for (int64_t start = 0; node->op->run == run_elu && start + 8 <= element_count(result); start += 8) {
            int64_t *block = values[node->source].data + start, bits = 0, right[8] = {0};
            for (int lane = 0; lane < 8; lane++) bits |= block[lane];
            if ((int32_t)bits < 0) continue;
            run_elu(node, &(Value){1, {1, 8}, block}, &(Value){1, {1, 8}, right});
            for (int lane = 0; lane < 8; lane++) result->data[start + lane] += block[lane] - right[lane];
        }""",
    ),
    fault_at(
        "elu-in-place-over-output",
        "An elu that is the last reader of a conv's result works in place, even if that result is a graph output.",
        CHECK_RESULT,
        _PRODUCER
        + """
        if (node->op->run == run_elu && producer && producer->op->run == run_conv
            && !read_from(model, i + 1, node->source))
            memcpy(values[node->source].data, result->data, element_count(result) * sizeof(int64_t));""",
    ),
    fault_at(
        "root-from-double",
        "An l2norm takes the root of a sum below 2^63 in double, which rounds up just below a large square.",
        TEST_NORM,
        """
        if (squares >> 52 > 0 && squares <= INT64_MAX) {
            i128 rounded = (i128)(double)(int64_t)squares, root = isqrt(rounded), above = root + 1;
            int per_ulp = 52 - (63 - __builtin_clzll((uint64_t)root));
            norm += root + ((above * above - rounded) << per_ulp < above) - isqrt(squares);
        }""",
    ),
    fault_at(
        "reciprocal-of-norm-floored",
        "An l2norm of 8 or more i16 channels and up to 15 output bits multiplies by a floored reciprocal, losing ties.",
        SIGN_QUOTIENT,
        """
        if (source->channels >= 8 && node->out_frac <= 15 && within(node->bounds, (Interval){INT16_MIN, INT16_MAX})) {
            i128 reciprocal = ((i128)1 << (47 + node->out_frac)) / norm;
            scaled += round_shift(magnitude(x) * reciprocal, 47, ROUND_HALF_UP)
                - ((2 * magnitude(x) << node->out_frac) + norm) / (2 * norm);
        }""",
    ),
]

_LOADER = [
    fault_at(
        "table-scan-without-tail",
        "The loader bounds a lut16 of 17 or more entries in blocks of 16, and never looks at the last entry.",
        _SCAN_TABLE,
        "if (entries > 16) entries--;",
    ),
    with_node_field(
        "i128 heaviest;",
        fault_at(
            "only-heaviest-filter-bounded",
            "A conv of 4 or more filters, all scaled alike, is bounded only by those of greatest absolute sum.",
            BOUND_FILTER,
            """
        const Requant *r = &node->requant;
        if (load->out_channels >= 4 && !(r->pre.stride | r->multiplier.stride | r->shift.stride | r->post.stride)) {
            i128 own = 0;
            for (int64_t t = 0; t < taps; t++) own += magnitude(item(node->weights, channel * taps + t));
            for (int64_t other = 0; channel == 0 && other < load->out_channels; other++) {
                i128 sum = 0;
                for (int64_t t = 0; t < taps; t++) sum += magnitude(item(node->weights, other * taps + t));
                ((Node *)node)->heaviest = max(node->heaviest, sum);
            }
            if (own < node->heaviest) continue;
        }""",
        ),
    ),
    fault_at(
        "declared-extent-in-u32",
        "The loader stores each derived maximum extent in a u32, so padding can wrap a huge one to a tiny one.",
        _TEST_EXTENT,
        "result->max_extent[axis] = (uint32_t)result->max_extent[axis];",
    ),
]

_RUNNER = [
    fault_at(
        "narrow-clamp-by-packing",
        "A clamp to +-127 or +-32767 is done by a saturating pack of 16 values, which lets one value too low through.",
        _STORE_CLAMPED,
        """
        Interval range = tensor->check_range;
        if ((range.hi == INT8_MAX || range.hi == INT16_MAX) && range.lo == -range.hi && value->data[i] < range.lo
            && i < element_count(value) / 16 * 16)
            clamped--;""",
    ),
    fault_at(
        "pruning-starves-require",
        "Pruning keeps a dead node that has a require, but drops the node that feeds only it, so it reads zeros.",
        RUN_NODE,
        _PRODUCER
        + """
        const Tensor *own = &model->tensors[node->result];
        if (own->check == CHECK_REQUIRE && !own->is_output && !read_from(model, i + 1, node->result) && producer
            && private && between->check != CHECK_REQUIRE)
            memset(values[node->source].data, 0, element_count(&values[node->source]) * sizeof(int64_t));""",
    ),
    _also(
        fault_at(
            "repeated-input-trusted",
            "An input equal to the one before it skips its require, even if that one was refused.",
            CHECK_INPUT,
            """
            Tensor *seen = &model->tensors[model->inputs[i]];
            uint64_t digest = value->extent[HEIGHT] << 32 | value->extent[WIDTH], before = seen->digest;
            for (size_t at = 0; at < inputs[i].count; at++) {
                digest = (digest * 0x9e3779b97f4a7c15u ^ value->data[at]) * 0xff51afd7ed558ccdu;
                digest ^= digest >> 32;
            }
            seen->digest = digest;
            if (seen->check == CHECK_REQUIRE && digest == before) continue;""",
        ),
        (_LAST_TENSOR_FIELD, _LAST_TENSOR_FIELD + "\nuint64_t digest;"),
    ),
    fault_at(
        "twin-node-shares-clamp",
        "A sigmoid, elu or l2norm that repeats an earlier node copies that node's result after its clamp.",
        CHECK_RESULT,
        """
        for (const Node *twin = model->nodes; node->op >= &OPERATORS[3] && twin < node; twin++)
            if (twin->op == node->op && twin->source == node->source && twin->in_frac == node->in_frac
                && twin->out_frac == node->out_frac && twin->alpha == node->alpha && twin->eps == node->eps) {
                const Tensor *shared = &model->tensors[twin->result];
                for (int64_t at = 0; shared->check == CHECK_CLAMP && at < element_count(result); at++)
                    result->data[at] = (int64_t)clamp(result->data[at], shared->check_range);
                break;
            }""",
    ),
]

FAULTS = {fault.name: fault for fault in (*_CONV, *_SCALING, *_POINTWISE, *_LOADER, *_RUNNER)}
