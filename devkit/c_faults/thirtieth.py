"""A thirtieth set of bugs, thirty in all, for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Most
are a fast path with a slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at, in_filter, in_scaling, in_tap, misreading, with_node_field
from .places import (
    BOUND_FILTER,
    CHECK_RESULT,
    CONV,
    DEFINE_RESULT,
    DIVIDE,
    ELU,
    INTERPOLATE,
    RUN_NODE,
    SIGN_QUOTIENT,
    TEST_NORM,
)

_LIMIT_RESULT = "return (i128)result->channels * result->extent[HEIGHT] * result->extent[WIDTH] <= model->max_elements;"

_UNSIGNED_BYTES = "node->weights.width == 1 && node->bounds.lo >= 0 && node->bounds.hi > 127 && node->bounds.hi <= 255"
_PRODUCT = "i128 product = (i128)(acc[at] + pre) * multiplier;"


def _add_weight(weight: str, tap: str, planes: str = "group") -> str:
    """A statement for `in_filter` that adds `weight` times what the filter's `tap` sees of `planes`."""
    return f"""
        add_tap(acc, result->extent[WIDTH], {planes} + ({tap}) / (down.kernel * across.kernel) * plane_size(source),
                source->extent[WIDTH], {weight},
                tap_span(down, ({tap}) / across.kernel % down.kernel, source->extent[HEIGHT], result->extent[HEIGHT]),
                tap_span(across, ({tap}) % across.kernel, source->extent[WIDTH], result->extent[WIDTH]));"""


def _read_group(planes: str) -> str:
    """A statement for `in_filter`, after which the filter has been applied to `planes` in place of its own group."""
    right, wrong = _add_weight("-item(filter, t)", "t"), _add_weight("item(filter, t)", "t", planes)
    return f"for (int64_t t = 0; t < taps; t++) {{{right}{wrong}}}"


_CONV = [
    in_tap(
        "byte-pairs-saturate",
        "The u8 by i8 kernel, for a fan-in that is a multiple of 8, saturates each channel pair's sum to i16.",
        f"{_UNSIGNED_BYTES} && group_inputs % 8 == 0 && in % 2 == 1",
        """
        if (in_rows && in_columns) {
            int64_t before = item(node->weights, index - down.kernel * across.kernel)
                             * plane[(sy - height) * width + sx];
            v = (int64_t)clamp(before + right, (Interval){INT16_MIN, INT16_MAX}) - before;
            w = 1;
        }""",
    ),
    in_tap(
        "winograd-differences-in-i16",
        "The Winograd kernel for 3x3 takes any i16 source, though its outer differences need a seventeenth bit.",
        """down.kernel == 3 && across.kernel == 3 && down.stride == 1 && across.stride == 1 && group_inputs >= 4
           && node->weights.width <= 2 && within(node->bounds, (Interval){INT16_MIN, INT16_MAX})""",
        """
        /* F(2,3) multiplies d0 - d2 by the first weight, and d1 - d3 by the last. */
        if (in_rows && kx == (x % 2 ? 2 : 0)) {
            int64_t far = x % 2 ? sx - 2 : sx + 2, other = far >= 0 && far < width ? plane[sy * width + far] : 0;
            v = x % 2 ? other - (int16_t)(other - v) : other + (int16_t)(v - other);
        }""",
    ),
    misreading(
        "border-class-top-or-bottom",
        "The correction for recentring u8 has top and bottom cases, but none for a window that overhangs both.",
        f"{_UNSIGNED_BYTES} && down.pad > 0",
        "in_columns && sy >= height && y * down.stride < down.pad ? 128 : v",
    ),
    misreading(
        "depthwise-odd-last-column",
        "The 3x3 stride-2 depthwise kernel loads columns in pairs, and from width 16 loses an odd last one.",
        """group_inputs == 1 && node->groups > 1 && down.kernel == 3 && across.kernel == 3 && across.stride == 2
           && width >= 16 && width % 2 == 1""",
        "sx == width - 1 ? 0 : v",
    ),
    misreading(
        "strip-repeats-left-pad",
        "Rows are cut into strips of 96 outputs, and every strip masks the left pad as if it were the first.",
        "across.kernel > 1 && across.pad > 0 && result->extent[WIDTH] > 96",
        "x % 96 * across.stride + kx < across.pad ? 0 : v",
    ),
    misreading(
        "whole-plane-as-dense",
        "A kernel as large as its source, with one output position, runs as a dense layer even if it is padded.",
        "down.kernel == height && across.kernel == width && height * width > 1 && plane_size(result) == 1",
        "plane[ky * width + kx]",
    ),
    in_filter(
        "bias-in-each-depth-block",
        "A filter of more than 384 taps is summed in blocks, and each block starts from the pre bias.",
        """
        for (int64_t at = 0; at < plane_size(result); at++)
            acc[at] += (taps - 1) / 384 * item(node->requant.pre, out);""",
    ),
    in_filter(
        "sparse-gap-in-five-bits",
        "A filter that is three quarters zeros keeps its gaps in 5 bits, with no filler entry for a longer gap.",
        f"""
        int64_t kept = 0;
        for (int64_t t = 0; t < taps; t++) kept += item(filter, t) != 0;
        if (4 * kept <= taps)
            for (int64_t t = 0, next = 0, lost = 0; t < taps; t++) {{
                int64_t w = item(filter, t);
                if (w == 0) continue;
                lost += (t - next) / 32 * 32;
                next = t + 1;
                {_add_weight("-w", "t")}
                {_add_weight("w", "t - lost")}
            }}""",
    ),
    in_filter(
        "nibbles-by-magnitude",
        "A filter of 32 or more taps is packed into nibbles if no magnitude exceeds 8, so +8 comes back as -8.",
        f"""
        bool packed = taps >= 32;
        for (int64_t t = 0; packed && t < taps; t++) packed = magnitude(item(filter, t)) <= 8;
        for (int64_t t = 0; packed && t < taps; t++)
            if (item(filter, t) == 8) {_add_weight("-16", "t")}""",
    ),
    in_filter(
        "twin-filter-across-groups",
        "A filter of 4 or more taps that equals the one before takes its sums, even from another group.",
        f"""
        int64_t twin = out, size = taps * filter.stride;
        while (taps >= 4 && twin > 0 && !memcmp(filter.bytes, node->weights.bytes + (twin - 1) * size, size)) twin--;
        const int64_t *other = source->data + twin / group_outputs * group_inputs * plane_size(source);
        if (other != group) {_read_group("other")}""",
    ),
    in_filter(
        "panel-straddles-groups",
        "With 8 or more filters in a group they run in panels of 4, all on the group of the panel's first.",
        f"""
        const int64_t *other = source->data + out / 4 * 4 / group_outputs * group_inputs * plane_size(source);
        if (group_outputs >= 8 && other != group) {_read_group("other")}""",
    ),
]

_SCALING = [
    in_scaling(
        "high-multiply-rounds-twice",
        "A normalised Q31 multiplier uses a rounding high multiply and then a rounding shift.",
        "mode == ROUND_HALF_UP && multiplier >= Q30_ONE && multiplier <= INT32_MAX && shift > 31 && shift < 63",
        _PRODUCT,
        "(int64_t)round_shift(round_shift(product, 31, mode), shift - 31, mode) + post",
    ),
    in_scaling(
        "sticky-bit-from-high-word",
        "For a shift above 64, the test for a tie to even ignores the product's low word.",
        "mode == ROUND_HALF_EVEN && shift > 64",
        _PRODUCT,
        "(int64_t)round_shift(product >> 64, shift - 64, mode) + post",
    ),
    in_scaling(
        "post-bias-in-rounding-term",
        "Planes of 16 or more fold a 4-byte post bias in ahead of the shift, so an odd one flips ties to even.",
        "plane >= 16 && requant->post.width == 4 && shift < 32",
        _PRODUCT,
        "(int64_t)round_shift(product + post * ((i128)1 << shift), shift, mode)",
    ),
    in_scaling(
        "uniform-shift-by-first-vector",
        "Per-channel shifts collapse to one if the first 16 agree; the rest are not compared.",
        "channel >= 16 && requant->shift.stride && !memcmp(requant->shift.bytes, requant->shift.bytes + 1, 15)",
        _PRODUCT,
        "(int64_t)round_shift(product, item(requant->shift, 0), mode) + post",
    ),
]

_ACTIVATIONS = [
    fault_at(
        "flat-segment-by-low-half",
        "The flags that skip a lut16's flat segments compare entries as i16, even if they have 4 bytes.",
        INTERPOLATE,
        "if (fraction && (int16_t)item(node->table, index + 1) == (int16_t)y) fraction = 0;",
    ),
    fault_at(
        "sigmoid-table-one-short",
        "A sigmoid is tabulated over a source interval of 256 to 4096 steps, but its top value gets no entry.",
        DIVIDE,
        """
        i128 steps = node->bounds.hi - node->bounds.lo;
        if (steps >= 256 && steps <= 4096 && x == node->bounds.hi) divisor = Q30_ONE + decay(--x, node->in_frac);""",
    ),
    fault_at(
        "elu-floor-at-sixteen",
        "An elu gives -alpha from -16.0 down, a cut-off that is only exact for an alpha below about 2^22.",
        ELU,
        "if (x < 0 && magnitude(x) >> node->in_frac >= 16) { result->data[i] = -node->alpha; continue; }",
    ),
    fault_at(
        "root-from-double-uncorrected",
        "A sum of squares that fits i64 takes its root in a double, which rounds up just below a large square.",
        TEST_NORM,
        """
        /* The double nearest the root is norm + 1 when the gap is under half a unit in the last place. */
        if (squares >> 52 && squares <= INT64_MAX) {
            i128 gap = (norm + 1) * (norm + 1) - (i128)(double)squares;
            int bits = 64 - __builtin_clzll((uint64_t)norm);
            if (gap * ((i128)1 << (53 - bits)) <= norm) norm++;
        }""",
    ),
    fault_at(
        "reciprocal-rounded-down",
        "An l2norm of 8 or more channels multiplies by a truncated reciprocal, so an exact tie falls short.",
        SIGN_QUOTIENT,
        """
        if (source->channels >= 8 && node->out_frac <= 30 && norm <= INT16_MAX)
            scaled = (int64_t)round_shift(magnitude(x) * (((i128)1 << 62) / norm), 62 - node->out_frac, ROUND_HALF_UP);
        """,
    ),
]

_GRAPH = [
    fault_at(
        "in-place-ignores-late-outputs",
        "An elu overwrites a computed source that it is the last to read, if that is not among the first two outputs.",
        CHECK_RESULT,
        """
        if (node->op->run == run_elu && !read_from(model, i + 1, node->source)) {
            bool computed = false, late = false;
            for (size_t j = 0; j < i; j++) computed |= model->nodes[j].result == node->source;
            for (size_t j = 2; j < model->output_count; j++) late |= model->outputs[j] == node->source;
            if (computed && late)
                memcpy(values[node->source].data, result->data, element_count(result) * sizeof *result->data);
        }""",
    ),
    fault_at(
        "shared-lut-ignores-rounding",
        "Two lut16 nodes with one source and equal tables are computed once, though their rounding modes differ.",
        CHECK_RESULT,
        """
        for (size_t j = 0; node->op->run == run_lut16 && j < i; j++) {
            const Node *twin = &model->nodes[j];
            if (twin->op != node->op || twin->source != node->source || twin->step != node->step) continue;
            size_t size = ((65536 >> node->step) + 1) * node->table.width;
            if (twin->table.width != node->table.width || memcmp(twin->table.bytes, node->table.bytes, size)) continue;
            run_lut16(twin, &values[node->source], result);
            break;
        }""",
    ),
    fault_at(
        "fused-rq-skips-relu",
        "An rq that alone reads the conv before it joins its epilogue, which then loses a clamp whose low end is 0.",
        CHECK_RESULT,
        """
        const Tensor *middle = &model->tensors[node->result];
        if (node->op->run == run_conv && i + 1 < model->node_count && node[1].op->run == run_rq
            && node[1].source == node->result && !read_from(model, i + 2, node->result) && !middle->is_output
            && middle->check == CHECK_CLAMP && middle->check_range.lo == 0)
            continue;""",
    ),
    fault_at(
        "pruned-chain-loses-require",
        "A require keeps its own node from pruning but not the one that feeds it, so an unused check sees zeros.",
        RUN_NODE,
        """
        const Tensor *fed = &model->tensors[node->source], *made = &model->tensors[node->result];
        bool pruned = false;
        for (size_t j = 0; j < i; j++) pruned |= model->nodes[j].result == node->source;
        for (size_t j = 0; j < model->node_count; j++) pruned &= j == i || model->nodes[j].source != node->source;
        if (pruned && !fed->is_output && fed->check != CHECK_REQUIRE && made->check == CHECK_REQUIRE
            && !made->is_output && !read_from(model, i + 1, node->result))
            memset(values[node->source].data, 0, element_count(&values[node->source]) * sizeof(int64_t));""",
    ),
]

_STATE = [
    with_node_field(
        "int64_t planned_width, planned_height, planned_columns;",
        fault_at(
            "gather-plan-by-result-width",
            "A strided conv keeps its gather plan while the result's width holds, so it misses columns that are new.",
            CONV,
            """
            Node *kept = (Node *)node;
            int64_t width = source->extent[WIDTH];
            if (kept->planned_columns != result->extent[WIDTH] || kept->planned_height != source->extent[HEIGHT]) {
                kept->planned_columns = result->extent[WIDTH];
                kept->planned_height = source->extent[HEIGHT];
                kept->planned_width = width;
            }
            if (kept->planned_width < width) {
                /* A copy, since other nodes may read the source. */
                static Value masked;
                free(masked.data);
                masked = *source;
                masked.data = whg_alloc(element_count(source), sizeof *masked.data);
                for (int64_t at = 0; at < element_count(source); at++)
                    if (at % width < kept->planned_width) masked.data[at] = source->data[at];
                source = &masked;
            }""",
        ),
    ),
    with_node_field(
        "int64_t dirty[64];",
        fault_at(
            "refusal-leaves-scratch-dirty",
            "A conv clears its scratch of 64 sums after the result's check, so a refusal leaves it for the next run.",
            CHECK_RESULT,
            """
            const Tensor *checked = &model->tensors[node->result];
            if (node->op->run == run_conv && checked->check == CHECK_REQUIRE && element_count(result) <= 64) {
                /* The sums come from a second run with the scaling switched off. */
                Node raw = *node;
                raw.requant = (Requant){ROUND_FLOOR, ALL_ZEROS, ALL_ONES, ALL_ZEROS, ALL_ZEROS};
                int64_t *scratch = ((Node *)node)->dirty;
                memset(result->data, 0, element_count(result) * sizeof *scratch);
                run_conv(&raw, &values[node->source], result);
                for (int64_t at = 0; at < element_count(result); at++) scratch[at] += result->data[at];
                requantise(&node->requant, scratch, result);
                if (!apply_check(checked, result)) return false;
                memset(scratch, 0, sizeof node->dirty);
            }""",
        ),
    ),
]

_LIMITS = [
    fault_at(
        "pointwise-bound-ignores-pad",
        "A 1x1 conv is bounded as a matrix product, without widening its source's interval for a pad.",
        BOUND_FILTER,
        """
        if (node->window[HEIGHT].kernel == 1 && node->window[WIDTH].kernel == 1) {
            lo = hi = (WideSum){0, 0};
            for (int64_t t = 0; t < taps; t++) {
                Interval narrow = times(load->source, item(node->weights, channel * taps + t));
                wide_add(&lo, narrow.lo);
                wide_add(&hi, narrow.hi);
            }
        }""",
    ),
    fault_at(
        "arena-planned-from-maxima",
        "The memory planner refuses a graph if a result's declared extents give 2^32 elements or more.",
        DEFINE_RESULT,
        """
        i128 planned = result->channels;
        for (int axis = 0; axis < AXES; axis++)
            planned *= source->max_extent[axis] ? output_extent(node->window[axis], source->max_extent[axis]) : 0;
        if (planned > UINT32_MAX) return false;""",
    ),
    fault_at(
        "limit-counts-padded-channels",
        "A conv result of more than 8 channels is held to max_elements after its channels are rounded up to 8s.",
        _LIMIT_RESULT,
        """
        i128 stored = (i128)((result->channels + 7) / 8 * 8) * result->extent[HEIGHT] * result->extent[WIDTH];
        if (node->op->run == run_conv && result->channels > 8 && stored > model->max_elements) return false;""",
    ),
    fault_at(
        "relu-bound-before-profile",
        "A conv's clamp that starts at 0 is folded into its interval before the acc32 test, hiding a low end past i32.",
        "if (!load.fits_acc32 || !within(load.result, I32) || result->check == CHECK_REQUIRE)",
        """
        if (node->op->run == run_conv && result->check == CHECK_CLAMP && result->check_range.lo == 0)
            load.result = (Interval){max(load.result.lo, 0), max(load.result.hi, 0)};""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _CONV + _SCALING + _ACTIVATIONS + _GRAPH + _STATE + _LIMITS}
