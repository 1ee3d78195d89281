"""A model planted these thirty bugs without sight of the fuzzer, as a blind test of it.

They are the thirty-third set for a copy of examples/c/whg1.c, and stand for a new implementation's first year of bug
reports. The model saw no other set, bar the first lines of one for its form. Where a bug is a fast path with a slip in
it, only the effect is written out.
"""

from dataclasses import replace

from .building import Fault, fault_at, in_filter, misreading, with_node_field
from .places import ADD_OUTPUT, CHECK_RESULT, MIRROR, SCALE_CHANNEL, SCALE_CONV, TEST_NORM

_SCALED = "(int64_t)round_shift((i128)(acc[i] + pre) * multiplier, shift, requant->rounding)"
_PRODUCT = "((i128)(acc[i] + pre) * multiplier)"
_STORE_LOOKUP = "result->data[i] = y;"


def _on(name: str) -> str:
    return "bug_" + name.replace("-", "_")


def _adding(name: str, description: str, expression: str, guard: str, error: str) -> Fault:
    """Under `guard`, adds `error` to `expression`, whose text stays for other bugs to add to."""
    return Fault(name, description, ((expression, f"({expression} + ({_on(name)} && ({guard}) ? {error} : 0))"),))


def _missing(name: str, description: str, condition: str, guard: str) -> Fault:
    """Under `guard`, `condition` counts as false."""
    return Fault(name, description, ((condition, f"({condition} && !({_on(name)} && ({guard})))"),))


def _after(name: str, description: str, place: str, code: str) -> Fault:
    """Like `fault_at`, but puts `code` behind the statement `place`."""
    return Fault(name, description, ((place, f"{place}\nif ({_on(name)}) {{{code}\n}}"),))


def _with_buffer(buffer: str, fault: Fault) -> Fault:
    """Gives each node a pointer and its count, and frees the pointer with the model."""
    place = "free(model->nodes);"
    release = f"for (size_t n = 0; model->nodes && n < model->node_count; n++) free(model->nodes[n].{buffer});"
    freed = replace(fault, replacements=(*fault.replacements, (place, f"{release}\n{place}")))
    return with_node_field(f"int64_t *{buffer}, {buffer}_count;", freed)


_LOADER = [
    fault_at(
        "max-elements-low-word",
        "The header's max_elements is read as a u32, so a value with any of its upper 32 bits set can load.",
        "if (model->max_elements == 0 ||",
        "model->max_elements = (uint32_t)model->max_elements;",
    ),
    fault_at(
        "duplicate-outputs-unsorted",
        "The test for duplicate output ids compares neighbours without sorting them first.",
        "if (*id >= model->tensor_count || model->tensors[*id].is_output) return false;",
        "if (*id < model->tensor_count && id > model->outputs && id[-1] != *id) model->tensors[*id].is_output = false;",
    ),
    _missing(
        "payload-alignment-slack",
        "A payload may have up to three bytes left over if they bring its length to a multiple of four.",
        "load.payload.left != 0",
        "load.payload.left < 4 && payload_bytes % 4 == 0",
    ),
    _missing(
        "pad-interval-height-only",
        "A conv's source interval is widened to 0 for a pad in height, but not for a pad in width alone.",
        "node->window[WIDTH].pad > 0",
        "true",
    ),
    fault_at(
        "bound-sum-checked-in-i128",
        "A conv is refused when a running sum of its bounds leaves i128, although the finished sum fits i64.",
        "wide_add(&lo, term.lo);",
        "if (!within(point(lo.high), I64) || !within(point(hi.high), I64)) return false;",
    ),
    fault_at(
        "clamp-interval-inverted",
        "A clamp's interval is found by intersection, so one wholly outside the range is inverted, not collapsed.",
        "if (!within(tensor->bounds, I32)) model->fits_acc32 = false;",
        """
        if (tensor->check == CHECK_CLAMP)
            tensor->bounds = (Interval){max(produced.lo, range.lo), min(produced.hi, range.hi)};""",
    ),
    fault_at(
        "declared-extent-wraps",
        "A declared maximum extent is kept in a u32 on its way through the nodes, and wraps when a pad enlarges it.",
        "if (result->max_extent[axis] == 0) return false;",
        "result->max_extent[axis] = (uint32_t)result->max_extent[axis];",
    ),
    fault_at(
        "table-bounds-miss-last-entry",
        "The interval of a lut16 is taken from all of its table but the last entry.",
        "for (int64_t i = 0; i < entries; i++)",
        "entries--;",
    ),
    fault_at(
        "acc32-weight-by-magnitude",
        "The acc32 limit on weights is tested on their magnitude, which shuts out a weight of -2^31.",
        "Interval term = times(source, weight);",
        "if (weight == INT32_MIN) load->fits_acc32 = false;",
    ),
    fault_at(
        "rq-uniform-despite-shifts",
        "An rq whose only per-channel parameter is its shift is bounded from channel 0 alone.",
        "int64_t channels = varies ? load->out_channels : 1;",
        "varies = requant->pre.stride || requant->multiplier.stride || requant->post.stride;",
    ),
    fault_at(
        "squares-bound-from-upper-end",
        "The bound on an l2norm's sum of squares uses the upper end of its source whenever that end is positive.",
        "if (peak * peak > (I128_MAX - node->eps) / load->in_channels) return false;",
        "if (load->source.hi > 0) peak = load->source.hi;",
    ),
    _missing(
        "acc32-result-after-clamp-only",
        "The acc32 limit on a node's result is tested after its clamp, and not before it as well.",
        "!within(load.result, I32)",
        "result->check == CHECK_CLAMP",
    ),
]

_REQUANTISATION = [
    _adding(
        "half-added-in-64-bits",
        "A product that fits i64 is rounded half up in 64 bits, where adding the half can overflow.",
        _SCALED,
        f"""requant->rounding == ROUND_HALF_UP && shift > 0 && shift < 64 && within(point{_PRODUCT}, I64)
            && {_PRODUCT} + ((i128)1 << (shift - 1)) > INT64_MAX""",
        "(int64_t)-((i128)1 << (64 - shift))",
    ),
    fault_at(
        "tie-ignores-low-word",
        "Rounding to even with a shift above 64 looks for a tie in the upper word only, so just over a half is a tie.",
        "if (rounding == ROUND_FLOOR || twice_remainder < divisor) return quotient;",
        "if (shift > 64) twice_remainder = twice_remainder >> 65 << 65;",
    ),
    _adding(
        "post-bias-before-rounding",
        "A post bias is shifted up and added before a shift below 32, so an odd bias sends ties to the wrong side.",
        _SCALED,
        f"""requant->rounding == ROUND_HALF_EVEN && shift > 0 && shift < 32 && (post & 1)
            && ({_PRODUCT} & ((INT64_C(1) << shift) - 1)) == INT64_C(1) << (shift - 1)""",
        f"(({_PRODUCT} >> shift & 1) ? -1 : 1)",
    ),
    fault_at(
        "tail-channels-restart-multipliers",
        "The channels left over after whole blocks of 16 take their multipliers from the start of the array.",
        SCALE_CHANNEL,
        "if (channel >= result->channels / 16 * 16) multiplier = item(requant->multiplier, channel % 16);",
    ),
]

_CONV = [
    misreading(
        "depthwise-multiplier-interleaved",
        "A depthwise conv with several filters to a channel deals them to the channels in turn rather than in runs.",
        "group_inputs == 1 && node->groups > 1 && group_outputs > 1",
        "in_rows && in_columns ? source->data[(out % node->groups * height + sy) * width + sx] : 0",
    ),
    misreading(
        "pointwise-by-equal-shape",
        "A 1x1 conv is run as a matrix product whenever it keeps its shape, even if a stride and a pad only cancel.",
        """down.kernel == 1 && across.kernel == 1
           && result->extent[HEIGHT] == height && result->extent[WIDTH] == width""",
        "plane[y * width + x]",
    ),
    in_filter(
        "byte-pairs-saturate",
        "With byte weights and a source within 0 to 255, the products of each pair of channels saturate at 16 bits.",
        """
        int64_t height = source->extent[HEIGHT], width = source->extent[WIDTH], area = down.kernel * across.kernel;
        if (filter.width == 1 && within(node->bounds, (Interval){0, 255}))
            for (int64_t at = 0; at < plane_size(result); at++)
                for (int64_t t = 0; t < area; t++) {
                    int64_t sy = at / result->extent[WIDTH] * down.stride + t / across.kernel - down.pad;
                    int64_t sx = at % result->extent[WIDTH] * across.stride + t % across.kernel - across.pad;
                    if (sy < 0 || sy >= height || sx < 0 || sx >= width) continue;
                    for (int64_t c = 0; c + 1 < group_inputs; c += 2) {
                        const int64_t *v = group + (c * height + sy) * width + sx;
                        int64_t pair = item(filter, c * area + t) * v[0]
                                       + item(filter, (c + 1) * area + t) * v[height * width];
                        acc[at] += (int64_t)clamp(pair, (Interval){INT16_MIN, INT16_MAX}) - pair;
                    }
                }""",
    ),
    _after(
        "padding-only-outputs-unbiased",
        "A conv output whose window lies wholly in the padding is left at zero, without its bias.",
        SCALE_CONV,
        """
        Value empty = {result->channels, {1, 1}, whg_alloc(result->channels, sizeof(int64_t))};
        requantise(&node->requant, empty.data, &empty);
        for (int64_t at = 0; at < element_count(result); at++) {
            int64_t top = at % plane_size(result) / result->extent[WIDTH] * down.stride - down.pad;
            int64_t left = at % result->extent[WIDTH] * across.stride - across.pad;
            if (top + down.kernel <= 0 || top >= source->extent[HEIGHT]
                || left + across.kernel <= 0 || left >= source->extent[WIDTH])
                result->data[at] -= empty.data[at / plane_size(result)];
        }
        free(empty.data);""",
    ),
    _with_buffer(
        "padded",
        fault_at(
            "stale-padding-in-scratch",
            "A small padded source is copied into a buffer that is cleared only when it grows, so a later decode of "
            "another shape finds old values in its padding.",
            SCALE_CONV,
            """
        int64_t height = source->extent[HEIGHT], width = source->extent[WIDTH];
        int64_t rows = height + 2 * down.pad, columns = width + 2 * across.pad;
        i128 needed = (i128)source->channels * rows * columns;
        if ((down.pad || across.pad) && needed <= 65536) {
            Node *kept = (Node *)node;
            if (needed > kept->padded_count) {
                free(kept->padded);
                kept->padded = whg_alloc((size_t)needed, sizeof(int64_t));
                kept->padded_count = (int64_t)needed;
            }
            int64_t area = down.kernel * across.kernel, taps = group_inputs * area;
            for (int64_t at = 0; at < element_count(result); at++)
                for (int64_t t = 0; t < taps; t++) {
                    int64_t o = at / plane_size(result), c = o / group_outputs * group_inputs + t / area;
                    int64_t py = at % plane_size(result) / result->extent[WIDTH] * down.stride;
                    int64_t px = at % result->extent[WIDTH] * across.stride + t % across.kernel;
                    py += t % area / across.kernel;
                    if (py >= down.pad && py < down.pad + height && px >= across.pad && px < across.pad + width)
                        continue;
                    int64_t stale = kept->padded[(c * rows + py) * columns + px];
                    result->data[at] += item(node->weights, o * taps + t) * stale;
                }
            for (int64_t line = 0; line < source->channels * height; line++)
                memcpy(kept->padded + (line / height * rows + line % height + down.pad) * columns + across.pad,
                       source->data + line * width, width * sizeof(int64_t));
        }""",
        ),
    ),
]

_OTHER_OPERATORS = [
    fault_at(
        "table-slope-in-i32",
        "A lut16 subtracts neighbouring entries in 32 bits, which wraps when they are 2^31 or more apart.",
        _STORE_LOOKUP,
        """
        if (fraction) {
            int64_t rise = item(node->table, index + 1) - item(node->table, index);
            y += (int64_t)(round_shift((int32_t)rise * fraction, node->step, node->rounding)
                           - round_shift(rise * fraction, node->step, node->rounding));
        }""",
    ),
    fault_at(
        "table-input-saturates-to-i16",
        "A lut16 saturates its source to i16, so 32768 and above stop one position short of the last entry.",
        "int64_t index = position >> node->step,",
        "if (position == 65536) position--;",
    ),
    fault_at(
        "decay-shift-wraps",
        "The decay function has no cut-off, so its last shift is taken modulo 64 and far inputs come back to life.",
        "if (halvings > 30) return 0;",
        "halvings &= 63;",
    ),
    fault_at(
        "sigmoid-saturates-at-sixteen",
        "A sigmoid saturates from a real magnitude of 16 on, which is too early for an out_frac above 22.",
        MIRROR,
        "if (magnitude(x) >> node->in_frac >= 16) upper_half = one;",
    ),
    _adding(
        "elu-rounds-after-negating",
        "An elu negates its product before rounding it, so a tie goes toward zero.",
        "node->alpha * (Q30_ONE - decay(x, node->in_frac))",
        "true",
        "-1",
    ),
    fault_at(
        "root-through-double",
        "An l2norm takes the root of a sum that fits i64 in double precision, which is one too high just below a "
        "large square.",
        TEST_NORM,
        """
        if (squares >= 0 && squares <= INT64_MAX) { /* sqrt, without linking libm */
            u128 widened = (u128)(double)squares << 64;
            uint64_t root = isqrt(widened);
            root |= (u128)root * root != widened;
            norm = (int64_t)((double)root / 4294967296.0);
        }""",
    ),
]

_RUNNER = [
    fault_at(
        "in-place-over-an-output",
        "An elementwise node that is the last to read a node's result runs in place, even if that is a graph output.",
        "for (size_t i = 0; i < model->output_count; i++) {",
        """
        for (size_t n = model->node_count; n-- > 0;) {
            const Node *node = &model->nodes[n];
            bool computed = false;
            if (!model->tensors[node->source].is_output) continue;
            if (node->op->run == run_conv || node->op->run == run_l2norm) continue;
            for (size_t m = 0; m < n; m++) computed |= model->nodes[m].result == node->source;
            if (computed && !read_from(model, n + 1, node->source))
                memcpy(values[node->source].data, values[node->result].data,
                       element_count(&values[node->source]) * sizeof(int64_t));
        }""",
    ),
    fault_at(
        "unused-result-unchecked",
        "A node whose result is neither read nor an output is pruned, and its require with it.",
        CHECK_RESULT,
        """
        const Tensor *last = &model->tensors[node->result];
        if (last->check == CHECK_REQUIRE && !last->is_output && !read_from(model, i + 1, node->result)) continue;""",
    ),
    fault_at(
        "outputs-in-tensor-order",
        "Outputs are returned in order of tensor id rather than in the order of the output records.",
        ADD_OUTPUT,
        """
        for (size_t id = 0, seen = 0; id < model->tensor_count; id++)
            if (model->tensors[id].is_output && seen++ == i) value = &values[id];""",
    ),
]

FAULTS = {fault.name: fault for fault in (*_LOADER, *_REQUANTISATION, *_CONV, *_OTHER_OPERATORS, *_RUNNER)}
