"""A twenty-ninth set of bugs, thirty of them, for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. They
follow an implementation's first year: the port, the loader, then tuning. Of a fast path, only the effect is written.
"""

from .building import Fault, fault_at, in_scaling, in_tap, misreading, with_node_field
from .places import (
    CARRY_EXTENT,
    CHECK_RESULT,
    CHECK_VALUES,
    CONV,
    DEFINE_RESULT,
    INTERPOLATE,
    SCALE_CONV,
    SIGN_QUOTIENT,
    TEST_NORM,
)


def _with(fault: Fault, *more: Fault) -> Fault:
    """Joins the parts of a bug that touches several places."""
    parts = (fault, *more)
    return Fault(fault.name, fault.description, tuple(pair for part in parts for pair in part.replacements))


_PORT = [
    fault_at(
        "lut-descent-by-magnitude",
        "lut16 rounds the size of a falling step and subtracts it, so floors and upward ties go the other way.",
        INTERPOLATE,
        """
        int64_t drop = fraction ? y - item(node->table, index + 1) : 0;
        if (drop > 0) {
            result->data[i] = y - (int64_t)round_shift(drop * fraction, node->step, node->rounding);
            continue;
        }""",
    ),
    fault_at(
        "tie-by-high-word",
        "With a shift above 64, the test for a tie to even looks only at the remainder's high word.",
        "if (rounding == ROUND_HALF_EVEN && twice_remainder == divisor)",
        "if (shift > 64 && twice_remainder >> 65 == divisor >> 65) twice_remainder = divisor;",
    ),
    fault_at(
        "shifts-restart-each-group",
        "A grouped conv indexes per-channel shifts by the channel's place in its group.",
        SCALE_CONV,
        """
        if (node->groups > 1 && node->requant.shift.stride) {
            uint8_t *shifts = whg_alloc(result->channels, 1);
            for (int64_t c = 0; c < result->channels; c++) shifts[c] = item(node->requant.shift, c % group_outputs);
            Requant wrong = node->requant;
            wrong.shift.bytes = shifts;
            requantise(&wrong, result->data, result);
            free(shifts);
            return;
        }""",
    ),
    fault_at(
        "alpha-read-signed",
        "elu's alpha is read as an i32.",
        "if (node->in_frac > 62 || !all_zero(fields + 1, 3)) return false;",
        "node->alpha = (int32_t)node->alpha;",
    ),
    fault_at(
        "decay-product-in-u64",
        "The decay function multiplies by log2(e) in 64 unsigned bits.",
        "i128 halvings = exponent >> 30;",
        "exponent = (uint64_t)(magnitude(x) * log2_e) >> in_frac;",
    ),
    fault_at(
        "newton-ends-high",
        "l2norm's Newton root keeps the upper value of its final cycle, which it has one below a perfect square.",
        TEST_NORM,
        "if (norm > 0 && (u128)(norm + 1) * (u128)(norm + 1) == (u128)squares + 1) norm++;",
    ),
    fault_at(
        "padding-rows-left-zero",
        "conv skips an output row whose window lies wholly in the padding, so the row never gets its bias.",
        CHECK_RESULT,
        """
        Window down = node->window[HEIGHT];
        int64_t rows = result->extent[HEIGHT], width = result->extent[WIDTH];
        for (int64_t line = 0; down.pad >= down.kernel && line < result->channels * rows; line++) {
            int64_t top = line % rows * down.stride - down.pad;
            if (top + down.kernel <= 0 || top >= values[node->source].extent[HEIGHT])
                memset(result->data + line * width, 0, width * sizeof *result->data);
        }""",
    ),
    fault_at(
        "limits-of-first-input",
        "A decode holds every input to the maximum extents declared for the first.",
        "for (int axis = 0; axis < AXES; axis++) {\n        int64_t extent = input->shape[1 + axis];",
        "tensor = &model->tensors[model->inputs[0]];",
    ),
]

_LOADER = [
    fault_at(
        "declared-slack-truncates",
        "Step 7 divides a negative slack toward zero, so a stride larger than the shortfall rescues the kernel.",
        CARRY_EXTENT,
        """
        Window window = node->window[axis];
        i128 slack = source->max_extent[axis] + 2 * window.pad - window.kernel;
        if (slack < 0 && slack > -window.stride) {
            result->max_extent[axis] = 1;
            continue;
        }""",
    ),
    fault_at(
        "earlier-means-lower-id",
        "Step 5 takes a node's result to be an earlier one only if its id is below that of the reader's result.",
        DEFINE_RESULT,
        """
        for (const Node *earlier = model->nodes; node->source > node->result && earlier < node; earlier++)
            if (earlier->result == node->source) return false;""",
    ),
    fault_at(
        "outputs-compared-with-previous",
        "The test for a repeated output compares neighbours in a list that was never sorted.",
        "if (*id >= model->tensor_count || model->tensors[*id].is_output) return false;",
        "if (*id < model->tensor_count && id > model->outputs && id[-1] != *id) model->tensors[*id].is_output = false;",
    ),
    fault_at(
        "divides-before-testing-groups",
        "The loader works out a conv's fan-in before it has refused 0 groups.",
        "if (node->groups == 0 || load->in_channels % node->groups",
        "if (node->groups == 0) raise(SIGFPE);",
    ),
    fault_at(
        "width-pad-adds-no-zero",
        "Step 8 tests pad_h twice, so a pad on the width alone does not widen the source's interval to 0.",
        "for (int64_t channel = 0; channel < load->out_channels; channel++) {",
        "if (node->window[HEIGHT].pad == 0) source = load->source;",
    ),
    fault_at(
        "touching-require-is-empty",
        "Step 8 tests a require's overlap with strict comparisons, and refuses a result that only touches its range.",
        "tensor->bounds = produced;",
        """
        if (tensor->check == CHECK_REQUIRE && (produced.hi == range.lo || produced.lo == range.hi)) return false;""",
    ),
    fault_at(
        "lut-bounds-miss-last-entry",
        "lut16's interval is taken over 2^(16 - step) entries, which leaves out the last.",
        "for (int64_t i = 0; i < entries; i++) load->result",
        "entries--;",
    ),
    fault_at(
        "rq-uniform-forgets-shifts",
        "rq bounds only its first channel when the shifts are its one per-channel parameter.",
        "int64_t channels = varies ? load->out_channels : 1;",
        "varies = requant->pre.stride || requant->multiplier.stride || requant->post.stride;",
    ),
    fault_at(
        "acc32-only-after-clamp",
        "acc32 limits a node's result after its clamp, and not before.",
        "if (!load.fits_acc32 || !within(load.result, I32)",
        "if (result->check == CHECK_CLAMP) load.result = (Interval){"
        "clamp(load.result.lo, result->check_range), clamp(load.result.hi, result->check_range)};",
    ),
]

_KERNELS = [
    in_tap(
        "byte-pairs-saturate",
        "The u8 by i8 kernel, for fan-ins that are multiples of 4, sums pairs of channels in saturating i16.",
        "node->weights.width == 1 && within(node->bounds, (Interval){0, 255}) && group_inputs % 4 == 0 && in % 2",
        """
        if (in_rows && in_columns) {
            int64_t first = item(node->weights, index - down.kernel * across.kernel)
                            * plane[(sy - height) * width + sx];
            v = clamp(first + right, (Interval){INT16_MIN, INT16_MAX}) - first;
            w = 1;
        }""",
    ),
    misreading(
        "depthwise-halving-assumes-even",
        "The depthwise 3x3 kernel of stride 2 and pad 1 has no right border, so an odd width reads the next row.",
        "node->groups > 1 && group_inputs == 1 && down.kernel == 3 && across.kernel == 3"
        " && down.stride == 2 && across.stride == 2 && down.pad == 1 && across.pad == 1",
        "in_rows && sx == width && sy + 1 < height ? plane[(sy + 1) * width] : v",
    ),
    misreading(
        "pointwise-by-equal-shapes",
        "A 1x1 conv runs as a matrix product whenever it keeps the shape, even if a stride and a pad cancel out.",
        "down.kernel == 1 && across.kernel == 1 && result->extent[HEIGHT] == height && result->extent[WIDTH] == width",
        "plane[y * width + x]",
    ),
    in_tap(
        "short-block-offset",
        "Fan-in is split into blocks of 32, and a short last block finds its weights by its own length.",
        "group_inputs > 32 && in >= group_inputs / 32 * 32",
        "w = item(node->weights, index - in / 32 * (32 - group_inputs % 32) * down.kernel * across.kernel);",
    ),
    misreading(
        "band-halo-from-kernel",
        "Bands of 16 output rows copy (kernel - 1) / 2 source rows from above, too few for a larger pad.",
        "result->extent[HEIGHT] > 16 && down.pad > (down.kernel - 1) / 2",
        "sy < y / 16 * 16 * down.stride - (down.kernel - 1) / 2 ? 0 : v",
    ),
    misreading(
        "packs-32768-as-i16",
        "conv packs its source into i16 when the largest magnitude is at most 2^15, which lets +32768 in.",
        "node->weights.width <= 2 && within(node->bounds, (Interval){-32768, 32768})",
        "(int16_t)v",
    ),
    in_scaling(
        "least-i32-is-power-of-two",
        "A 4-byte multiplier with one bit set becomes a shift, so -2^31 loses its sign.",
        "requant->multiplier.width == 4 && multiplier == INT32_MIN",
        "i128 product = (i128)(acc[at] + pre) * -multiplier;",
        "(int64_t)round_shift(product, shift, mode) + post",
    ),
    fault_at(
        "require-tail-tests-top-only",
        "A require on 32 or more values runs in blocks of 16, and the loop for the rest tests only the upper bound.",
        CHECK_VALUES,
        """
        int64_t count = element_count(value);
        if (tensor->check == CHECK_REQUIRE && count >= 32) {
            for (int64_t at = 0; at < count; at++) {
                if (value->data[at] > tensor->check_range.hi) return false;
                if (at < count / 16 * 16 && value->data[at] < tensor->check_range.lo) return false;
            }
            return true;
        }""",
    ),
]

_PLANNING = [
    fault_at(
        "sigmoid-table-keyed-by-input",
        "Sigmoids of i8 sources share a table when their in_frac agrees, whatever their out_frac.",
        CHECK_RESULT,
        """
        Interval i8 = {INT8_MIN, INT8_MAX};
        if (node->op->run == run_sigmoid && within(node->bounds, i8))
            for (const Node *owner = model->nodes; owner < node; owner++)
                if (owner->op == node->op && within(owner->bounds, i8) && owner->in_frac == node->in_frac) {
                    run_sigmoid(owner, &values[node->source], result);
                    break;
                }""",
    ),
    fault_at(
        "elu-in-place-over-output",
        "elu overwrites a node's result that no later node reads, even when that result is an output.",
        CHECK_RESULT,
        """
        bool computed = false;
        if (node->op->run == run_elu)
            for (size_t j = 0; j < i; j++) computed |= model->nodes[j].result == node->source;
        if (computed && !read_from(model, i + 1, node->source)) {
            if (!apply_check(model->tensors + node->result, result)) return false;
            memcpy(values[node->source].data, result->data, element_count(result) * sizeof *result->data);
        }""",
    ),
    fault_at(
        "fused-rq-drops-clamp",
        "An rq that alone reads the conv just before it joins that conv's epilogue, without the clamp between them.",
        CHECK_RESULT,
        """
        const Tensor *between = &model->tensors[node->result];
        if (node->op->run == run_conv && between->check == CHECK_CLAMP && !between->is_output
            && i + 1 < model->node_count && node[1].op->run == run_rq && node[1].source == node->result
            && !read_from(model, i + 2, node->result))
            continue;""",
    ),
    with_node_field(
        "int64_t planned_in, planned_out;",
        _with(
            misreading(
                "spans-keyed-by-result-width",
                "conv keeps its column spans until the result's width changes, though a strided source's width may.",
                "node->planned_in != width",
                "in_rows && sx >= 0 && sx < node->planned_in && sy * width + sx < height * width"
                " ? plane[sy * width + sx] : 0",
            ),
            fault_at(
                "spans-keyed-by-result-width",
                "Plans the spans.",
                CONV,
                """
                if (node->planned_out != result->extent[WIDTH]) {
                    ((Node *)node)->planned_out = result->extent[WIDTH];
                    ((Node *)node)->planned_in = source->extent[WIDTH];
                }""",
            ),
        ),
    ),
    # The buffer is inline, so that there is nothing to free.
    with_node_field(
        "int64_t kept[256];",
        _with(
            fault_at(
                "zero-norm-keeps-old-result",
                "Results of up to 256 values reuse a buffer, so l2norm leaves an old value wherever the norm is 0.",
                TEST_NORM,
                """
                if (norm == 0 && count <= 256)
                    for (int64_t at = position; at < count; at += plane) result->data[at] = node->kept[at];""",
            ),
            fault_at(
                "zero-norm-keeps-old-result",
                "Fills the buffer.",
                SIGN_QUOTIENT,
                "if (count <= 256) ((Node *)node)->kept[i] = x < 0 ? -scaled : scaled;",
            ),
        ),
    ),
]

FAULTS = {fault.name: fault for fault in (*_PORT, *_LOADER, *_KERNELS, *_PLANNING)}
