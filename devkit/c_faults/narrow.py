"""Forty-five bugs in narrow fast paths, for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Each
path has a few entry conditions, and goes wrong on only some of what enters it. Only the effect is written out.
"""

from dataclasses import replace

from .building import Fault, fault_at, in_filter, in_scaling, in_tap, misreading, with_node_field
from .places import (
    BOUND_FILTER,
    CARRY_EXTENT,
    CHECK_RESULT,
    CONV,
    DEFINE_RESULT,
    ELU,
    FILTER,
    INTERPOLATE,
    MIRROR,
    ROOT,
    RUN_NODE,
    SCALE_CONV,
    SIGN_QUOTIENT,
    TEST_NORM,
)

_BOUND_RQ_CHANNELS = "for (int64_t channel = 0; channel < channels; channel++)"

_UNIT_STRIDE = "down.stride == 1 && across.stride == 1"
_POINTWISE = f"down.kernel == 1 && across.kernel == 1 && {_UNIT_STRIDE} && !down.pad && !across.pad"
_U8_SOURCE = "within(node->bounds, (Interval){0, UINT8_MAX})"
_I16_SOURCE = "within(node->bounds, (Interval){INT16_MIN, INT16_MAX})"

# Declares `before`, the node that computes this one's source, or NULL for an input.
_FIND_PRODUCER = """
        const Node *before = NULL;
        for (const Node *other = model->nodes; other < node; other++)
            if (other->result == node->source) before = other;
        const Tensor *between = &model->tensors[node->source];"""


def _in_chosen_filter(name: str, description: str, choice: str, change: str) -> Fault:
    """An `in_tap` for the filters where `choice` sets `chosen`, so that weights are scanned once and not per tap."""
    flag = "chosen_" + name.replace("-", "_")
    choose = in_filter(name, description, f"bool chosen;{choice}\n{flag} = chosen;")
    tap = in_tap(name, description, flag, change)
    declare = (FILTER, f"bool {flag} = false;\n{FILTER}")
    return replace(tap, replacements=(declare, *choose.replacements, *tap.replacements))


def _same_items(left: str, right: str, count: str) -> str:
    """A statement that clears `same` unless two arrays agree."""
    return f"for (int64_t k = 0; same && k < {count}; k++) same = item({left}, k) == item({right}, k);\n"


def _only_shifts(node: str) -> str:
    """Whether the node is an rq with one shift and nothing else."""
    return f"""{node}->op->run == run_rq && {node}->requant.multiplier.bytes == ALL_ONES.bytes
        && {node}->requant.pre.bytes == ALL_ZEROS.bytes && {node}->requant.post.bytes == ALL_ZEROS.bytes
        && !{node}->requant.shift.stride"""


_CONV = [
    in_filter(
        "winograd-headroom",
        "Winograd 3x3 over 8 or more channels keeps its input transform in i16, with one spare bit where it needs two.",
        f"""
        if (down.kernel == 3 && across.kernel == 3 && {_UNIT_STRIDE} && group_inputs >= 8
            && within(node->bounds, (Interval){{INT16_MIN / 2, INT16_MAX / 2}})) {{
            static const int B[4][4] = {{{{1, 0, -1, 0}}, {{0, 1, 1, 0}}, {{0, -1, 1, 0}}, {{0, 1, 0, -1}}}};
            static const int G[4][3] = {{{{2, 0, 0}}, {{1, 1, 1}}, {{1, -1, 1}}, {{0, 0, 2}}}}; /* doubled */
            static const int A[2][4] = {{{{1, 1, 1, 0}}, {{0, 1, -1, -1}}}};
            int64_t height = source->extent[HEIGHT], width = source->extent[WIDTH], wide = result->extent[WIDTH];
            for (int64_t y = 0; y + 1 < result->extent[HEIGHT]; y += 2)
                for (int64_t x = 0; x + 1 < wide; x += 2)
                    for (int64_t cell = 0; cell < 16 * group_inputs; cell++) {{
                        int64_t c = cell / 16, a = cell / 4 % 4, b = cell % 4, v = 0, u = 0;
                        for (int k = 0; k < 16; k++) {{
                            int64_t sy = y + k / 4 - down.pad, sx = x + k % 4 - across.pad, sign = B[a][k / 4];
                            if (sign && sy >= 0 && sy < height && sx >= 0 && sx < width)
                                v += sign * B[b][k % 4] * group[(c * height + sy) * width + sx];
                        }}
                        if (v == (int16_t)v) continue;
                        for (int k = 0; k < 9; k++) u += G[a][k / 3] * G[b][k % 3] * item(filter, 9 * c + k);
                        for (int k = 0; k < 4; k++)
                            acc[(y + k / 2) * wide + x + k % 2] += A[k / 2][a] * A[k % 2][b] * u * ((int16_t)v - v) / 4;
                    }}
        }}""",
    ),
    in_filter(
        "pair-saturation-one-sided",
        "A u8 by i8 pointwise kernel adds pairs in saturating i16, after proving only that no pair is too high.",
        f"""
        bool safe = {_POINTWISE} && {_U8_SOURCE} && filter.width == 1 && taps % 4 == 0;
        for (int64_t t = 0; safe && t < taps; t += 2)
            safe = (max(item(filter, t), 0) + max(item(filter, t + 1), 0)) * node->bounds.hi <= INT16_MAX;
        for (int64_t t = 0, area = plane_size(source); safe && t < taps; t += 2)
            for (int64_t p = 0; p < area; p++) {{
                int64_t pair = item(filter, t) * group[t * area + p] + item(filter, t + 1) * group[(t + 1) * area + p];
                if (pair < INT16_MIN) acc[p] += INT16_MIN - pair;
            }}""",
    ),
    with_node_field(
        "int64_t planned_height, planned_width, planned_columns;",
        fault_at(
            "indirection-keyed-by-result",
            "A strided conv of 4 or more channels keeps its gather offsets while the result's width stays the same, "
            "so a source that grew a little loses its last columns.",
            CONV,
            """
            Node *plan = (Node *)node;
            int64_t height = source->extent[HEIGHT], width = source->extent[WIDTH];
            if (plan->planned_height != height || plan->planned_columns != result->extent[WIDTH]) {
                plan->planned_height = height;
                plan->planned_width = width;
                plan->planned_columns = result->extent[WIDTH];
            }
            if (across.stride > 1 && group_inputs >= 4 && width > plan->planned_width) {
                Value seen = *source;
                seen.data = whg_copy(source->data, element_count(source) * sizeof *seen.data);
                for (int64_t at = 0; at < element_count(source); at++)
                    if (at % width >= plan->planned_width) seen.data[at] = 0;
                Node once = *node;
                once.planned_width = width;
                run_conv(&once, &seen, result);
                free(seen.data);
                return;
            }""",
        ),
    ),
    misreading(
        "depthwise-halving-tail",
        "Depthwise 3x3 at stride 2 masks the right pad only in its scalar tail, so an odd row that fills whole "
        "vectors of 8 results reads on into the next row.",
        """group_inputs == 1 && node->groups > 1 && down.kernel == 3 && across.kernel == 3 && down.stride == 2
           && across.stride == 2 && across.pad == 1 && result->extent[WIDTH] % 8 == 0""",
        "in_rows && sx == width && sy + 1 < height ? plane[(sy + 1) * width] : v",
    ),
    in_filter(
        "sparse-gap-filler",
        "A sparse pointwise filter codes its runs of zeros in 4 bits, and omits a filler for a multiple of 16.",
        f"""
        int64_t used = 0, area = plane_size(source);
        bool pointwise = {_POINTWISE};
        for (int64_t t = 0; pointwise && t < taps; t++) used += item(filter, t) != 0;
        if (used >= 2 && 4 * used <= taps)
            for (int64_t t = 0, gap = 0, behind = 0; t < taps; t++) {{
                int64_t w = item(filter, t);
                if (!w) {{ gap++; continue; }}
                if (gap && gap % 16 == 0) behind += 16;
                gap = 0;
                for (int64_t p = 0; p < area; p++) acc[p] += w * (group[(t - behind) * area + p] - group[t * area + p]);
            }}""",
    ),
    _in_chosen_filter(
        "separable-factor-truncated",
        "A one-channel filter of rank one, 3x3 or more, is split with its first row as a factor and no gcd taken out.",
        """
        int64_t k = across.kernel;
        chosen = group_inputs == 1 && down.kernel >= 3 && k >= 3 && filter.width <= 4 && item(filter, 0);
        for (int64_t t = 0; chosen && t < taps; t++)
            chosen = item(filter, t) * item(filter, 0) == item(filter, t % k) * item(filter, t - t % k);""",
        """
        int64_t corner = index - ky * across.kernel - kx;
        w = item(node->weights, index - kx) / item(node->weights, corner) * item(node->weights, corner + kx);""",
    ),
    in_filter(
        "global-pool-flush",
        "Global pooling of bytes empties its i16 sum every 256 values, which suits signed bytes but not unsigned ones.",
        f"""
        bool pools = group_inputs == 1 && {_U8_SOURCE} && !down.pad && !across.pad
                     && down.kernel == source->extent[HEIGHT] && across.kernel == source->extent[WIDTH];
        for (int64_t t = 1; pools && t < taps; t++) pools = item(filter, t) == item(filter, 0);
        for (int64_t first = 0; pools && first < taps; first += 256) {{
            int64_t sum = 0;
            for (int64_t t = first; t < taps && t < first + 256; t++) sum += group[t];
            acc[0] += item(filter, 0) * ((int16_t)sum - sum);
        }}""",
    ),
    misreading(
        "recentred-both-borders",
        "A u8 source is recentred for an i8 dot product, and a window over both side borders corrects only the left.",
        f"""{_U8_SOURCE} && node->bounds.hi > INT8_MAX && node->weights.width == 1 && group_inputs % 4 == 0""",
        "in_rows && sx >= width && x * across.stride < across.pad ? 128 : v",
    ),
    _in_chosen_filter(
        "nibbles-by-magnitude",
        "Filters of 32 or more taps, in eights, are packed into nibbles if no magnitude exceeds 8, so 8 reads as -8.",
        """
        chosen = filter.width == 1 && taps >= 32 && taps % 8 == 0;
        for (int64_t t = 0; chosen && t < taps; t++) chosen = magnitude(item(filter, t)) <= 8;""",
        "if (w == 8) w = -8;",
    ),
    in_filter(
        "depth-tail-reloads-bias",
        "A pointwise GEMM splits its depth at 128, and the short last block adds the bias again in leftover filters.",
        f"""
        if ({_POINTWISE} && taps > 128 && taps % 128 && group_outputs > 4
            && out % group_outputs >= (group_outputs & ~3))
            for (int64_t p = 0; p < plane_size(result); p++) acc[p] += item(node->requant.pre, out);""",
    ),
    misreading(
        "stem-to-depth-odd-height",
        "A stem conv, 5x5 or more at stride 2 on 3 or 4 channels, moves space to depth and drops an odd last row.",
        """node->groups == 1 && (group_inputs == 3 || group_inputs == 4) && down.kernel >= 5
           && across.kernel == down.kernel && down.stride == 2 && across.stride == 2 && width % 2 == 0""",
        "sy >= height - height % 2 ? 0 : v",
    ),
    in_filter(
        "double-gemm-per-product",
        "A pointwise conv of 16 or more channels sums in doubles if each product is exact, though the sum may not be.",
        f"""
        i128 peak = max(magnitude(node->bounds.lo), magnitude(node->bounds.hi));
        bool exact = {_POINTWISE} && taps >= 16 && taps < 1024;
        for (int64_t t = 0; exact && t < taps; t++) exact = magnitude(item(filter, t)) * peak <= (i128)1 << 53;
        for (int64_t p = 0, area = plane_size(source); exact && p < area; p++) {{
            double rounded = 0;
            i128 sum = 0;
            for (int64_t t = 0; t < taps; t++) {{
                int64_t product = item(filter, t) * group[t * area + p];
                rounded += (double)product;
                sum += product;
            }}
            acc[p] += (uint64_t)((i128)rounded - sum);
        }}""",
    ),
    fault_at(
        "twin-filters-across-groups",
        "A filter of 8 or more taps that equals the one before copies its sums, even as the first of a new group.",
        SCALE_CONV,
        f"""
        int64_t taps = group_inputs * down.kernel * across.kernel, area = plane_size(result);
        for (int64_t c = group_outputs; taps >= 8 && group_outputs > 1 && c < result->channels; c += group_outputs) {{
            Array own = node->weights, last = node->weights;
            own.bytes += c * taps * own.stride;
            last.bytes += (c - 1) * taps * last.stride;
            bool same = true;
            {_same_items("own", "last", "taps")}
            if (same) memcpy(result->data + c * area, result->data + (c - 1) * area, area * sizeof *result->data);
        }}""",
    ),
    _in_chosen_filter(
        "popcount-full-last-word",
        "Weights of 1 and -1 on a source of bits use popcount, whose tail mask is empty if the last word is full.",
        """
        chosen = within(node->bounds, (Interval){0, 1}) && group_inputs % 64 == 0;
        for (int64_t t = 0; chosen && t < taps; t++) chosen = magnitude(item(filter, t)) == 1;""",
        "if (in >= group_inputs - 64) w = 0;",
    ),
    misreading(
        "signal-tile-halo",
        "A long strided 1-D conv works in tiles of 64 results, and rounds each tile's halo down to whole strides.",
        "height == 1 && down.kernel == 1 && across.kernel >= 8 && across.stride > 1 && across.stride < across.kernel",
        "x % 64 == 63 && kx >= across.kernel - across.kernel % across.stride ? 0 : v",
    ),
]

_BIASED = "int64_t sum = acc[at] + pre; i128 product = (i128)sum * multiplier;"
_SCALED = "(int64_t)round_shift(product, shift, mode)"

_REQUANTISATION = [
    in_scaling(
        "doubling-high-rounds-twice",
        "A normalised Q31 multiplier with a shift of 39 or more rounds the high half, and then rounds again.",
        "mode == ROUND_HALF_UP && multiplier >> 30 == 1 && shift >= 39 && shift < 63 && plane >= 8",
        _BIASED + "i128 high = round_shift(product, 31, mode);",
        f"(sum == (int32_t)sum ? (int64_t)round_shift(high, shift - 31, mode) : {_SCALED}) + post",
    ),
    in_scaling(
        "bias-folded-under-even",
        "With a multiplier for each channel, a post bias joins the 64-bit product, where an odd one turns ties over.",
        """mode == ROUND_HALF_EVEN && requant->multiplier.stride == 4 && requant->post.width == 4
           && shift >= 8 && shift < 32""",
        _BIASED,
        "(int64_t)round_shift(product + post * ((i128)1 << shift), shift, mode)",
    ),
    in_scaling(
        "tie-without-sticky-word",
        "A 32 by 32 bit multiply with a shift of 42 or more tests for a tie in the product's high word alone.",
        "mode == ROUND_HALF_EVEN && requant->multiplier.width == 4 && shift >= 42 && shift < 64 && plane >= 4",
        _BIASED,
        f"(sum == (int32_t)sum ? (int64_t)round_shift(product >> 32, shift - 32, mode) : {_SCALED}) + post",
    ),
    in_scaling(
        "float-scale-inexact-product",
        "Sums and multipliers that a float holds exactly are scaled in floats, for i16 results, but products round.",
        "mode == ROUND_HALF_EVEN && magnitude(multiplier) < 1 << 24 && shift >= 16 && shift < 48 && plane >= 16",
        _BIASED + "if (magnitude(sum) < 1 << 24 && magnitude(product) >> shift < 1 << 15) product = (float)product;",
        f"{_SCALED} + post",
    ),
    fault_at(
        "byte-table-one-too-many",
        "A uniform rq of over 256 values uses a byte table if hi - lo is at most 256, so the 257th reads the first.",
        CHECK_RESULT,
        """
        const Requant *r = &node->requant;
        if (node->op->run == run_rq && !r->pre.stride && !r->multiplier.stride && !r->shift.stride && !r->post.stride
            && node->bounds.hi - node->bounds.lo <= 256 && element_count(result) > 256)
            for (int64_t at = 0; at < element_count(result); at++)
                if (values[node->source].data[at] - node->bounds.lo == 256)
                    requantise(r, &(int64_t){node->bounds.lo}, &(Value){1, {1, 1}, result->data + at});""",
    ),
]

_LUT16 = [
    fault_at(
        "rising-slopes-in-i16",
        "A rising i16 table of 9 or more entries keeps its slopes in i16, which a steep enough step overflows.",
        INTERPOLATE,
        """
        bool wraps = node->table.width == 2 && node->step <= 13 && fraction
                     && item(node->table, index + 1) - y > INT16_MAX;
        for (int64_t k = 0; wraps && k < 65536 >> node->step; k++)
            wraps = item(node->table, k) <= item(node->table, k + 1);
        if (wraps) y -= fraction << (16 - node->step);""",
    ),
    fault_at(
        "odd-table-mirrors-ties",
        "An odd table of 17 or more entries that rounds to nearest is stored by half, so negative ties go down.",
        INTERPOLATE,
        """
        int64_t last = 65536 >> node->step, unit = 1 << node->step;
        bool tie = node->rounding == ROUND_HALF_UP && last >= 16 && position < 32768 && fraction
                   && ((item(node->table, index + 1) - y) * fraction & (unit - 1)) == unit / 2;
        for (int64_t k = 0; tie && 2 * k <= last; k++) tie = item(node->table, k) == -item(node->table, last - k);
        if (tie) {
            result->data[i] = y + (((item(node->table, index + 1) - y) * fraction) >> node->step);
            continue;
        }""",
    ),
    fault_at(
        "shuffle-window-successor",
        "If the source reaches at most 16 segments of a longer table, 16 entries go in a register: one too few.",
        INTERPOLATE,
        f"""
        int64_t first = (int64_t)((node->bounds.lo + 32768) >> node->step);
        if ({_I16_SOURCE} && node->table.width == 2 && node->step < 12 && element_count(source) >= 16
            && ((node->bounds.hi + 32768) >> node->step) - first < 16 && index - first == 15) {{
            result->data[i] = y + (int64_t)round_shift((item(node->table, first) - y) * fraction, node->step,
                                                       node->rounding);
            continue;
        }}""",
    ),
    fault_at(
        "tables-shared-by-prefix",
        "Tables of 17 or more entries are shared after a comparison whose length is in entries and not in bytes.",
        DEFINE_RESULT,
        """
        for (const Node *other = model->nodes; node->op->run == run_lut16 && node->step <= 12 && other < node; other++)
            if (other->op == node->op && other->step == node->step && other->table.width == node->table.width
                && !memcmp(other->table.bytes, node->table.bytes, (65536 >> node->step) + 1))
                node->table = other->table;""",
    ),
]

_ACTIVATIONS = [
    fault_at(
        "saturated-vector-early",
        "A sigmoid skips a vector of 8 values that all saturate, by a threshold rounded down to a whole number.",
        MIRROR,
        """
        int64_t first = i & ~7, threshold = (node->out_frac + 1) * 693 / 1000; /* times ln 2 */
        bool saturated = node->out_frac >= 8 && within(node->bounds, I32) && first + 8 <= element_count(source);
        for (int k = 0; saturated && k < 8; k++)
            saturated = magnitude(source->data[first + k]) >> node->in_frac >= threshold;
        if (saturated) upper_half = one;""",
    ),
    fault_at(
        "sigmoid-table-in-u16",
        "A sigmoid with more values than its source has levels is tabulated in u16 up to Q16, where one does not fit.",
        MIRROR,
        """
        if (node->out_frac <= 16 && node->bounds.hi - node->bounds.lo < min(element_count(source), 4096) && x >= 0)
            upper_half = (uint16_t)upper_half;""",
    ),
    fault_at(
        "sigmoid-reciprocal-uncorrected",
        "A sigmoid of i16 values up to Q24 multiplies by a truncated reciprocal, and leaves out the last correction.",
        MIRROR,
        f"""
        if ({_I16_SOURCE} && node->out_frac <= 24 && element_count(source) >= 16)
            upper_half = (int64_t)(((i128)(Q30_ONE * one + divisor / 2) * ((INT64_C(1) << 62) / divisor)) >> 62);""",
    ),
    fault_at(
        "elu-negates-in-i16",
        "An elu in Q12 to Q15 negates whole vectors of i16 with saturation, so the lowest value counts as one higher.",
        ELU,
        f"""
        if ({_I16_SOURCE} && node->in_frac >= 12 && node->in_frac <= 15 && i < (element_count(source) & ~15))
            x = (int64_t)max(x, -INT16_MAX);""",
    ),
    fault_at(
        "unit-alpha-ties-up",
        "An elu whose alpha is one, up to Q24, shifts the negative difference, so its ties round towards zero.",
        ELU,
        """
        if (x < 0 && node->in_frac >= 8 && node->in_frac <= 24 && node->alpha == INT64_C(1) << node->in_frac) {
            int64_t difference = decay(x, node->in_frac) - Q30_ONE;
            result->data[i] = (int64_t)round_shift(difference, 30 - node->in_frac, ROUND_HALF_UP);
            continue;
        }""",
    ),
    fault_at(
        "elu-tail-ignores-alpha",
        "An i32 elu gives -alpha from -16 down, which is exact only for the small alphas that it was tuned on.",
        ELU,
        """
        if (within(node->bounds, I32) && node->alpha <= INT32_MAX && element_count(source) >= 8
            && x < 0 && magnitude(x) >> node->in_frac >= 16) {
            result->data[i] = -node->alpha;
            continue;
        }""",
    ),
]

_L2NORM = [
    fault_at(
        "u32-squares-without-eps",
        "An l2norm of 4 or more channels sums in u32 if the squares fit and eps fits, though together they may not.",
        ROOT,
        f"""
        i128 peak = max(magnitude(node->bounds.lo), magnitude(node->bounds.hi));
        if ({_I16_SOURCE} && source->channels >= 4 && source->channels * peak * peak <= UINT32_MAX
            && node->eps <= UINT32_MAX)
            squares = (uint32_t)squares;""",
    ),
    fault_at(
        "root-of-float-sum",
        "An l2norm of i16 values at 4 or more positions takes its root of a float, which may round across a square.",
        ROOT,
        f"if ({_I16_SOURCE} && plane >= 4 && source->channels >= 8 && squares <= UINT32_MAX) squares = (float)squares;",
    ),
    fault_at(
        "reciprocal-loses-ties",
        "An l2norm of 32 or more i16 channels multiplies by a truncated reciprocal, which falls short of exact ties.",
        SIGN_QUOTIENT,
        f"""
        if ({_I16_SOURCE} && source->channels >= 32 && node->out_frac <= 15)
            scaled = (int64_t)round_shift(magnitude(x) * (((i128)1 << 62) / norm), 62 - node->out_frac,
                                          ROUND_HALF_UP);""",
    ),
    fault_at(
        "blank-position-tail",
        "After a relu, an l2norm skips a blank position, but looks only at the channels in whole vectors of 8.",
        TEST_NORM,
        """
        bool blank = node->bounds.lo == 0 && source->channels > 8;
        for (int64_t c = 0; blank && c < (source->channels & ~7); c++) blank = !source->data[c * plane + position];
        if (blank) continue;""",
    ),
]

_PASSES = [
    fault_at(
        "merged-shifts-see-dropped-bits",
        "A flooring shift merges into a rounding one that follows, and the bits it dropped then break ties to even.",
        CHECK_RESULT,
        _FIND_PRODUCER
        + f"""
        if (before && between->check == CHECK_NONE && !between->is_output && {_only_shifts("node")}
            && {_only_shifts("before")} && before->requant.rounding == ROUND_FLOOR && item(node->requant.shift, 0)) {{
            int64_t both = item(before->requant.shift, 0) + item(node->requant.shift, 0);
            for (int64_t at = 0; both < 64 && at < element_count(result); at++)
                result->data[at] = (int64_t)round_shift(values[before->source].data[at], both, node->requant.rounding);
        }}""",
    ),
    fault_at(
        "offset-folded-past-side-pad",
        "An rq that does not shift is folded into the next conv unless that pads rows, so side pads gain its bias.",
        CHECK_RESULT,
        _FIND_PRODUCER
        + """
        bool folds = before && before->op->run == run_rq && node->op->run == run_conv && between->check == CHECK_NONE
                     && !between->is_output && !before->requant.shift.stride && !item(before->requant.shift, 0)
                     && !node->window[HEIGHT].pad;
        Value *from = &values[node->source];
        int64_t pad = node->window[WIDTH].pad, width = from->extent[WIDTH], wide = width + 2 * pad;
        /* A huge pad under a huge stride has a small result, but no room for a padded copy. */
        if (folds && pad && pad < node->window[WIDTH].kernel) {
            Value padded = {from->channels, {from->extent[HEIGHT], wide}};
            padded.data = whg_alloc(element_count(&padded), sizeof *padded.data);
            requantise(&before->requant, padded.data, &padded);
            for (int64_t row = 0; row < from->channels * from->extent[HEIGHT]; row++)
                memcpy(padded.data + row * wide + pad, from->data + row * width, width * sizeof *from->data);
            Node folded = *node;
            folded.window[WIDTH].pad = 0;
            memset(result->data, 0, element_count(result) * sizeof *result->data);
            run_conv(&folded, &padded, result);
            free(padded.data);
        }""",
    ),
    fault_at(
        "twin-convs-share-clamp",
        "Equal convs of one source are computed once if both clamp from the same floor, whatever their ceilings.",
        CHECK_RESULT,
        """
        const Tensor *own = &model->tensors[node->result];
        for (const Node *twin = model->nodes; node->op->run == run_conv && twin < node; twin++) {
            const Tensor *its = &model->tensors[twin->result];
            bool same = twin->op == node->op && twin->source == node->source && twin->groups == node->groups
                        && !memcmp(twin->window, node->window, sizeof node->window) && its->channels == own->channels
                        && twin->requant.rounding == node->requant.rounding && its->check == CHECK_CLAMP
                        && own->check == CHECK_CLAMP && its->check_range.lo == own->check_range.lo;
            int64_t taps = values[node->source].channels / node->groups * node->window[HEIGHT].kernel
                           * node->window[WIDTH].kernel;"""
        + _same_items("twin->weights", "node->weights", "taps * own->channels")
        + "".join(
            _same_items(f"twin->requant.{part}", f"node->requant.{part}", "own->channels")
            for part in ("pre", "multiplier", "shift", "post")
        )
        + """
            if (same) memcpy(result->data, values[twin->result].data, element_count(result) * sizeof *result->data);
        }""",
    ),
    fault_at(
        "in-place-short-lookahead",
        "An activation overwrites a conv's result if none of the next 4 nodes reads it, which a long skip outlasts.",
        CHECK_RESULT,
        _FIND_PRODUCER
        + """
        Model near = *model;
        near.node_count = (size_t)min(model->node_count, i + 5);
        if (before && before->op->run == run_conv && !between->is_output && !read_from(&near, i + 1, node->source)
            && (node->op->run == run_elu || node->op->run == run_sigmoid || node->op->run == run_lut16))
            memcpy(values[node->source].data, result->data, element_count(result) * sizeof *result->data);""",
    ),
    fault_at(
        "stride-hoisted-over-require",
        "The stride of an unpadded 1x1 conv moves up into the rq that only it reads, whose require then sees less.",
        CHECK_RESULT,
        """
        const Tensor *own = &model->tensors[node->result];
        const Node *next = node + 1;
        bool hoists = node->op->run == run_rq && own->check == CHECK_REQUIRE && !own->is_output
                      && i + 1 < model->node_count && next->source == node->result
                      && !read_from(model, i + 2, node->result);
        for (int axis = 0; hoists && axis < AXES; axis++)
            hoists = next->window[axis].kernel == 1 && !next->window[axis].pad && next->window[axis].stride > 1;
        for (int64_t at = 0, wide = result->extent[WIDTH]; hoists && at < element_count(result); at++)
            if (at % wide % next->window[WIDTH].stride || at % plane_size(result) / wide % next->window[HEIGHT].stride)
                result->data[at] = (int64_t)own->check_range.lo;""",
    ),
    fault_at(
        "pruned-channel-unclamped",
        "An all-zero filter between two convs is folded into the second as a constant, taken before the clamp.",
        RUN_NODE,
        _FIND_PRODUCER
        + """
        if (before && before->op->run == run_conv && node->op->run == run_conv && node->groups == 1
            && between->check == CHECK_CLAMP && between->channels >= 4 && !between->is_output
            && !node->window[HEIGHT].pad && !node->window[WIDTH].pad && !read_from(model, i + 1, node->source)) {
            Value *from = &values[node->source], constants = {from->channels, {1, 1}};
            constants.data = whg_alloc(from->channels, sizeof *constants.data);
            requantise(&before->requant, constants.data, &constants);
            int64_t bytes = values[before->source].channels / before->groups * before->window[HEIGHT].kernel
                            * before->window[WIDTH].kernel * before->weights.width;
            for (int64_t c = 0, area = plane_size(from); c < from->channels; c++)
                if (all_zero(before->weights.bytes + c * bytes, bytes))
                    for (int64_t p = 0; p < area; p++) from->data[c * area + p] = constants.data[c];
            free(constants.data);
        }""",
    ),
    fault_at(
        "clamp-baked-into-table",
        "A clamp after a table of 33 or more entries is applied to the entries, which bends a segment that crosses it.",
        CHECK_RESULT,
        """
        const Tensor *own = &model->tensors[node->result];
        if (node->op->run == run_lut16 && own->check == CHECK_CLAMP && node->step <= 11 && node->table.width == 2
            && within(own->check_range, (Interval){INT16_MIN, INT16_MAX})) {
            int64_t entries = (65536 >> node->step) + 1;
            int16_t *table = whg_alloc(entries, sizeof *table);
            bool rising = true;
            for (int64_t k = 0; k < entries; k++) {
                table[k] = (int16_t)clamp(item(node->table, k), own->check_range);
                if (k && item(node->table, k) < item(node->table, k - 1)) rising = false;
            }
            Node baked = *node;
            baked.table.bytes = (const uint8_t *)table;
            if (rising) run_lut16(&baked, &values[node->source], result);
            free(table);
        }""",
    ),
]

_LOADING = [
    fault_at(
        "weight-sums-in-i16",
        "Bounds for i8 filters on a source from 0 come from the sums of each sign's weights, which are kept in i16.",
        BOUND_FILTER,
        """
        if (node->weights.width == 1 && source.lo == 0 && within(source, I32)) {
            int16_t below = 0, above = 0;
            for (int64_t t = 0; t < taps; t++) {
                int64_t w = item(node->weights, channel * taps + t);
                *(w < 0 ? &below : &above) += w;
            }
            lo = hi = (WideSum){0, 0};
            wide_add(&lo, source.hi * below);
            wide_add(&hi, source.hi * above);
        }""",
    ),
    fault_at(
        "rq-bounded-by-extreme-channels",
        "An rq of 16 or more channels and one shift bounds only the channels with an extreme multiplier or bias.",
        _BOUND_RQ_CHANNELS,
        """
        if (channels >= 16 && requant->multiplier.stride && requant->pre.stride && !requant->shift.stride) {
            Interval scales = EMPTY, biases = EMPTY;
            for (int64_t c = 0; c < channels; c++) {
                scales = hull(scales, point(item(requant->multiplier, c)));
                biases = hull(biases, point(item(requant->pre, c)));
            }
            for (int64_t c = 0; c < channels; c++) {
                int64_t scale = item(requant->multiplier, c), bias = item(requant->pre, c);
                bool extreme = scale == scales.lo || scale == scales.hi || bias == biases.lo || bias == biases.hi;
                if (extreme && !bound_channel(requant, c, load->source, load)) return false;
            }
            return true;
        }""",
    ),
    fault_at(
        "same-padding-even-kernel",
        "A declared extent passes unchanged through a conv of stride 1 padded by half its kernel, even an even one.",
        CARRY_EXTENT,
        """
        Window window = node->window[axis];
        if (window.stride == 1 && window.kernel >= 3 && window.pad == window.kernel / 2) {
            result->max_extent[axis] = source->max_extent[axis];
            continue;
        }""",
    ),
    fault_at(
        "table-range-skips-last-entry",
        "The range of an i32 table of 65 or more entries is scanned in whole vectors, which leaves out the last entry.",
        "if (!load.fits_acc32 || !within(load.result, I32) || result->check == CHECK_REQUIRE)",
        """
        if (node->op->run == run_lut16 && node->table.width == 4 && node->step <= 10) {
            load.result = EMPTY;
            for (int64_t k = 0; k < 65536 >> node->step; k++)
                load.result = hull(load.result, point(item(node->table, k)));
        }""",
    ),
]

FAULTS = {fault.name: fault for fault in _CONV + _REQUANTISATION + _LUT16 + _ACTIVATIONS + _L2NORM + _PASSES + _LOADING}
