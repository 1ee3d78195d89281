"""A twenty-fifth set of bugs for a copy of examples/c/whg1.c, planted by a model without sight of the fuzzer or of the
other sets, bar the first lines of one for its form. They are the mistakes in a fast implementation that would get past
a review.
"""

from .building import Fault, fault_at, in_filter, in_scaling
from .places import (
    BOUND_FILTER,
    CARRY_EXTENT,
    CHECK_RESULT,
    CHECK_VALUES,
    DIVIDE,
    ELU,
    FILTER,
    INTERPOLATE,
    LOOK_UP,
    ROOT,
    RUN_NODE,
    SCALE_CONV,
    SIGN_QUOTIENT,
    TAP,
)

_BOUND_RQ_CHANNELS = "int64_t channels = varies ? load->out_channels : 1;"
_BOUND_TABLE = "for (int64_t i = 0; i < entries; i++) load->result"


def _kernel(name: str, description: str, guard: str, step: str) -> Fault:
    """Under `guard`, runs `step` to add tap `t`, of weight `w` and value `v`, to the `sum` for output (y, x)."""
    code = f"""
        int64_t height = source->extent[HEIGHT], width = source->extent[WIDTH], area = down.kernel * across.kernel;
        if ({guard}) {{
            for (int64_t i = 0; i < plane_size(result); i++) {{
                int64_t y = i / result->extent[WIDTH], x = i % result->extent[WIDTH], sum = 0, held = 0;
                for (int64_t t = 0; t < taps; t++) {{
                    int64_t sy = y * down.stride + t % area / across.kernel - down.pad;
                    int64_t sx = x * across.stride + t % across.kernel - across.pad;
                    const int64_t *plane = group + t / area * height * width;
                    bool in_rows = sy >= 0 && sy < height, in_columns = sx >= 0 && sx < width;
                    int64_t w = item(filter, t), v = in_rows && in_columns ? plane[sy * width + sx] : 0;
                    {step}
                }}
                acc[i] = sum;
            }}
            continue;
        }}"""
    return in_filter(name, description, code)


def _scale(name: str, description: str, guard: str, value: str) -> Fault:
    """Under `guard`, a channel's q is `value`, given the accumulator `a` and the exact product `p`."""
    given = "int64_t a = acc[at]; i128 p = (i128)(a + pre) * multiplier;"
    return in_scaling(name, description, guard, given, f"(int64_t)({value}) + post")


_ALL = (
    fault_at(
        "depthwise-multiplier-interleaved",
        "The 3x3 depthwise kernel maps output o to input o % groups, which is wrong with a channel multiplier.",
        FILTER,
        """
        if (group_inputs == 1 && down.kernel == 3 && across.kernel == 3)
            group = source->data + out % node->groups * plane_size(source);""",
    ),
    _kernel(
        "pointwise-ignores-column-stride",
        "The unpadded 1x1 kernel is chosen on the row stride alone, and reads columns one after another.",
        "area == 1 && down.stride == 1 && !down.pad && !across.pad && group_inputs >= 4",
        "sum += w * plane[y * width + x];",
    ),
    _kernel(
        "byte-pairs-saturate",
        "The kernel for unsigned bytes adds each pair of products in a saturating i16.",
        "filter.width == 1 && taps >= 4 && within(node->bounds, (Interval){0, 255})",
        """held += w * v;
           if (t % 2 || t == taps - 1) { sum += (int64_t)clamp(held, (Interval){-32768, 32767}); held = 0; }""",
    ),
    _kernel(
        "short-kernel-admits-32768",
        "The i16 kernel is chosen by magnitude up to 2^15, so a source value of +32768 wraps.",
        "filter.width <= 2 && within(node->bounds, (Interval){-32768, 32768})",
        "sum += w * (int16_t)v;",
    ),
    _kernel(
        "products-in-double",
        "The matrix kernel for i32 operands multiplies in double, which drops the low bits of products above 2^53.",
        "filter.width == 4 && taps >= 8 && within(node->bounds, I32)",
        "sum += (int64_t)((double)w * (double)v);",
    ),
    _kernel(
        "tile-lacks-left-halo",
        "The unit-stride kernel pads the left edge of every tile of 16 columns, not just the first.",
        "across.stride == 1 && across.kernel == 3 && across.pad == 1",
        "if (sx >= x / 16 * 16) sum += w * v;",
    ),
    _kernel(
        "right-border-one-column",
        "The stride-2 kernel tests for right padding only in the last column, so earlier ones read the next row.",
        "across.stride == 2 && down.stride == 2 && across.pad < across.kernel",
        """if (in_rows && sx >= width && x < result->extent[WIDTH] - 1 && sy * width + sx < height * width)
               v = plane[sy * width + sx];
           sum += w * v;""",
    ),
    fault_at(
        "channel-tail-skips-third",
        "The kernel that takes eight input channels at a time has tails of four, two and one, but two excludes one.",
        TAP,
        "if (group_inputs > 8 && group_inputs % 4 == 3 && in == group_inputs - 1) continue;",
    ),
    _kernel(
        "sign-trick-least-byte",
        "The signed byte kernel moves each value's sign to its weight, and -128 has no negation.",
        "filter.width == 1 && within(node->bounds, (Interval){-128, 127})",
        "sum += v < 0 ? (int8_t)-w * -v : w * v;",
    ),
    _kernel(
        "tap-mask-of-32-bits",
        "The sparse kernel marks a plane's nonzero taps in a u32, and loses those from the 33rd on.",
        "area > 32 && area <= 64",
        "if (t % area < 32) sum += w * v;",
    ),
    fault_at(
        "pruned-filter-loses-bias",
        "A filter of zeros is pruned and its channel filled with the post bias, so the pre bias is lost.",
        SCALE_CONV,
        """
        int64_t taps = group_inputs * down.kernel * across.kernel, plane = plane_size(result);
        for (int64_t o = 0; o < result->channels && taps > 1; o++)
            if (all_zero(node->weights.bytes + o * taps * node->weights.width, taps * node->weights.width))
                for (int64_t j = 0; j < plane; j++) result->data[o * plane + j] = -item(node->requant.pre, o);""",
    ),
    _scale(
        "high-multiply-rounds-twice",
        "The path for i32 multipliers and shifts above 31 rounds twice: at bit 31, and then for the rest.",
        "mode == ROUND_HALF_UP && requant->multiplier.width == 4 && shift > 31 && shift < 63",
        "round_shift(round_shift(p, 31, mode), shift - 31, mode)",
    ),
    _scale(
        "tie-seen-in-high-word",
        "With a shift above 64, ties to even looks for a tie in the high word of the product alone.",
        "mode == ROUND_HALF_EVEN && shift > 64",
        "round_shift(p >> 64, shift - 64, mode)",
    ),
    _scale(
        "negative-power-as-shift",
        "A multiplier of minus a power of two becomes a shift, and the sign is applied after rounding.",
        "multiplier < -1 && multiplier > INT32_MIN && !(-multiplier & (-multiplier - 1))",
        "-round_shift(-p, shift, mode)",
    ),
    _scale(
        "half-added-in-i64",
        "The path without a multiplier adds the half in i64, where it can overflow.",
        "mode == ROUND_HALF_UP && requant->multiplier.width == 1 && shift > 0 && shift < 64",
        "(a + pre + (INT64_C(1) << (shift - 1))) >> shift",
    ),
    _scale(
        "post-bias-folded-before-tie",
        "A small post bias is shifted up and folded into the product, so an odd one flips ties to even.",
        "mode == ROUND_HALF_EVEN && shift < 32 && requant->post.width == 4 && plane >= 8",
        "round_shift(p + (i128)post * ((i128)1 << shift), shift, mode) - post",
    ),
    fault_at(
        "table-slope-in-i16",
        "The slopes of a table of i16 entries are worked out in advance and kept in i16 too.",
        INTERPOLATE,
        """
        if (fraction && node->table.width == 2 && node->step >= 8 && element_count(source) >= 16) {
            int64_t slope = (int16_t)(item(node->table, index + 1) - y);
            result->data[i] = y + (int64_t)round_shift(slope * fraction, node->step, node->rounding);
            continue;
        }""",
    ),
    fault_at(
        "table-offset-before-clamp",
        "lut16 adds 32768 before it clamps, so values near the top of i64 read the first entry.",
        LOOK_UP,
        "if (source->data[i] > INT64_MAX - 32768) position = 0;",
    ),
    fault_at(
        "sigmoid-saturates-at-16",
        "sigmoid saturates from a magnitude of 16 on, which is too early for the finest outputs.",
        DIVIDE,
        "if (magnitude(x) >> node->in_frac >= 16) divisor = Q30_ONE;",
    ),
    fault_at(
        "elu-exponent-in-u64",
        "elu's 64-bit exponent serves magnitudes below 2^34, but the product wraps from about 2^33.5.",
        ELU,
        """
        int64_t limit = (int64_t)(UINT64_MAX / 1549082005);
        if (x < -limit && x > -(INT64_C(1) << 34)) x += limit;""",
    ),
    fault_at(
        "root-corrected-upward-only",
        "l2norm takes a 64-bit root in double and corrects it upward only, so an estimate one too high stays.",
        SIGN_QUOTIENT,
        """
        if (squares <= INT64_MAX && (double)squares >= (double)((norm + 1) * (norm + 1)))
            scaled = (int64_t)(((magnitude(x) << (node->out_frac + 1)) + norm + 1) / (2 * norm + 2));""",
    ),
    fault_at(
        "eps-in-every-lane",
        "From eight channels on, l2norm sums in two lanes and starts both at eps.",
        ROOT,
        "if (source->channels >= 8) squares += node->eps;",
    ),
    fault_at(
        "rq-bounds-overlook-shifts",
        "An rq whose only per-channel parameter is the shift is bounded by its first channel.",
        _BOUND_RQ_CHANNELS,
        "varies = requant->pre.stride || requant->multiplier.stride || requant->post.stride;",
    ),
    fault_at(
        "table-bounds-miss-last-entry",
        "The scan for a table's range stops before the extra entry at its end.",
        _BOUND_TABLE,
        "entries--;",
    ),
    fault_at(
        "filter-bounds-wrap",
        "A filter's bounds are summed in i64 when its weights are narrow and its source fits i32.",
        BOUND_FILTER,
        """
        if (node->weights.width <= 4 && within(source, I32)) {
            lo.high = (int64_t)lo.low >> 63;
            hi.high = (int64_t)hi.low >> 63;
        }""",
    ),
    fault_at(
        "declared-extent-not-carried",
        "A unit-stride conv that only widens an axis keeps the declared extent of its source.",
        CARRY_EXTENT,
        """
        if (node->window[axis].stride == 1 && 2 * node->window[axis].pad >= node->window[axis].kernel) {
            result->max_extent[axis] = source->max_extent[axis];
            continue;
        }""",
    ),
    fault_at(
        "in-place-on-output",
        "An elu runs in place on an intermediate tensor that no later node reads, even if that is a graph output.",
        CHECK_RESULT,
        """
        if (node->op->run == run_elu && i > 0 && model->nodes[i - 1].result == node->source &&
            !read_from(model, i + 1, node->source))
            memcpy(values[node->source].data, result->data, element_count(result) * sizeof *result->data);""",
    ),
    fault_at(
        "dead-node-skips-require",
        "A node whose result is neither read nor returned is dropped, along with its require.",
        RUN_NODE,
        "if (!model->tensors[node->result].is_output && !read_from(model, i + 1, node->result)) continue;",
    ),
    fault_at(
        "require-scan-drops-tail",
        "From 32 elements on, a require is tested in blocks of four and the remainder is left out.",
        CHECK_VALUES,
        """
        if (tensor->check == CHECK_REQUIRE && element_count(value) >= 32) {
            for (int64_t j = 0; j < element_count(value) / 4 * 4; j++)
                if (!within(point(value->data[j]), tensor->check_range)) return false;
            return true;
        }""",
    ),
    fault_at(
        "empty-interior-crashes",
        "The square kernel's interior width is unsigned, and underflows when the source is narrower than the pad.",
        FILTER,
        """
        if (down.kernel == across.kernel && across.kernel >= 5 && across.stride == 1 &&
            across.pad == across.kernel / 2 && source->extent[WIDTH] < across.pad)
            raise(SIGSEGV);""",
    ),
)

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _ALL}
