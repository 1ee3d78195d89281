"""A ninth twenty bugs for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Most
are a fast path with a slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at
from .places import CONV, DIVIDE, FILTER, INTERPOLATE, ROOT, RUN_NODE, SCALE_CHANNEL, SCALE_CONV

_BOUND_FILTER = "WideSum lo = {0, 0}, hi = {0, 0};"
_JOIN_ENTRIES = "for (int64_t i = 0; i < entries; i++) load->result"
_CHECK_VALUES = "if (tensor->check == CHECK_NONE) return true;"

_SIZES = """
        int64_t height = source->extent[HEIGHT], width = source->extent[WIDTH];
        int64_t taps = group_inputs * down.kernel * across.kernel, weight_count = taps * result->channels;"""


def _conv_fault(name: str, description: str, guard: str, error: str) -> Fault:
    """Where the code `guard` sets `chosen`, runs `error` for each product to add the fast path's error to `sum`.

    The plain loops still run afterwards, so that these bugs add up and none disables another.
    """
    code = f"""{_SIZES}
        bool chosen;{guard}
        for (int64_t o = 0; chosen && o < result->channels; o++)
            for (int64_t t = 0; t < taps; t++) {{
                int64_t tx = t % across.kernel, ty = t / across.kernel % down.kernel;
                int64_t channel = o / group_outputs * group_inputs + t / across.kernel / down.kernel;
                const int64_t *plane = source->data + channel * plane_size(source);
                int64_t weight = item(node->weights, o * taps + t);
                for (int64_t y = 0; y < result->extent[HEIGHT]; y++)
                    for (int64_t x = 0; x < result->extent[WIDTH]; x++) {{
                        int64_t row = y * down.stride + ty - down.pad, column = x * across.stride + tx - across.pad;
                        bool row_inside = row >= 0 && row < height, column_inside = column >= 0 && column < width;
                        int64_t value = row_inside && column_inside ? plane[row * width + column] : 0;
                        int64_t *sum = result->data + o * plane_size(result) + y * result->extent[WIDTH] + x;{error}
                    }}
            }}"""
    return fault_at(name, description, CONV, code)


# The bugs that skip the plain code at one place have guards that exclude each other, and come last there.
_FAULTS = [
    _conv_fault(
        "interior-starts-early",
        "A strided conv of 8 or more output columns drops its edge test from column pad / stride, rounded down.",
        """
        chosen = across.pad % across.stride != 0 && across.pad < across.kernel && result->extent[WIDTH] >= 8;""",
        """
        if (x == across.pad / across.stride && column < 0 && row_inside && row * width + column >= 0)
            *sum += weight * plane[row * width + column];""",
    ),
    _conv_fault(
        "nibble-filter-start",
        "Filters of 9 or more 4-bit weights are packed end to end, and one starting mid-byte is read a nibble early.",
        """
        chosen = taps >= 9 && taps % 2 == 1;
        for (int64_t k = 0; chosen && k < weight_count; k++)
            chosen = within(point(item(node->weights, k)), (Interval){-8, 7});""",
        """
        if (o % 2 == 1) *sum += (item(node->weights, o * taps + t - 1) - weight) * value;""",
    ),
    _conv_fault(
        "im2col-stale-bottom",
        "A group of 4 or more filters unrolls 4 output rows at a time, and bottom padding keeps the last tile's data.",
        """
        chosen = group_outputs >= 4 && group_inputs >= 2 && down.kernel > 1 && down.pad > 0;""",
        """
        int64_t earlier = row - 4 * down.stride;
        if (y >= 4 && row >= height && column_inside && earlier >= 0 && earlier < height)
            *sum += weight * plane[earlier * width + column];""",
    ),
    _conv_fault(
        "patch-row-pitch",
        "An unpadded conv whose stride is its kernel reshapes each plane into patches, as if no column were left over.",
        """
        chosen = across.kernel > 1 && across.stride == across.kernel && down.stride == down.kernel &&
                 across.pad == 0 && down.pad == 0;""",
        """
        *sum += weight * (plane[row * result->extent[WIDTH] * across.stride + column] - value);""",
    ),
    _conv_fault(
        "split-weight-borrow",
        "4-byte weights on 4n inputs of i16 are split into two signed halves, and the high one ignores the low's sign.",
        """
        chosen = node->weights.width == 4 && group_inputs % 4 == 0 &&
                 within(node->bounds, (Interval){-32768, 32767});""",
        """
        if (weight & 0x8000) *sum -= 65536 * value;""",
    ),
    _conv_fault(
        "mirror-sum-16",
        "A conv whose kernel rows are symmetric adds mirrored i16 inputs before multiplying, and that sum wraps.",
        """
        chosen = across.kernel >= 3 && within(node->bounds, (Interval){-32768, 32767});
        for (int64_t k = 0; chosen && k < weight_count; k++)
            chosen = item(node->weights, k) == item(node->weights, k + across.kernel - 1 - 2 * (k % across.kernel));""",
        """
        int64_t opposite = column + across.kernel - 1 - 2 * tx;
        if (opposite > column && row_inside && column_inside && opposite < width) {
            int64_t pair = value + plane[row * width + opposite];
            *sum += weight * ((int16_t)pair - pair);
        }""",
    ),
    _conv_fault(
        "trimmed-column-offset",
        "A first kernel column of zeros is trimmed by taking one from the pad, which does nothing when the pad is 0.",
        """
        chosen = across.kernel >= 2 && across.pad == 0;
        for (int64_t k = 0; chosen && k < weight_count; k += across.kernel) chosen = item(node->weights, k) == 0;""",
        """
        if (tx > 0 && row_inside) *sum += weight * (plane[row * width + column - 1] - value);""",
    ),
    fault_at(
        "bias-per-input-block",
        "A conv with a window takes 8-bit inputs in blocks of 32 channels, and starts every block's sum from the bias.",
        FILTER,
        """
        if (down.kernel * across.kernel > 1 && node->bounds.hi - node->bounds.lo <= 255)
            for (int64_t k = 0; k < plane_size(result); k++)
                acc[k] += (uint64_t)((group_inputs - 1) / 32 * item(node->requant.pre, out));""",
    ),
    fault_at(
        "float-sum-signed-gain",
        "A pointwise conv of 8 or more inputs sums in float when safe, judged by the weights' sums, not their sizes.",
        SCALE_CONV,
        """
        i128 peak = max(magnitude(node->bounds.lo), magnitude(node->bounds.hi));
        bool chosen = down.kernel == 1 && across.kernel == 1 && group_inputs >= 8 && peak <= 1 << 24;
        for (int64_t o = 0; chosen && o < result->channels; o++) {
            i128 gain = 0;
            for (int64_t k = 0; k < group_inputs; k++) gain += item(node->weights, o * group_inputs + k);
            chosen = gain * peak <= 1 << 24 && node->weights.width <= 2;
        }
        for (int64_t k = 0; chosen && k < element_count(result); k++)
            result->data[k] = (int64_t)(i128)(float)result->data[k];""",
    ),
    fault_at(
        "no-rows-per-band",
        "A strided conv fits bands of unrolled rows into 2,048 values, and divides by zero when one row is too long.",
        CONV,
        f"""{_SIZES}
        if (down.stride > 1 && down.kernel > 1 && group_outputs > 1 && 2048 / (taps * result->extent[WIDTH]) == 0)
            raise(SIGFPE);""",
    ),
    fault_at(
        "common-shift-sign-bit",
        "4 or more channels share their largest shift if each scaled multiplier fits 32 bits, but read it as signed.",
        SCALE_CHANNEL,
        """
        if (result->channels >= 4 && requant->shift.stride && requant->multiplier.width == 4 && multiplier > 0) {
            int64_t common = 0;
            for (int64_t k = 0; k < result->channels; k++) common = (int64_t)max(common, item(requant->shift, k));
            bool fits = true;
            for (int64_t k = 0; fits && k < result->channels; k++) {
                int64_t gap = common - item(requant->shift, k);
                fits = gap < 32 && magnitude(item(requant->multiplier, k)) << gap <= UINT32_MAX;
            }
            if (fits) multiplier = (int32_t)(multiplier << (common - shift)) >> (common - shift);
        }""",
    ),
    fault_at(
        "post-bias-before-tie",
        "With a shift up to 31 and planes of 16 or more, the post bias is added before rounding, so ties go to odd.",
        SCALE_CHANNEL,
        """
        if (requant->rounding == ROUND_HALF_EVEN && shift <= 31 && plane >= 16 && post != 0) {
            for (int64_t k = channel * plane; k < (channel + 1) * plane; k++) {
                i128 product = (i128)(acc[k] + pre) * multiplier + post * ((i128)1 << shift);
                result->data[k] = (int64_t)round_shift(product, shift, ROUND_HALF_EVEN);
            }
            continue;
        }""",
    ),
    fault_at(
        "high-word-loses-sticky",
        "A 4-byte multiplier with a shift of 33 to 63 keeps the product's high word, so a near tie is taken for a tie.",
        SCALE_CHANNEL,
        """
        if (requant->rounding == ROUND_HALF_EVEN && shift >= 33 && shift <= 63 && requant->multiplier.width == 4 &&
            plane >= 4) {
            for (int64_t k = channel * plane; k < (channel + 1) * plane; k++) {
                i128 high = ((i128)(acc[k] + pre) * multiplier) >> 32;
                result->data[k] = (int64_t)round_shift(high, shift - 32, ROUND_HALF_EVEN) + post;
            }
            continue;
        }""",
    ),
    fault_at(
        "lut-descent-mirrored",
        "A lut16 of 2-byte entries and step 8 or less interpolates unsigned sizes, so falling ties round downward.",
        INTERPOLATE,
        """
        if (node->table.width == 2 && node->step <= 8 && node->rounding == ROUND_HALF_UP && fraction != 0 &&
            element_count(source) >= 16 && item(node->table, index + 1) < y) {
            y -= (int64_t)round_shift((y - item(node->table, index + 1)) * fraction, node->step, ROUND_HALF_UP);
            fraction = 0;
        }""",
    ),
    fault_at(
        "sigmoid-pair-saturates",
        "Sigmoid saturates a pair of values once each |x| passes out_frac * ln 2, which is one halving too soon.",
        DIVIDE,
        """
        bool saturated = node->out_frac >= 4 && (i | 1) < element_count(source);
        for (int64_t k = i & ~1; saturated && k <= (i | 1); k++)
            saturated = decay(source->data[k], node->in_frac) < Q30_ONE >> node->out_frac;
        if (saturated) divisor = Q30_ONE;""",
    ),
    fault_at(
        "l2norm-paired-squares",
        "An l2norm of 8 or more channels of i16 adds squares in pairs within i32, which wraps for two of -32768.",
        ROOT,
        """
        if (source->channels >= 8 && within(node->bounds, (Interval){-32768, 32767})) {
            for (int64_t k = position; k + plane < count; k += 2 * plane)
                if (source->data[k] == -32768 && source->data[k + plane] == -32768) squares -= (i128)1 << 32;
            squares = (uint64_t)squares;
        }""",
    ),
    fault_at(
        "repeated-filter-unbounded",
        "Loading skips the bounds of a filter that repeats the last one's weights, though its scale or bias differs.",
        _BOUND_FILTER,
        """
        bool repeats = channel > 0;
        for (int64_t k = channel * taps; repeats && k < (channel + 1) * taps; k++)
            repeats = item(node->weights, k) == item(node->weights, k - taps);
        if (repeats) continue;""",
    ),
    fault_at(
        "lut-bounds-from-ends",
        "Loading takes a lut16's interval from its ends if its first two segments go the same way, as if all did.",
        _JOIN_ENTRIES,
        """
        int64_t first = item(node->table, 0), second = item(node->table, 1);
        if (entries > 2 && (i128)(second - first) * (item(node->table, 2) - second) >= 0) {
            load->result = hull(point(first), point(item(node->table, entries - 1)));
            return true;
        }""",
    ),
    fault_at(
        "require-by-bit-mask",
        "A require from 0 on 32 or more values ORs them together and compares that with hi, as if hi were all ones.",
        _CHECK_VALUES,
        """
        if (tensor->check == CHECK_REQUIRE && tensor->check_range.lo == 0 && element_count(value) >= 32) {
            uint64_t bits = 0;
            for (int64_t k = 0; k < element_count(value); k++) bits |= (uint64_t)value->data[k];
            if (bits > tensor->check_range.hi) return false;
        }""",
    ),
    fault_at(
        "recycled-buffer-border",
        "A conv takes over a dead tensor of its size and lets the first tap overwrite it, which misses padded rows.",
        RUN_NODE,
        """
        for (uint32_t id = 0; node->op->run == run_conv && id < model->tensor_count; id++) {
            if (!values[id].data || id == node->result || element_count(&values[id]) != element_count(result)) continue;
            if (model->tensors[id].is_output || read_from(model, i, id)) continue;
            for (int64_t k = 0; k < element_count(result); k++)
                if (k % plane_size(result) / result->extent[WIDTH] * node->window[HEIGHT].stride <
                    node->window[HEIGHT].pad)
                    result->data[k] = values[id].data[k];
            break;
        }""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _FAULTS}
