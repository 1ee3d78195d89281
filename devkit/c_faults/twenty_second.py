"""A twenty-second set of thirty bugs for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. They
are meant as a sample of the bug tracker of an integer inference runtime.
"""

from .building import Fault, fault_at, in_filter, in_scaling, misreading
from .places import (
    BOUND_FILTER,
    CHECK_RESULT,
    CONV,
    DEFINE_RESULT,
    ELU,
    INTERPOLATE,
    MIRROR,
    ROOT,
    RUN_NODE,
    SCALE_CHANNEL,
    SCALE_CONV,
    SIGN_QUOTIENT,
)

_LIMIT_RESULT = "return (i128)result->channels * result->extent[HEIGHT] * result->extent[WIDTH] <= model->max_elements;"

_I8 = "(Interval){INT8_MIN, INT8_MAX}"
_I16 = "(Interval){INT16_MIN, INT16_MAX}"


def _in_scaling(name: str, description: str, guard: str, value: str) -> Fault:
    """Under `guard`, a channel's results are `value`, given the biased accumulator `a`."""
    return in_scaling(name, description, guard, "i128 a = acc[at] + pre;", f"(int64_t)({value})")


_KERNELS = [
    in_filter(
        "depth-multiplier-order",
        "The depthwise kernel for a multiplier of 2 takes its outputs to be ordered by multiplier, then by channel",
        """
        if (group_inputs == 1 && group_outputs == 2 && taps > 1)
            group = source->data + out % source->channels * plane_size(source);""",
    ),
    misreading(
        "pointwise-checks-one-stride",
        "The dispatch to the 1x1 GEMM tests the stride across but not the stride down",
        "down.kernel == 1 && across.kernel == 1 && !down.pad && !across.pad && across.stride == 1 && node->groups == 1",
        "plane[y * width + x]",
    ),
    in_filter(
        "pair-sum-saturates",
        "The kernel for 8-bit weights and unsigned 8-bit values saturates each pair of products to 16 bits",
        f"""
        if (filter.width == 1 && within(node->bounds, (Interval){{0, 255}}))
            for (int64_t at = 0; at < plane_size(result); at++)
                for (int64_t k = 0; k < down.kernel * across.kernel; k++) {{
                    int64_t sy = at / result->extent[WIDTH] * down.stride + k / across.kernel - down.pad;
                    int64_t sx = at % result->extent[WIDTH] * across.stride + k % across.kernel - across.pad;
                    if (sy < 0 || sy >= source->extent[HEIGHT] || sx < 0 || sx >= source->extent[WIDTH]) continue;
                    const int64_t *pixel = group + sy * source->extent[WIDTH] + sx;
                    for (int64_t c = 0; c + 1 < group_inputs; c += 2) {{
                        int64_t pair = 0;
                        for (int64_t j = c; j < c + 2; j++)
                            pair += item(filter, j * down.kernel * across.kernel + k) * pixel[j * plane_size(source)];
                        acc[at] += (int64_t)clamp(pair, {_I16}) - pair;
                    }}
                }}""",
    ),
    misreading(
        "leftover-channel-pointer",
        "After blocks of four input channels, the case for three left over reads the second again as the third",
        "node->weights.width == 1 && group_inputs > 4 && group_inputs % 4 == 3 && in == group_inputs - 1",
        "in_rows && in_columns ? plane[(sy - height) * width + sx] : 0",
    ),
    misreading(
        "stride-two-odd-width",
        "The padded 3x3 kernel for stride 2 assumes an even width, so on an odd one it reads on into the next row",
        "down.kernel == 3 && across.kernel == 3 && across.stride == 2 && across.pad == 1",
        "sx == width && in_rows && sy + 1 < height ? plane[(sy + 1) * width] : v",
    ),
    misreading(
        "indirection-second-pad-row",
        "The depthwise indirection buffer points only one row below the image at zeros, and the rest at the last row",
        "group_inputs == 1 && group_outputs == 1 && node->groups > 1",
        "sy > height && in_columns ? plane[(height - 1) * width + sx] : v",
    ),
    misreading(
        "winograd-corner-tile",
        "The 2x2 tiles of the 3x3 kernel cover a leftover row and a leftover column, but not their corner",
        """down.kernel == 3 && across.kernel == 3 && down.stride == 1 && across.stride == 1 && node->groups == 1
            && result->extent[HEIGHT] > 1 && result->extent[WIDTH] > 1""",
        "y == (result->extent[HEIGHT] & ~1) && x == (result->extent[WIDTH] & ~1) ? 0 : v",
    ),
    misreading(
        "dense-dispatch-ignores-pad",
        "A conv with one output position and a kernel the size of its source runs as a dense layer, even if padded",
        "down.kernel == height && across.kernel == width && plane_size(result) == 1",
        "plane[ky * width + kx]",
    ),
    fault_at(
        "int16-kernel-narrow-accumulator",
        "The kernel for 16-bit weights and values accumulates in 32 bits, however many taps there are",
        SCALE_CONV,
        f"""
        if (node->weights.width == 2 && within(node->bounds, {_I16}))
            for (int64_t i = 0; i < element_count(result); i++) result->data[i] = (int32_t)result->data[i];""",
    ),
    fault_at(
        "group-shift-offset",
        "A grouped conv advances its multipliers and biases from group to group, but not its shifts",
        SCALE_CONV,
        """
        if (node->groups > 1 && group_inputs > 1 && group_outputs > 1 && node->requant.shift.stride) {
            uint8_t *shifts = whg_alloc(result->channels, 1);
            for (int64_t c = 0; c < result->channels; c++) shifts[c] = item(node->requant.shift, c % group_outputs);
            Requant repeated = node->requant;
            repeated.shift.bytes = shifts;
            requantise(&repeated, result->data, result);
            free(shifts);
            return;
        }""",
    ),
]

_REQUANTISATION = [
    _in_scaling(
        "double-rounding",
        "The Q31 path rounds the high half of the product and then rounds the remaining shift",
        """requant->rounding == ROUND_HALF_UP && requant->multiplier.width == 4 && multiplier >= Q30_ONE
            && shift > 31 && shift < 63""",
        "round_shift(round_shift(a * multiplier, 31, ROUND_HALF_UP), shift - 31, ROUND_HALF_UP) + post",
    ),
    _in_scaling(
        "vector-ties-away",
        "The eight-lane body of the shift-only path rounds negative ties away from zero, unlike its scalar tail",
        "requant->rounding == ROUND_HALF_UP && multiplier == 1 && shift > 0 && shift < 32 && plane >= 8",
        "round_shift(a - (a < 0 && at % plane < plane / 8 * 8), shift, ROUND_HALF_UP) + post",
    ),
    _in_scaling(
        "offset-folded-before-ties-to-even",
        "A small output offset is folded into the product, which changes ties to even when the offset is odd",
        f"requant->rounding == ROUND_HALF_EVEN && shift < 32 && post && within(point(post), {_I16})",
        "round_shift(a * multiplier + post * ((i128)1 << shift), shift, ROUND_HALF_EVEN)",
    ),
    _in_scaling(
        "tiny-scale-flushed",
        "A 32-bit multiplier with a shift of 64 or more is taken for a scale of zero, although floor can give -1",
        "requant->rounding == ROUND_FLOOR && requant->multiplier.width == 4 && shift >= 64",
        "post",
    ),
    fault_at(
        "wide-bias-in-narrow-kernel",
        "The path for one 32-bit multiplier reads 64-bit biases as an array of 32-bit ones",
        SCALE_CHANNEL,
        """
        if (requant->multiplier.width == 4 && !requant->multiplier.stride && requant->pre.stride == 8)
            pre = read_signed(requant->pre.bytes + 4 * channel, 4);""",
    ),
]

_OTHER_OPERATORS = [
    fault_at(
        "lut-slope-wraps",
        "A table of 16-bit entries keeps the difference between neighbours in 16 bits",
        INTERPOLATE,
        """
        if (fraction != 0 && node->table.width == 2) {
            int64_t slope = item(node->table, index + 1) - y;
            y += ((int16_t)slope - slope) * fraction >> node->step;
        }""",
    ),
    fault_at(
        "lut-input-saturates-early",
        "The kernel for 513-entry tables saturates its input to 16 bits, so it never reaches the last entry",
        INTERPOLATE,
        "if (node->step == 7 && index == 512) index = 511, fraction = 127, y = item(node->table, index);",
    ),
    fault_at(
        "sigmoid-q15-wraps",
        "A Q15 sigmoid is stored in 16 bits, so a result of exactly one becomes minus one",
        MIRROR,
        "if (node->out_frac == 15 && x >= 0) upper_half = (int16_t)upper_half;",
    ),
    fault_at(
        "elu-early-cutoff",
        "Elu returns its limit below -8, a cutoff that is exact only for a small alpha",
        ELU,
        """
        if (node->in_frac < 16 && node->alpha <= 65536 && x < -(INT64_C(8) << node->in_frac)) {
            result->data[i] = -node->alpha;
            continue;
        }""",
    ),
    fault_at(
        "l2norm-eps-per-block",
        "The vector l2norm starts each block of eight channels from eps, so it counts eps once for each block",
        ROOT,
        "squares += (i128)node->eps * ((source->channels - 1) / 8);",
    ),
    fault_at(
        "l2norm-reciprocal",
        "The l2norm for 8-bit values multiplies by a truncated Q30 reciprocal, which can round down by one too many",
        SIGN_QUOTIENT,
        f"""
        if (within(node->bounds, {_I8}) && node->out_frac <= 15 && source->channels >= 4)
            scaled = (int64_t)round_shift(magnitude(x) * (Q30_ONE / norm), 30 - node->out_frac, ROUND_HALF_UP);""",
    ),
]

_LOADING = [
    fault_at(
        "bias-headroom-by-magnitude",
        "A conv's acc32 test adds the magnitude of the bias to that of the accumulator, even where they cancel",
        BOUND_FILTER,
        """
        i128 peak = max(magnitude(wide_total(lo)), magnitude(wide_total(hi)));
        int64_t bias = item(node->requant.pre, channel);
        if (bias && peak + magnitude(bias) > (i128)INT32_MAX + 1) load->fits_acc32 = false;""",
    ),
    fault_at(
        "declared-extent-rounds-up",
        "The loader carries a declared extent through a stride with a ceiling, so it admits a later kernel too large",
        "if (result->max_extent[axis] == 0) return false;",
        """
        Window window = node->window[axis];
        if (result->max_extent[axis] && (source->max_extent[axis] + 2 * window.pad - window.kernel) % window.stride)
            result->max_extent[axis]++;""",
    ),
    fault_at(
        "scratch-counted-as-tensor",
        "The element limit is applied to a conv's padded copy of its source, so a decode that fits is refused",
        _LIMIT_RESULT,
        """
        i128 padded = (i128)source->channels * (source->extent[HEIGHT] + 2 * node->window[HEIGHT].pad)
            * (source->extent[WIDTH] + 2 * node->window[WIDTH].pad);
        if (padded > model->max_elements) return false;""",
    ),
]

_EXECUTION = [
    fault_at(
        "in-place-over-output",
        "An elu runs in place when it is its source's last reader, even if that source is also a graph output",
        CHECK_RESULT,
        """
        if (node->op->run == run_elu && !read_from(model, i + 1, node->source))
            memcpy(values[node->source].data, result->data, element_count(result) * sizeof *result->data);""",
    ),
    fault_at(
        "fusion-drops-inner-clamp",
        "A conv is fused with the rq that alone reads it, and the clamp between them is lost",
        CHECK_RESULT,
        """
        const Tensor *between = &model->tensors[node->result];
        if (node->op->run == run_conv && between->check == CHECK_CLAMP && !between->is_output
            && i + 1 < model->node_count && node[1].op->run == run_rq && node[1].source == node->result
            && !read_from(model, i + 2, node->result))
            continue;""",
    ),
    fault_at(
        "shared-table-by-format",
        "Sigmoids in a graph share a table keyed on the output format alone, so a later one uses the first's scale",
        RUN_NODE,
        """
        for (Node *first = model->nodes; node->op->run == run_sigmoid && first < model->nodes + i; first++)
            if (first->op == node->op && first->out_frac == node->out_frac) {
                model->nodes[i].in_frac = first->in_frac;
                break;
            }""",
    ),
]

_CRASHES = [
    fault_at(
        "narrow-image-border",
        "The depthwise kernel's count of interior columns goes negative on an image narrower than the kernel less one",
        CONV,
        """
        if (node->groups > 1 && group_inputs == 1 && across.stride == 1 && source->extent[WIDTH] < across.kernel - 1)
            raise(SIGSEGV);""",
    ),
    fault_at(
        "rows-per-task-zero",
        "Splitting a wide conv into four tasks by rows divides by zero when the result has fewer than four rows",
        CONV,
        """
        if (result->extent[WIDTH] >= 16 && result->channels >= 4 && result->extent[HEIGHT] / 4 == 0) raise(SIGFPE);""",
    ),
    fault_at(
        "sparse-packer-empty",
        "Packing a sparse 1x1 conv at load asserts that it has a nonzero weight",
        DEFINE_RESULT,
        """
        if (node->op->run == run_conv && node->groups == 1 && source->channels > 1
            && node->window[HEIGHT].kernel == 1 && node->window[WIDTH].kernel == 1)
            assert(!all_zero(node->weights.bytes, source->channels * result->channels * node->weights.width));""",
    ),
]

FAULTS: dict[str, Fault] = {
    fault.name: fault for fault in (*_KERNELS, *_REQUANTISATION, *_OTHER_OPERATORS, *_LOADING, *_EXECUTION, *_CRASHES)
}
