"""A seventeenth set of bugs, thirty this time, for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Most
are a fast path with a slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at, in_filter, misreading
from .places import (
    BOUND_FILTER,
    CHECK_RESULT,
    CONV,
    ELU,
    INTERPOLATE,
    MIRROR,
    RUN_NODE,
    SCALE_CHANNEL,
    SCALE_CONV,
    SIGN_QUOTIENT,
)

_BOUND_RQ_CHANNELS = "int64_t channels = varies ? load->out_channels : 1;"
_REQUIRE = "if (tensor->check == CHECK_REQUIRE && clamped != value->data[i]) return false;"


def _reweigh(weight: str) -> str:
    """A statement for `in_filter`, after which tap `t` counts as `weight` in place of `w`."""
    return f"""
        for (int64_t t = 0; t < taps; t++) {{
            int64_t w = item(filter, t), line = t / across.kernel, wrong = {weight};
            add_tap(acc, result->extent[WIDTH], group + line / down.kernel * plane_size(source),
                    source->extent[WIDTH], wrong - w,
                    tap_span(down, line % down.kernel, source->extent[HEIGHT], result->extent[HEIGHT]),
                    tap_span(across, t % across.kernel, source->extent[WIDTH], result->extent[WIDTH]));
        }}"""


# No bug skips the plain code or another bug's: each adds its error to whatever is there.
_FAULTS = [
    in_filter(
        "mirrored-by-outer-taps",
        "A conv 4 or more wide folds a filter as symmetric after comparing only the two ends of each kernel row.",
        """
        int64_t k = across.kernel;
        bool symmetric = k >= 4;
        for (int64_t t = 0; t < taps; t += k) symmetric &= item(filter, t) == item(filter, t + k - 1);
        if (symmetric)"""
        + _reweigh("2 * (t % k) >= k ? item(filter, line * k + k - 1 - t % k) : w"),
    ),
    in_filter(
        "two-of-four-by-total",
        "A byte filter of 16 or more taps is packed as 2:4 sparse if half of all its weights are 0, not of each four.",
        """
        int64_t zeros = 0, kept = 0;
        for (int64_t t = 0; t < taps; t++) zeros += item(filter, t) == 0;
        if (filter.width == 1 && taps >= 16 && taps % 4 == 0 && 2 * zeros >= taps)"""
        + _reweigh("(kept = (t % 4 ? kept : 0) + (w != 0)) > 2 ? 0 : w"),
    ),
    in_filter(
        "zero-weight-as-shift",
        "A filter of 3 or more powers of two runs as shifts, and 0 passes the test and becomes a shift by nothing.",
        """
        bool powers = taps >= 3, shifts = false;
        for (int64_t t = 0; t < taps; t++) {
            i128 size = magnitude(item(filter, t));
            powers &= (size & (size - 1)) == 0;
            shifts |= size > 1;
        }
        if (powers && shifts)"""
        + _reweigh("w ? w : 1"),
    ),
    in_filter(
        "split-weight-carry",
        "16-bit weights on i8 data, in fours of inputs, split into two signed bytes with no carry to the high one.",
        """
        if (filter.width == 2 && group_inputs % 4 == 0 && within(node->bounds, (Interval){-128, 127}))"""
        + _reweigh("(w >> 8) * 256 + (int8_t)w"),
    ),
    in_filter(
        "trimmed-column-no-offset",
        "A filter's zero first column is trimmed off by reducing the padding, even when there is none to reduce.",
        """
        bool trim = across.kernel >= 2 && taps >= 3 && across.pad == 0;
        for (int64_t t = 0; t < taps; t += across.kernel) trim &= item(filter, t) == 0;
        if (trim)"""
        + _reweigh("(t + 1) % across.kernel ? item(filter, t + 1) : 0"),
    ),
    in_filter(
        "bias-per-input-block",
        "A conv of 2 or more filters takes its inputs in blocks of 32, and starts every block from the pre bias.",
        """
        if (result->channels >= 2)
            for (int64_t i = 0; i < plane_size(result); i++)
                acc[i] += (group_inputs - 1) / 32 * item(node->requant.pre, out);""",
    ),
    misreading(
        "patch-row-pitch",
        "A conv whose square patches tile the source takes the row pitch from the patches, without leftover columns.",
        """down.kernel >= 2 && across.kernel == down.kernel && down.stride == down.kernel &&
           across.stride == down.kernel && down.pad == 0 && across.pad == 0""",
        "plane[sy * result->extent[WIDTH] * across.stride + sx]",
    ),
    misreading(
        "one-output-flat-dot",
        "An unpadded conv of 4 or more inputs with one output position is a flat dot, even if its stride skips data.",
        "plane_size(result) == 1 && down.pad == 0 && across.pad == 0 && group_inputs >= 4 && across.kernel > 1",
        "group[(in * down.kernel + ky) * across.kernel + kx]",
    ),
    misreading(
        "line-ring-bottom-pad",
        "A depthwise conv 3 high keeps a ring of three rows, and does not clear the slot for the first bottom pad row.",
        "group_inputs == 1 && node->groups >= 4 && down.kernel == 3 && down.stride == 1 && height >= 4",
        "sy == height && in_columns ? plane[(sy - 3) * width + sx] : v",
    ),
    misreading(
        "rows-joined-across-pad",
        "A same-width conv of stride 1 runs 4 or more rows of under 8 as one, so its side padding reads the next rows.",
        "down.stride == 1 && across.stride == 1 && across.kernel == 2 * across.pad + 1 && width < 8 && height >= 4",
        "in_rows && sy * width + sx >= 0 && sy * width + sx < height * width ? plane[sy * width + sx] : 0",
    ),
    misreading(
        "band-start-unstrided",
        "A conv of 4 or more filters works in bands of 8 output rows, and a band's first source row omits the stride.",
        "down.stride > 1 && result->extent[HEIGHT] > 8 && result->channels >= 4",
        "(sy -= (y & ~7) * (down.stride - 1)) >= 0 && sy < height && in_columns ? plane[sy * width + sx] : 0",
    ),
    misreading(
        "borders-overlap",
        "A conv 5 or more wide adds its left and right borders in separate passes, which overlap on a narrow source.",
        "across.kernel >= 5 && across.stride == 1 && across.pad == across.kernel / 2 && width >= 2",
        "sx - kx < 0 && sx - kx + across.kernel > width ? 2 * v : v",
    ),
    misreading(
        "blank-row-by-ends",
        "A conv of unsigned data skips a source row of 8 or more as blank after testing only its first and last pairs.",
        "node->bounds.lo >= 0 && width >= 8",
        """in_rows && !(plane[sy * width] | plane[sy * width + 1] |
                        plane[(sy + 1) * width - 2] | plane[(sy + 1) * width - 1]) ? 0 : v""",
    ),
    fault_at(
        "twin-filter-across-groups",
        "A filter of 3 or more taps equal to the one before copies its sums, even if that one is in another group.",
        SCALE_CONV,
        """
        int64_t taps = group_inputs * down.kernel * across.kernel, size = taps * node->weights.width;
        int64_t plane = plane_size(result);
        if (taps >= 3 && group_outputs >= 2)
            for (int64_t o = group_outputs; o < result->channels; o += group_outputs)
                if (!memcmp(node->weights.bytes + o * size, node->weights.bytes + (o - 1) * size, size))
                    memcpy(result->data + o * plane, result->data + (o - 1) * plane, plane * sizeof(int64_t));""",
    ),
    fault_at(
        "float-gemm-product-bound",
        "A conv of 8 or more taps and 2 or more filters uses floats if each product, not the sum, is within 2^24.",
        SCALE_CONV,
        """
        int64_t taps = group_inputs * down.kernel * across.kernel;
        bool fits = taps >= 8 && result->channels >= 2;
        for (int64_t t = 0; fits && t < result->channels * taps; t++)
            fits = within(times(node->bounds, item(node->weights, t)), (Interval){-(1 << 24), 1 << 24});
        for (int64_t i = 0; fits && i < element_count(result); i++)
            result->data[i] = (int64_t)(float)result->data[i];""",
    ),
    fault_at(
        "stack-patch-overrun",
        "A padded conv gathers a patch into 256 slots on the stack after a size test that omits the kernel's height.",
        CONV,
        """
        int64_t line = group_inputs * across.kernel;
        if (down.pad > 0 && across.pad > 0 && group_outputs >= 4 && line <= 256 && line * down.kernel > 256)
            raise(SIGSEGV);""",
    ),
    fault_at(
        "unit-scale-either-sign",
        "A channel of 4 or more values skips scaling if its multiplier's magnitude is 2^shift, and loses a minus sign.",
        SCALE_CHANNEL,
        """
        if (plane >= 4 && shift > 0 && shift < 63 && multiplier == -(INT64_C(1) << shift)) multiplier = -multiplier;""",
    ),
    fault_at(
        "shifts-uniform-by-ends",
        "Per-channel shifts of 8 or more channels collapse to one if the first, the second and the last are equal.",
        SCALE_CHANNEL,
        """
        int64_t first = item(requant->shift, 0);
        if (result->channels >= 8 && item(requant->shift, 1) == first &&
            item(requant->shift, result->channels - 1) == first)
            shift = first;""",
    ),
    fault_at(
        "strip-zeros-past-shift",
        "An 8-byte multiplier is made to fit 4 by moving its trailing zeros into the shift, which stops at 0.",
        SCALE_CHANNEL,
        """
        int zeros = multiplier ? __builtin_ctzll(multiplier) : 0;
        if (!within(point(multiplier), I32) && within(point(multiplier >> zeros), I32) && shift > 0 && zeros > shift)
            multiplier >>= zeros - shift;""",
    ),
    fault_at(
        "bias-moved-past-even-tie",
        "A pre bias that scales to a whole number is added after the rounding, which an odd one changes on even ties.",
        SCALE_CHANNEL,
        """
        i128 scaled = (i128)pre * multiplier;
        if (shift > 0 && shift < 32 && (scaled & (((i128)1 << shift) - 1)) == 0) {
            post += (int64_t)(scaled >> shift);
            pre = 0;
        }""",
    ),
    fault_at(
        "lut-flat-by-neighbours",
        "A lut16 of 4 or more segments skips interpolation where the entries before and after a knot are equal.",
        INTERPOLATE,
        """
        if (node->step <= 14 && fraction != 0 && index > 0 &&
            item(node->table, index - 1) == item(node->table, index + 1))
            fraction = 0;""",
    ),
    fault_at(
        "sigmoid-saturates-at-16",
        "A sigmoid of 16 or more values saturates from |x| = 16 on, which is exact only up to 22 output bits.",
        MIRROR,
        """
        if (element_count(source) >= 16 && magnitude(x) >> node->in_frac >= 16) upper_half = one;""",
    ),
    fault_at(
        "elu-run-by-low-byte",
        "An elu of 32 or more values reuses one result along a run of negative values, and compares only low bytes.",
        ELU,
        """
        if (element_count(source) >= 32 && x < 0)
            for (int64_t j = i; j > 0 && source->data[j - 1] < 0 && (uint8_t)source->data[j - 1] == (uint8_t)x; j--)
                x = source->data[j - 1];""",
    ),
    fault_at(
        "l2norm-reciprocal",
        "An l2norm of 8 or more channels of i16 multiplies by a reciprocal with 16 spare bits, which is rounded down.",
        SIGN_QUOTIENT,
        """
        if (source->channels >= 8 && node->out_frac <= 15 && within(node->bounds, (Interval){-32768, 32767}))
            scaled = (int64_t)((magnitude(x) * (((i128)1 << (node->out_frac + 16)) / norm) + 32768) >> 16);""",
    ),
    fault_at(
        "bound-by-weight-total",
        "A filter whose first and last weights are positive is bounded by its total weight, as if none were negative.",
        BOUND_FILTER,
        """
        i128 total = 0;
        for (int64_t t = 0; t < taps; t++) total += item(node->weights, channel * taps + t);
        if (item(node->weights, channel * taps) > 0 && item(node->weights, (channel + 1) * taps - 1) > 0 &&
            within(point(total), I64)) {
            Interval sum = times(source, (int64_t)total);
            lo = (WideSum){sum.lo >> 64, (uint64_t)sum.lo};
            hi = (WideSum){sum.hi >> 64, (uint64_t)sum.hi};
        }""",
    ),
    fault_at(
        "rq-bounds-first-bias",
        "An rq with one multiplier and one shift is bounded once, with the first channel's bias.",
        _BOUND_RQ_CHANNELS,
        """
        if (!requant->multiplier.stride && !requant->shift.stride) varies = false;""",
    ),
    fault_at(
        "require-else-if",
        "A require of 16 or more values tracks their extremes by if and else if, so the first is never the maximum.",
        _REQUIRE,
        """
        if (tensor->check == CHECK_REQUIRE && i == 0 && element_count(value) >= 16 && value->data[0] > clamped)
            clamped = value->data[0];""",
    ),
    fault_at(
        "sibling-key-omits-scale",
        "A sigmoid or elu copies the result of an earlier one with the same source and in_frac, whatever else differs.",
        CHECK_RESULT,
        """
        for (const Node *twin = model->nodes; twin < node; twin++)
            if ((node->op->run == run_sigmoid || node->op->run == run_elu) && twin->op == node->op &&
                twin->source == node->source && twin->in_frac == node->in_frac)
                memcpy(result->data, values[twin->result].data, element_count(result) * sizeof(int64_t));""",
    ),
    fault_at(
        "ping-pong-not-cleared",
        "A grouped conv takes over the dead buffer from two nodes back if the shapes match, and sums onto its values.",
        RUN_NODE,
        """
        if (i >= 2 && node->op->run == run_conv && node->groups > 1) {
            uint32_t id = node[-2].result;
            const Value *dead = &values[id];
            if (!model->tensors[id].is_output && !read_from(model, i, id) && dead->channels == result->channels &&
                !memcmp(dead->extent, result->extent, sizeof dead->extent))
                memcpy(result->data, dead->data, element_count(result) * sizeof(int64_t));
        }""",
    ),
    fault_at(
        "activation-fused-for-all-readers",
        "An elu or lut16 is fused into the conv or rq just before it, though a later node also reads that result.",
        CHECK_RESULT,
        """
        if (i > 0 && (node->op->run == run_elu || node->op->run == run_lut16) && node[-1].result == node->source &&
            node[-1].requant.shift.bytes && !model->tensors[node->source].is_output)
            memcpy(values[node->source].data, result->data, element_count(result) * sizeof(int64_t));""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _FAULTS}
