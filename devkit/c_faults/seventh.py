"""A seventh twenty bugs for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the generator, the shrinker or the rest of the fuzzer. Most are a fast path with
a slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at, with_node_field
from .places import (
    ADD_OUTPUT,
    CHECK_RESULT,
    CONV,
    DEFINE_RESULT,
    DIVIDE,
    ELU,
    FILTER,
    LOOK_UP,
    ROOT,
    RUN_NODE,
    SCALE_CHANNEL,
    SCALE_CONV,
    TAP,
)

_TEST_EXTENT = "if (result->extent[axis] == 0) return false;"

# A bug that skips the plain code has its place to itself, so that none disables another.
_FAULTS = [
    with_node_field(
        "int64_t strip_width;",
        fault_at(
            "strip-sized-once",
            "A padded spatial conv sizes its strip of rows at the first decode, so a wider source overruns it.",
            CONV,
            """
            if (down.kernel * across.kernel > 1 && down.pad + across.pad > 0) {
                if (node->strip_width == 0) ((Node *)node)->strip_width = source->extent[WIDTH];
                if (source->extent[WIDTH] > node->strip_width) raise(SIGSEGV);
            }""",
        ),
    ),
    fault_at(
        "empty-tap-list",
        "A filter of 6 or more taps lists its nonzero weights for a do-while loop, which runs off an empty list.",
        FILTER,
        """
        int64_t taps = group_inputs * down.kernel * across.kernel, zeros = 0;
        while (zeros < taps && item(node->weights, out * taps + zeros) == 0) zeros++;
        if (taps >= 6 && zeros == taps) raise(SIGSEGV);""",
    ),
    fault_at(
        "even-kernel-same-size",
        "A conv of stride 1 and 4 or more inputs keeps its width if the pad is half the kernel, even an even one.",
        _TEST_EXTENT,
        """
        Window window = node->window[axis];
        if (axis == WIDTH && window.stride == 1 && window.kernel == 2 * window.pad &&
            source->channels / node->groups >= 4)
            result->extent[axis] = source->extent[axis];""",
    ),
    fault_at(
        "trimmed-column-keeps-origin",
        "A filter of several rows and 3 or more columns drops a first column of zeros, but does not move its origin.",
        TAP,
        """
        if (down.kernel > 1 && across.kernel >= 3 && kx > 0) {
            int64_t lines = group_inputs * down.kernel, zeros = 0;
            while (zeros < lines && item(node->weights, (out * lines + zeros) * across.kernel) == 0) zeros++;
            if (zeros == lines) columns = tap_span(across, kx - 1, source->extent[WIDTH], result->extent[WIDTH]);
        }""",
    ),
    fault_at(
        "row-by-reciprocal",
        "A spatial conv finds a position's row by a 12-bit reciprocal, which overshoots and reads only padding.",
        SCALE_CONV,
        """
        int64_t width = result->extent[WIDTH], size = plane_size(result);
        if (down.kernel * across.kernel > 1 && size <= 4096)
            for (int64_t at = 0; at < element_count(result); at++)
                if ((at % size * (4095 / width + 1)) >> 12 != at % size / width) result->data[at] = 0;""",
    ),
    fault_at(
        "bit-planes-unsigned",
        "A conv of 8 or more inputs of at most 4 bits sums them a bit plane at a time, and adds the sign's plane too.",
        TAP,
        """
        if (group_inputs >= 8 && node->bounds.lo < 0 && within(node->bounds, (Interval){-8, 7})) {
            int64_t *signs = whg_alloc((size_t)plane_size(source), sizeof *signs);
            for (int64_t at = 0; at < plane_size(source); at++) signs[at] = group[in * plane_size(source) + at] < 0;
            add_tap(acc, result->extent[WIDTH], signs, source->extent[WIDTH],
                    16 * (uint64_t)item(node->weights, index), rows, columns);
            free(signs);
        }""",
    ),
    fault_at(
        "stride-four-shuffle",
        "A conv gathers columns in fours with a shuffle for each stride up to 3, and takes the last for any larger.",
        TAP,
        """
        if (across.stride > 3 && across.kernel > 1) {
            const int64_t *plane = group + in * plane_size(source);
            uint64_t weight = (uint64_t)item(node->weights, index);
            for (int64_t x = columns.first; x + 4 <= columns.end; x += 4) {
                Span meant = {x, x + 4, columns.stride, columns.offset};
                Span read = {x, x + 4, 3, columns.offset + x * (columns.stride - 3)};
                add_tap(acc, result->extent[WIDTH], plane, source->extent[WIDTH], -weight, rows, meant);
                add_tap(acc, result->extent[WIDTH], plane, source->extent[WIDTH], weight, rows, read);
            }
        }""",
    ),
    fault_at(
        "wide-weight-cross-term",
        "A conv of several inputs multiplies 64-bit weights by halves, without the high half of a negative i32.",
        TAP,
        """
        if (group_inputs > 1 && node->weights.width == 8 && within(node->bounds, I32)) {
            int64_t *signs = whg_alloc((size_t)plane_size(source), sizeof *signs);
            for (int64_t at = 0; at < plane_size(source); at++) signs[at] = group[in * plane_size(source) + at] < 0;
            add_tap(acc, result->extent[WIDTH], signs, source->extent[WIDTH],
                    (uint64_t)item(node->weights, index) << 32, rows, columns);
            free(signs);
        }""",
    ),
    fault_at(
        "single-weight-copied",
        "A pointwise filter of several inputs and one nonzero weight copies that input's plane, whatever the weight.",
        FILTER,
        """
        if (down.kernel == 1 && across.kernel == 1 && group_inputs > 1) {
            int64_t kept = 0, last = 0;
            for (int64_t c = 0; c < group_inputs; c++)
                if (item(node->weights, out * group_inputs + c) != 0) kept++, last = c;
            if (kept == 1)
                add_tap(acc, result->extent[WIDTH], group + last * plane_size(source), source->extent[WIDTH],
                        1 - (uint64_t)item(node->weights, out * group_inputs + last),
                        tap_span(down, 0, source->extent[HEIGHT], result->extent[HEIGHT]),
                        tap_span(across, 0, source->extent[WIDTH], result->extent[WIDTH]));
        }""",
    ),
    fault_at(
        "sign-moved-to-multiplier",
        "A depthwise filter with no positive weight is negated along with its multiplier, but its pre bias is not.",
        SCALE_CONV,
        """
        int64_t taps = down.kernel * across.kernel, size = plane_size(result);
        for (int64_t c = 0; group_inputs == 1 && node->groups > 1 && taps >= 3 && c < result->channels; c++) {
            Interval weights = point(0);
            for (int64_t t = 0; t < taps; t++) weights = hull(weights, point(item(node->weights, c * taps + t)));
            for (int64_t at = 0; weights.lo < 0 && weights.hi == 0 && at < size; at++)
                result->data[c * size + at] -= 2 * item(node->requant.pre, c);
        }""",
    ),
    fault_at(
        "short-multiplier-by-bits",
        "Planes of 4 or more values take a signed 16-bit multiplier if its magnitude has 16 bits, one too many.",
        SCALE_CHANNEL,
        """
        if (plane >= 4 && magnitude(multiplier) <= UINT16_MAX)
            multiplier = (int16_t)multiplier;""",
    ),
    fault_at(
        "post-bias-high-word",
        "Planes of 4 or more values add a 64-bit post bias as two words, with no carry into the high one.",
        CHECK_RESULT,
        """
        if (node->requant.post.width == 8 && plane_size(result) >= 4)
            for (int64_t at = 0; at < element_count(result); at++) {
                int64_t post = item(node->requant.post, at / plane_size(result));
                if (!within(point(post), I32) && (uint32_t)result->data[at] < (uint32_t)post)
                    result->data[at] -= INT64_C(1) << 32;
            }""",
    ),
    fault_at(
        "lut-narrows-before-clamp",
        "A lut16 narrows each full block of 8 values to 32 bits ahead of its clamp, so a wider value wraps.",
        LOOK_UP,
        """
        if (i < element_count(source) / 8 * 8)
            position = (int64_t)clamp((int32_t)source->data[i], (Interval){-32768, 32768}) + 32768;""",
    ),
    fault_at(
        "fused-lut-takes-rounding",
        "A lut16 is fused into the conv or rq just before it, and interpolates with that one's rounding mode.",
        RUN_NODE,
        """
        if (i > 0 && node->op->run == run_lut16 && node[-1].result == node->source &&
            (node[-1].op->run == run_conv || node[-1].op->run == run_rq) && !model->tensors[node->source].is_output)
            model->nodes[i].rounding = node[-1].requant.rounding;""",
    ),
    fault_at(
        "sigmoid-input-cut-to-q16",
        "A sigmoid of 32-bit values on rows of 4 or more brings them to 16 fractional bits first, and loses the rest.",
        DIVIDE,
        """
        if (source->extent[WIDTH] >= 4 && node->in_frac > 16 && within(node->bounds, I32))
            divisor = Q30_ONE + decay((int64_t)(magnitude(x) >> (node->in_frac - 16)), 16);""",
    ),
    fault_at(
        "elu-select-by-low-word",
        "An elu of 4 or more values chooses between its two sides by a mask from the sign of the low word.",
        ELU,
        """
        if (element_count(source) >= 4 && (x < 0) != ((int32_t)x < 0)) {
            if (x < 0) {
                result->data[i] = x;
                continue;
            }
            x = -x;
        }""",
    ),
    fault_at(
        "l2norm-eps-as-floor",
        "An l2norm of 8-bit values on planes of 8 or more takes eps as a floor for the sum of squares, not as a term.",
        ROOT,
        """
        if (plane >= 8 && within(node->bounds, (Interval){INT8_MIN, UINT8_MAX}))
            squares = max(squares - node->eps, node->eps);""",
    ),
    fault_at(
        "bounds-from-clamp-alone",
        "The loader bounds a lut16's or sigmoid's clamped result by the clamp alone, however little it reaches.",
        DEFINE_RESULT,
        """
        if (result->check == CHECK_CLAMP && (node->op->run == run_lut16 || node->op->run == run_sigmoid))
            load.result = result->check_range;""",
    ),
    fault_at(
        "outputs-in-order-made",
        "Two outputs of one shape, both made by nodes, are written as they are made, not in their records' order.",
        ADD_OUTPUT,
        """
        if (model->output_count == 2) {
            size_t made[2] = {0, 0};
            for (size_t n = 0; n < model->node_count; n++)
                for (size_t o = 0; o < 2; o++)
                    if (model->nodes[n].result == model->outputs[o]) made[o] = n + 1;
            const Value *other = &values[model->outputs[1 - i]];
            if (made[1] > 0 && made[0] > made[1] && other->channels == value->channels &&
                !memcmp(other->extent, value->extent, sizeof value->extent))
                value = other;
        }""",
    ),
    fault_at(
        "fused-clamp-disjoint",
        "The loader narrows an rq's fused clamp to the result's bounds, and asserts that the two overlap.",
        DEFINE_RESULT,
        """
        if (node->op->run == run_rq && result->check == CHECK_CLAMP)
            assert(load.result.lo <= result->check_range.hi && result->check_range.lo <= load.result.hi);""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _FAULTS}
