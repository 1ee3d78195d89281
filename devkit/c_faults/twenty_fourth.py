"""A twenty-fourth set of bugs, thirty in all, for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. It
wrote them as regressions from the commit history of an imagined integer inference runtime.
"""

from .building import Fault, fault_at, in_filter, in_scaling
from .places import (
    ADD_OUTPUT,
    CARRY_EXTENT,
    CHECK_RESULT,
    CHECK_VALUES,
    DEFINE_RESULT,
    DIVIDE,
    ELU,
    FILTER,
    INPUT_LOOP,
    INTERPOLATE,
    ROOT,
    RUN_NODE,
    SCALE_CONV,
    SIGN_QUOTIENT,
    TAP,
)

_BOUND_POST = "Interval y = plus(q, post);"
_BOUND_TERM = "wide_add(&lo, term.lo);"
_BOUND_SQUARES = "i128 squares = node->eps + load->in_channels * peak * peak;"


def _rescale(name: str, description: str, guard: str, value: str) -> Fault:
    """Under `guard`, a channel's `q` is `value`, which may use the biased accumulator `a` and the exact `product`."""
    given = "int64_t a = acc[at] + pre; i128 product = (i128)a * multiplier;"
    return in_scaling(name, description, guard, given, f"(int64_t)({value}) + post")


_KERNELS = (
    fault_at(
        "pointwise-tests-one-stride",
        "The pointwise kernel's dispatch tests the vertical stride twice and the horizontal one never",
        INPUT_LOOP,
        """
        if (down.kernel == 1 && across.kernel == 1 && !down.pad && !across.pad && down.stride == 1)
            columns.stride = 1;""",
    ),
    fault_at(
        "depthwise-multiplier-interleaved",
        "The depthwise kernel for a channel multiplier of 2 takes its outputs to be interleaved",
        FILTER,
        """
        if (group_inputs == 1 && group_outputs == 2 && down.kernel * across.kernel > 1)
            group = source->data + out % node->groups * plane_size(source);""",
    ),
    fault_at(
        "dot-product-tail-of-three",
        "The byte kernel takes channels four at a time, and its tail handles two at most",
        TAP,
        """
        if (node->weights.width == 1 && group_inputs > 4 && group_inputs % 4 == 3 && in == group_inputs - 1)
            continue;""",
    ),
    fault_at(
        "downsample-drops-last-column",
        "The 3x3 stride-2 kernel takes its last tap to be padding, which holds only for odd widths",
        INPUT_LOOP,
        """
        if (down.kernel == 3 && across.kernel == 3 && across.stride == 2 && across.pad == 1 && kx == 2)
            columns.end = (int64_t)min(columns.end, result->extent[WIDTH] - 1);""",
    ),
    fault_at(
        "row-tile-without-halo",
        "Work is split into tiles of 8 output rows, and the second tile pads its top as the first does",
        TAP,
        """
        if (ky < down.pad && rows.first <= 8 && rows.end > 8)
            add_tap(&acc[0], result->extent[WIDTH], group + in * plane_size(source), source->extent[WIDTH],
                    -(uint64_t)item(node->weights, index), (Span){8, 9, rows.stride, rows.offset}, columns);""",
    ),
    in_filter(
        "pruned-filter-found-by-sum",
        "A filter whose weights sum to zero is skipped as pruned",
        """
        i128 total = 0;
        for (int64_t t = 0; t < taps; t++) total += item(filter, t);
        if (taps >= 4 && total == 0) continue;""",
    ),
    fault_at(
        "narrow-accumulator-ignores-area",
        "The test for a 32-bit accumulator counts a filter's channels but not its area",
        SCALE_CONV,
        """
        i128 heaviest = 0, peak = max(magnitude(node->bounds.lo), magnitude(node->bounds.hi));
        for (int64_t t = 0; t < result->channels * group_inputs * down.kernel * across.kernel; t++)
            heaviest = max(heaviest, magnitude(item(node->weights, t)));
        if (heaviest * peak <= INT32_MAX / group_inputs)
            for (int64_t at = 0; at < element_count(result); at++) result->data[at] = (int32_t)result->data[at];""",
    ),
    fault_at(
        "sign-trick-negates-minimum",
        "The signed byte kernel moves the input's sign to the weight, where -128 stays -128",
        TAP,
        """
        if (node->weights.width == 1 && within(node->bounds, (Interval){-128, 127})
            && item(node->weights, index) == -128)
            for (int64_t y = rows.first; y < rows.end; y++)
                for (int64_t x = columns.first; x < columns.end; x++) {
                    int64_t row = in * source->extent[HEIGHT] + y * rows.stride + rows.offset;
                    int64_t v = group[row * source->extent[WIDTH] + x * columns.stride + columns.offset];
                    if (v < 0) acc[y * result->extent[WIDTH] + x] += 256 * v;
                }""",
    ),
    fault_at(
        "global-kernel-ignores-padding",
        "A kernel as large as its source becomes a dense layer if it has one output, although it may be padded",
        INPUT_LOOP,
        """
        if (plane_size(result) == 1 && down.kernel == source->extent[HEIGHT] && across.kernel == source->extent[WIDTH])
            rows = (Span){0, 1, 1, ky}, columns = (Span){0, 1, 1, kx};""",
    ),
)

_REQUANTISATION = (
    _rescale(
        "q31-rounds-twice",
        "A Q31 multiplier goes through a rounding high multiply and then a rounding shift",
        "requant->rounding == ROUND_HALF_UP && multiplier >= Q30_ONE && multiplier <= INT32_MAX && shift > 31",
        "round_shift(round_shift(product, 31, mode), shift - 31, mode)",
    ),
    _rescale(
        "negative-power-of-two-negates-last",
        "A multiplier of -2^k becomes a shift and then a negation, which rounds the other way",
        "multiplier < -1 && (-multiplier & (-multiplier - 1)) == 0",
        "-round_shift(-product, shift, mode)",
    ),
    _rescale(
        "tie-test-drops-low-word",
        "With a shift above 64, the test for a tie looks only at the product's high word",
        "requant->rounding == ROUND_HALF_EVEN && shift > 64",
        "round_shift(product >> 64, shift - 64, mode)",
    ),
    _rescale(
        "rounding-term-overflows",
        "Where the product fits 64 bits, the rounding term is added in 64 bits too",
        "requant->rounding == ROUND_HALF_UP && shift > 0 && shift < 64",
        """within(point(product), I64) ? ((int64_t)product + (INT64_C(1) << (shift - 1))) >> shift
                                       : round_shift(product, shift, mode)""",
    ),
    fault_at(
        "grouped-shifts-not-advanced",
        "A grouped conv advances its shifts from group to group only if it also has multipliers to advance",
        SCALE_CONV,
        """
        if (node->groups > 1 && group_outputs > 1 && node->requant.shift.stride && !node->requant.multiplier.stride) {
            Requant part = node->requant;
            Value slice = *result;
            slice.channels = group_outputs;
            for (int64_t g = 0; g < node->groups; g++) {
                requantise(&part, slice.data, &slice);
                slice.data += element_count(&slice);
                part.pre.bytes += group_outputs * part.pre.stride;
                part.post.bytes += group_outputs * part.post.stride;
            }
            return;
        }""",
    ),
)

_OTHER_OPERATORS = (
    fault_at(
        "short-table-slope-wraps",
        "The slopes of a 16-bit table with at least 256 entries are stored in 16 bits",
        INTERPOLATE,
        """
        if (fraction && node->table.width == 2 && node->step <= 8) {
            int16_t slope = (int16_t)(item(node->table, index + 1) - y);
            result->data[i] = y + (int64_t)round_shift(slope * fraction, node->step, node->rounding);
            continue;
        }""",
    ),
    fault_at(
        "table-input-narrowed-before-clamp",
        "A table's input is narrowed to 32 bits before it is clamped",
        INTERPOLATE,
        """
        if (!within(point(source->data[i]), I32)) {
            position = (int64_t)clamp((int32_t)source->data[i], (Interval){-32768, 32768}) + 32768;
            index = position >> node->step;
            fraction = position - (index << node->step);
            y = item(node->table, index);
        }""",
    ),
    fault_at(
        "sigmoid-saturates-at-twelve",
        "Sigmoid saturates from 12 on, which is exact only for outputs of up to 16 bits",
        DIVIDE,
        "if (magnitude(x) >> node->in_frac >= 12) divisor = Q30_ONE;",
    ),
    fault_at(
        "elu-byte-table-misses-minimum",
        "The table for an elu of bytes is filled from -127, which leaves 0 for -128",
        ELU,
        "if (x == -128 && within(node->bounds, (Interval){-128, 127})) { result->data[i] = 0; continue; }",
    ),
    fault_at(
        "norm-unroll-counts-channel-twice",
        "The sum of squares is unrolled by 8, and its tail starts one channel early",
        ROOT,
        """
        if (source->channels > 8 && source->channels % 8) {
            i128 again = source->data[(source->channels / 8 * 8 - 1) * plane + position];
            squares += again * again;
        }""",
    ),
    fault_at(
        "norm-reciprocal-not-corrected",
        "Division by a small norm becomes a multiplication by its reciprocal, without the correcting step",
        SIGN_QUOTIENT,
        """
        if (norm < 65536 && node->out_frac <= 15)
            scaled = (int64_t)((((2 * magnitude(x) << node->out_frac) + norm) * (((i128)1 << 39) / norm)) >> 40);""",
    ),
)

_LOADING = (
    fault_at(
        "weight-bound-keeps-end-order",
        "For a source that is never negative, a weight's bound does not exchange its ends when the weight is negative",
        _BOUND_TERM,
        "if (source.lo >= 0) term = (Interval){source.lo * weight, source.hi * weight};",
    ),
    fault_at(
        "profile-tests-bias-by-width",
        "A post bias stored in 8 bytes rules out acc32, whatever its value",
        _BOUND_POST,
        "if (requant->post.width == 8) load->fits_acc32 = false;",
    ),
    fault_at(
        "norm-limit-on-peak",
        "A hardening check refuses an l2norm whose source reaches 2^62, although its squares may fit",
        _BOUND_SQUARES,
        "if (peak >> 62) return false;",
    ),
    fault_at(
        "declared-extent-pads-once",
        "The check of declared extents counts the padding on one side only",
        CARRY_EXTENT,
        "if (source->max_extent[axis] + node->window[axis].pad < node->window[axis].kernel) return false;",
    ),
    fault_at(
        "sigmoid-bound-excludes-one",
        "A sigmoid's interval stops one short of 2^out_frac, so a clamp or a later bound sees too little",
        DEFINE_RESULT,
        "if (node->op->run == run_sigmoid) load.result.hi -= 1;",
    ),
)

_EXECUTION = (
    fault_at(
        "in-place-elu-overwrites-output",
        "An elu runs in place on a source that no later node reads, even if that source is an output",
        CHECK_RESULT,
        """
        if (node->op->run == run_elu && !read_from(model, i + 1, node->source))
            memcpy(values[node->source].data, result->data, (size_t)element_count(result) * sizeof *result->data);""",
    ),
    fault_at(
        "dead-node-loses-require",
        "A node whose result is unused is skipped, and its require with it",
        RUN_NODE,
        "if (!model->tensors[node->result].is_output && !read_from(model, i + 1, node->result)) continue;",
    ),
    fault_at(
        "relu-clamp-drops-ceiling",
        "A clamp from 0 to less than 255 on 16 or more values goes to the ReLU kernel, which saturates at 255",
        CHECK_VALUES,
        """
        if (tensor->check == CHECK_CLAMP && tensor->check_range.lo == 0 && tensor->check_range.hi < 255
            && element_count(value) >= 16) {
            for (int64_t at = 0; at < element_count(value); at++)
                value->data[at] = (int64_t)clamp(value->data[at], (Interval){0, 255});
            return true;
        }""",
    ),
)

_CRASHES = (
    fault_at(
        "interior-width-underflows",
        "The unsigned width of a wide kernel's interior underflows when the source is narrower than the padding",
        FILTER,
        "if (across.stride == 1 && across.kernel >= 5 && source->extent[WIDTH] < across.pad) raise(SIGSEGV);",
    ),
    fault_at(
        "passed-through-input-freed-twice",
        "An input that is an output and that no node reads is freed by both of its owners",
        ADD_OUTPUT,
        """
        for (size_t k = 0; k < model->input_count; k++)
            if (model->inputs[k] == model->outputs[i] && !read_from(model, 0, model->inputs[k])) abort();""",
    ),
)

FAULTS: dict[str, Fault] = {
    fault.name: fault for fault in (*_KERNELS, *_REQUANTISATION, *_OTHER_OPERATORS, *_LOADING, *_EXECUTION, *_CRASHES)
}
