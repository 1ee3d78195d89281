"""A fourteenth set, of thirty bugs, for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. Each
is a regression from refactoring, tidying or speeding up the runtime. Only the effect is written out.
"""

from .building import Fault, fault_at
from .places import CHECK_RESULT, DEFINE_RESULT, FILTER, INTERPOLATE, MIRROR, SCALE_CHANNEL, SCALE_CONV, TAP, TEST_NORM

_SPAN_COLUMNS = "Span columns = tap_span(across, kx, source->extent[WIDTH], result->extent[WIDTH]);"
_BOUND_TAP = "wide_add(&lo, term.lo);"
_BOUND_PRODUCT = "if (!within(q, I64)) return false;"
_BREAK_TIE = "if (rounding == ROUND_HALF_EVEN && twice_remainder == divisor)"
_COUNT_HALVINGS = "i128 halvings = exponent >> 30;"
_LIMIT_EXTENT = "if (extent == 0 || (tensor->max_extent[axis] != 0"
_ENFORCE_REQUIRE = "if (tensor->check == CHECK_REQUIRE && clamped != value->data[i]) return false;"

_CONV = [
    fault_at(
        "idle-column-ends-row",
        "A conv leaves a kernel row once a column meets only padding after one that did not, though later ones may.",
        _SPAN_COLUMNS,
        """
        Span before = tap_span(across, kx - 1, source->extent[WIDTH], result->extent[WIDTH]);
        Span now = tap_span(across, kx, source->extent[WIDTH], result->extent[WIDTH]);
        if (kx > 0 && before.first < before.end && now.first >= now.end) break;""",
    ),
    fault_at(
        "equal-heights-mean-unit-stride",
        "A conv whose result is as high as its source, 3 rows or more, takes the vertical stride to be 1.",
        TAP,
        """
        if (source->extent[HEIGHT] == result->extent[HEIGHT] && source->extent[HEIGHT] >= 3)
            rows = tap_span((Window){down.kernel, 1, down.pad}, ky, source->extent[HEIGHT], result->extent[HEIGHT]);""",
    ),
    fault_at(
        "blank-plane-by-sum",
        "A conv skips blank input planes of 16 or more values, and finds them by adding the values, not ORing them.",
        TAP,
        """
        int64_t plane = plane_size(source), sum = 0;
        for (int64_t i = 0; i < plane; i++) sum += group[in * plane + i];
        if (plane >= 16 && sum == 0) continue;""",
    ),
    fault_at(
        "square-result-shares-spans",
        "A conv with a square window and result ends its columns where its rows end, though the source is wider.",
        TAP,
        """
        if (!memcmp(&down, &across, sizeof down) && result->extent[HEIGHT] == result->extent[WIDTH])
            columns.end = (int64_t)min(columns.end, tap_span(down, kx, source->extent[HEIGHT], columns.end).end);""",
    ),
    fault_at(
        "row-end-weights-mean-symmetric",
        "A conv folds a kernel row of 4 or 5 as symmetric after comparing only its two nonzero end weights.",
        TAP,
        """
        int64_t start = index - kx, last = across.kernel - 1, edge = item(node->weights, start);
        if ((last == 3 || last == 4) && kx == last - 1 && edge != 0 && edge == item(node->weights, start + last))
            index = start + 1;""",
    ),
    fault_at(
        "weight-shift-by-low-byte",
        "A conv turns a weight above 65535 into a shift if it is a power of two, and tests only its low byte.",
        TAP,
        """
        int64_t weight = item(node->weights, index), low = weight & 0xff;
        if (weight > 0xffff && low != 0 && !(low & (low - 1)))
            add_tap(acc, result->extent[WIDTH], group + in * plane_size(source), /* cancels the rest */
                    source->extent[WIDTH], (uint64_t)(low - weight), rows, columns);""",
    ),
    fault_at(
        "group-step-from-outputs",
        "A conv with more than 2 groups, and more inputs than outputs, steps after the second by a group's outputs.",
        FILTER,
        """
        int64_t which = out / group_outputs;
        if (which >= 2 && group_outputs > 1 && group_outputs < group_inputs)
            group -= (which - 1) * (group_inputs - group_outputs) * plane_size(source);""",
    ),
    fault_at(
        "kernel-row-pairs-skip-together",
        "A conv takes 4 or more kernel rows in pairs, and skips a pair whose first row meets only padding.",
        _SPAN_COLUMNS,
        """
        Span leader = tap_span(down, ky & ~1, source->extent[HEIGHT], result->extent[HEIGHT]);
        if (down.kernel >= 4 && leader.first >= leader.end) continue;""",
    ),
    fault_at(
        "float-sums-by-product",
        "A conv of 8-bit weights sums in a float when one product fits 24 bits, though the whole sum may not.",
        SCALE_CONV,
        """
        if (node->weights.width == 1 && within(node->bounds, (Interval){-(1 << 17), 1 << 17}))
            for (int64_t i = 0; i < element_count(result); i++)
                if (magnitude(result->data[i]) < INT64_C(1) << 62)
                    result->data[i] = (int64_t)(float)result->data[i];""",
    ),
    fault_at(
        "repeated-row-reuses-sums",
        "A padded conv copies the first row of sums to the second when all of its source rows, 3 or more, are alike.",
        SCALE_CONV,
        """
        int64_t width = source->extent[WIDTH], plane = plane_size(source), line = result->extent[WIDTH];
        bool alike = down.pad > 0 && source->extent[HEIGHT] >= 3 && result->extent[HEIGHT] >= 2 && width > 1;
        for (int64_t i = 0; alike && i < element_count(source); i++)
            alike = i % plane < width || source->data[i] == source->data[i - width];
        for (int64_t at = 0; alike && at < element_count(result); at += plane_size(result))
            memcpy(result->data + at + line, result->data + at, (size_t)line * sizeof *result->data);""",
    ),
]

_REQUANTISATION = [
    fault_at(
        "post-bias-divided-into-pre",
        "With no shift, a post bias larger than the multiplier is divided by it and added first, less the remainder.",
        SCALE_CHANNEL,
        """
        if (shift == 0 && magnitude(multiplier) > 1 && magnitude(post) > magnitude(multiplier))
            post -= post % multiplier;""",
    ),
    fault_at(
        "multiplier-zeros-cancel-shift",
        "A multiplier's trailing zeros are cancelled against a nonzero shift, and any beyond the shift are lost.",
        SCALE_CHANNEL,
        """
        if (multiplier != 0 && shift > 0 && __builtin_ctzll(multiplier) > shift) {
            multiplier >>= __builtin_ctzll(multiplier);
            shift = 0;
        }""",
    ),
    fault_at(
        "tie-test-top-word",
        "Rounding to even tests only the top 32 bits of the remainder for a tie, so a little over half counts as one.",
        _BREAK_TIE,
        """
        if (rounding == ROUND_HALF_EVEN && shift > 32 && (twice_remainder - divisor) >> (shift - 31) == 0)
            twice_remainder = divisor;""",
    ),
    fault_at(
        "shift-reloaded-with-multiplier",
        "Where both are per channel, a channel's shift is fetched only when its multiplier differs from the last.",
        SCALE_CHANNEL,
        """
        int64_t first = channel;
        while (requant->multiplier.stride && first > 0 && item(requant->multiplier, first - 1) == multiplier) first--;
        shift = item(requant->shift, first);""",
    ),
    fault_at(
        "multiplier-narrowed-by-high-word",
        "A multiplier whose high word is zero is narrowed to 32 bits, signed ones, so that bit 31 becomes its sign.",
        SCALE_CHANNEL,
        "if (multiplier >> 32 == 0) multiplier = (int32_t)multiplier;",
    ),
]

_OPERATORS = [
    fault_at(
        "lut-unit-step-is-flat",
        "A lut16 does not interpolate a segment whose ends differ by only 1.",
        INTERPOLATE,
        "if (fraction != 0 && magnitude(item(node->table, index + 1) - y) == 1) fraction = 0;",
    ),
    fault_at(
        "lut-offset-before-clamp",
        "A lut16 on an i32 source adds 32768 in 32 bits before it clamps, so the largest values get the first entry.",
        INTERPOLATE,
        """
        if (within(node->bounds, I32) && source->data[i] > INT32_MAX - 32768) {
            y = item(node->table, 0);
            fraction = 0;
        }""",
    ),
    fault_at(
        "decay-whole-units-cutoff",
        "Decay returns 0 early once the argument's whole part reaches 20, which is a little too soon.",
        _COUNT_HALVINGS,
        "if (magnitude(x) >> in_frac >= 20) exponent = (i128)31 << 30;",
    ),
    fault_at(
        "decay-trims-fraction",
        "Decay cuts its argument to 32 fraction bits before it multiplies, rather than after.",
        _COUNT_HALVINGS,
        """
        if (in_frac > 32 && exponent >> 30 <= 30) exponent = ((magnitude(x) >> (in_frac - 32)) * log2_e) >> 32;""",
    ),
    fault_at(
        "sigmoid-sign-from-low-word",
        "A sigmoid picks its half by the sign of an i32 copy of any source whose magnitudes fit 32 bits.",
        MIRROR,
        "if (within(node->bounds, (Interval){-(i128)UINT32_MAX, UINT32_MAX})) x = (int32_t)x;",
    ),
    fault_at(
        "l2norm-peak-is-norm",
        "An l2norm of several channels takes a lone nonzero value's magnitude as the norm, and forgets eps.",
        TEST_NORM,
        """
        int64_t live = 0, only = 0;
        for (int64_t i = position; i < count; i += plane)
            if (source->data[i] != 0) { live++; only = source->data[i]; }
        if (live == 1 && source->channels > 1) norm = magnitude(only);""",
    ),
]

_LOADING = [
    fault_at(
        "bound-hoists-unit-weights",
        "Conv's bounds skip the multiplication for a weight of magnitude 1, so -1 does not mirror the interval.",
        _BOUND_TAP,
        "if (weight == -1) term = source;",
    ),
    fault_at(
        "bound-low-end-floored",
        "The low end of a requantised interval is floored whatever the rounding mode.",
        _BOUND_PRODUCT,
        "q.lo = product.lo >> shift;",
    ),
    fault_at(
        "elu-bound-never-below-source",
        "An elu's interval goes no lower than its source's, as though alpha could not magnify a value.",
        DEFINE_RESULT,
        "if (node->op->run == run_elu) load.result.lo = max(load.result.lo, load.source.lo);",
    ),
    fault_at(
        "l2norm-bound-loose-signs",
        "An l2norm's interval tests its source's ends with <= and >=, so an end at 0 opens that side to 1.0.",
        DEFINE_RESULT,
        """
        if (node->op->run == run_l2norm && load.source.lo == 0) load.result.lo = -((i128)1 << node->out_frac);
        if (node->op->run == run_l2norm && load.source.hi == 0) load.result.hi = (i128)1 << node->out_frac;""",
    ),
    fault_at(
        "declared-extent-pads-one-side",
        "At load, a kernel has to fit the declared extent with the padding of one side only.",
        "if (result->max_extent[axis] == 0) return false;",
        "if (source->max_extent[axis] + node->window[axis].pad < node->window[axis].kernel) return false;",
    ),
]

_RUNNING = [
    fault_at(
        "require-min-else-max",
        "A require finds its extremes with if and else-if, so the first of 2 or more values never counts as highest.",
        _ENFORCE_REQUIRE,
        """
        if (tensor->check == CHECK_REQUIRE && i == 0 && element_count(value) > 1 && value->data[0] > clamped)
            clamped = value->data[0];""",
    ),
    fault_at(
        "declared-extents-as-area",
        "An input with both extents declared is held only to their product, the size of its buffer.",
        _LIMIT_EXTENT,
        """
        i128 area = (i128)input->shape[1] * input->shape[2];
        if (area > 0 && area <= tensor->max_extent[HEIGHT] * tensor->max_extent[WIDTH]) {
            value->extent[axis] = extent;
            continue;
        }""",
    ),
    fault_at(
        "clamp-one-compare-in-32",
        "A clamp to an i32 range of under 2^16 values passes a value whose distance from lo is in range as a u32.",
        _ENFORCE_REQUIRE,
        """
        Interval range = tensor->check_range;
        if (tensor->check == CHECK_CLAMP && within(range, I32) && range.hi - range.lo < 65536 &&
            (uint32_t)(value->data[i] - range.lo) <= range.hi - range.lo)
            clamped = value->data[i];""",
    ),
    fault_at(
        "rq-run-crosses-channels",
        "An rq on planes of 16 or more repeats its last result while its input repeats, even into the next channel.",
        CHECK_RESULT,
        """
        const int64_t *given = values[node->source].data;
        if (node->op->run == run_rq && plane_size(result) >= 16)
            for (int64_t at = 1; at < element_count(result); at++)
                if (given[at] == given[at - 1]) result->data[at] = result->data[at - 1];""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in _CONV + _REQUANTISATION + _OPERATORS + _LOADING + _RUNNING}
