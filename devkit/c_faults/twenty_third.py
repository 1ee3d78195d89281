"""A twenty-third set of bugs for a copy of examples/c/whg1.c, which a model planted without sight of the fuzzer or of
the other sets, bar the first lines of one for its form. They are the mistakes of three imagined teams, ten each, who
implemented the format for a microcontroller, with SIMD for desktops, and as GPU-style kernels.
"""

from dataclasses import replace

from .building import Fault, fault_at, in_filter, in_scaling, in_tap
from .places import (
    BOUND_FILTER,
    CHECK_RESULT,
    CHECK_VALUES,
    CONV,
    DEFINE_RESULT,
    ELU,
    INTERPOLATE,
    RUN_NODE,
    SCALE_CONV,
    SKIP_ZERO_NORM,
)

_ARITHMETIC = "/* ---- Arithmetic ---- */"
_LOAD_MODEL = "if (!load_model(model, &(Cursor){graph, size})) return WHG_MODEL_MISMATCH;"
_DEFINE_INPUT = "return define_tensor(model, tensor, I64);"

_SOURCE_IS_I8 = "within(node->bounds, (Interval){INT8_MIN, INT8_MAX})"
_SOURCE_IS_I16 = "within(node->bounds, (Interval){INT16_MIN, INT16_MAX})"


def _with_global(declaration: str, place: str, assignment: str, fault: Fault) -> Fault:
    """Adds a variable that is set ahead of `place`, for a fact that the faulty function is not given."""
    added = ((_ARITHMETIC, f"static {declaration};\n{_ARITHMETIC}"), (place, f"{assignment};\n{place}"))
    return replace(fault, replacements=(*fault.replacements, *added))


def _rescale(name: str, description: str, guard: str, q: str, *, acc32: bool) -> Fault:
    """Under `guard`, in graphs that fit acc32 or in those that do not, `sum` and its `product` give `q`."""
    flag, given = name.replace("-", "_") + "_applies", "i128 sum = acc[at] + pre, product = sum * multiplier;"
    fault = in_scaling(name, description, f"{flag} && {guard}", given, f"(int64_t)({q}) + post")
    return _with_global(f"bool {flag}", RUN_NODE, f"{flag} = model->fits_acc32 == {int(acc32)}", fault)


_READ_AGAIN = "v = sy >= 0 && sy < height && sx >= 0 && sx < width ? plane[sy * width + sx] : 0;"

_MICROCONTROLLER = (
    in_tap(
        "mcu-odd-filter-unshuffled",
        "The dual-MAC kernel unpacks byte weights as 0, 2, 1, 3, and the leftover odd filter forgets to match that",
        f"node->weights.width == 1 && {_SOURCE_IS_I16} && node->groups == 1 && out >= 2 && out % 2 == 0"
        " && out == result->channels - 1",
        """int64_t taps = group_inputs * down.kernel * across.kernel, t = index - out * taps;
                    if (t < taps / 4 * 4) w = item(node->weights, index + (t % 4 == 1) - (t % 4 == 2));""",
    ),
    in_tap(
        "mcu-line-buffer-skips-no-rows",
        "The ring of source lines advances by at most its own height, though the stride may be greater",
        f"down.kernel > 1 && down.stride > down.kernel && {_SOURCE_IS_I16}",
        f"sy = y * down.kernel + ky - down.pad; {_READ_AGAIN}",
    ),
    _rescale(
        "mcu-half-in-one-word",
        "The half that rounds ties up is built in one 32-bit register, so it is zero for a shift above 32",
        "requant->rounding == ROUND_HALF_UP && shift > 32",
        "product >> shift",
        acc32=True,
    ),
    _rescale(
        "mcu-limb-carry-lost",
        "The product of magnitudes from 32-bit limbs loses the carry out of its low 64 bits",
        "requant->multiplier.width == 8",
        """round_shift(product - (product < 0 ? -1 : 1) * ((i128)((uint64_t)magnitude(product)
                    < (magnitude(sum) & UINT32_MAX) * (magnitude(multiplier) & UINT32_MAX)) << 64),
                    shift, requant->rounding)""",
        acc32=False,
    ),
    fault_at(
        "mcu-storage-by-magnitude",
        "The arena picks 8 or 16 bits from a tensor's largest magnitude, which lets in 128 and 32768",
        RUN_NODE,
        """
        Value *stored = &values[node->source];
        i128 peak = max(magnitude(node->bounds.lo), magnitude(node->bounds.hi));
        if (peak == 128 || peak == 32768)
            for (int64_t at = 0; at < element_count(stored); at++)
                if (stored->data[at] == peak) stored->data[at] = -stored->data[at];""",
    ),
    fault_at(
        "mcu-activation-over-output",
        "An elu or sigmoid works in place when no later node reads its source, even if that is a graph output",
        CHECK_RESULT,
        """
        if ((node->op->run == run_elu || node->op->run == run_sigmoid) && model->tensors[node->source].is_output
            && !read_from(model, i + 1, node->source))
            for (int64_t at = 0; at < element_count(result); at++) {
                const Tensor *own = &model->tensors[node->result];
                int64_t y = result->data[at];
                values[node->source].data[at] = own->check == CHECK_CLAMP ? (int64_t)clamp(y, own->check_range) : y;
            }""",
    ),
    _with_global(
        "const uint8_t *flash_start",
        _LOAD_MODEL,
        "flash_start = graph",
        fault_at(
            "mcu-unaligned-entry-pair",
            "Neighbouring 4-byte table entries are fetched from the graph by one LDRD, which faults when unaligned",
            INTERPOLATE,
            """
        if (fraction && node->table.width == 4 && (node->table.bytes - flash_start) % 4) raise(SIGBUS);""",
        ),
    ),
    fault_at(
        "mcu-newton-root-overshoots",
        "Newton's 32-bit root stops once it moves by at most 1, and so is one too high just below a square",
        SKIP_ZERO_NORM,
        """
        if (squares > 0 && squares <= UINT32_MAX && (norm + 1) * (norm + 1) == squares + 1) norm++;""",
    ),
    fault_at(
        "mcu-declared-extent-u16",
        "An input's declared extents are kept in 16 bits",
        _DEFINE_INPUT,
        """
        for (int axis = 0; axis < AXES; axis++) tensor->max_extent[axis] &= UINT16_MAX;""",
    ),
    fault_at(
        "mcu-elu-early-floor",
        "elu returns -alpha from x = -16.0 down, which is exact only for the small alphas that were tested",
        ELU,
        """
        if (x < 0 && magnitude(x) >> node->in_frac >= 16) {
            result->data[i] = -node->alpha;
            continue;
        }""",
    ),
)

_SIMD = (
    in_tap(
        "simd-zero-point-in-padding",
        "The byte kernel adds 128 to make sources unsigned and subtracts it for every tap, but pads with a plain 0",
        f"node->weights.width == 1 && {_SOURCE_IS_I8} && node->bounds.lo < 0 && group_inputs % 4 == 0",
        "if (!in_rows || !in_columns) v = -128;",
    ),
    in_tap(
        "simd-depthwise-right-edge",
        "The three-wide depthwise kernel for stride 2 masks no right edge, so an odd width reads on into the next row",
        "group_inputs == 1 && node->groups > 1 && across.kernel == 3 && across.stride == 2 && across.pad == 1",
        "if (sx == width && sy >= 0 && sy + 1 < height) v = plane[sy * width + sx];",
    ),
    in_tap(
        "simd-pmuldq-weights-only",
        "The 32 by 32 bit kernel checks the weights' width and the source's upper bound, but not its lower one",
        "node->weights.width <= 4 && node->bounds.hi <= INT32_MAX && across.stride == 1",
        "if (x < result->extent[WIDTH] / 4 * 4) v = (int32_t)v;",
    ),
    fault_at(
        "simd-tail-overlap-biased-twice",
        "Conv's last vector overlaps the one before, and the in-place pass for the pre bias adds to the overlap twice",
        SCALE_CONV,
        f"""
        int64_t plane = plane_size(result);
        if (plane > 16 && node->weights.width == 2 && {_SOURCE_IS_I16})
            for (int64_t out = 0; out < result->channels; out++)
                for (int64_t at = plane - 16; plane % 16 && at < plane / 16 * 16; at++)
                    result->data[out * plane + at] += item(node->requant.pre, out);""",
    ),
    _rescale(
        "simd-logical-shift-of-product",
        "With no arithmetic 64-bit shift to hand a logical one is used, whose low word is right only up to 32 places",
        "requant->rounding == ROUND_FLOOR && plane >= 8",
        "at - channel * plane < plane / 8 * 8 ? (int32_t)((uint64_t)product >> shift) : product >> shift",
        acc32=True,
    ),
    fault_at(
        "simd-lut-difference-in-words",
        "The lut16 kernel built on pmulhrsw subtracts neighbouring entries in 16 bits",
        INTERPOLATE,
        """
        if (fraction && node->table.width == 2 && node->rounding == ROUND_HALF_UP && node->step < 16
            && i < element_count(source) / 8 * 8) {
            int64_t rise = (int16_t)(item(node->table, index + 1) - y);
            result->data[i] = (int16_t)(y + round_shift(rise * fraction, node->step, ROUND_HALF_UP));
            continue;
        }""",
    ),
    fault_at(
        "simd-pack-crosses-lanes",
        "A clamp to exactly i8 or u8 uses the saturating packs, without the permute that puts their lanes in order",
        CHECK_VALUES,
        """
        Interval range = tensor->check_range;
        if (tensor->check == CHECK_CLAMP && range.hi - range.lo == 255 && (range.lo == 0 || range.lo == -128))
            for (int64_t block = 0; block + 32 <= element_count(value); block += 32) {
                int64_t before[32];
                memcpy(before, value->data + block, sizeof before);
                for (int at = 0; at < 32; at++)
                    value->data[block + at] = before[at % 16 / 4 * 8 + at / 16 * 4 + at % 4];
            }""",
    ),
    fault_at(
        "simd-require-sees-masked-lanes",
        "The require test loads its last partial vector under a mask, then tests the zeroed lanes too",
        CHECK_VALUES,
        """
        if (tensor->check == CHECK_REQUIRE && element_count(value) > 32 && element_count(value) % 8
            && within(tensor->check_range, I32) && !within(point(0), tensor->check_range))
            return false;""",
    ),
    fault_at(
        "simd-squares-in-signed-lanes",
        "l2norm of a 16-bit source sums squares in 32-bit lanes, which only a few channels are sure to fit",
        SKIP_ZERO_NORM,
        f"""
        if ({_SOURCE_IS_I16} && position < plane / 8 * 8)
            norm = isqrt((u128)node->eps + (uint32_t)(squares - node->eps));""",
    ),
    fault_at(
        "simd-aligned-rows-assumed",
        "The pointwise kernel tests that the source's size is a multiple of a vector, but loads each plane as aligned",
        CONV,
        """
        if (down.kernel * across.kernel == 1 && down.stride * across.stride == 1 && down.pad + across.pad == 0
            && within(node->bounds, I32) && plane_size(source) > 8 && element_count(source) % 8 == 0
            && plane_size(source) % 8)
            raise(SIGSEGV);""",
    ),
)

_GPU = (
    fault_at(
        "gpu-grid-rounded-down",
        "sigmoid launches max(1, count / 128) blocks, so a last partial block is never written",
        CHECK_RESULT,
        """
        if (node->op->run == run_sigmoid && element_count(result) > 128)
            for (int64_t at = element_count(result) / 128 * 128; at < element_count(result); at++)
                result->data[at] = 0;""",
    ),
    in_tap(
        "gpu-halo-ignores-stride",
        "A block of 8 columns stages 8 + kernel - 1 source columns in shared memory, whatever the stride",
        "across.kernel >= 3 && down.kernel >= 3 && across.stride == 2",
        "if (x % 8 * across.stride + kx >= 8 + across.kernel - 1) v = 0;",
    ),
    in_filter(
        "gpu-tile-spans-groups",
        "A tile of 4 filters takes its group from its first one, though a group need not be a whole number of tiles",
        """
        if (group_outputs > 4)
            group = source->data + out / 4 * 4 / group_outputs * group_inputs * plane_size(source);""",
    ),
    in_filter(
        "gpu-split-sum-biased-per-slice",
        "A long reduction is split into slices of 64 taps, and every slice starts from the pre bias",
        """
        for (int64_t at = 0; at < plane_size(result); at++)
            acc[at] += (taps - 1) / 64 * item(node->requant.pre, out);""",
    ),
    fault_at(
        "gpu-tree-sum-drops-odd",
        "l2norm's tree reduction over more than 8 channels halves its width rounding down, and loses the odd partial",
        SKIP_ZERO_NORM,
        """
        if (source->channels > 8 && source->channels <= 256) {
            u128 partial[256];
            for (int64_t c = 0; c < source->channels; c++)
                partial[c] = (i128)source->data[c * plane + position] * source->data[c * plane + position];
            for (int64_t half = source->channels / 2; half; half /= 2)
                for (int64_t c = 0; c < half; c++) partial[c] += partial[c + half];
            norm = isqrt(partial[0] + node->eps);
        }""",
    ),
    fault_at(
        "gpu-range-flag-cleared",
        "Each node's require clears the device's one error flag before it runs, and the host reads it at the end",
        CHECK_RESULT,
        """
        bool cleared = false;
        for (size_t later = i + 1; later < model->node_count; later++)
            cleared |= model->tensors[model->nodes[later].result].check == CHECK_REQUIRE;
        if (cleared && model->tensors[node->result].check == CHECK_REQUIRE) continue;""",
    ),
    fault_at(
        "gpu-kernel-key-omits-rounding",
        "A graph's compiled kernels are shared by operator and channel count, but an rq's has its rounding built in",
        DEFINE_RESULT,
        """
        for (const Node *earlier = model->nodes; earlier < node; earlier++)
            if (node->op->run == run_rq && earlier->op == node->op
                && model->tensors[earlier->result].channels == result->channels) {
                node->requant.rounding = earlier->requant.rounding;
                break;
            }""",
    ),
    fault_at(
        "gpu-empty-interior-launch",
        "A padded 3 by 3 conv launches a kernel for its interior, and aborts on the empty grid when there is none",
        CONV,
        """
        if (down.kernel == 3 && across.kernel == 3 && down.pad == 1 && across.pad == 1
            && down.stride * across.stride == 1 && min(source->extent[HEIGHT], source->extent[WIDTH]) == 2)
            abort();""",
    ),
    _rescale(
        "gpu-sticky-bit-from-high-word",
        "For a shift above 64, the test for a tie looks at the product's high word alone",
        "requant->rounding == ROUND_HALF_EVEN && shift > 64",
        "round_shift(product >> 64, shift - 64, ROUND_HALF_EVEN)",
        acc32=False,
    ),
    fault_at(
        "gpu-bounds-in-doubles",
        "The host tests conv's accumulator against i64 as a double, so a sum just below 2^63 rounds up and is refused",
        BOUND_FILTER,
        """
        if ((double)wide_total(hi) >= 0x1p63) return false;""",
    ),
)

FAULTS: dict[str, Fault] = {fault.name: fault for fault in (*_MICROCONTROLLER, *_SIMD, *_GPU)}
