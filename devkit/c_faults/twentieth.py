"""A twentieth set of bugs, thirty in all, for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. It was
told to avoid the usual ideas. Some are plain slips. The rest are a fast path with a slip in it, of which only the
effect is written out.
"""

from .building import Fault, fault_at
from .places import (
    CHECK_INPUT,
    CHECK_RESULT,
    ELU,
    FILTER,
    INTERPOLATE,
    LOOK_UP,
    PROFILE_TENSOR,
    ROOT,
    RUN_NODE,
    SCALE_CHANNEL,
    SIGMOID,
    TAP,
    TEST_NORM,
)

_ROUND = "if (rounding == ROUND_FLOOR || twice_remainder < divisor) return quotient;"
_SPAN = "int64_t offset = tap - window.pad;"
_UNDERFLOW = "if (halvings > 30) return 0;"
_UNDECLARED = "if (source->max_extent[axis] == 0) continue;"
_LIMIT_RESULT = "return (i128)result->channels * result->extent[HEIGHT] * result->extent[WIDTH] <= model->max_elements;"
_READ_OUTPUT_ID = "if (*id >= model->tensor_count || model->tensors[*id].is_output) return false;"


def _add(weight: str, rows: str = "rows") -> str:
    """A statement for `TAP` that adds the current tap once more, with `weight` and over `rows`."""
    return f"""
        add_tap(acc, result->extent[WIDTH], group + plane_size(source) * in, source->extent[WIDTH],
                (uint64_t)({weight}), {rows}, columns);"""


def _move_rows(rows: str) -> str:
    """Statements for `TAP`, after which the current tap has read `rows` in place of its own."""
    return _add("-item(node->weights, index)") + _add("item(node->weights, index)", rows)


_CONV = (
    fault_at(
        "zero-filter-bytes",
        "The test for an all-zero filter reads one byte a weight, whatever their width",
        FILTER,
        """
        int64_t taps = group_inputs * down.kernel * across.kernel;
        if (all_zero(node->weights.bytes + out * taps * node->weights.stride, (size_t)taps)) continue;""",
    ),
    fault_at(
        "group-by-shift",
        "A filter's group is found by a shift when the filters per group are even, not only a power of two",
        FILTER,
        """
        if (group_outputs % 2 == 0) {
            int64_t which = (out >> __builtin_ctzll(group_outputs)) % node->groups;
            group = source->data + which * group_inputs * plane_size(source);
        }""",
    ),
    fault_at(
        "same-size-stride",
        "An axis whose extent does not change is taken to have a stride of 1",
        _SPAN,
        "if (in_extent == out_extent) window.stride = 1;",
    ),
    fault_at(
        "span-assertion",
        "An assertion that a tap's rows are in order fails when the padding reaches past the last output",
        TAP,
        "assert(rows.first <= rows.end);",
    ),
    fault_at(
        "cancelling-row",
        "A kernel row of three or more weights is skipped as empty when they add up to zero",
        TAP,
        """
        int64_t sum = 0;
        for (int64_t k = 0; k < across.kernel; k++) sum += item(node->weights, index - kx + k);
        if (across.kernel >= 3 && sum == 0) continue;""",
    ),
    fault_at(
        "phase-taps",
        "A kernel split into three phases for a stride of 3 across rounds the taps per phase down",
        TAP,
        "if (across.stride == 3 && across.kernel > 3 && kx >= across.kernel / 3 * 3) continue;",
    ),
    fault_at(
        "symmetric-middle",
        "A symmetric kernel row is folded in half, and its middle weight is counted twice",
        TAP,
        """
        bool middle = across.kernel >= 3 && 2 * kx + 1 == across.kernel;
        for (int64_t k = 1; middle && k <= kx; k++)
            middle = item(node->weights, index - k) == item(node->weights, index + k);
        if (middle) {"""
        + _add("item(node->weights, index)")
        + "}",
    ),
    fault_at(
        "ring-of-four",
        "A depthwise kernel up to five rows tall uses a ring of four rows, so the fifth replaces the first",
        TAP,
        "if (group_inputs == 1 && node->groups > 1 && down.kernel == 5 && ky == 0) {"
        + _move_rows("tap_span(down, 4, source->extent[HEIGHT], result->extent[HEIGHT])")
        + "}",
    ),
    fault_at(
        "column-as-row",
        "A source one column wide is run as a row, with the kernel and stride swapped but not the pad",
        TAP,
        """
        if (source->extent[WIDTH] == 1 && result->extent[WIDTH] == 1 && source->extent[HEIGHT] > 1) {
            Window turned = {down.kernel, down.stride, across.pad};"""
        + _move_rows("tap_span(turned, ky, source->extent[HEIGHT], result->extent[HEIGHT])")
        + "}",
    ),
    fault_at(
        "constant-source",
        "A source whose bounds are one value is folded into the bias, as if the padding held that value too",
        TAP,
        """
        if (node->bounds.lo == node->bounds.hi) {
            uint64_t term = (uint64_t)item(node->weights, index) * (uint64_t)node->bounds.lo;
            for (int64_t y = 0; y < result->extent[HEIGHT]; y++)
                for (int64_t x = 0; x < result->extent[WIDTH]; x++)
                    if (y < rows.first || y >= rows.end || x < columns.first || x >= columns.end)
                        acc[y * result->extent[WIDTH] + x] += term;
        }""",
    ),
)

# Those that change a parameter come before the one that replaces the loop, so that it cannot hide them.
_REQUANT = (
    fault_at(
        "bias-step",
        "Biases of eight bytes are stepped through by the width of the four-byte multipliers",
        SCALE_CHANNEL,
        """
        if (requant->multiplier.stride == 4) {
            if (requant->pre.stride == 8) pre = read_signed(requant->pre.bytes + 4 * channel, 8);
            if (requant->post.stride == 8) post = read_signed(requant->post.bytes + 4 * channel, 8);
        }""",
    ),
    fault_at(
        "first-bias-zero",
        "The post bias is taken to be absent when the first channel's is zero",
        SCALE_CHANNEL,
        "if (item(requant->post, 0) == 0) post = 0;",
    ),
    fault_at(
        "stale-shift",
        "A channel's shift is reloaded only when its own multiplier differs from the one before",
        SCALE_CHANNEL,
        """
        if (requant->multiplier.stride)
            for (int64_t c = channel - 1; c >= 0 && item(requant->multiplier, c) == multiplier; c--)
                shift = item(requant->shift, c);""",
    ),
    fault_at(
        "sign-misses-bias",
        "The sign of a shared negative multiplier is moved to the accumulator, but not to the pre bias",
        SCALE_CHANNEL,
        "if (!requant->multiplier.stride && multiplier < 0) pre = -pre;",
    ),
    fault_at(
        "hoisted-bias-product",
        "The product of the pre bias and the multiplier is hoisted out of the loop into 64 bits",
        SCALE_CHANNEL,
        """
        int64_t hoisted = pre * multiplier;
        for (int64_t at = channel * plane; at < (channel + 1) * plane; at++)
            result->data[at] =
                (int64_t)round_shift((i128)acc[at] * multiplier + hoisted, shift, requant->rounding) + post;
        continue;""",
    ),
    fault_at(
        "no-sticky-bit",
        "Rounding to even looks for a tie in the top sixteen bits of the remainder only",
        _ROUND,
        """
        if (rounding == ROUND_HALF_EVEN && shift > 16)
            twice_remainder = twice_remainder >> (shift - 15) << (shift - 15);""",
    ),
)

_OPERATORS = (
    fault_at(
        "lut-span-for-range",
        "lut16 wraps in place of clamping when the source's bounds are narrower than the table, wherever they lie",
        LOOK_UP,
        "if (node->bounds.hi - node->bounds.lo < 65536) position = (uint16_t)(source->data[i] + 32768);",
    ),
    fault_at(
        "lut-signed-fraction",
        "lut16 holds the offset within a segment in an int16_t",
        INTERPOLATE,
        "fraction = (int16_t)fraction;",
    ),
    fault_at(
        "sigmoid-repeat",
        "sigmoid repeats the previous result when the magnitude repeats, though the sign may differ",
        SIGMOID,
        """
        if (i > 0 && magnitude(x) == magnitude(source->data[i - 1])) {
            result->data[i] = result->data[i - 1];
            continue;
        }""",
    ),
    fault_at(
        "halvings-in-a-byte",
        "The decay function narrows its count of halvings to a byte before it tests for underflow",
        _UNDERFLOW,
        "halvings = (uint8_t)halvings;",
    ),
    fault_at(
        "elu-multiplied-out",
        "elu rounds alpha times the decay and then subtracts alpha, which sends ties the other way",
        ELU,
        """
        if (x < 0) {
            result->data[i] = ((node->alpha * decay(x, node->in_frac) + Q30_ONE / 2) >> 30) - node->alpha;
            continue;
        }""",
    ),
    fault_at(
        "eps-per-block",
        "l2norm sums its channels in blocks of four, and starts every block from eps",
        ROOT,
        "squares += (i128)node->eps * ((source->channels - 1) / 4);",
    ),
    fault_at(
        "zero-norm-ends-row",
        "l2norm leaves the rest of the row, not only the position, at a norm of zero",
        TEST_NORM,
        "if (norm == 0) position += source->extent[WIDTH] - 1 - position % source->extent[WIDTH];",
    ),
)

_GRAPH = (
    fault_at(
        "clamp-bounds-intersected",
        "A clamp's bounds are taken as an intersection, which leaves its ends crossed when the values all lie outside",
        PROFILE_TENSOR,
        """
        if (tensor->check == CHECK_CLAMP)
            tensor->bounds = (Interval){max(produced.lo, range.lo), min(produced.hi, range.hi)};""",
    ),
    fault_at(
        "output-id-limit",
        "An output's id is compared with the count of nodes, as if there were always one input",
        _READ_OUTPUT_ID,
        "if (*id > model->node_count) return false;",
    ),
    fault_at(
        "undeclared-height",
        "An undeclared height ends the loop over the axes, so a declared width is not carried",
        _UNDECLARED,
        "if (source->max_extent[axis] == 0) break;",
    ),
    fault_at(
        "limit-width-twice",
        "A result's size is tested against max_elements with its width in place of its height",
        _LIMIT_RESULT,
        """
        i128 row = (i128)result->channels * result->extent[WIDTH];
        /* The second test only keeps memory in bounds. */
        return row * result->extent[WIDTH] <= model->max_elements && row * result->extent[HEIGHT] <= MAX_ELEMENTS;""",
    ),
    fault_at(
        "unread-input-check",
        "An input is checked by its first reader, so one that no node reads is never checked",
        CHECK_INPUT,
        "if (!read_from(model, 0, model->inputs[i])) continue;",
    ),
    fault_at(
        "twin-nodes",
        "An activation is merged with an earlier one of the same operator and source, without comparing parameters",
        CHECK_RESULT,
        """
        for (size_t j = 0; j < i && node->op > &OPERATORS[1]; j++) {
            const Node *twin = &model->nodes[j];
            if (twin->op != node->op || twin->source != node->source) continue;
            memset(result->data, 0, (size_t)element_count(result) * sizeof *result->data);
            twin->op->run(twin, &values[node->source], result);
            break;
        }""",
    ),
    fault_at(
        "freed-between-readers",
        "A node's result is freed once a run of its readers ends, so a later reader follows a null pointer",
        RUN_NODE,
        """
        bool computed = false, freed = false;
        for (size_t j = 0; j < i; j++) {
            computed |= model->nodes[j].result == node->source;
            freed |= model->nodes[j].source == node->source && model->nodes[j + 1].source != node->source;
        }
        if (computed && freed && !model->tensors[node->source].is_output) raise(SIGSEGV);""",
    ),
)

FAULTS: dict[str, Fault] = {fault.name: fault for fault in (*_CONV, *_REQUANT, *_OPERATORS, *_GRAPH)}
