"""Thirty bugs for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Most
are a microcontroller's fast path with a slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at
from .places import (
    ADD_OUTPUT,
    BOUND_FILTER,
    CHECK_RESULT,
    DEFINE_RESULT,
    DIVIDE,
    ELU,
    FILTER,
    INTERPOLATE,
    ROOT,
    SCALE_CHANNEL,
    SCALE_CONV,
    SIGN_QUOTIENT,
)

_SCALE_VALUE = "result->data[i] = (int64_t)round_shift((i128)(acc[i] + pre) * multiplier,"
_CHECK_VALUE = "if (tensor->check == CHECK_REQUIRE && clamped != value->data[i]) return false;"
_JOIN_CHANNEL = "load->result = hull(load->result, y);"

_I8 = "within(node->bounds, (Interval){-128, 127})"
_BYTES = f"({_I8} || within(node->bounds, (Interval){{0, 255}}))"
_I16 = "within(node->bounds, (Interval){-32768, 32767})"


def _in_products(name: str, description: str, guard: str, slip: str, prepare: str = "") -> Fault:
    """A conv bug in which `slip` changes the weight `w` or the value `v` of some of a filter's products.

    Only the difference joins the accumulator, so that such bugs add up. `prepare` may clear `taken`.
    """
    return fault_at(
        name,
        description,
        FILTER,
        f"""
        int64_t height = source->extent[HEIGHT], width = source->extent[WIDTH];
        int64_t out_height = result->extent[HEIGHT], out_width = result->extent[WIDTH];
        int64_t area = down.kernel * across.kernel, taps = group_inputs * area;
        if ({guard}) {{
            bool taken = true;
            {prepare}
            for (int64_t tap = 0; taken && tap < taps; tap++) {{
                int64_t in = tap / area, ky = tap % area / across.kernel, kx = tap % across.kernel;
                int64_t index = out * taps + tap, weight = item(node->weights, index);
                const int64_t *plane = group + in * height * width;
                for (int64_t y = 0; y < out_height; y++)
                    for (int64_t x = 0; x < out_width; x++) {{
                        int64_t row = y * down.stride + ky - down.pad, column = x * across.stride + kx - across.pad;
                        bool row_inside = row >= 0 && row < height, column_inside = column >= 0 && column < width;
                        int64_t value = row_inside && column_inside ? plane[row * width + column] : 0;
                        int64_t w = weight, v = value;
                        {slip}
                        acc[y * out_width + x] += (uint64_t)(w * v - weight * value);
                    }}
            }}
        }}""",
    )


def _in_scaling(name: str, description: str, guard: str, value: str) -> Fault:
    """A requantisation bug that gives `value` for the elements that meet `guard`."""
    switch = "bug_" + name.replace("-", "_")
    code = f"if ({switch} && {guard}) result->data[i] = (int64_t)({value});\nelse {_SCALE_VALUE}"
    return Fault(name, description, ((_SCALE_VALUE, code),))


_CONV = [
    _in_products(
        "line-buffer-bottom-pad",
        "A depthwise conv's ring of input rows is not cleared for bottom padding, which shows the row it displaces.",
        """group_inputs == 1 && node->groups > 1 && down.kernel >= 3 && down.stride == 1 && down.pad > 0 &&
           down.pad < down.kernel && height > down.kernel""",
        "if (row >= height && column_inside) v = plane[(row - down.kernel) * width + column];",
    ),
    _in_products(
        "reordered-tail-of-three",
        "A pointwise 8-bit conv stores each four weights as 0, 2, 1, 3, and a tail of three too, which is read plain.",
        f"area == 1 && node->weights.width == 1 && {_BYTES} && group_inputs > 4 && group_inputs % 4 == 3",
        "if (in >= taps - 2) w = item(node->weights, in == taps - 2 ? index + 1 : index - 1);",
    ),
    _in_products(
        "multiplier-tile-rewind",
        "A depthwise conv whose multiplier is a multiple of 4 rewinds its weights a filter short after each input.",
        "group_inputs == 1 && node->groups > 1 && group_outputs % 4 == 0 && area > 1 && out >= group_outputs",
        "w = item(node->weights, index - out / group_outputs * taps);",
    ),
    _in_products(
        "strided-row-right-edge",
        "A strided 1xN conv rounds its count of right-edge outputs down, so one runs on into the next row.",
        """down.kernel == 1 && down.pad == 0 && across.kernel >= 3 && across.stride > 1 && across.pad > 0 &&
           across.pad < across.kernel && width >= across.kernel""",
        """
        int64_t at = plane - source->data + row * width + column;
        if (column >= width && x < out_width - across.pad / across.stride && at < element_count(source))
            v = source->data[at];""",
    ),
    _in_products(
        "nibble-filter-start",
        "Weights that fit 4 bits are packed in pairs, and an odd filter of odd length is read from a nibble too early.",
        f"node->weights.width == 1 && {_I16} && taps >= 5 && taps % 2 == 1 && out % 2 == 1",
        "w = item(node->weights, index - 1);",
        """
        for (int64_t i = 0; taken && i < taps * result->channels; i++)
            taken = item(node->weights, i) >= -8 && item(node->weights, i) <= 7;""",
    ),
    _in_products(
        "sparse-gap-three-bits",
        "A filter that is three quarters zeros stores the gaps between weights in 3 bits, and a longer gap wraps.",
        "taps >= 16 && node->weights.width <= 2",
        """
        if (y == 0 && x == 0 && weight != 0) {
            lost += (tap - next) & ~7;
            next = tap + 1;
        }
        if (weight != 0 && lost) {
            int64_t early = tap - lost;
            row += early % area / across.kernel - ky;
            column += early % across.kernel - kx;
            bool inside = row >= 0 && row < height && column >= 0 && column < width;
            v = inside ? group[(early / area * height + row) * width + column] : 0;
        }""",
        """
        int64_t kept = 0, next = 0, lost = 0;
        for (int64_t i = 0; i < taps; i++) kept += item(node->weights, out * taps + i) != 0;
        taken = 4 * kept <= taps;""",
    ),
    _in_products(
        "mirrored-taps-pre-add",
        "A filter with symmetric rows adds each mirrored pair of 16-bit values first, in a lane that wraps at 16 bits.",
        f"across.kernel >= 3 && across.stride == 1 && {_I16}",
        """
        int64_t mirror = column + across.kernel - 1 - 2 * kx;
        if (mirror > column && row_inside && column_inside && mirror < width) {
            int64_t other = plane[row * width + mirror];
            v = (int16_t)(v + other) - other;
        }""",
        """
        for (int64_t i = 0; taken && i < taps; i++) {
            int64_t mirror = i + across.kernel - 1 - 2 * (i % across.kernel);
            taken = item(node->weights, out * taps + i) == item(node->weights, out * taps + mirror);
        }""",
    ),
    _in_products(
        "dense-shortcut-ignores-pad",
        "A conv with one output position and a kernel as large as its input runs as a dense layer, even if padded.",
        "out_height == 1 && out_width == 1 && down.kernel == height && across.kernel == width && area > 1",
        "v = plane[ky * width + kx];",
    ),
    _in_products(
        "rgb-left-pad-in-bytes",
        "A conv over three 8-bit channels clears its left padding by pixels, not bytes, and the rest repeats column 0.",
        f"source->channels == 3 && node->groups == 1 && {_BYTES} && across.pad > 0 && across.pad < across.kernel",
        "if (row_inside && column < 0 && 3 * (column + across.pad) + in >= across.pad) v = plane[row * width];",
    ),
    _in_products(
        "strip-origin-without-stride",
        "An input of over 512 values is convolved in strips of 4 output rows, whose origin leaves out the stride.",
        "element_count(source) > 512 && down.stride > 1 && down.kernel > 1 && out_height > 4",
        """
        row -= (y & ~3) * (down.stride - 1);
        v = row >= 0 && row < height && column_inside ? plane[row * width + column] : 0;""",
    ),
    _in_products(
        "shift-weights-complement",
        "A filter made of powers of two runs on shifts, and negates by complement for a weight of -2 or below.",
        "taps >= 3 && within(node->bounds, I32)",
        "if (w < -1 && row_inside && column_inside) v += 1;",
        """
        for (int64_t i = 0; taken && i < taps; i++) {
            i128 size = magnitude(item(node->weights, out * taps + i));
            taken = (size & (size - 1)) == 0;
        }""",
    ),
    _in_products(
        "split-halves-no-carry",
        "Values of 17 to 24 bits meet 16-bit weights as two signed halves, and the low half's borrow is not repaid.",
        f"""node->weights.width == 2 && group_inputs % 2 == 0 && !{_I16} &&
            within(node->bounds, (Interval){{-(1 << 23), (1 << 23) - 1}})""",
        "v = (v >> 16) * 65536 + (int16_t)v;",
    ),
    _in_products(
        "corner-tile-depth-tail",
        "A 16-bit conv in tiles of 2 filters by 2 positions omits the taps past a multiple of 4 in the 1x1 corner.",
        f"""node->groups == 1 && node->weights.width <= 2 && {_I16} && taps > 4 && out >= 2 && out % 2 == 0 &&
            out == result->channels - 1 && plane_size(result) > 1 && plane_size(result) % 2 == 1""",
        "if (y == out_height - 1 && x == out_width - 1 && tap >= (taps & ~3)) w = 0;",
    ),
    _in_products(
        "sliding-window-block-reload",
        "A 5-wide conv slides its window through registers, and reloads one value too few at each block of 16 outputs.",
        "across.kernel == 5 && across.stride == 1 && out_width > 16 && node->weights.width <= 2",
        """
        if (x > 0 && x % 16 == 0 && kx == 4 && row_inside && column > 0 && column_inside)
            v = plane[row * width + column - 1];""",
    ),
    fault_at(
        "interior-count-underflow",
        "A padded 3x3 depthwise conv counts its interior columns as an unsigned width - 2, and crashes at width 1.",
        SCALE_CONV,
        """
        if (group_inputs == 1 && node->groups > 1 && down.kernel == 3 && across.kernel == 3 && across.pad == 1 &&
            across.stride == 1 && source->extent[WIDTH] == 1)
            raise(SIGSEGV);""",
    ),
]

_REQUANTISATION = [
    fault_at(
        "uniform-shift-by-ends",
        "Per-channel shifts of 4 or more channels are hoisted out of the loop if the first two and the last are equal.",
        SCALE_CHANNEL,
        """
        int64_t first = item(requant->shift, 0);
        if (result->channels >= 4 && first == item(requant->shift, 1) &&
            first == item(requant->shift, result->channels - 1))
            shift = first;""",
    ),
    _in_scaling(
        "reduced-multiplier",
        "An accumulator of 33 to 48 bits meets a normalised Q31 multiplier that is rounded to its top 16 bits.",
        """requant->multiplier.width == 4 && multiplier >= Q30_ONE && shift >= 31 && shift <= 63 &&
           !within(point(acc[i] + pre), I32) && magnitude(acc[i] + pre) < (INT64_C(1) << 47)""",
        "round_shift((i128)(acc[i] + pre) * ((multiplier + 32768) >> 16), shift - 16, requant->rounding) + post",
    ),
    _in_scaling(
        "post-bias-before-even",
        "Without a multiplier, a small post bias is shifted up and added first, so an odd one turns ties to odd.",
        """requant->rounding == ROUND_HALF_EVEN && multiplier == 1 && shift >= 1 && shift <= 16 && post != 0 &&
           magnitude(post) < 32768""",
        "round_shift((i128)acc[i] + (i128)post * (1 << shift), shift, ROUND_HALF_EVEN)",
    ),
    _in_scaling(
        "sticky-from-high-word",
        "Ties to even with a shift of 33 to 62 looks only at the high word of a 32x32-bit product to spot a tie.",
        """requant->rounding == ROUND_HALF_EVEN && shift > 32 && shift < 63 && within(point(multiplier), I32) &&
           within(point(acc[i] + pre), I32)""",
        "round_shift(((acc[i] + pre) * multiplier) >> 32, shift - 32, ROUND_HALF_EVEN) + post",
    ),
]

_OTHER_OPERATORS = [
    fault_at(
        "lut-slope-in-16-bits",
        "A lut16 with 2-byte entries and a step of 7 to 9 keeps the difference of two entries in 16 bits.",
        INTERPOLATE,
        """
        if (node->table.width == 2 && node->step >= 7 && node->step <= 9 && fraction != 0) {
            int64_t slope = item(node->table, index + 1) - y;
            if (slope != (int16_t)slope) {
                y += (int64_t)round_shift((int16_t)slope * fraction, node->step, node->rounding);
                fraction = 0;
            }
        }""",
    ),
    fault_at(
        "sigmoid-early-saturation",
        "A sigmoid of up to 16 output bits saturates from |x| = 11 on, which is right only up to 14 bits.",
        DIVIDE,
        "if (node->out_frac <= 16 && (magnitude(x) >> node->in_frac) >= 11) divisor = Q30_ONE;",
    ),
    fault_at(
        "elu-table-short",
        "An elu over 64 or more 8-bit values builds a table of the negatives that stops at -127, and -128 reads that.",
        ELU,
        f"if ({_I8} && element_count(source) >= 64 && x == -128) x = -127;",
    ),
    fault_at(
        "l2norm-eps-per-lane",
        "An l2norm of 16-bit values over 8 or more channels starts both of its partial sums from eps.",
        ROOT,
        f"if ({_I16} && source->channels >= 8 && source->channels % 2 == 0) squares += node->eps;",
    ),
    fault_at(
        "l2norm-reciprocal-floor",
        "An l2norm of 16-bit values over 4 or more channels multiplies by a Q32 reciprocal that is rounded down.",
        SIGN_QUOTIENT,
        f"""
        if ({_I16} && source->channels >= 4 && node->out_frac <= 15 && norm <= UINT32_MAX)
            scaled = (int64_t)(((magnitude(x) << node->out_frac) * (((i128)1 << 32) / norm) + (1u << 31)) >> 32);""",
    ),
]

_LOADING = [
    fault_at(
        "bound-skips-last-group",
        "The bounds of a grouped conv stop a group early, as if the last had only zero weights.",
        BOUND_FILTER,
        """
        if (node->groups > 1 && channel >= load->out_channels - load->out_channels / node->groups)
            lo = hi = (WideSum){0, 0};""",
    ),
    fault_at(
        "bound-keeps-ends-unswapped",
        "After the first channel, a negative per-channel multiplier's ends join the result's interval unswapped.",
        _JOIN_CHANNEL,
        """
        if (requant->multiplier.stride && multiplier < 0 && channel > 0) y = (Interval){y.hi, y.lo};""",
    ),
    fault_at(
        "fused-require-not-tested",
        "A require on a lut16, sigmoid or elu is folded into its interval at load, with no test that the two meet.",
        DEFINE_RESULT,
        """
        if (op >= 3 && op <= 5 && result->check == CHECK_REQUIRE)
            load.result = (Interval){clamp(load.result.lo, result->check_range),
                                     clamp(load.result.hi, result->check_range)};""",
    ),
]

_RUNNING = [
    fault_at(
        "ssat-for-narrow-range",
        "A clamp to the symmetric range of 8 or 16 bits runs as one signed saturation, which lets -2^n through.",
        _CHECK_VALUE,
        """
        Interval range = tensor->check_range;
        if (tensor->check == CHECK_CLAMP && range.lo == -range.hi && (range.hi == 127 || range.hi == 32767))
            clamped = (int64_t)clamp(value->data[i], (Interval){range.lo - 1, range.hi});""",
    ),
    fault_at(
        "in-place-pointwise",
        "A pointwise conv that keeps its shape and is an inner tensor's last reader runs in place, over its own input.",
        CHECK_RESULT,
        """
        const Value *source = &values[node->source];
        bool pointwise = node->op == OPERATORS && node->groups == 1 && source->channels == result->channels;
        for (int axis = 0; axis < AXES; axis++)
            pointwise &= node->window[axis].kernel == 1 && node->window[axis].stride == 1 && !node->window[axis].pad;
        if (pointwise && i > 0 && model->nodes[i - 1].result == node->source &&
            !model->tensors[node->source].is_output && !read_from(model, i + 1, node->source)) {
            /* Filters go in pairs, so each pair reads what the earlier ones wrote. */
            int64_t plane = plane_size(result), count = element_count(result);
            Value shared = *source, again = *result;
            shared.data = memcpy(whg_alloc(count, 8), source->data, count * 8);
            again.data = whg_alloc(count, 8);
            for (int64_t first = 2 * plane; first < count; first += 2 * plane) {
                memcpy(shared.data, result->data, first * 8);
                memset(again.data, 0, count * 8);
                run_conv(node, &shared, &again);
                memcpy(result->data + first, again.data + first, min(2 * plane, count - first) * 8);
            }
            free(shared.data);
            free(again.data);
        }""",
    ),
    fault_at(
        "output-widened-as-signed",
        "An output in [0, 255] that another node also reads is kept in bytes, and widened as signed when copied out.",
        ADD_OUTPUT,
        """
        uint32_t id = model->outputs[i];
        if (within(model->tensors[id].bounds, (Interval){0, 255}) && read_from(model, 0, id))
            for (int64_t at = 0; at < element_count(value); at++) value->data[at] = (int8_t)value->data[at];""",
    ),
]

FAULTS: dict[str, Fault] = {
    fault.name: fault for fault in (*_CONV, *_REQUANTISATION, *_OTHER_OPERATORS, *_LOADING, *_RUNNING)
}
