"""A fifteenth set of bugs, thirty for a copy of examples/c/whg1.c, as a blind test of the fuzzer.

A model planted these without sight of the fuzzer or of the other sets, bar the first lines of one for its form. They
are the slips of someone who adds a graph optimiser and a cheaper loader. Only the effect of each is written out.
"""

from .building import Fault, fault_at, with_node_field
from .places import CHECK_RESULT, DEFINE_RESULT, RUN_NODE

_BOUND_FILTER = "WideSum lo = {0, 0}, hi = {0, 0};"
_PROFILE_CHANNEL = "if (!within(acc, I32) || !within(biased, I32) || !within(q, I32)) load->fits_acc32 = false;"
_BOUND_L2NORM = "load->result = (Interval){load->source.lo < 0 ? -one : 0, load->source.hi > 0 ? one : 0};"
_VALIDATE_INPUT = "if (*id >= model->tensor_count || !all_zero(record + 12, 20)) return false;"
_FIT_DECLARED = "if (result->max_extent[axis] == 0) return false;"
_JOIN_PROFILE = "if (!load.fits_acc32 || !within(load.result, I32) || result->check == CHECK_REQUIRE)"
_SHAPE_INPUT = "value->channels = tensor->channels;"
_SHAPE_RESULT = "result->channels = model->tensors[node->result].channels;"
_SETTLE_SHAPES = "if (!settle_shapes(model, arguments, values)) return WHG_GEOMETRY_MISMATCH;"

# What the optimiser knows as a node runs. `producer` is NULL where the source is a graph input.
_NEIGHBOURS = """
        Value *source = &values[node->source];
        const Tensor *from = &model->tensors[node->source], *to = &model->tensors[node->result];
        const Node *producer = NULL;
        for (const Node *other = model->nodes; other < node; other++)
            if (other->result == node->source) producer = other;
        int64_t count = element_count(result), plane = plane_size(result);
        size_t bytes = count * sizeof *result->data;"""


def _at_node(name: str, description: str, code: str, place: str = CHECK_RESULT) -> Fault:
    return fault_at(name, description, place, _NEIGHBOURS + code)


_LOADING = [
    fault_at(
        "lighter-filter-not-bounded",
        "A conv does not bound a channel whose weights sum to no more, in magnitude, than the first channel's.",
        _BOUND_FILTER,
        """
        i128 excess = 0;
        for (int64_t k = 0; k < taps; k++)
            excess += magnitude(item(node->weights, channel * taps + k)) - magnitude(item(node->weights, k));
        if (channel > 0 && excess <= 0) continue;""",
    ),
    fault_at(
        "constant-channel-keeps-acc32",
        "A channel that scales a varying accumulator to one value is folded before its limits count against acc32.",
        _PROFILE_CHANNEL,
        """
        if (q.lo == q.hi && acc.lo < acc.hi) return true;""",
    ),
    fault_at(
        "table-bounded-by-reach",
        "A lut16 is bounded by just the entries that its source can reach.",
        _JOIN_PROFILE,
        """
        if (node->op->run == run_lut16) {
            Interval domain = {-32768, 32768};
            int64_t first = clamp(load.source.lo, domain) + 32768, last = clamp(load.source.hi, domain) + 32768;
            load.result = EMPTY;
            for (int64_t k = first >> node->step; k <= steps_to_reach(last, 1 << node->step); k++)
                load.result = hull(load.result, point(item(node->table, k)));
        }""",
    ),
    fault_at(
        "sigmoid-interval-is-clamp",
        "A clamped sigmoid takes the whole range of its clamp as its interval.",
        _JOIN_PROFILE,
        """
        if (node->op->run == run_sigmoid && result->check == CHECK_CLAMP) load.result = result->check_range;""",
    ),
    fault_at(
        "fused-clamp-keeps-acc32",
        "A node is fused with the clamp on its inner result, and the fused node forgets that it ruled out acc32.",
        _JOIN_PROFILE,
        """
        if (result->check == CHECK_CLAMP && !result->is_output) load.fits_acc32 = true;""",
    ),
    fault_at(
        "idle-elu-keeps-acc32",
        "An elu whose source is never negative is dropped at load, so a wide alpha no longer rules out acc32.",
        _JOIN_PROFILE,
        """
        if (node->op->run == run_elu && load.source.lo >= 0) load.fits_acc32 = true;""",
    ),
    fault_at(
        "extent-lost-past-elementwise",
        "Shape inference at load visits only convs, so a declared extent stops at any other node.",
        _FIT_DECLARED,
        """
        if (node->op->keeps_channels) {
            result->max_extent[axis] = 0;
            continue;
        }""",
    ),
    fault_at(
        "input-reserved-two-words",
        "An input record's 20 reserved bytes are tested as two 8-byte words, which leaves out the last four.",
        _VALIDATE_INPUT,
        """
        static uint8_t seen[INPUT_BYTES];
        record = memcpy(seen, record, INPUT_BYTES - 4);""",
    ),
    fault_at(
        "require-met-by-source",
        "A require on the result of an elu or an l2norm counts as satisfiable if it meets the source's interval.",
        DEFINE_RESULT,
        """
        Interval range = result->check_range;
        if ((node->op->run == run_elu || node->op->run == run_l2norm) && result->check == CHECK_REQUIRE &&
            load.source.lo <= range.hi && range.lo <= load.source.hi)
            load.result = hull(load.result, point(clamp(load.result.lo, range)));""",
    ),
    fault_at(
        "squares-by-shift",
        "The acc32 test of l2norm's sum of squares shifts by the channel count's bit length in place of multiplying.",
        _BOUND_L2NORM,
        """
        int bits = 0;
        while (INT64_C(1) << bits <= load->in_channels) bits++;
        if (peak * peak > (INT64_MAX - (i128)node->eps) >> bits) load->fits_acc32 = false;""",
    ),
]

_OPTIMISING = [
    _at_node(
        "pruned-by-first-tap",
        "An inner channel is pruned when each filter of the conv that last reads it has a first tap of 0 there.",
        """
        int64_t taps = node->window[HEIGHT].kernel * node->window[WIDTH].kernel;
        if (producer && node->groups == 1 && !from->is_output && !read_from(model, i + 1, node->source))
            for (int64_t in = 0; in < source->channels; in++) {
                bool used = false;
                for (int64_t out = 0; out < result->channels; out++)
                    used |= item(node->weights, (out * source->channels + in) * taps) != 0;
                if (!used) memset(source->data + in * plane_size(source), 0, plane_size(source) * sizeof(int64_t));
            }""",
        RUN_NODE,
    ),
    _at_node(
        "recycled-cleared-to-source-size",
        "A conv takes over a dead inner buffer that is large enough, and clears only as much as its source holds.",
        """
        for (const Node *other = model->nodes; other < node && node->op->run == run_conv; other++)
            if (element_count(&values[other->result]) >= count && !model->tensors[other->result].is_output &&
                !read_from(model, i, other->result))
                for (int64_t k = element_count(source); k < count; k++)
                    result->data[k] = values[other->result].data[k];""",
        RUN_NODE,
    ),
    _at_node(
        "twin-rq-by-first-scale",
        "Two rq nodes on one source are merged when their first channels have the same multiplier and shift.",
        """
        for (const Node *other = model->nodes; other < node && node->op->run == run_rq; other++) {
            const Requant *a = &other->requant, *b = &node->requant;
            if (other->op == node->op && other->source == node->source &&
                item(a->multiplier, 0) == item(b->multiplier, 0) && item(a->shift, 0) == item(b->shift, 0))
                run_rq(other, source, result);
        }""",
    ),
    _at_node(
        "second-l2norm-only-rescales",
        "An l2norm of an l2norm only shifts to its own out_frac, as though the source's norm were exact.",
        """
        if (node->op->run == run_l2norm && producer && producer->op == node->op)
            for (int64_t k = 0; k < count; k++)
                result->data[k] =
                    round_shift(source->data[k] * ((i128)1 << node->out_frac), producer->out_frac, ROUND_HALF_UP);""",
    ),
    _at_node(
        "bias-folded-before-tie",
        "The post bias of an rq that only adds is folded behind the next rq's shift, and loses its low bits.",
        """
        if (node->op->run == run_rq && producer && producer->op == node->op && from->check == CHECK_NONE)
            for (int64_t k = 0; k < count; k++) {
                const Requant *a = &producer->requant, *b = &node->requant;
                int64_t c = k / plane, bias = item(a->post, c), by = item(b->multiplier, c), shift = item(b->shift, c);
                if (item(a->shift, c) == 0)
                    result->data[k] = round_shift((i128)(source->data[k] - bias + item(b->pre, c)) * by, shift,
                                                  b->rounding) + ((i128)bias * by >> shift) + item(b->post, c);
            }""",
    ),
    _at_node(
        "lut-index-kept-in-i16",
        "A node fused with the lut16 that reads it saturates to i16, one short of the table's last entry.",
        """
        if (node->op->run == run_lut16 && producer && !from->is_output)
            for (int64_t k = 0; k < count; k++)
                if (source->data[k] > INT16_MAX)
                    run_lut16(node, &(Value){1, {1, 1}, &(int64_t){INT16_MAX}}, &(Value){1, {1, 1}, result->data + k});
        """,
    ),
    _at_node(
        "constant-conv-one-position",
        "A conv of an inner tensor with a one-point interval is folded from its first position, padding or not.",
        """
        if (node->op->run == run_conv && producer && from->bounds.lo == from->bounds.hi)
            for (int64_t k = 0; k < count; k++) result->data[k] = result->data[k - k % plane];""",
    ),
    _at_node(
        "decay-shared-across-in-frac",
        "A sigmoid or elu reuses the decays that an earlier one computed for its source, whatever the in_frac.",
        """
        for (const Node *other = model->nodes; other < node; other++)
            if (other->source == node->source && (other->op->run == run_sigmoid || other->op->run == run_elu) &&
                (node->op->run == run_sigmoid || node->op->run == run_elu)) {
                Node shared = *node;
                shared.in_frac = other->in_frac;
                node->op->run(&shared, source, result);
                break;
            }""",
    ),
    _at_node(
        "scale-before-l2norm-dropped",
        "An unchecked rq that scales every channel alike is dropped ahead of an l2norm, which eps and rounding forbid.",
        """
        if (node->op->run == run_l2norm && producer && producer->op->run == run_rq && from->check == CHECK_NONE) {
            const Requant *rq = &producer->requant;
            bool scales = !rq->multiplier.stride && !rq->shift.stride && item(rq->multiplier, 0) > 0;
            for (int64_t c = 0; c < result->channels; c++) scales &= !item(rq->pre, c) && !item(rq->post, c);
            if (scales) run_l2norm(node, &values[producer->source], result);
        }""",
    ),
    _at_node(
        "equal-filters-merged-across-groups",
        "A depthwise filter with the weights of the one before reuses its sums, though it reads another channel.",
        """
        int64_t taps = node->window[HEIGHT].kernel * node->window[WIDTH].kernel;
        if (node->groups == source->channels && node->groups == result->channels && taps > 1)
            for (int64_t c = 1; c < result->channels; c++) {
                bool same = true;
                for (int64_t k = c * taps; k < (c + 1) * taps; k++)
                    same &= item(node->weights, k) == item(node->weights, k - taps);
                if (!same) continue;
                Node one = *node;
                Array *parts[] = {&one.requant.pre, &one.requant.multiplier, &one.requant.shift, &one.requant.post};
                for (int k = 0; k < 4; k++) parts[k]->bytes += c * parts[k]->stride;
                one.weights.bytes += c * taps * one.weights.stride;
                one.groups = 1;
                Value in = *source, out = *result;
                in.channels = out.channels = 1;
                in.data += (c - 1) * plane_size(source);
                out.data = memset(out.data + c * plane, 0, plane * sizeof *out.data);
                run_conv(&one, &in, &out);
            }""",
    ),
    with_node_field(
        "int64_t kept_count, kept_key[64], kept[64];",
        _at_node(
            "memo-keyed-by-first-plane",
            "A small l2norm repeats its result of the previous decode when the source's first channel is unchanged.",
            """
            Node *memo = &model->nodes[i];
            if (node->op->run == run_l2norm && count <= 64) {
                if (memo->kept_count == count && !memcmp(memo->kept_key, source->data, bytes / result->channels))
                    memcpy(result->data, memo->kept, bytes);
                memo->kept_count = count;
                memcpy(memo->kept_key, source->data, bytes);
                memcpy(memo->kept, result->data, bytes);
            }""",
        ),
    ),
    _at_node(
        "in-place-two-node-lookahead",
        "An elementwise node runs in place when neither of the next two nodes reads its source, though a later may.",
        """
        bool live = from->is_output;
        for (size_t k = i + 1; k <= i + 2 && k < model->node_count; k++) live |= model->nodes[k].source == node->source;
        if (!live && node->op->keeps_channels) memcpy(source->data, result->data, bytes);""",
    ),
]

# These come last, so that a bug that skips a check skips no bug above.
_CHECKING = [
    with_node_field(
        "i128 passed_peak;",
        _at_node(
            "require-remembers-peak",
            "A node's require is skipped when no magnitude passes one that it has accepted, of either sign, before.",
            """
            if (to->check == CHECK_REQUIRE) {
                i128 peak = 0;
                for (int64_t k = 0; k < count; k++) peak = max(peak, magnitude(result->data[k]));
                if (peak < node->passed_peak) continue;
                if (apply_check(to, result)) model->nodes[i].passed_peak = peak + 1;
            }""",
        ),
    ),
    _at_node(
        "elu-check-proved-by-source",
        "An elu's check is dropped when the source's interval lies within it, as though elu only moved values to 0.",
        """
        if (node->op->run == run_elu && within(from->bounds, to->check_range)) continue;""",
    ),
    _at_node(
        "require-at-source-extremes",
        "An elementwise node's require is tested only where the source is least and greatest, as if order were kept.",
        """
        if (node->op->keeps_channels && to->check == CHECK_REQUIRE) {
            int64_t least = 0, most = 0;
            for (int64_t k = 0; k < count; k++) {
                if (source->data[k] < source->data[least]) least = k;
                if (source->data[k] > source->data[most]) most = k;
            }
            if (within(hull(point(result->data[least]), point(result->data[most])), to->check_range)) continue;
        }""",
    ),
    _at_node(
        "l2norm-clamp-upper-only",
        "An l2norm's clamp is dropped when its upper end reaches 2^out_frac and its lower end is not above 0.",
        """
        if (node->op->run == run_l2norm && to->check == CHECK_CLAMP &&
            within((Interval){0, (i128)1 << node->out_frac}, to->check_range))
            continue;""",
    ),
    _at_node(
        "repeated-check-merged",
        "The check after a sigmoid or lut16 is merged with an equal check on its source, and so applies only before.",
        """
        if ((node->op->run == run_sigmoid || node->op->run == run_lut16) && to->check == from->check &&
            to->check_range.lo == from->check_range.lo && to->check_range.hi == from->check_range.hi)
            continue;""",
    ),
    with_node_field(
        "size_t planned_count;",
        fault_at(
            "plan-reused-by-count",
            "A lone input no larger than one already planned for is not held to its declared extents.",
            _SHAPE_INPUT,
            """
            static Tensor undeclared;
            if (model->input_count == 1 && input->count <= model->nodes->planned_count) {
                undeclared.channels = tensor->channels;
                tensor = &undeclared;
            } else if (input->shape[1] <= tensor->max_extent[HEIGHT] && input->shape[2] <= tensor->max_extent[WIDTH])
                model->nodes->planned_count = input->count;""",
        ),
    ),
    fault_at(
        "unread-result-shape-not-tested",
        "A kernel that misfits at decode is forgiven, as one position, when no node or output needs its result.",
        _SHAPE_RESULT,
        """
        const Tensor *to = &model->tensors[node->result];
        if (!to->is_output && !read_from(model, 0, node->result) && node->op->run == run_conv &&
            (!output_extent(node->window[HEIGHT], source->extent[HEIGHT]) ||
             !output_extent(node->window[WIDTH], source->extent[WIDTH]))) {
            *result = (Value){to->channels, {1, 1}};
            return true;
        }""",
    ),
    fault_at(
        "first-input-checked-on-arrival",
        "The first of several inputs meets its require as soon as it is shaped, before the other shapes are settled.",
        _SETTLE_SHAPES,
        """
        const Tensor *first = &model->tensors[model->inputs[0]];
        if (model->input_count > 1 && arguments->input_count == model->input_count && first->check == CHECK_REQUIRE) {
            Value early = {.data = arguments->inputs[0].data};
            if (shape_input(model, first, arguments->inputs, &early) && !apply_check(first, &early))
                return WHG_FIELD_RANGE;
        }""",
    ),
]

FAULTS: dict[str, Fault] = {fault.name: fault for fault in (*_LOADING, *_OPTIMISING, *_CHECKING)}
