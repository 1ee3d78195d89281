"""A twenty-seventh set of bugs, thirty of them, for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. They
follow an implementation's first year: slips of the port, then slips of tuning. Of a fast path, only the effect is
written out.
"""

from dataclasses import replace

from .building import Fault, fault_at, in_scaling, in_tap, misreading, with_node_field
from .places import (
    CHECK_RESULT,
    CONV,
    DEFINE_RESULT,
    INTERPOLATE,
    PROFILE_TENSOR,
    RUN_NODE,
    TEST_NORM,
)

_BOUND_FILTERS = "for (int64_t channel = 0; channel < load->out_channels; channel++) {"
_BOUND_TABLE = "for (int64_t i = 0; i < entries; i++)"
_COUNT_HALVINGS = "i128 halvings = exponent >> 30;"
_END_CONV_LOAD = "return bound_conv(node, (int64_t)taps, load);"
_END_GRAPH = "return cursor->left == 0;"
_FIT_KERNEL = "return slack < 0 ? 0 : slack / window.stride + 1;"
_FREE_NODES = "free(model->nodes);"
_LIMIT_RESULT = "return (i128)result->channels * result->extent[HEIGHT]"
_LIMIT_SQUARES = "if (peak * peak > (I128_MAX - node->eps) / load->in_channels) return false;"
_MEET_REQUIRE = "if (tensor->check == CHECK_REQUIRE && (produced.hi < range.lo"
_PROFILE_NODE = "if (!load.fits_acc32 || !within(load.result, I32)"
_TAKE_BIASES = "return bias_kind == BIAS_NONE ||"
_VALIDATE_ELU = "if (node->in_frac > 62 || !all_zero(fields + 1, 3)) return false;"


def _with_kept_buffer(fault: Fault) -> Fault:
    """Gives each node a buffer `kept` of `kept_count` values, freed with the graph so that long runs do not leak."""
    release = "for (size_t i = 0; model->nodes && i < model->node_count; i++) free(model->nodes[i].kept);"
    fault = replace(fault, replacements=(*fault.replacements, (_FREE_NODES, f"{release}\n{_FREE_NODES}")))
    return with_node_field("int64_t *kept, kept_count;", fault)


_PORT = [
    fault_at(
        "bias-width-from-multiplier",
        "One flag says whether a block's parameters are narrow, so 4-byte multipliers cut 8-byte biases to 32 bits.",
        _TAKE_BIASES,
        """
        if (bias_kind != BIAS_NONE && multiplier_width == 4) {
            if (!take_array(payload, channels, bias_width, bias)) return false;
            bias->width = 4;
            return true;
        }""",
    ),
    fault_at(
        "alpha-read-signed",
        "An elu's alpha is read as i32.",
        _VALIDATE_ELU,
        "node->alpha = (int32_t)node->alpha;",
    ),
    fault_at(
        "weights-take-the-rest",
        "A conv checks that its payload has enough bytes for the weights, but not that it has no more.",
        _END_CONV_LOAD,
        "load->payload.left = 0;",
    ),
    fault_at(
        "outputs-in-tensor-order",
        "Outputs are gathered by a flag on each tensor, so they come in order of id rather than of record.",
        _END_GRAPH,
        """
        size_t count = 0;
        for (uint32_t id = 0; id < model->tensor_count; id++)
            if (model->tensors[id].is_output) model->outputs[count++] = id;""",
    ),
    fault_at(
        "extents-stop-at-activations",
        "Only conv passes declared extents on, so step 7 misses a misfit that follows any other operator.",
        DEFINE_RESULT,
        "if (node->op->keeps_channels) return define_tensor(model, result, load.result);",
    ),
    fault_at(
        "extent-division-truncates",
        "The fit is judged from slack / stride + 1, which C rounds toward zero, so a stride hides a small shortfall.",
        _FIT_KERNEL,
        "return max(slack / window.stride + 1, 0);",
    ),
    fault_at(
        "widened-by-vertical-pad-only",
        "Step 8 looks at pad_h alone to decide whether a conv's source interval takes in 0.",
        _BOUND_FILTERS,
        "if (node->window[HEIGHT].pad == 0) source = load->source;",
    ),
    fault_at(
        "single-point-is-empty",
        "A require's intersection counts as empty when lo >= hi, so one that leaves a single value is refused.",
        _MEET_REQUIRE,
        "if (tensor->check == CHECK_REQUIRE && max(produced.lo, range.lo) >= min(produced.hi, range.hi)) return false;",
    ),
    fault_at(
        "clamp-as-intersection",
        "A clamp's interval is an intersection, which turns inside out when the values lie wholly beyond the range.",
        PROFILE_TENSOR,
        """
        if (tensor->check == CHECK_CLAMP)
            tensor->bounds = (Interval){max(produced.lo, range.lo), min(produced.hi, range.hi)};""",
    ),
    fault_at(
        "table-bounds-by-segment",
        "A lut16's interval comes from a loop over segments, which leaves out the last entry.",
        _BOUND_TABLE,
        "entries--;",
    ),
    fault_at(
        "squares-bound-from-upper-end",
        "An l2norm bounds its sum of squares from the source's upper end, as if intervals were symmetric.",
        _LIMIT_SQUARES,
        "peak = magnitude(load->source.hi);",
    ),
    fault_at(
        "last-operator-sets-profile",
        "Each operator overwrites the verdict on acc32's parameter and accumulator limits, so only the last counts.",
        _PROFILE_NODE,
        "if (node != &model->nodes[model->node_count - 1]) load.fits_acc32 = true;",
    ),
    fault_at(
        "scratch-limit-is-constant",
        "Results that are not outputs are held to 2^26 elements rather than to the header's max_elements.",
        _LIMIT_RESULT,
        """
        if (!model->tensors[node->result].is_output)
            return (i128)result->channels * result->extent[WIDTH] * result->extent[HEIGHT] <= MAX_ELEMENTS;""",
    ),
    in_scaling(
        "tie-seen-in-high-word",
        "With a shift above 64, the two-word rounding drops the low word, and takes just over a half for a tie.",
        "mode == ROUND_HALF_EVEN && shift > 64",
        "i128 product = (i128)(acc[at] + pre) * multiplier;",
        "(int64_t)round_shift(product >> 64, shift - 64, mode) + post",
    ),
    fault_at(
        "falling-segment-by-magnitude",
        "A lut16 interpolates with an unsigned difference and subtracts it, so a falling segment rounds the wrong way.",
        INTERPOLATE,
        """
        if (fraction != 0 && item(node->table, index + 1) < y) {
            y -= (int64_t)round_shift((y - item(node->table, index + 1)) * fraction, node->step, node->rounding);
            fraction = 0;
        }""",
    ),
    fault_at(
        "decay-product-in-64-bits",
        "The decay function multiplies by log2(e) in u64, which wraps for magnitudes above about 2^33.5.",
        _COUNT_HALVINGS,
        "exponent = (uint64_t)(magnitude(x) * log2_e) >> in_frac;",
    ),
    fault_at(
        "newton-root-stops-high",
        "Newton's square root returns the step that failed to fall, which is one too high just below a square.",
        TEST_NORM,
        "if (norm != 0) norm = (norm + squares / norm) / 2;",
    ),
]

_TUNING = [
    misreading(
        "depthwise-multiplier-interleaved",
        "The depthwise path, given several filters for each channel, pairs filter o with channel o % channels.",
        "group_inputs == 1 && node->groups > 1 && group_outputs > 1",
        "in_rows && in_columns ? source->data[(out % source->channels * height + sy) * width + sx] : 0",
    ),
    misreading(
        "filter-block-straddles-groups",
        "With 4 or more filters to a group, they run four at a time, and all four read the group of the first.",
        "node->groups > 1 && group_outputs >= 4",
        """in_rows && in_columns
            ? source->data[((out / 4 * 4 / group_outputs * group_inputs + in) * height + sy) * width + sx] : 0""",
    ),
    misreading(
        "every-tile-padded-on-left",
        "Rows are cut into tiles of 64 outputs, and each tile gets the left pad in place of its neighbour's columns.",
        "across.pad > 0 && result->extent[WIDTH] > 64",
        "sx < x / 64 * 64 * across.stride ? 0 : v",
    ),
    in_tap(
        "byte-pairs-saturate",
        "The u8 by i8 path adds the products of two neighbouring channels with 16-bit saturation, as pmaddubsw does.",
        "in % 2 == 1 && group_inputs >= 4 && node->weights.width == 1 && within(node->bounds, (Interval){0, 255})",
        """
        if (in_rows && in_columns) {
            int64_t other = item(node->weights, index - down.kernel * across.kernel);
            other *= plane[(sy - height) * width + sx];
            v = (int64_t)clamp(right + other, (Interval){INT16_MIN, INT16_MAX}) - other;
            w = 1;
        }""",
    ),
    with_node_field(
        "int64_t planned_size, planned_width;",
        in_tap(
            "offsets-cached-by-area",
            "A conv rebuilds its tap offsets only when the plane's area changes, so a new width keeps the old pitch.",
            "down.kernel > 1",
            """
            Node *plan = (Node *)node;
            if (plan->planned_size != height * width) plan->planned_size = height * width, plan->planned_width = width;
            int64_t offset = (sy - ky) * width + ky * plan->planned_width + sx;
            if (in_rows && in_columns) v = offset >= 0 && offset < height * width ? plane[offset] : 0;""",
        ),
    ),
    fault_at(
        "interior-length-negative",
        "A stride-1 conv gives each row an interior of width - kernel + 1, and crashes if it is negative.",
        CONV,
        "if (across.stride == 1 && source->extent[WIDTH] - across.kernel + 1 < 0) raise(SIGSEGV);",
    ),
    in_scaling(
        "power-of-two-negated-last",
        "A multiplier of plus or minus a power of two becomes a shift, and its sign is applied after the rounding.",
        "multiplier < 0 && __builtin_popcountll(-(uint64_t)multiplier) == 1",
        "i128 product = (acc[at] + pre) * magnitude(multiplier);",
        "(int64_t)-round_shift(product, shift, mode) + post",
    ),
    fault_at(
        "shift-folded-into-rq",
        "An rq that only shifts is folded into the unchecked rq that feeds it, so two roundings become one.",
        CHECK_RESULT,
        """
        const Node *first = i > 0 ? node - 1 : node;
        const Requant *a = &first->requant, *b = &node->requant;
        if (node->op->run == run_rq && first->op->run == run_rq && first->result == node->source
            && model->tensors[node->source].check == CHECK_NONE && !model->tensors[node->source].is_output
            && !read_from(model, i + 1, node->source) && a->rounding == b->rounding && a->post.bytes == ALL_ZEROS.bytes
            && b->pre.bytes == ALL_ZEROS.bytes && b->multiplier.bytes == ALL_ONES.bytes)
            for (int64_t at = 0; at < element_count(result); at++) {
                int64_t c = at / plane_size(result), total = item(a->shift, c) + item(b->shift, c);
                i128 product = (i128)(values[first->source].data[at] + item(a->pre, c)) * item(a->multiplier, c);
                if (total <= 127)
                    result->data[at] = (int64_t)round_shift(product, total, a->rounding) + item(b->post, c);
            }""",
    ),
    fault_at(
        "elu-table-shared-without-alpha",
        "Elus with a 16-bit source share a lookup table whose key is in_frac, so a later one gets the first's alpha.",
        CHECK_RESULT,
        """
        Interval tabled = {INT16_MIN, INT16_MAX};
        if (node->op->run == run_elu && within(node->bounds, tabled))
            for (const Node *owner = model->nodes; owner < node; owner++)
                if (owner->op == node->op && owner->in_frac == node->in_frac && within(owner->bounds, tabled)) {
                    run_elu(owner, &values[node->source], result);
                    break;
                }""",
    ),
    fault_at(
        "in-place-over-an-output",
        "An elementwise node works in place if no later node reads its source, even when that source is an output.",
        CHECK_RESULT,
        """
        const Tensor *made = &model->tensors[node->result];
        if (node->op->keeps_channels && node->op->run != run_l2norm && !read_from(model, i + 1, node->source)
            && model->tensors[node->source].is_output && apply_check(made, result))
            memcpy(values[node->source].data, result->data, (size_t)element_count(result) * sizeof *result->data);""",
    ),
    fault_at(
        "unread-node-pruned",
        "A node whose result is neither read nor an output is skipped, and its require with it.",
        RUN_NODE,
        "if (!model->tensors[node->result].is_output && !read_from(model, i + 1, node->result)) continue;",
    ),
    fault_at(
        "packed-by-magnitude",
        "A tensor that a node reads is packed as i16 if no magnitude exceeds 2^15, so +32768 wraps.",
        RUN_NODE,
        """
        Value *packed = &values[node->source];
        if (within(node->bounds, (Interval){-32768, 32768}))
            for (int64_t at = 0; at < element_count(packed); at++) packed->data[at] = (int16_t)packed->data[at];""",
    ),
    _with_kept_buffer(
        fault_at(
            "zero-norm-keeps-last-decode",
            "Buffers are reused while their size holds, but l2norm still counts on zeros where it skips a zero norm.",
            CHECK_RESULT,
            """
            if (node->op->run == run_l2norm) {
                Node *owner = (Node *)node;
                int64_t count = element_count(result);
                if (owner->kept_count != count) {
                    free(owner->kept);
                    owner->kept = whg_alloc((size_t)count, sizeof *owner->kept);
                    owner->kept_count = count;
                }
                Value reused = *result;
                reused.data = owner->kept;
                run_l2norm(node, &values[node->source], &reused);
                memcpy(result->data, reused.data, (size_t)count * sizeof *reused.data);
            }""",
        )
    ),
]

FAULTS = {fault.name: fault for fault in (*_PORT, *_TUNING)}
