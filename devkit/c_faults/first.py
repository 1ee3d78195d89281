"""Twenty bugs for a copy of examples/c/whg1.c, to measure how failures are grouped when several bugs are on at once.

A model planted these without sight of the generator. Each is a fast path with a slip in it. Only the effect is written
out, so none of them is really faster.
"""

from .building import Fault, fault_at
from .places import CONV, ELU, FILTER, INTERPOLATE, NEXT_NODE, ROOT, RUN_NODE, SCALE_CHANNEL, SIGMOID, TAP

_FAULTS = [
    fault_at(
        "depthwise-right-edge",
        "A padded 3x3 depthwise conv of stride 2 takes its last tap for padding, which holds only for odd widths.",
        TAP,
        """
        if (node->groups > 1 && group_inputs == 1 && down.kernel == 3 && across.kernel == 3 && across.stride == 2 &&
            across.pad == 1 && kx == 2)
            columns.end = result->extent[WIDTH] - 1;""",
    ),
    fault_at(
        "pointwise-overlap",
        "A pointwise conv of over 16 inputs moves its last block of 8 back to fit, and counts the overlap twice.",
        TAP,
        """
        if (down.kernel * across.kernel == 1 && node->groups == 1 && group_inputs > 16 && in >= group_inputs - 8 &&
            group_inputs % 8 != 0 && in < group_inputs / 8 * 8)
            add_tap(acc, result->extent[WIDTH], group + in * plane_size(source),
                    source->extent[WIDTH], (uint64_t)item(node->weights, index), rows, columns);""",
    ),
    fault_at(
        "panel-weights-restart",
        "A spatial conv takes its inputs in panels of 64, and gives every panel the first panel's weights.",
        TAP,
        """
        if (down.kernel > 1 && across.kernel > 1) index -= in / 64 * 64 * down.kernel * across.kernel;""",
    ),
    fault_at(
        "dense-ignores-padding",
        "A conv with a kernel as large as its source and one output position runs as a dense layer, even if padded.",
        CONV,
        """
        if (plane_size(result) == 1 && plane_size(source) > 1 && down.kernel == source->extent[HEIGHT] &&
            across.kernel == source->extent[WIDTH])
            down.pad = across.pad = 0;""",
    ),
    fault_at(
        "nibble-weights",
        "A filter of 16 or more weights of magnitude at most 8 is packed into nibbles, where 8 becomes -8.",
        FILTER,
        """
        int64_t taps = group_inputs * down.kernel * across.kernel;
        bool packs = taps >= 16;
        for (int64_t t = 0; packs && t < taps; t++) packs = magnitude(item(node->weights, out * taps + t)) <= 8;
        for (int64_t t = 0; packs && t < taps; t++) {
            if (item(node->weights, out * taps + t) != 8) continue;
            int64_t y = t / across.kernel % down.kernel, x = t % across.kernel, c = t / across.kernel / down.kernel;
            add_tap(acc, result->extent[WIDTH], group + c * plane_size(source), source->extent[WIDTH], (uint64_t)-16,
                    tap_span(down, y, source->extent[HEIGHT], result->extent[HEIGHT]),
                    tap_span(across, x, source->extent[WIDTH], result->extent[WIDTH]));
        }""",
    ),
    fault_at(
        "unsigned-padding",
        "A kernel for inputs in fours moves u8 values into i8 but still pads with 0, which then stands for 128.",
        TAP,
        """
        if (node->bounds.lo >= 0 && node->bounds.hi > INT8_MAX && node->bounds.hi <= UINT8_MAX &&
            node->weights.width == 1 && group_inputs % 4 == 0)
            for (int64_t at = 0; at < plane_size(result); at++) {
                int64_t y = at / result->extent[WIDTH], x = at % result->extent[WIDTH];
                if (y < rows.first || y >= rows.end || x < columns.first || x >= columns.end)
                    acc[at] += (uint64_t)(128 * item(node->weights, index));
            }""",
    ),
    fault_at(
        "depth-multiplier-order",
        "A depthwise conv of 4 or more groups with two outputs to each interleaves the groups' sources.",
        FILTER,
        """
        if (group_inputs == 1 && group_outputs == 2 && node->groups >= 4)
            group = source->data + out % node->groups * plane_size(source);""",
    ),
    fault_at(
        "pruned-filter",
        "A filter with a window of 4 or more taps is skipped as pruned if just its first input's weights are zero.",
        FILTER,
        """
        int64_t area = down.kernel * across.kernel;
        bool pruned = area >= 4;
        for (int64_t t = 0; pruned && t < area; t++) pruned = item(node->weights, out * group_inputs * area + t) == 0;
        if (pruned) continue;""",
    ),
    fault_at(
        "tile-halo",
        "A conv of stride 1 works in tiles of 32 columns, and gives each later tile padding as its left border.",
        TAP,
        """
        if (across.stride == 1 && across.kernel > 1 && columns.offset < 0)
            for (int64_t x = 32; x < columns.end; x++)
                if (x >= columns.first && x % 32 + columns.offset < 0)
                    add_tap(acc, result->extent[WIDTH], group + in * plane_size(source),
                            source->extent[WIDTH], -(uint64_t)item(node->weights, index), rows,
                            (Span){x, x + 1, 1, columns.offset});""",
    ),
    fault_at(
        "patch-row-pitch",
        "An unpadded conv whose square patches abut takes the source's width to be a whole number of patches.",
        TAP,
        """
        if (down.kernel > 1 && across.kernel == down.kernel && down.stride == down.kernel &&
            across.stride == across.kernel && down.pad == 0 && across.pad == 0) {
            add_tap(acc, result->extent[WIDTH], group + in * plane_size(source),
                    result->extent[WIDTH] * across.kernel, (uint64_t)item(node->weights, index), rows, columns);
            continue;
        }""",
    ),
    fault_at(
        "power-of-two-sign",
        "A tensor's one multiplier is folded into the shift if its magnitude is a power of two, and loses its sign.",
        SCALE_CHANNEL,
        """
        i128 size = magnitude(multiplier);
        if (requant->multiplier.stride == 0 && size > 1 && (size & (size - 1)) == 0 && shift < 63 &&
            size <= (i128)1 << shift)
            multiplier = (int64_t)size;""",
    ),
    fault_at(
        "post-bias-before-rounding",
        "A 32-bit post bias is added ahead of a shift below 32, so an odd one turns ties to even the wrong way.",
        SCALE_CHANNEL,
        """
        if (requant->post.width == 4 && requant->rounding == ROUND_HALF_EVEN && shift < 32) {
            for (int64_t at = channel * plane; at < (channel + 1) * plane; at++) {
                i128 product = (i128)(acc[at] + pre) * multiplier + post * ((i128)1 << shift);
                result->data[at] = (int64_t)round_shift(product, shift, requant->rounding);
            }
            continue;
        }""",
    ),
    fault_at(
        "lut-slope-wraps",
        "A lut16 with 16-bit entries keeps slopes in 16 bits too, on rows of 8 or more values.",
        INTERPOLATE,
        """
        if (fraction != 0 && node->table.width == 2 && source->extent[WIDTH] >= 8) {
            int16_t slope = (int16_t)(item(node->table, index + 1) - y);
            result->data[i] = y + (int64_t)round_shift(slope * fraction, node->step, node->rounding);
            continue;
        }""",
    ),
    fault_at(
        "sigmoid-table-top",
        "A sigmoid with more elements than possible values tabulates them, and leaves the highest value's entry 0.",
        SIGMOID,
        """
        i128 span = node->bounds.hi - node->bounds.lo;
        if (span > 0 && span <= UINT8_MAX && element_count(source) > span + 1 && x == node->bounds.hi) {
            result->data[i] = 0;
            continue;
        }""",
    ),
    fault_at(
        "elu-early-floor",
        "An elu with a 16-bit alpha returns -alpha from -8.0 down, a cutoff that suits only an 8-bit alpha.",
        ELU,
        """
        if (node->alpha <= UINT16_MAX && x <= -((i128)8 << node->in_frac)) {
            result->data[i] = -node->alpha;
            continue;
        }""",
    ),
    fault_at(
        "l2norm-eps-per-lane",
        "An l2norm of one position and 8 or more channels sums in four lanes, and starts each lane at eps.",
        ROOT,
        """
        if (plane == 1 && source->channels >= 8) squares += 3 * (i128)node->eps;""",
    ),
    fault_at(
        "in-place-over-output",
        "An elu or sigmoid that is an inner tensor's last reader overwrites it, although that tensor is an output.",
        NEXT_NODE,
        """
        if ((node->op->run == run_elu || node->op->run == run_sigmoid) && i > 0 && node[-1].result == node->source &&
            !read_from(model, i + 1, node->source))
            memcpy(values[node->source].data, result->data, (size_t)element_count(result) * sizeof *result->data);""",
    ),
    fault_at(
        "dirty-buffer",
        "A padded conv takes over the previous node's dead source if their sizes match, and does not clear it.",
        RUN_NODE,
        """
        if (i > 0 && node->op->run == run_conv && (node->window[HEIGHT].pad > 0 || node->window[WIDTH].pad > 0)) {
            uint32_t dead = node[-1].source;
            if (!model->tensors[dead].is_output && !read_from(model, i, dead) &&
                element_count(&values[dead]) == element_count(result))
                memcpy(result->data, values[dead].data, (size_t)element_count(result) * sizeof *result->data);
        }""",
    ),
    fault_at(
        "no-interior-rows",
        "A conv of 16 or more outputs to a group divides by its count of rows clear of padding, which may be 0.",
        CONV,
        """
        if (group_outputs >= 16 && down.kernel > source->extent[HEIGHT] && source->extent[HEIGHT] > 1)
            raise(SIGFPE);""",
    ),
    fault_at(
        "shift-spread-assert",
        "An rq of 4 or more channels shares one base shift, and asserts that no shift is 32 or more from the first.",
        RUN_NODE,
        """
        if (node->op->run == run_rq && result->channels >= 4)
            for (int64_t lane = 1; lane < result->channels; lane++) {
                i128 spread = magnitude(item(node->requant.shift, lane) - item(node->requant.shift, 0));
                assert(spread < 32);
            }""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _FAULTS}
