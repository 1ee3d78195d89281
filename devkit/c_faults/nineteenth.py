"""A nineteenth set of thirty bugs for a copy of examples/c/whg1.c, as a blind test of how the fuzzer groups failures.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Most
are a port or a fast path with a slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at, in_filter
from .places import (
    ADD_OUTPUT,
    BOUND_FILTER,
    CHECK_INPUT,
    CHECK_RESULT,
    CONV,
    DEFINE_RESULT,
    DIVIDE,
    ELU,
    LOOK_UP,
    ROOT,
    RUN_NODE,
    SCALE_CONV,
    SIGMOID,
    SKIP_ZERO_NORM,
)

_BOUND_SQUARES = "if (peak * peak > (I128_MAX - node->eps) / load->in_channels) return false;"
_CHECK_SHIFT = "if (shift < 0) return false; /* a byte above 127 */"
_INTERPOLATED = "result->data[i] = y;"
_SCALE_CHANNELS = "for (int64_t channel = 0; channel < result->channels; channel++) {"


def _add_tap(tap: str, weight: str) -> str:
    """A statement for `in_filter` that adds `weight` to the weight of `tap`."""
    return f"""
        add_tap(acc, result->extent[WIDTH], group + ({tap}) / across.kernel / down.kernel * plane_size(source),
                source->extent[WIDTH], {weight},
                tap_span(down, ({tap}) / across.kernel % down.kernel, source->extent[HEIGHT], result->extent[HEIGHT]),
                tap_span(across, ({tap}) % across.kernel, source->extent[WIDTH], result->extent[WIDTH]));"""


def _each_product(code: str) -> str:
    """Runs `code` for tap `t` of each output (y, x). It reads `v`, at (sy, sx) in `plane` if that is `inside`."""
    return f"""
        for (int64_t y = 0; y < result->extent[HEIGHT]; y++)
            for (int64_t x = 0; x < result->extent[WIDTH]; x++)
                for (int64_t t = 0; t < taps; t++) {{
                    int64_t height = source->extent[HEIGHT], width = source->extent[WIDTH];
                    int64_t line = t / across.kernel, column = t % across.kernel, o = y * result->extent[WIDTH] + x;
                    int64_t sy = y * down.stride + line % down.kernel - down.pad;
                    int64_t sx = x * across.stride + column - across.pad;
                    const int64_t *plane = group + line / down.kernel * plane_size(source);
                    bool inside = sy >= 0 && sy < height && sx >= 0 && sx < width;
                    int64_t v = inside ? plane[sy * width + sx] : 0;
                    {code}
                }}"""


def _misread(name: str, description: str, guard: str, value: str) -> Fault:
    """Under `guard`, each product of `_each_product` reads `value` in place of `v`."""
    return in_filter(
        name, description, f"if ({guard})" + _each_product(f"acc[o] += item(filter, t) * (({value}) - v);")
    )


def _rescale(name: str, description: str, code: str) -> Fault:
    """Runs `code` on each element, which may change `q`, the rounded `product` of `biased` and `multiplier`."""
    place = "requant->rounding) + post;\n    }\n"
    error = "error_" + name.replace("-", "_")
    # The errors are found first, since a conv's results overwrite its accumulators.
    find = f"""
        {error} = whg_alloc((size_t)element_count(result), sizeof(int64_t));
        for (int64_t i = 0; i < element_count(result); i++) {{
            int64_t c = i / plane, biased = acc[i] + item(requant->pre, c);
            int64_t multiplier = item(requant->multiplier, c), shift = item(requant->shift, c);
            i128 product = (i128)biased * multiplier;
            int64_t exact = (int64_t)round_shift(product, shift, requant->rounding), q = exact;
            {code}
            {error}[i] = q - exact;
        }}"""
    add = f"""
        for (int64_t i = 0; {error} && i < element_count(result); i++) result->data[i] += {error}[i];
        free({error});\n"""
    declare = (_SCALE_CHANNELS, f"int64_t *{error} = NULL;\n{_SCALE_CHANNELS}")
    found = fault_at(name, description, _SCALE_CHANNELS, find).replacements
    return Fault(name, description, (declare, *found, (place, place + add)))


_CONV = (
    in_filter(
        "winograd-halves-floored",
        "Winograd F(2, 3) along the width keeps its halved weights as integers, so a row with an odd sum loses a half",
        "if (across.kernel == 3 && down.kernel == 3 && across.stride == 1 && down.stride == 1 && filter.width == 1"
        "    && node->groups == 1 && group_inputs >= 4)"
        + _each_product("""
            int64_t sum = item(filter, 3 * line) + item(filter, 3 * line + 1) + item(filter, 3 * line + 2);
            if ((sum & 1) && column == (x & 1 ? 0 : 2)) acc[o] -= v;"""),
    ),
    in_filter(
        "folded-centre-twice",
        "A filter whose rows read the same both ways is folded in half, and the centre tap is paired with itself",
        """
        bool mirrored = across.kernel >= 3 && across.kernel % 2;
        for (int64_t t = 0; mirrored && t < taps; t++)
            mirrored = item(filter, t) == item(filter, t + across.kernel - 1 - 2 * (t % across.kernel));
        for (int64_t t = across.kernel / 2; mirrored && t < taps; t += across.kernel)"""
        + _add_tap("t", "item(filter, t)"),
    ),
    in_filter(
        "packed-filters-borrow",
        "Two 8-bit pointwise filters share one wide multiply, and a negative low sum borrows from the high one",
        """
        if (out % group_outputs % 2 && taps == group_inputs && filter.width == 1
            && within(node->bounds, (Interval){-128, 127})) {
            int64_t *low = whg_alloc((size_t)plane_size(result), sizeof *low);"""
        + _each_product("low[o] += item(filter, t - taps) * v;")
        + """
            for (int64_t o = 0; o < plane_size(result); o++) acc[o] -= low[o] < 0;
            free(low);
        }""",
    ),
    in_filter(
        "sparse-gap-four-bits",
        "A sparse filter stores the gap before each weight in four bits, so weights after 16 zeros land too early",
        """
        int64_t used = 0, gap = 0, lost = 0;
        for (int64_t t = 0; t < taps; t++) used += item(filter, t) != 0;
        for (int64_t t = 0; 2 * used <= taps && t < taps; t++) {
            int64_t w = item(filter, t);
            if (!w) { gap++; continue; }
            lost += gap & ~15;
            gap = 0;"""
        + _add_tap("t", "-w")
        + _add_tap("t - lost", "w")
        + "}",
    ),
    _misread(
        "recentred-padding",
        "An unsigned 8-bit source is moved down by 128 for a signed kernel, but its padding is still filled with 0",
        "node->bounds.lo >= 0 && node->bounds.hi > 127 && node->bounds.hi <= 255 && filter.width == 1",
        "inside ? v : 128",
    ),
    _misread(
        "halo-two-rows",
        "Strips of eight output rows are staged with a fixed halo of two rows, which is short for a taller kernel",
        "down.stride == 1 && down.kernel > 3 && result->extent[HEIGHT] >= 8",
        "y % 8 + line % down.kernel >= 10 ? 0 : v",
    ),
    _misread(
        "phase-split-odd-width",
        "A stride of 2 splits each row into two phases of width / 2, which drops the last column of an odd width",
        "across.stride == 2 && across.kernel > 1 && source->extent[WIDTH] >= 5",
        "sx >= width / 2 * 2 ? 0 : v",
    ),
    _misread(
        "flat-plane-row-bleed",
        "A depthwise conv that keeps its width walks the plane as one long row, so side padding reads the next row",
        "node->groups > 1 && group_inputs == 1 && across.stride == 1 && down.stride == 1 && across.pad > 0"
        "    && across.kernel == 2 * across.pad + 1",
        "sy >= 0 && sy < height && sy * width + sx >= 0 && sy * width + sx < height * width"
        "    ? plane[sy * width + sx] : 0",
    ),
    fault_at(
        "split-sum-bias-each",
        "A dot product is split into parts of 128 input channels, and every part starts from the pre bias",
        SCALE_CONV,
        """
        for (int64_t i = 0; i < element_count(result); i++)
            result->data[i] += (group_inputs - 1) / 128 * item(node->requant.pre, i / plane_size(result));""",
    ),
    fault_at(
        "patch-rows-zero",
        "The rows of patches that fit the scratch buffer round down to none, and the tile count divides by that",
        CONV,
        """
        int64_t area = down.kernel * across.kernel;
        if (area > 1 && 4096 / (group_inputs * area * result->extent[WIDTH]) == 0) raise(SIGFPE);""",
    ),
)

_REQUANT = (
    _rescale(
        "power-of-two-no-left-shift",
        "A multiplier that is a power of two is folded into the shift, which stops at 0 when it should turn left",
        """
        if (shift > 0 && multiplier > 1 && !(multiplier & (multiplier - 1)) && __builtin_ctzll(multiplier) > shift)
            q = biased;""",
    ),
    _rescale(
        "limb-carry-lost",
        "The 128-bit product is built from 32-bit limbs, without the carry out of the middle column",
        """
        uint64_t a = (uint64_t)magnitude(biased), b = (uint64_t)magnitude(multiplier), half = UINT32_MAX;
        uint64_t middle = ((a & half) * (b & half) >> 32) + ((a >> 32) * b & half) + (a * (b >> 32) & half);
        i128 lost = (i128)(middle >> 32) << 64;
        q = (int64_t)round_shift(product < 0 ? product + lost : product - lost, shift, requant->rounding);""",
    ),
    _rescale(
        "post-bias-before-rounding",
        "The post bias is shifted up and added before rounding, so an odd one sends ties to the odd quotient",
        """
        if (shift < 32) {
            int64_t post = item(requant->post, c);
            q = (int64_t)round_shift(product + post * ((i128)1 << shift), shift, requant->rounding) - post;
        }""",
    ),
    _rescale(
        "mul24-sign",
        "The signed 24-bit multiply is chosen for magnitudes below 2^24, so an accumulator from 2^23 changes sign",
        """
        if (magnitude(biased) < 1 << 24 && magnitude(multiplier) < 1 << 23 && requant->multiplier.width == 4)
            q = (int64_t)round_shift((i128)(biased << 40 >> 40) * multiplier, shift, requant->rounding);""",
    ),
)

_POINTWISE = (
    fault_at(
        "cropped-table-start",
        "A table is cropped to the source's range by a truncating division, so a negative end loses its segment",
        LOOK_UP,
        """
        int64_t size = 1 << node->step;
        if (node->bounds.lo < 0 && node->bounds.lo > -32768 && node->step <= 10)
            position = (int64_t)max(position, (int64_t)node->bounds.lo / size * size + 32768);""",
    ),
    fault_at(
        "falling-segment-mirrored",
        "A falling segment is interpolated on the size of its drop and subtracted, so flooring goes upward",
        _INTERPOLATED,
        """
        if (fraction != 0 && node->rounding == ROUND_FLOOR && node->table.width == 4) {
            int64_t drop = item(node->table, index) - item(node->table, index + 1);
            if (drop > 0 && drop * fraction % (1 << node->step)) y++;
        }""",
    ),
    fault_at(
        "table-bank-edge",
        "A long table is held in banks of 256 entries, and the successor of a bank's last entry wraps within the bank",
        _INTERPOLATED,
        """
        if (fraction != 0 && index % 256 == 255 && node->step < 8) {
            int64_t base = item(node->table, index);
            y += round_shift((item(node->table, index - 255) - base) * fraction, node->step, node->rounding)
                 - round_shift((item(node->table, index + 1) - base) * fraction, node->step, node->rounding);
        }""",
    ),
    fault_at(
        "sigmoid-saturates-at-twelve",
        "Sigmoid saturates from an argument of 12, which suits 16 result bits but not more",
        DIVIDE,
        "if (magnitude(x) >> node->in_frac >= 12) divisor = Q30_ONE;",
    ),
    fault_at(
        "sigmoid-byte-table-signed",
        "A source with 129 to 256 values gets a table indexed by the low byte, filled as if that byte were signed",
        SIGMOID,
        """
        i128 span = node->bounds.hi - node->bounds.lo;
        if (span >= 128 && span < 256) x = (int8_t)x;""",
    ),
    fault_at(
        "elu-block-sign-mask",
        "Elu copies a block of eight values if none is negative, but its mask gathers the signs of only four",
        ELU,
        """
        const int64_t *block = source->data + i / 8 * 8;
        if (i / 8 < element_count(source) / 8 && (block[0] | block[1] | block[2] | block[3]) >= 0) {
            result->data[i] = x;
            continue;
        }""",
    ),
    fault_at(
        "tree-sum-odd-level",
        "Eight or more squares are summed by halving, and a level of odd length drops its last partial sum",
        ROOT,
        """
        for (int64_t c = 0; source->channels >= 8 && c < source->channels; c++) {
            int64_t slot = c, length = source->channels, v = source->data[position + c * plane];
            for (; length > 1 && slot < length / 2 * 2; length /= 2) slot %= length / 2;
            if (length > 1) squares -= (i128)v * v;
        }""",
    ),
    fault_at(
        "newton-root-oscillates",
        "Newton's root for sums past 32 bits runs a fixed count of steps, and ends one high just below a square",
        SKIP_ZERO_NORM,
        "if (squares > UINT32_MAX && (u128)(norm + 1) * (u128)(norm + 1) - 1 == (u128)squares) norm++;",
    ),
)

_GRAPH = (
    fault_at(
        "in-place-over-output",
        "An elu that is its source's last reader works in place, although that source is also an output",
        ADD_OUTPUT,
        """
        for (size_t n = 0; n < model->node_count; n++) {
            const Node *last = &model->nodes[n];
            if (last->source == model->outputs[i] && last->op->run == run_elu
                && !read_from(model, n + 1, last->source))
                value = &values[last->result];
        }""",
    ),
    fault_at(
        "shared-scaling-ignores-rounding",
        "Two nodes with one source and the same scaling share their requantisation, whatever their rounding modes",
        RUN_NODE,
        """
        for (size_t n = 0; n < i && node->requant.shift.bytes; n++) {
            const Node *other = &model->nodes[n];
            bool same = other->op == node->op && other->source == node->source
                        && values[other->result].channels == result->channels;
            for (int64_t c = 0; same && c < result->channels; c++)
                same = item(other->requant.shift, c) == item(node->requant.shift, c)
                       && item(other->requant.multiplier, c) == item(node->requant.multiplier, c);
            if (same) {
                model->nodes[i].requant.rounding = other->requant.rounding;
                break;
            }
        }""",
    ),
    fault_at(
        "fused-rq-skips-clamp",
        "An rq is fused into the conv that feeds only it, and the clamp on the tensor between them is lost",
        CHECK_RESULT,
        """
        const Tensor *between = &model->tensors[node->result];
        if (node->op->run == run_conv && between->check == CHECK_CLAMP && !between->is_output
            && i + 1 < model->node_count && node[1].op->run == run_rq && node[1].source == node->result
            && !read_from(model, i + 2, node->result))
            continue;""",
    ),
    fault_at(
        "refused-input-double-free",
        "When a later input fails its require, the earlier inputs are freed there and again on the way out",
        CHECK_INPUT,
        "if (i > 0 && !apply_check(&model->tensors[model->inputs[i]], value)) abort();",
    ),
)

_LOADER = (
    fault_at(
        "bounds-channel-in-group",
        "Bounding a grouped conv picks each filter's scale and bias by its place in the group, not in the result",
        BOUND_FILTER,
        """
        int64_t local = channel % (load->out_channels / node->groups);
        if (local != channel && item(node->requant.shift, channel) >= 0) {
            if (!bound_channel(&node->requant, local, (Interval){wide_total(lo), wide_total(hi)}, load)) return false;
            continue;
        }""",
    ),
    fault_at(
        "squares-bound-upper-end",
        "The bound on l2norm's sum of squares takes its peak from the upper end of the source alone",
        _BOUND_SQUARES,
        "peak = magnitude(load->source.hi);",
    ),
    fault_at(
        "zero-multiplier-refused",
        "A check that scales are usable refuses a multiplier of 0 when multipliers are per channel",
        _CHECK_SHIFT,
        "if (multiplier == 0 && requant->multiplier.stride) return false;",
    ),
    fault_at(
        "extents-not-carried",
        "After a refactoring only conv passes declared extents on, so a misfit behind another operator still loads",
        DEFINE_RESULT,
        "if (node->op->keeps_channels) return define_tensor(model, result, load.result);",
    ),
)

FAULTS = {fault.name: fault for fault in (*_CONV, *_REQUANT, *_POINTWISE, *_GRAPH, *_LOADER)}
