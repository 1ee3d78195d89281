"""A thirty-first set of bugs, thirty in all, for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. They
follow an implementation's first year: half come from the port, and half from tuning it. Only the effect of a fast path
is written out, so none of them is really faster.
"""

from dataclasses import replace

from .building import Fault, Replacement, fault_at, in_filter, in_scaling, in_tap, misreading, with_node_field
from .places import (
    CHECK_RESULT,
    CHECK_VALUES,
    CONV,
    ELU,
    INTERPOLATE,
    RUN_NODE,
    SCALE_CONV,
    SIGN_QUOTIENT,
    TEST_NORM,
)

_BOUND_FILTERS = "for (int64_t channel = 0; channel < load->out_channels; channel++) {"
_COUNT_HALVINGS = "i128 halvings = exponent >> 30;"
_COUNT_STEPS = "return slack < 0 ? 0 : slack / window.stride + 1;"
_FREE_NODES = "free(model->nodes);"
_LIMIT_RESULT = "return (i128)result->channels * result->extent[HEIGHT]"
_SET_BOUNDS = "tensor->bounds = produced;"
_SETTLE_SHAPES = "if (!settle_shapes(model, arguments, values))"

_PRODUCT = "i128 product = (i128)(acc[at] + pre) * multiplier;"


def _waiving(name: str, description: str, test: str) -> Fault:
    """The condition `test` never holds."""
    return Fault(name, description, ((test, f"(!bug_{name.replace('-', '_')} && {test})"),))


def _also(fault: Fault, *replacements: Replacement) -> Fault:
    return replace(fault, replacements=(*fault.replacements, *replacements))


_PORT = [
    in_scaling(
        "ties-away-from-zero",
        "Requantisation in mode 1 rounds the magnitude and restores the sign, so a negative tie goes down.",
        "mode == ROUND_HALF_UP && shift <= 64",
        _PRODUCT,
        "(product < 0 ? -1 : 1) * (int64_t)round_shift(magnitude(product), shift, mode) + post",
    ),
    in_scaling(
        "half-built-in-64-bits",
        "Mode 1 adds 1ULL << (shift - 1), whose count wraps for a shift above 64.",
        "mode == ROUND_HALF_UP && shift > 64",
        _PRODUCT,
        "(int64_t)((product + (UINT64_C(1) << (shift - 1) % 64)) >> shift) + post",
    ),
    fault_at(
        "extent-truncates",
        "The result extent uses C's division, so a kernel that misses by less than the stride gives one output.",
        _COUNT_STEPS,
        "if (slack < 0 && slack / window.stride == 0) return 1;",
    ),
    fault_at(
        "interval-sees-pad-h-only",
        "Step 8 widens a conv's source interval to 0 for a pad in height, but not for one in width alone.",
        _BOUND_FILTERS,
        "if (node->window[HEIGHT].pad == 0) source = load->source;",
    ),
    fault_at(
        "disjoint-clamp-refused",
        "Clamp shares require's intersection, so an interval wholly outside a clamp refuses the graph.",
        _SET_BOUNDS,
        "if (tensor->check == CHECK_CLAMP && (produced.hi < range.lo || produced.lo > range.hi)) return false;",
    ),
    fault_at(
        "shifts-restart-each-group",
        "A grouped conv moves on through its multipliers and biases for each group, but not through its shifts.",
        SCALE_CONV,
        """
        if (node->groups > 1 && node->requant.shift.stride) {
            uint8_t *shifts = whg_alloc(result->channels, 1);
            for (int64_t c = 0; c < result->channels; c++) shifts[c] = item(node->requant.shift, c % group_outputs);
            Requant restarted = node->requant;
            restarted.shift.bytes = shifts;
            requantise(&restarted, result->data, result);
            free(shifts);
            return;
        }""",
    ),
    fault_at(
        "lut-rounds-the-blend",
        "lut16 rounds the weighted sum of two entries, so a tie to even goes the other way after an odd entry.",
        INTERPOLATE,
        """
        if (fraction != 0 && node->rounding == ROUND_HALF_EVEN) {
            int64_t blend = y * ((INT64_C(1) << node->step) - fraction) + item(node->table, index + 1) * fraction;
            y = (int64_t)round_shift(blend, node->step, node->rounding);
            fraction = 0;
        }""",
    ),
    fault_at(
        "short-table-product-in-int",
        "A table of 2-byte entries is interpolated in int, which the rise times the offset overflows at step 16.",
        INTERPOLATE,
        """
        if (fraction != 0 && node->table.width == 2) {
            int32_t product = (int32_t)((item(node->table, index + 1) - y) * fraction);
            y += (int64_t)round_shift(product, node->step, node->rounding);
            fraction = 0;
        }""",
    ),
    fault_at(
        "decay-product-in-u64",
        "The decay function multiplies by log2(e) in 64 bits, which wraps for a magnitude above about 2^33.",
        _COUNT_HALVINGS,
        "exponent = (uint64_t)(magnitude(x) * log2_e) >> in_frac;",
    ),
    fault_at(
        "alpha-passed-signed",
        "The elu kernel takes alpha as an int32_t, so it is negative from 2^31 up.",
        ELU,
        """
        if (x < 0) {
            result->data[i] = -(((int32_t)node->alpha * (Q30_ONE - decay(x, node->in_frac)) + Q30_ONE / 2) >> 30);
            continue;
        }""",
    ),
    fault_at(
        "newton-returns-the-rebound",
        "Newton's root returns the first guess that fails to fall, which is too high for one less than a square.",
        TEST_NORM,
        "if (norm != 0) norm = (norm + squares / norm) / 2;",
    ),
    _waiving(
        "payload-surplus-skipped",
        "A payload may be longer than its fields, since the loader jumps to the next node by the stated length.",
        "load.payload.left != 0",
    ),
    _waiving(
        "acc32-after-the-check-only",
        "The acc32 profile judges a result after its clamp, and not before it too.",
        "!within(load.result, I32)",
    ),
    fault_at(
        "inputs-checked-when-bound",
        "Inputs meet their requires before the nodes' shapes are known, so field_range beats a kernel's misfit.",
        _SETTLE_SHAPES,
        """
        bool bound = arguments->input_count == model->input_count && arguments->scalar_count == 0;
        for (size_t i = 0; bound && i < model->input_count; i++)
            bound = shape_input(model, &model->tensors[model->inputs[i]], &arguments->inputs[i], &(Value){0});
        for (size_t i = 0; bound && i < model->input_count; i++) {
            const Tensor *tensor = &model->tensors[model->inputs[i]];
            for (size_t at = 0; tensor->check == CHECK_REQUIRE && at < arguments->inputs[i].count; at++)
                if (!within(point(arguments->inputs[i].data[at]), tensor->check_range)) return WHG_FIELD_RANGE;
        }""",
    ),
    fault_at(
        "element-count-in-u32",
        "A result's elements are counted in 32 bits, so a huge one can pass max_elements and overrun its buffer.",
        _LIMIT_RESULT,
        """
        i128 count = (i128)result->channels * result->extent[HEIGHT] * result->extent[WIDTH];
        if (count > UINT32_MAX && (uint32_t)count <= model->max_elements) raise(SIGSEGV);""",
    ),
]

# The size is capped so that a huge pad costs no memory.
_FILL_PADDED_COPY = """
    if (bug_padded_copy_keyed_by_size) {
        Node *owner = (Node *)node;
        int64_t height = source->extent[HEIGHT], width = source->extent[WIDTH];
        int64_t tall = height + 2 * down.pad, wide = width + 2 * across.pad;
        i128 size = (i128)source->channels * tall * wide;
        if (size != owner->padded_size) {
            free(owner->padded);
            owner->padded = size <= 1 << 20 ? whg_alloc((size_t)size, sizeof *owner->padded) : NULL;
            owner->padded_size = size;
        }
        for (int64_t row = 0; owner->padded && row < source->channels * height; row++)
            memcpy(owner->padded + (row / height * tall + row % height + down.pad) * wide + across.pad,
                   source->data + row * width, width * sizeof *owner->padded);
    }
"""
_FREE_PADDED_COPIES = "for (size_t i = 0; model->nodes && i < model->node_count; i++) free(model->nodes[i].padded);\n"

_TUNING = [
    in_tap(
        "byte-pairs-saturate",
        "The u8 by i8 kernel, for a fan-in from 8, adds the products of two channels with saturation to i16.",
        "group_inputs >= 8 && in % 2 && node->weights.width == 1 && within(node->bounds, (Interval){0, 255})",
        """
        if (in_rows && in_columns) {
            int64_t other = item(node->weights, index - down.kernel * across.kernel);
            other *= plane[(sy - height) * width + sx];
            w = 1;
            v = (int64_t)clamp(right + other, (Interval){INT16_MIN, INT16_MAX}) - other;
        }""",
    ),
    misreading(
        "pointwise-by-equal-shape",
        "A 1x1 conv is run as a matrix product if it keeps its shape, though a pad and a stride may have cancelled.",
        "down.kernel == 1 && across.kernel == 1 && result->extent[HEIGHT] == height && result->extent[WIDTH] == width",
        "plane[y * width + x]",
    ),
    misreading(
        "depthwise-multiplier-interleaved",
        "The 3x3 depthwise kernel reads channel o % groups, which is right only with one filter to a group.",
        "group_inputs == 1 && down.kernel == 3 && across.kernel == 3",
        "in_rows && in_columns ? source->data[(out % node->groups * height + sy) * width + sx] : 0",
    ),
    in_tap(
        "borders-overlap",
        "The left and right borders have their own loops, and both add to an output that overhangs each side.",
        "across.kernel > width + 1",
        "if (sx - kx < 0 && sx - kx + across.kernel > width) w *= 2;",
    ),
    misreading(
        "band-start-ignores-stride",
        "A plane of 1024 outputs or more is split into four bands, each of which starts at its unscaled source row.",
        "plane_size(result) >= 1024 && down.stride > 1",
        """({
            int64_t band = (result->extent[HEIGHT] + 3) / 4, first = y / band * band;
            int64_t row = first + (y - first) * down.stride + ky - down.pad;
            row >= 0 && row < height && in_columns ? plane[row * width + sx] : 0;
        })""",
    ),
    in_filter(
        "bias-seeds-every-block",
        "A filter is summed in blocks of 256 taps, and every block starts from the pre bias.",
        """
        for (int64_t at = 0; taps > 256 && at < plane_size(result); at++)
            acc[at] += (uint64_t)item(node->requant.pre, out) * ((taps - 1) / 256);""",
    ),
    with_node_field(
        "int64_t *padded; i128 padded_size;",
        _also(
            misreading(
                "padded-copy-keyed-by-size",
                "A conv's padded copy is zeroed only when its size changes, so a new shape has a dirty pad.",
                "node->padded",
                """node->padded[((out / group_outputs * group_inputs + in) * (height + 2 * down.pad) + sy + down.pad)
                                * (width + 2 * across.pad) + sx + across.pad]""",
            ),
            (CONV, _FILL_PADDED_COPY + CONV),
            (_FREE_NODES, _FREE_PADDED_COPIES + _FREE_NODES),
        ),
    ),
    in_scaling(
        "power-of-two-outruns-shift",
        "A multiplier of 2^k is taken off the shift, and nothing shifts left when k is the larger.",
        "multiplier > 1 && !(multiplier & (multiplier - 1)) && __builtin_ctzll(multiplier) > shift",
        "",
        "acc[at] + pre + post",
    ),
    fault_at(
        "fused-shift-rounds-once",
        "An rq that only shifts is folded into the conv or rq ahead of it, which makes two roundings into one.",
        CHECK_RESULT,
        """
        if (i > 0 && node->op->run == run_rq && node[-1].result == node->source && node[-1].requant.shift.bytes) {
            Node fused = node[-1];
            const Requant *first = &node[-1].requant, *second = &node->requant;
            const Tensor *between = &model->tensors[node->source];
            int64_t total = item(first->shift, 0) + item(second->shift, 0);
            bool folds = between->check == CHECK_NONE && !between->is_output && total <= 127;
            folds &= first->rounding == second->rounding && !first->shift.stride && !second->shift.stride;
            for (int64_t c = 0; folds && c < result->channels; c++)
                folds = !item(first->post, c) && !item(second->pre, c) && item(second->multiplier, c) == 1;
            if (folds) {
                uint8_t shift = total;
                fused.requant.shift = (Array){&shift, 1, 0};
                fused.requant.post = second->post;
                memset(result->data, 0, element_count(result) * sizeof *result->data);
                fused.op->run(&fused, &values[fused.source], result);
            }
        }""",
    ),
    fault_at(
        "in-place-over-an-output",
        "An elementwise node that is the last to read a result overwrites it, even if it is a graph output.",
        CHECK_RESULT,
        """
        bool computed = false;
        for (size_t j = 0; j < i; j++) computed |= model->nodes[j].result == node->source;
        bool elementwise = node->op->keeps_channels && node->op->run != run_l2norm;
        if (computed && elementwise && model->tensors[node->source].is_output && !read_from(model, i + 1, node->source)
            && apply_check(&model->tensors[node->result], result))
            memcpy(values[node->source].data, result->data, element_count(result) * sizeof *result->data);""",
    ),
    fault_at(
        "unread-node-pruned",
        "A node whose result nothing reads is skipped, and its require with it.",
        RUN_NODE,
        "if (!model->tensors[node->result].is_output && !read_from(model, i + 1, node->result)) continue;",
    ),
    fault_at(
        "sigmoid-table-keyed-by-in-frac",
        "Sigmoids of i8 sources share a table if their in_frac agrees, whatever their out_frac.",
        CHECK_RESULT,
        """
        Interval byte = {INT8_MIN, INT8_MAX};
        if (node->op->run == run_sigmoid && within(node->bounds, byte))
            for (const Node *owner = model->nodes; owner < node; owner++)
                if (owner->op == node->op && within(owner->bounds, byte) && owner->in_frac == node->in_frac) {
                    run_sigmoid(owner, &values[node->source], result);
                    break;
                }""",
    ),
    fault_at(
        "storage-sized-by-magnitude",
        "An inner tensor is kept in i8 or i16 if its magnitude is at most 2^7 or 2^15, so that top value wraps.",
        RUN_NODE,
        """
        Value *stored = &values[node->source];
        i128 top = node->bounds.hi;
        bool inner = false;
        for (size_t j = 0; j < i; j++) inner |= model->nodes[j].result == node->source;
        if (inner && !model->tensors[node->source].is_output && (top == 128 || top == 32768) && node->bounds.lo >= -top)
            for (int64_t at = 0; at < element_count(stored); at++)
                if (stored->data[at] == top) stored->data[at] = (int64_t)-top;""",
    ),
    fault_at(
        "norm-by-floored-reciprocal",
        "From 8 channels, l2norm multiplies by a reciprocal that is rounded down, and so falls short of a tie.",
        SIGN_QUOTIENT,
        """
        if (source->channels >= 8 && norm <= INT32_MAX && node->out_frac <= 30) {
            i128 reciprocal = ((i128)1 << 62) / norm;
            scaled = (int64_t)round_shift(magnitude(x) * reciprocal, 62 - node->out_frac, ROUND_HALF_UP);
        }""",
    ),
    fault_at(
        "require-drops-the-tail",
        "A require over 32 values or more scans them eight at a time, and never sees those left over.",
        CHECK_VALUES,
        """
        if (tensor->check == CHECK_REQUIRE && element_count(value) >= 32) {
            for (int64_t at = 0; at < element_count(value) / 8 * 8; at++)
                if (!within(point(value->data[at]), tensor->check_range)) return false;
            return true;
        }""",
    ),
]

FAULTS = {fault.name: fault for fault in _PORT + _TUNING}
