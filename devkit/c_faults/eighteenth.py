"""An eighteenth set of bugs, thirty in all, for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Most
are a fast path with a slip in it. Only the effect is written out, so none of them is really faster.
"""

from .building import Fault, fault_at
from .places import (
    CARRY_EXTENT,
    CHECK_RESULT,
    CHECK_VALUES,
    CONV,
    DIVIDE,
    ELU,
    FILTER,
    INTERPOLATE,
    LOOK_UP,
    MIRROR,
    ROOT,
    RUN_NODE,
    SCALE_CHANNEL,
    SCALE_CONV,
    SIGN_QUOTIENT,
    TEST_NORM,
)

_BOUND_PRODUCT = "Interval product = times(biased, multiplier);"
_JUDGE_PROFILE = "if (!load.fits_acc32 || !within(load.result, I32) ||"


def _in_filter(name: str, description: str, guard: str, change: str) -> Fault:
    """Under `guard`, `change` may alter the weight `w` or the value `v` of tap (in, ky, kx) for output (y, x).

    `v` lies at (sy, sx) in `plane`, or is padding if `inside` is false. Only the error is added to the sum.
    """
    code = f"""
        int64_t height = source->extent[HEIGHT], breadth = source->extent[WIDTH], columns = result->extent[WIDTH];
        int64_t area = down.kernel * across.kernel, taps = group_inputs * area;
        Array filter = node->weights;
        filter.bytes += out * taps * filter.stride;
        if ({guard})
            for (int64_t t = 0; t < taps; t++)
                for (int64_t at = 0; at < plane_size(result); at++) {{
                    int64_t in = t / area, ky = t % area / across.kernel, kx = t % across.kernel;
                    int64_t y = at / columns, x = at % columns;
                    int64_t sy = y * down.stride + ky - down.pad, sx = x * across.stride + kx - across.pad;
                    bool inside = sy >= 0 && sy < height && sx >= 0 && sx < breadth;
                    const int64_t *plane = group + in * plane_size(source);
                    int64_t w = item(filter, t), v = inside ? plane[sy * breadth + sx] : 0;
                    acc[at] -= w * v;
                    {change}
                    acc[at] += w * v;
                }}"""
    return fault_at(name, description, FILTER, code)


def _rescale(name: str, description: str, guard: str, value: str) -> Fault:
    """Under `guard`, a channel's accumulators `a` are requantised to `value`."""
    code = f"""
        int mode = requant->rounding;
        if ({guard}) {{
            for (int64_t at = channel * plane; at < channel * plane + plane; at++) {{
                int64_t a = acc[at];
                result->data[at] = (int64_t)({value});
            }}
            continue;
        }}"""
    return fault_at(name, description, SCALE_CHANNEL, code)


_CONV = (
    _in_filter(
        "winograd-halves-weights",
        "The 3x3 kernel for 8-bit weights runs Winograd F(2,3) along rows, and halves the transformed weights early.",
        """down.kernel == 3 && across.kernel == 3 && down.stride == 1 && across.stride == 1 && filter.width == 1
           && group_inputs >= 2""",
        """
        int64_t odd = (item(filter, t - kx) + item(filter, t - kx + 1) + item(filter, t - kx + 2)) & 1;
        if (x < (columns & ~1) && kx == 2 - x % 2) w -= odd;""",
    ),
    _in_filter(
        "channel-block-overwrites",
        "The pointwise kernel takes 64 input channels at a time, and its leftover block stores where it should add.",
        "area == 1 && group_inputs > 64 && group_inputs % 64",
        "if (in < group_inputs / 64 * 64) w = 0;",
    ),
    _in_filter(
        "depth-multiplier-interleaved",
        "The depthwise kernel with a multiplier of 2 takes an output's source channel by remainder, not quotient.",
        "group_inputs == 1 && group_outputs == 2 && area > 1",
        "if (inside) v = source->data[out % node->groups * plane_size(source) + sy * breadth + sx];",
    ),
    _in_filter(
        "even-columns-rounded-down",
        "The stride-2 kernel splits rows into even and odd columns, and copies width / 2 of each.",
        "across.stride == 2 && across.kernel >= 3 && breadth >= 8 && breadth % 2",
        "if (sx == breadth - 1) v = 0;",
    ),
    _in_filter(
        "unsigned-padding-not-offset",
        "An unsigned 8-bit source is moved down by 128 for a signed dot product, but its padding is not.",
        "node->bounds.lo >= 0 && node->bounds.hi > 127 && node->bounds.hi <= 255 && filter.width == 1 && taps >= 8",
        "if (!inside) v = 128;",
    ),
    _in_filter(
        "patch-pitch-from-output",
        "Where windows tile the source, its row pitch is worked out from the output width and omits spare columns.",
        """down.kernel == down.stride && across.kernel == across.stride && across.kernel > 1
           && !down.pad && !across.pad""",
        "v = plane[sy * columns * across.kernel + sx];",
    ),
    _in_filter(
        "split-weight-loses-carry",
        "A 32-bit weight is split in two for a 16-bit source, and the high half ignores the sign of the low half.",
        "filter.width == 4 && within(node->bounds, (Interval){INT16_MIN, INT16_MAX}) && taps >= 4",
        "w = (w >> 16) * 65536 + (int16_t)w;",
    ),
    fault_at(
        "padding-rows-skip-bias",
        "Output rows above the source see only padding, so they are zeroed without being requantised.",
        SCALE_CONV,
        """
        if (down.pad >= down.kernel) {
            requantise(&node->requant, (const int64_t *)result->data, result);
            int64_t blank = (int64_t)min((down.pad - down.kernel) / down.stride + 1, result->extent[HEIGHT]);
            for (int64_t c = 0; c < result->channels; c++)
                memset(result->data + c * plane_size(result), 0, blank * result->extent[WIDTH] * sizeof(int64_t));
            return;
        }""",
    ),
    fault_at(
        "row-ring-too-small",
        "A ring of 8 row pointers is used for any kernel up to 8 high, though it also holds the next stride's rows.",
        CONV,
        """
        if (down.kernel <= 8 && down.stride <= down.kernel && down.kernel + down.stride > 8
            && result->extent[HEIGHT] > 1) raise(SIGSEGV);""",
    ),
)

_REQUANT = (
    _rescale(
        "power-of-two-drops-sign",
        "A multiplier whose magnitude is a power of two above 1 is folded into the shift, and loses its sign.",
        "multiplier < -1 && !(-multiplier & (-multiplier - 1)) && __builtin_ctzll(multiplier) <= shift",
        "round_shift((i128)(a + pre) * -(i128)multiplier, shift, mode) + post",
    ),
    _rescale(
        "post-bias-moves-tie",
        "A small post bias is scaled up and added ahead of the shift, so an odd one turns ties to even the wrong way.",
        "mode == ROUND_HALF_EVEN && post % 2 && shift < 32 && within(point(post), I32)",
        "round_shift((i128)(a + pre) * multiplier + post * ((i128)1 << shift), shift, mode)",
    ),
    _rescale(
        "lanes-share-shift",
        "On a 1x1 plane, four channels are requantised at once, all with the first one's shift.",
        "plane == 1 && channel < (result->channels & ~3) && shift != item(requant->shift, channel & ~3)",
        "round_shift((i128)(a + pre) * multiplier, item(requant->shift, channel & ~3), mode) + post",
    ),
    _rescale(
        "scaled-bias-wraps",
        "The pre bias is multiplied once for the channel, and that product is kept in 64 bits.",
        "plane >= 4 && !within(point((i128)pre * multiplier), I64)",
        "round_shift((i128)a * multiplier + pre * multiplier, shift, mode) + post",
    ),
)

_ELEMENTWISE = (
    fault_at(
        "slope-in-sixteen-bits",
        "The slopes of a 257-entry or 513-entry table of 16-bit entries are stored in 16 bits too.",
        INTERPOLATE,
        """
        if (fraction && node->table.width == 2 && (node->step == 7 || node->step == 8)) {
            int64_t slope = (int16_t)(item(node->table, index + 1) - y);
            result->data[i] = y + (int64_t)round_shift(slope * fraction, node->step, node->rounding);
            continue;
        }""",
    ),
    fault_at(
        "lut-narrows-before-clamp",
        "The four-wide lut16 loop narrows its source to 32 bits before it clamps.",
        LOOK_UP,
        """
        if (i < (element_count(source) & ~3))
            position = (int64_t)clamp((int32_t)source->data[i], (Interval){-32768, 32768}) + 32768;""",
    ),
    fault_at(
        "falling-segment-mirrored",
        "With 32-bit entries, a falling segment is interpolated by its magnitude, so ties that should go up go down.",
        INTERPOLATE,
        """
        if (fraction && node->table.width == 4 && node->rounding == ROUND_HALF_UP && item(node->table, index + 1) < y) {
            int64_t fall = y - item(node->table, index + 1);
            result->data[i] = y - (int64_t)round_shift(fall * fraction, node->step, ROUND_HALF_UP);
            continue;
        }""",
    ),
    fault_at(
        "sigmoid-saturates-early",
        "Sigmoid saturates from 8.0 for outputs of up to 16 fraction bits, which is only right for up to 10.",
        DIVIDE,
        """
        if (node->out_frac <= 16 && magnitude(x) >> node->in_frac >= 8) divisor = Q30_ONE;""",
    ),
    fault_at(
        "sigmoid-table-wraps",
        "A sigmoid of an 8-bit source is tabulated in 16-bit entries for up to 16 fraction bits, so 1.0 wraps to 0.",
        MIRROR,
        """
        if (node->bounds.hi - node->bounds.lo < 256 && node->out_frac == 16 && x >= 0)
            upper_half = (uint16_t)upper_half;""",
    ),
    fault_at(
        "elu-shift-truncates",
        "An alpha that is a power of two becomes a shift, which leaves out the rounding term.",
        ELU,
        """
        if (x < 0 && node->alpha > 1 && !(node->alpha & (node->alpha - 1))) {
            result->data[i] = -(node->alpha * (Q30_ONE - decay(x, node->in_frac)) >> 30);
            continue;
        }""",
    ),
    fault_at(
        "elu-mask-misses-lane",
        "Elu copies a block of 8 with no negative value, but its sign mask leaves out the last lane.",
        ELU,
        """
        if (i % 8 == 7) {
            int64_t signs = 0;
            for (int64_t lane = i - 7; lane < i; lane++) signs |= source->data[lane];
            if (signs >= 0) {
                result->data[i] = x;
                continue;
            }
        }""",
    ),
    fault_at(
        "eps-in-every-lane",
        "From 8 channels, l2norm keeps four partial sums of squares, and starts each of them at eps.",
        ROOT,
        """
        if (source->channels >= 8 && node->eps <= INT32_MAX && squares <= INT64_MAX) squares += 3 * node->eps;""",
    ),
    fault_at(
        "reciprocal-too-short",
        "For a 16-bit source, l2norm multiplies by a 32-bit reciprocal of the norm and never corrects the quotient.",
        SIGN_QUOTIENT,
        """
        if (within(node->bounds, (Interval){INT16_MIN, INT16_MAX}) && node->out_frac <= 15 && source->channels >= 4)
            scaled = (int64_t)(((magnitude(x) << node->out_frac) + norm / 2) * (((i128)1 << 32) / norm) >> 32);""",
    ),
    fault_at(
        "tail-divides-by-zero",
        "L2norm takes 4 positions at a time, and the loop for the leftover ones has no test for a zero norm.",
        TEST_NORM,
        """
        if (norm == 0 && plane > 1 && position >= (plane & ~3)) raise(SIGFPE);""",
    ),
)

_GRAPH = (
    fault_at(
        "in-place-over-output",
        "An elu or sigmoid that is the last reader of a node's result runs in place, even if that is a graph output.",
        CHECK_RESULT,
        """
        bool inner = false;
        for (size_t j = 0; j < i; j++) inner |= model->nodes[j].result == node->source;
        if (inner && (node->op->run == run_elu || node->op->run == run_sigmoid)
            && !read_from(model, i + 1, node->source)) {
            Value *shared = &values[node->source];
            memcpy(shared->data, result->data, (size_t)element_count(result) * sizeof *result->data);
            apply_check(&model->tensors[node->result], shared);
        }""",
    ),
    fault_at(
        "fused-rq-skips-clamp",
        "An rq is fused into the conv that only it reads, and the clamp between the two is lost.",
        CHECK_RESULT,
        """
        const Tensor *between = &model->tensors[node->result];
        if (node->op->run == run_conv && between->check == CHECK_CLAMP && !between->is_output
            && i + 1 < model->node_count && node[1].op->run == run_rq && node[1].source == node->result
            && !read_from(model, i + 2, node->result)) continue;""",
    ),
    fault_at(
        "merged-nodes-ignore-scale",
        "Two sigmoids or two elus of one source are merged if their output scales match, whatever their in_frac.",
        RUN_NODE,
        """
        if (node->op->run == run_sigmoid || node->op->run == run_elu)
            for (const Node *twin = model->nodes; twin < node; twin++)
                if (twin->op == node->op && twin->source == node->source && twin->out_frac == node->out_frac
                    && twin->alpha == node->alpha) {
                    Node *merged = memcpy(__builtin_alloca(sizeof *node), node, sizeof *node);
                    merged->in_frac = twin->in_frac;
                    node = merged;
                    break;
                }""",
    ),
    fault_at(
        "require-scan-else-if",
        "A require on 16 values or more scans for both extremes with an else-if, so a new minimum is never a maximum.",
        CHECK_VALUES,
        """
        if (tensor->check == CHECK_REQUIRE && element_count(value) >= 16) {
            Interval seen = EMPTY;
            for (int64_t at = 0; at < element_count(value); at++)
                if (value->data[at] < seen.lo) seen.lo = value->data[at];
                else if (value->data[at] > seen.hi) seen.hi = value->data[at];
            return within(seen, tensor->check_range);
        }""",
    ),
)

_LOADER = (
    fault_at(
        "bounds-round-down",
        "To save work, a channel with no multiplier to apply is bounded with a plain shift, whatever its rounding.",
        _BOUND_PRODUCT,
        """
        if (multiplier == 1 && shift > 0) {
            Requant *plain = memcpy(__builtin_alloca(sizeof *requant), requant, sizeof *requant);
            plain->rounding = ROUND_FLOOR;
            requant = plain;
        }""",
    ),
    fault_at(
        "declared-extent-truncates",
        "The declared extents are carried with C division, so a shortfall smaller than the stride still gives 1.",
        CARRY_EXTENT,
        """
        Window window = node->window[axis];
        i128 shortfall = window.kernel - 2 * window.pad - source->max_extent[axis];
        if (shortfall > 0 && shortfall < window.stride) {
            result->max_extent[axis] = 1;
            continue;
        }""",
    ),
    fault_at(
        "clamp-excuses-acc32",
        "A clamp is merged into its node's saturating store, so the range ahead of the clamp is not held to acc32.",
        _JUDGE_PROFILE,
        """
        if (result->check == CHECK_CLAMP && within(result->check_range, I32))
            load.result = (Interval){clamp(load.result.lo, I32), clamp(load.result.hi, I32)};""",
    ),
)

FAULTS = {fault.name: fault for fault in (*_CONV, *_REQUANT, *_ELEMENTWISE, *_GRAPH, *_LOADER)}
