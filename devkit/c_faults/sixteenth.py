"""A sixteenth set, of thirty bugs for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Each is
a shortcut, chosen by a property of the shapes, the weights, the scales or the data, with one slip in it. Only the
effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at
from .places import DIVIDE, ELU, INTERPOLATE, MIRROR, ROOT, SCALE_CHANNEL, SIGN_QUOTIENT, TAP

_START_CHECK = "if (tensor->check == CHECK_NONE) return true;"
_CHECK_VALUE = "int64_t clamped = (int64_t)clamp(value->data[i], tensor->check_range);"

_TAP_NAMES = """
        const int64_t *plane = group + in * plane_size(source);
        const int64_t height = source->extent[HEIGHT], width = source->extent[WIDTH];
        const int64_t out_width = result->extent[WIDTH], area = down.kernel * across.kernel;
        const int64_t taps = group_inputs * area, tap = index - out * taps, weight = item(node->weights, index);
        #define W(t) item(node->weights, out * taps + (t))
        #define ADD(w) add_tap(acc, out_width, plane, width, (uint64_t)(w), rows, columns)
        #define EACH_OUTPUT for (int64_t y = rows.first, sy; sy = y * rows.stride + rows.offset, y < rows.end; y++) \\
            for (int64_t x = columns.first, sx; sx = x * columns.stride + columns.offset, x < columns.end; x++)
"""


def _at_tap(name: str, description: str, code: str) -> Fault:
    """A conv bug that adds its error to the sums and lets the plain tap run, so that it disables no other.

    `W(t)` is the filter's weight `t`, `ADD(w)` adds this tap once more with weight `w`, and `EACH_OUTPUT` visits each
    output (y, x) that the tap reaches, with the position (sy, sx) that it reads.
    """
    return fault_at(name, description, TAP, _TAP_NAMES + code)


_FAULTS = [
    _at_tap(
        "separable-integer-ratio",
        "A kernel of rank one runs as a column pass and a row pass, whose factors come from a truncating division.",
        """
        int64_t base = in * area, pivot = W(base);
        bool separable = down.kernel > 1 && across.kernel > 1 && magnitude(pivot) > 1;
        for (int64_t t = 0; separable && t < area; t++)
            separable = (i128)W(base + t) * pivot ==
                        (i128)W(base + t % across.kernel) * W(base + t - t % across.kernel);
        if (separable) ADD(W(base + ky * across.kernel) * (W(base + kx) / pivot) - weight);""",
    ),
    _at_tap(
        "antisymmetric-centre",
        "A kernel row of 5 or more whose sides mirror with opposite signs runs on differences, and loses its centre.",
        """
        bool mirrored = across.kernel >= 5 && 2 * kx + 1 == across.kernel && W(tap - kx) != 0;
        for (int64_t d = 1; mirrored && d <= kx; d++) mirrored = W(tap - d) == -W(tap + d);
        if (mirrored) ADD(-weight);""",
    ),
    _at_tap(
        "box-sum-slides-one",
        "A kernel row of equal weights keeps a running sum, which slides by one column at any stride.",
        """
        bool box = across.kernel >= 3 && across.stride > 1;
        for (int64_t t = 0; box && t < across.kernel; t++) box = W(tap - kx + t) == weight;
        if (box) {
            Span slid = tap_span((Window){across.kernel, 1, across.pad}, kx, width, out_width);
            ADD(-weight);
            add_tap(acc, out_width, plane, width, (uint64_t)weight, rows, slid);
        }""",
    ),
    _at_tap(
        "depth-multiplier-halved",
        "A depthwise conv with 2^k outputs per input finds the input by a shift of 2^k / 2, which is k only up to 4.",
        """
        if (group_inputs == 1 && group_outputs >= 8 && group_outputs <= 64 && !(group_outputs & (group_outputs - 1))) {
            ADD(-weight);
            plane = source->data + (out >> group_outputs / 2) * plane_size(source);
            ADD(weight);
        }""",
    ),
    _at_tap(
        "patches-row-pitch",
        "A conv whose square kernel equals its stride cuts the plane into patches as if no column were left over.",
        """
        if (across.kernel > 1 && down.kernel == across.kernel && down.stride == down.kernel &&
            across.stride == across.kernel && down.pad == 0 && across.pad == 0) {
            ADD(-weight);
            add_tap(acc, out_width, plane, out_width * across.kernel, (uint64_t)weight, rows, columns);
        }""",
    ),
    _at_tap(
        "square-plane-one-span",
        "A square kernel on a square plane clips both axes by the rows' span, although the strides or pads may differ.",
        """
        if (height == width && down.kernel == across.kernel && down.kernel > 1) {
            Span lost = columns;
            lost.first = (int64_t)max(lost.first, tap_span(down, kx, height, result->extent[HEIGHT]).end);
            add_tap(acc, out_width, plane, width, -(uint64_t)weight, rows, lost);
        }""",
    ),
    _at_tap(
        "sparse-gap-4-bits",
        "A filter that is at least 3/4 zeros stores the gaps between its weights in 4 bits, so a long one wraps.",
        """
        if (taps > 16 && weight != 0) {
            int64_t used = 0, last = -1, at = -1;
            for (int64_t t = 0; t < taps && 4 * used <= taps; t++) {
                if (W(t) == 0) continue;
                if (t <= tap) at += (t - last - 1) % 16 + 1;
                used++, last = t;
            }
            if (4 * used <= taps && at != tap) {
                ADD(-weight);
                add_tap(acc, out_width, group + at / area * plane_size(source), width, (uint64_t)weight,
                        tap_span(down, at % area / across.kernel, height, result->extent[HEIGHT]),
                        tap_span(across, at % across.kernel, width, out_width));
            }
        }""",
    ),
    _at_tap(
        "negated-filter-across-groups",
        "A filter that is the negative of the one before negates that one's sums, even if it is in another group.",
        """
        bool negated = out > 0 && out % group_outputs == 0;
        for (int64_t t = 0; negated && t < taps; t++) negated = W(t) == -W(t - taps);
        if (negated) {
            ADD(-weight);
            plane -= group_inputs * plane_size(source);
            ADD(weight);
        }""",
    ),
    _at_tap(
        "palette-of-five",
        "A filter of 16 or more weights with few distinct values uses 2-bit indices, and admits a fifth value.",
        """
        int64_t palette[6], size = 0;
        for (int64_t t = 0; taps >= 16 && t < taps && size < 6; t++) {
            int64_t slot = 0;
            while (slot < size && palette[slot] != W(t)) slot++;
            if (slot == size) palette[size++] = W(t);
        }
        if (size == 5 && weight == palette[4]) ADD(palette[0] - weight);""",
    ),
    _at_tap(
        "common-zeros-skip-last",
        "A filter of 4 or more drops the 2 or more low zero bits that its weights share, found without the last one.",
        """
        if (taps >= 4 && tap == taps - 1) {
            uint64_t bits = 0;
            for (int64_t t = 0; t < tap; t++) bits |= (uint64_t)W(t);
            if (bits != 0 && bits % 4 == 0) ADD(-((uint64_t)weight & ((bits & -bits) - 1)));
        }""",
    ),
    _at_tap(
        "blank-row-by-sum",
        "A conv of 8 or more outputs skips blank input rows of 8 or more, and takes a row that sums to 0 for blank.",
        """
        for (int64_t y = rows.first; group_outputs >= 8 && width >= 8 && y < rows.end; y++) {
            int64_t sum = 0;
            for (int64_t x = 0; x < width; x++) sum += plane[(y * rows.stride + rows.offset) * width + x];
            Span row = {y, y + 1, rows.stride, rows.offset};
            if (sum == 0) add_tap(acc, out_width, plane, width, -(uint64_t)weight, row, columns);
        }""",
    ),
    _at_tap(
        "triangular-as-diagonal",
        "A 1x1 conv with a square, diagonal matrix runs as a scaling, but only the lower triangle is tested.",
        """
        bool diagonal = area == 1 && group_inputs == group_outputs && in > out % taps;
        for (int64_t row = 1; diagonal && row < taps; row++)
            for (int64_t t = 0; diagonal && t < row; t++) diagonal = W((row - out % taps) * taps + t) == 0;
        if (diagonal) ADD(-weight);""",
    ),
    _at_tap(
        "zero-sum-on-flat-plane",
        "A kernel whose weights sum to 0 skips an input plane of one value, although padding breaks the balance.",
        """
        int64_t sum = 0;
        bool flat = (down.pad > 0 || across.pad > 0) && height * width >= 4;
        for (int64_t i = 1; flat && i < height * width; i++) flat = plane[i] == plane[0];
        for (int64_t t = 0; flat && t < area; t++) sum += W(in * area + t);
        if (flat && sum == 0) ADD(-weight);""",
    ),
    _at_tap(
        "twin-planes-narrow-sum",
        "Two equal neighbouring input planes share one pass, whose summed weight wraps in the stored 8 bits.",
        """
        if (in % 2 == 1 && node->weights.width == 1 && height * width >= 16 && area > 1 &&
            !memcmp(plane, plane - height * width, (size_t)(height * width) * sizeof *plane)) {
            int64_t sum = weight + W(tap - area);
            ADD((int8_t)sum - sum);
        }""",
    ),
    _at_tap(
        "bit-planes-of-span",
        "A conv of 4 or more taps on inputs in [0, 256] runs on ceil(log2(hi)) bit planes, one too few if hi is 2^k.",
        """
        int64_t top = (int64_t)node->bounds.hi;
        if (taps >= 4 && node->bounds.lo >= 0 && top >= 2 && top <= 256 && !(top & (top - 1)))
            EACH_OUTPUT acc[y * out_width + x] -= weight * (plane[sy * width + sx] & top);""",
    ),
    fault_at(
        "paired-lanes-borrow",
        "An 8-bit depthwise conv of a width divisible by 16 sums two columns in a word, and forgets the borrow.",
        "requantise(&node->requant, result->data, result);",
        """
        if (group_inputs == 1 && node->groups > 1 && node->weights.width == 1 && result->extent[WIDTH] % 16 == 0 &&
            within(node->bounds, (Interval){-128, 255}))
            for (int64_t i = 0; i < element_count(result); i += 2) result->data[i + 1] -= result->data[i] < 0;""",
    ),
    fault_at(
        "whole-bias-after-even-tie",
        "A bias that scales to a whole number is added after rounding, which moves ties to even if it is odd.",
        SCALE_CHANNEL,
        """
        i128 scaled = (i128)pre * multiplier;
        if (shift > 0 && shift < 32 && plane >= 8 && within(point(scaled), I32) && scaled % ((i128)1 << shift) == 0) {
            post += (int64_t)(scaled >> shift);
            pre = 0;
        }""",
    ),
    fault_at(
        "all-ones-multiplier",
        "A multiplier of 2^shift - 1, at a shift of 15 or more, is taken for a scale of exactly one.",
        SCALE_CHANNEL,
        """
        if (shift >= 15 && shift < 63 && multiplier == (INT64_C(1) << shift) - 1) multiplier++;""",
    ),
    fault_at(
        "shifts-repeat-by-four",
        "Eight or more shifts are kept in one 4-lane register if the second four repeat the first; the rest go unread.",
        SCALE_CHANNEL,
        """
        if (channel >= 8 && requant->shift.stride && !memcmp(requant->shift.bytes, requant->shift.bytes + 4, 4))
            shift = item(requant->shift, channel % 4);""",
    ),
    fault_at(
        "short-multiplier-sign",
        "A 32-bit multiplier whose low 16 bits are zero runs as its high half, which is read without its sign.",
        SCALE_CHANNEL,
        """
        if (requant->multiplier.width == 4 && multiplier < 0 && multiplier % 65536 == 0 && shift >= 16)
            multiplier += INT64_C(1) << 32;""",
    ),
    fault_at(
        "equal-scale-keeps-bias",
        "A channel with the same per-channel multiplier and shift as the one before keeps that one's folded bias.",
        SCALE_CHANNEL,
        """
        if (channel > 0 && requant->multiplier.stride && requant->shift.stride &&
            multiplier == item(requant->multiplier, channel - 1) && shift == item(requant->shift, channel - 1))
            pre += item(requant->pre, channel - 1) - item(requant->pre, channel);""",
    ),
    fault_at(
        "straight-stretch-by-ends",
        "A lut16 merges four segments into one if their ends and middle are in line, without testing the quarters.",
        INTERPOLATE,
        """
        int64_t first = index & ~3;
        if (node->step <= 14 && position < 65536) {
            int64_t left = item(node->table, first), rise = item(node->table, first + 4) - left;
            if (item(node->table, first + 2) == left + rise / 2 && rise % 2 == 0) {
                y = left + round_shift(rise * (position - (first << node->step)), node->step + 2, node->rounding);
                fraction = 0;
            }
        }""",
    ),
    fault_at(
        "small-table-byte-slopes",
        "A lut16 whose entries span at most 255 keeps its slopes in signed bytes, although they need nine bits.",
        "result->data[i] = y;",
        """
        if (fraction != 0) {
            Interval span = point(item(node->table, index));
            for (int64_t t = 0; t <= 65536 >> node->step && span.hi - span.lo <= 255; t++)
                span = hull(span, point(item(node->table, t)));
            int64_t slope = item(node->table, index + 1) - item(node->table, index);
            if (span.hi - span.lo <= 255) y += ((int8_t)slope - slope) * fraction >> node->step;
        }""",
    ),
    fault_at(
        "sigmoid-whole-inputs-table",
        "A sigmoid of 16 or more values takes whole-number arguments from a table, which saturates from 16, too soon.",
        MIRROR,
        """
        if (element_count(source) >= 16 && node->in_frac > 0 && x % (INT64_C(1) << node->in_frac) == 0 &&
            magnitude(x) >> node->in_frac >= 16)
            upper_half = one;""",
    ),
    fault_at(
        "sigmoid-same-format-line",
        "A sigmoid with equal formats uses the line 1/2 + x/4 below |x| = 1/8, which is exact only for coarse formats.",
        DIVIDE,
        """
        if (node->in_frac == node->out_frac && magnitude(x) < one / 8) {
            result->data[i] = one / 2 + (x < 0 ? -((2 - x) >> 2) : (x + 2) >> 2);
            continue;
        }""",
    ),
    fault_at(
        "elu-block-ends-positive",
        "An elu copies a block of 8 that never falls if its last value is not negative, but should test the first.",
        ELU,
        """
        const int64_t *block = source->data + (i & ~7);
        bool copied = x < 0 && (i | 7) < element_count(source) && block[7] >= 0;
        for (int t = 1; copied && t < 8; t++) copied = block[t] >= block[t - 1];
        if (copied) {
            result->data[i] = x;
            continue;
        }""",
    ),
    fault_at(
        "l2norm-reuses-by-magnitudes",
        "An l2norm reuses the last position's norm if the sums of magnitudes are equal.",
        ROOT,
        """
        i128 difference = 0, before = node->eps;
        for (int64_t i = position; position > 0 && i < count; i += plane) {
            difference += magnitude(source->data[i]) - magnitude(source->data[i - 1]);
            before += (i128)source->data[i - 1] * source->data[i - 1];
        }
        if (position > 0 && difference == 0) squares = before;""",
    ),
    fault_at(
        "l2norm-shift-for-divide",
        "An l2norm whose norm is a power of two from 256 up shifts the signed value, so negative ties go upward.",
        SIGN_QUOTIENT,
        """
        if (x < 0 && norm >= 256 && !(norm & (norm - 1)) && (2 * magnitude(x) << node->out_frac) % (2 * norm) == norm)
            scaled--;""",
    ),
    fault_at(
        "extremes-else-if",
        "A check of 32 or more values is skipped if their extremes fit, but a new minimum is never tried as a maximum.",
        _START_CHECK,
        """
        Interval seen = EMPTY;
        for (int64_t i = 0; tensor->check != CHECK_NONE && i < element_count(value); i++) {
            if (value->data[i] < seen.lo) seen.lo = value->data[i];
            else if (value->data[i] > seen.hi) seen.hi = value->data[i];
        }
        if (element_count(value) >= 32 && within(seen, tensor->check_range)) return true;""",
    ),
    fault_at(
        "check-by-mask-ignores-low",
        "A check whose top is 2^k - 1 and whose bottom is not negative passes values by a mask, as if from 0.",
        _CHECK_VALUE,
        """
        Interval range = tensor->check_range;
        if (range.lo > 0 && range.hi >= 7 && !(range.hi & (range.hi + 1)) && !(value->data[i] & ~range.hi)) continue;
        """,
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _FAULTS}
