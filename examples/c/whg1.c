/* A complete WHG1 implementation, as a whgfuzz target:  gcc -O2 whg1.c -o target
 *
 * It needs GCC or Clang, for __int128, an arithmetic >> and wrapping conversions to signed types.
 * Every failure at load has the same code, so the load steps run record by record rather than one after another.
 */
#include "whg_harness.h"

__extension__ typedef __int128 i128;
__extension__ typedef unsigned __int128 u128;

#define I128_MAX ((i128)(~(u128)0 >> 1))
#define MAX_ELEMENTS (1 << 26)
#define Q30_ONE (INT64_C(1) << 30)

enum { HEADER_BYTES = 32, INPUT_BYTES = 32, OUTPUT_BYTES = 4, TENSOR_BYTES = 24, NODE_BYTES = 16 };
enum { CHECK_NONE, CHECK_CLAMP, CHECK_REQUIRE };
enum { ROUND_FLOOR, ROUND_HALF_UP, ROUND_HALF_EVEN };
enum { BIAS_NONE, BIAS_PRE, BIAS_POST };
enum { ABSENT, PER_TENSOR, PER_CHANNEL };
enum { HEIGHT, WIDTH, AXES };

/* ---- Arithmetic ---- */

typedef struct {
    i128 lo, hi;
} Interval;

static const Interval I32 = {INT32_MIN, INT32_MAX};
static const Interval I64 = {INT64_MIN, INT64_MAX};
static const Interval EMPTY = {I128_MAX, -I128_MAX}; /* its hull with any interval is that interval */

static i128 min(i128 a, i128 b) { return a < b ? a : b; }
static i128 max(i128 a, i128 b) { return a > b ? a : b; }
static i128 magnitude(i128 value) { return max(value, -value); }
static i128 clamp(i128 value, Interval range) { return min(max(value, range.lo), range.hi); }

static Interval point(i128 value) { return (Interval){value, value}; }
static Interval hull(Interval a, Interval b) { return (Interval){min(a.lo, b.lo), max(a.hi, b.hi)}; }
static Interval plus(Interval range, int64_t term) { return (Interval){range.lo + term, range.hi + term}; }
static Interval times(Interval range, int64_t by) { return hull(point(range.lo * by), point(range.hi * by)); }
static bool within(Interval inner, Interval outer) { return inner.lo >= outer.lo && inner.hi <= outer.hi; }

/* Compares the remainder with a half, because adding the half first overflows at 2^126 with a shift of 127. */
static i128 round_shift(i128 value, int64_t shift, int rounding) {
    i128 quotient = value >> shift;
    u128 divisor = (u128)1 << shift;
    u128 twice_remainder = 2 * ((u128)value & (divisor - 1));
    if (rounding == ROUND_FLOOR || twice_remainder < divisor) return quotient;
    if (rounding == ROUND_HALF_EVEN && twice_remainder == divisor) return quotient + (quotient & 1);
    return quotient + 1;
}

static uint64_t isqrt(u128 value) {
    uint64_t root = 0;
    for (uint64_t bit = UINT64_C(1) << 63; bit; bit >>= 1)
        if ((u128)(root | bit) * (root | bit) <= value) root |= bit;
    return root;
}

/* high * 2^64 + low: a sum that may pass 128 bits on its way to a small total. */
typedef struct {
    i128 high;
    uint64_t low;
} WideSum;

static void wide_add(WideSum *sum, i128 term) {
    i128 carried = term + sum->low;
    sum->high += carried >> 64;
    sum->low = (uint64_t)carried;
}

/* Exact if the sum is within i64; otherwise some value outside i64. */
static i128 wide_total(WideSum sum) { return clamp(sum.high, (Interval){-2, 1}) * ((i128)1 << 64) + sum.low; }

/* ---- Graph bytes ---- */

typedef struct {
    const uint8_t *at;
    size_t left;
} Cursor;

/* Returns NULL if too few bytes are left. The count is wide enough for a product of four u32. */
static const uint8_t *take(Cursor *cursor, u128 count, size_t item_bytes) {
    if (count > cursor->left / item_bytes) return NULL;
    const uint8_t *start = cursor->at;
    cursor->at += (size_t)count * item_bytes;
    cursor->left -= (size_t)count * item_bytes;
    return start;
}

static uint64_t read_unsigned(const uint8_t *bytes, unsigned width) {
    uint64_t value = 0;
    for (unsigned i = 0; i < width; i++) value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

static int64_t read_signed(const uint8_t *bytes, unsigned width) {
    unsigned spare_bits = 64 - 8 * width;
    return (int64_t)(read_unsigned(bytes, width) << spare_bits) >> spare_bits;
}

static uint32_t read_u32(const uint8_t *bytes) { return (uint32_t)read_unsigned(bytes, 4); }

static bool all_zero(const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (bytes[i]) return false;
    return true;
}

/* Signed integers left in place in the graph. With a stride of 0, one value answers for every index. */
typedef struct {
    const uint8_t *bytes;
    unsigned width, stride;
} Array;

static const Array ALL_ZEROS = {(const uint8_t *)"\0", 1, 0};
static const Array ALL_ONES = {(const uint8_t *)"\1", 1, 0};

static int64_t item(Array array, int64_t index) { return read_signed(array.bytes + index * array.stride, array.width); }

static bool take_array(Cursor *cursor, u128 count, unsigned width, Array *array) {
    *array = (Array){take(cursor, count, width), width, count > 1 ? width : 0};
    return array->bytes != NULL;
}

/* ---- The model ---- */

typedef struct {
    int64_t channels;
    int check;
    Interval check_range;
    Interval bounds;
    i128 max_extent[AXES]; /* 0 if undeclared */
    bool defined, is_output;
} Tensor;

typedef struct {
    int64_t kernel, stride, pad;
} Window;

typedef struct {
    int rounding;
    Array pre, multiplier, shift, post;
} Requant;

/* A tensor during one decode. */
typedef struct {
    int64_t channels, extent[AXES];
    int64_t *data;
} Value;

typedef struct Node Node;

/* What an operator's loader is given, and what it reports. */
typedef struct {
    Cursor payload;
    Interval source;
    int64_t in_channels, out_channels;
    Interval result; /* before the result tensor's check */
    bool fits_acc32;
} NodeLoad;

typedef struct {
    bool (*load)(Node *node, NodeLoad *load);
    void (*run)(const Node *node, const Value *source, Value *result);
    bool keeps_channels;
} Operator;

struct Node {
    const Operator *op;
    uint32_t source, result;
    Window window[AXES]; /* one position wide, except in conv */
    Requant requant;     /* conv, rq */
    Array weights;       /* conv */
    int64_t groups;      /* conv */
    Array table;         /* lut16 */
    int step, rounding;  /* lut16 */
    int in_frac;         /* sigmoid, elu */
    int out_frac;        /* sigmoid, l2norm */
    int64_t alpha;       /* elu */
    uint64_t eps;        /* l2norm */
};

typedef struct {
    size_t tensor_count, node_count, input_count, output_count;
    uint64_t max_elements;
    Tensor *tensors;
    Node *nodes;
    uint32_t *inputs, *outputs;
    bool fits_acc32;
} Model;

static int64_t plane_size(const Value *value) { return value->extent[HEIGHT] * value->extent[WIDTH]; }
static int64_t element_count(const Value *value) { return value->channels * plane_size(value); }

/* Returns 0 if the kernel does not fit. */
static i128 output_extent(Window window, i128 extent) {
    i128 slack = extent + 2 * window.pad - window.kernel;
    return slack < 0 ? 0 : slack / window.stride + 1;
}

/* ---- Requantisation ---- */

static bool valid_width(int kind, unsigned width) { return kind == ABSENT ? width == 0 : width == 4 || width == 8; }

static bool load_requant(Requant *requant, NodeLoad *load) {
    Cursor *payload = &load->payload;
    const uint8_t *fields = take(payload, 1, 8);
    if (!fields) return false;
    int rounding = fields[0], bias_kind = fields[1], multiplier_kind = fields[2], shift_kind = fields[3];
    unsigned multiplier_width = fields[4], bias_width = fields[5];
    if (rounding > ROUND_HALF_EVEN || bias_kind > BIAS_POST || multiplier_kind > PER_CHANNEL) return false;
    if (shift_kind == ABSENT || shift_kind > PER_CHANNEL) return false;
    if (!valid_width(multiplier_kind, multiplier_width) || !valid_width(bias_kind, bias_width)) return false;
    if (!all_zero(fields + 6, 2)) return false;

    *requant = (Requant){.rounding = rounding, .pre = ALL_ZEROS, .multiplier = ALL_ONES, .post = ALL_ZEROS};
    int64_t channels = load->out_channels;
    int64_t multipliers = multiplier_kind == PER_CHANNEL ? channels : 1;
    int64_t shifts = shift_kind == PER_CHANNEL ? channels : 1;
    Array *bias = bias_kind == BIAS_PRE ? &requant->pre : &requant->post;
    if (multiplier_kind != ABSENT && !take_array(payload, multipliers, multiplier_width, &requant->multiplier))
        return false;
    if (!take_array(payload, shifts, 1, &requant->shift)) return false;
    return bias_kind == BIAS_NONE || take_array(payload, channels, bias_width, bias);
}

/* Carries one channel's accumulator through each stage and adds what comes out to the node's result interval. */
static bool bound_channel(const Requant *requant, int64_t channel, Interval acc, NodeLoad *load) {
    int64_t pre = item(requant->pre, channel), post = item(requant->post, channel);
    int64_t multiplier = item(requant->multiplier, channel), shift = item(requant->shift, channel);
    if (shift < 0) return false; /* a byte above 127 */

    if (!within(acc, I64)) return false;
    Interval biased = plus(acc, pre);
    if (!within(biased, I64)) return false;
    Interval product = times(biased, multiplier);
    Interval q = {round_shift(product.lo, shift, requant->rounding), round_shift(product.hi, shift, requant->rounding)};
    if (!within(q, I64)) return false;
    Interval y = plus(q, post);
    if (!within(y, I64)) return false;
    load->result = hull(load->result, y);

    if (!within(acc, I32) || !within(biased, I32) || !within(q, I32)) load->fits_acc32 = false;
    if (!within(point(pre), I32) || !within(point(post), I32)) load->fits_acc32 = false;
    if (!within(point(multiplier), I32) || shift > 63) load->fits_acc32 = false;
    return true;
}

static void requantise(const Requant *requant, const int64_t *acc, Value *result) {
    int64_t plane = plane_size(result);
    for (int64_t channel = 0; channel < result->channels; channel++) {
        int64_t pre = item(requant->pre, channel), post = item(requant->post, channel);
        int64_t multiplier = item(requant->multiplier, channel), shift = item(requant->shift, channel);
        for (int64_t i = channel * plane; i < (channel + 1) * plane; i++)
            result->data[i] = (int64_t)round_shift((i128)(acc[i] + pre) * multiplier, shift, requant->rounding) + post;
    }
}

/* ---- conv ---- */

static bool bound_conv(const Node *node, int64_t taps, NodeLoad *load) {
    Interval source = load->source;
    if (node->window[HEIGHT].pad > 0 || node->window[WIDTH].pad > 0) source = hull(source, point(0));
    for (int64_t channel = 0; channel < load->out_channels; channel++) {
        WideSum lo = {0, 0}, hi = {0, 0};
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t weight = item(node->weights, channel * taps + tap);
            if (!within(point(weight), I32)) load->fits_acc32 = false;
            Interval term = times(source, weight);
            wide_add(&lo, term.lo);
            wide_add(&hi, term.hi);
        }
        if (!bound_channel(&node->requant, channel, (Interval){wide_total(lo), wide_total(hi)}, load)) return false;
    }
    return true;
}

static bool load_conv(Node *node, NodeLoad *load) {
    const uint8_t *fields = take(&load->payload, 9, 4);
    if (!fields || read_u32(fields) != load->out_channels) return false;
    for (int axis = 0; axis < AXES; axis++) {
        const uint8_t *pairs = fields + 4 + 4 * axis;
        Window window = {.kernel = read_u32(pairs), .stride = read_u32(pairs + 8), .pad = read_u32(pairs + 16)};
        if (window.kernel == 0 || window.stride == 0) return false;
        node->window[axis] = window;
    }
    node->groups = read_u32(fields + 28);
    if (node->groups == 0 || load->in_channels % node->groups || load->out_channels % node->groups) return false;
    uint32_t width = read_u32(fields + 32);
    if (width != 1 && width != 2 && width != 4 && width != 8) return false;
    if (!load_requant(&node->requant, load)) return false;

    u128 taps = (u128)(load->in_channels / node->groups) * node->window[HEIGHT].kernel * node->window[WIDTH].kernel;
    if (!take_array(&load->payload, taps * load->out_channels, width, &node->weights)) return false;
    return bound_conv(node, (int64_t)taps, load);
}

/* The outputs [first, end) at which one kernel tap meets the source rather than padding.
 * Output o then reads position o * stride + offset. */
typedef struct {
    int64_t first, end, stride, offset;
} Span;

static int64_t steps_to_reach(int64_t distance, int64_t stride) {
    return distance <= 0 ? 0 : (distance + stride - 1) / stride;
}

static Span tap_span(Window window, int64_t tap, int64_t in_extent, int64_t out_extent) {
    int64_t offset = tap - window.pad;
    int64_t end = (int64_t)min(steps_to_reach(in_extent - offset, window.stride), out_extent);
    return (Span){steps_to_reach(-offset, window.stride), end, window.stride, offset};
}

/* Unsigned, because a partial sum may wrap although the complete one fits. */
static void add_tap(uint64_t *acc, int64_t acc_width, const int64_t *plane, int64_t plane_width, uint64_t weight,
                    Span rows, Span columns) {
    for (int64_t y = rows.first; y < rows.end; y++) {
        const int64_t *row = plane + (y * rows.stride + rows.offset) * plane_width;
        for (int64_t x = columns.first; x < columns.end; x++)
            acc[y * acc_width + x] += weight * (uint64_t)row[x * columns.stride + columns.offset];
    }
}

static void run_conv(const Node *node, const Value *source, Value *result) {
    Window down = node->window[HEIGHT], across = node->window[WIDTH];
    int64_t group_inputs = source->channels / node->groups, group_outputs = result->channels / node->groups;
    for (int64_t out = 0; out < result->channels; out++) {
        uint64_t *acc = (uint64_t *)result->data + out * plane_size(result);
        const int64_t *group = source->data + out / group_outputs * group_inputs * plane_size(source);
        for (int64_t ky = 0; ky < down.kernel; ky++) {
            Span rows = tap_span(down, ky, source->extent[HEIGHT], result->extent[HEIGHT]);
            for (int64_t kx = 0; kx < across.kernel; kx++) {
                Span columns = tap_span(across, kx, source->extent[WIDTH], result->extent[WIDTH]);
                for (int64_t in = 0; in < group_inputs; in++) {
                    int64_t index = ((out * group_inputs + in) * down.kernel + ky) * across.kernel + kx;
                    add_tap(acc, result->extent[WIDTH], group + in * plane_size(source), source->extent[WIDTH],
                            (uint64_t)item(node->weights, index), rows, columns);
                }
            }
        }
    }
    requantise(&node->requant, result->data, result);
}

/* ---- rq ---- */

static bool load_rq(Node *node, NodeLoad *load) {
    Requant *requant = &node->requant;
    if (!load_requant(requant, load)) return false;
    /* A few bytes can declare 2^32 - 1 identical channels, so one stands for all. */
    bool varies = requant->pre.stride || requant->multiplier.stride || requant->shift.stride || requant->post.stride;
    int64_t channels = varies ? load->out_channels : 1;
    for (int64_t channel = 0; channel < channels; channel++)
        if (!bound_channel(requant, channel, load->source, load)) return false;
    return true;
}

static void run_rq(const Node *node, const Value *source, Value *result) {
    requantise(&node->requant, source->data, result);
}

/* ---- lut16 ---- */

static bool load_lut16(Node *node, NodeLoad *load) {
    const uint8_t *fields = take(&load->payload, 1, 4);
    if (!fields) return false;
    node->step = fields[0];
    node->rounding = fields[1];
    unsigned width = fields[2];
    if (node->step > 16 || node->rounding > ROUND_HALF_EVEN || (width != 2 && width != 4) || fields[3]) return false;
    int64_t entries = (65536 >> node->step) + 1;
    if (!take_array(&load->payload, entries, width, &node->table)) return false;
    for (int64_t i = 0; i < entries; i++) load->result = hull(load->result, point(item(node->table, i)));
    return true;
}

static void run_lut16(const Node *node, const Value *source, Value *result) {
    for (int64_t i = 0; i < element_count(source); i++) {
        int64_t position = (int64_t)clamp(source->data[i], (Interval){-32768, 32768}) + 32768;
        int64_t index = position >> node->step, fraction = position - (index << node->step);
        int64_t y = item(node->table, index);
        if (fraction != 0) /* the last entry has no successor */
            y += (int64_t)round_shift((item(node->table, index + 1) - y) * fraction, node->step, node->rounding);
        result->data[i] = y;
    }
}

/* ---- sigmoid and elu ---- */

/* About 2^30 * exp(-|x| / 2^in_frac). */
static int64_t decay(int64_t x, int in_frac) {
    static const int64_t log2_e = 1549082005;
    static const int64_t coefficients[] = {7356204, -57204805, 257158261, -744180572, 1073741824};
    i128 exponent = (magnitude(x) * log2_e) >> in_frac;
    i128 halvings = exponent >> 30;
    if (halvings > 30) return 0;
    int64_t fraction = (int64_t)(exponent & (Q30_ONE - 1)), power = 0;
    for (size_t i = 0; i < sizeof coefficients / sizeof *coefficients; i++)
        power = coefficients[i] + ((power * fraction) >> 30);
    return power >> halvings;
}

static bool load_sigmoid(Node *node, NodeLoad *load) {
    const uint8_t *fields = take(&load->payload, 1, 4);
    if (!fields) return false;
    node->in_frac = fields[0];
    node->out_frac = fields[1];
    if (node->in_frac > 62 || node->out_frac > 30 || !all_zero(fields + 2, 2)) return false;
    load->result = (Interval){0, INT64_C(1) << node->out_frac};
    return true;
}

static void run_sigmoid(const Node *node, const Value *source, Value *result) {
    int64_t one = INT64_C(1) << node->out_frac;
    for (int64_t i = 0; i < element_count(source); i++) {
        int64_t x = source->data[i];
        int64_t divisor = Q30_ONE + decay(x, node->in_frac);
        int64_t upper_half = (Q30_ONE * one + divisor / 2) / divisor;
        result->data[i] = x >= 0 ? upper_half : one - upper_half;
    }
}

static bool load_elu(Node *node, NodeLoad *load) {
    const uint8_t *fields = take(&load->payload, 1, 8);
    if (!fields) return false;
    node->in_frac = fields[0];
    node->alpha = read_u32(fields + 4);
    if (node->in_frac > 62 || !all_zero(fields + 1, 3)) return false;
    load->result = (Interval){load->source.lo < 0 ? -node->alpha : load->source.lo, max(load->source.hi, 0)};
    if (node->alpha > INT32_MAX) load->fits_acc32 = false;
    return true;
}

static void run_elu(const Node *node, const Value *source, Value *result) {
    for (int64_t i = 0; i < element_count(source); i++) {
        int64_t x = source->data[i];
        result->data[i] = x >= 0 ? x : -((node->alpha * (Q30_ONE - decay(x, node->in_frac)) + Q30_ONE / 2) >> 30);
    }
}

/* ---- l2norm ---- */

static bool load_l2norm(Node *node, NodeLoad *load) {
    const uint8_t *fields = take(&load->payload, 1, 16);
    if (!fields) return false;
    node->out_frac = fields[0];
    node->eps = read_unsigned(fields + 8, 8);
    if (node->out_frac > 62 || !all_zero(fields + 1, 7)) return false;

    i128 peak = max(magnitude(load->source.lo), magnitude(load->source.hi));
    if (peak * peak > (I128_MAX - node->eps) / load->in_channels) return false;
    i128 squares = node->eps + load->in_channels * peak * peak;
    if (node->eps > INT32_MAX || squares > INT64_MAX) load->fits_acc32 = false;
    int64_t one = INT64_C(1) << node->out_frac;
    load->result = (Interval){load->source.lo < 0 ? -one : 0, load->source.hi > 0 ? one : 0};
    return true;
}

static void run_l2norm(const Node *node, const Value *source, Value *result) {
    int64_t plane = plane_size(source), count = element_count(source);
    for (int64_t position = 0; position < plane; position++) {
        i128 squares = node->eps;
        for (int64_t i = position; i < count; i += plane) squares += (i128)source->data[i] * source->data[i];
        i128 norm = isqrt((u128)squares);
        if (norm == 0) continue; /* results start at zero */
        for (int64_t i = position; i < count; i += plane) {
            int64_t x = source->data[i];
            int64_t scaled = (int64_t)(((2 * magnitude(x) << node->out_frac) + norm) / (2 * norm));
            result->data[i] = x < 0 ? -scaled : scaled;
        }
    }
}

/* ---- Loading ---- */

/* In order of op number, from 1. */
static const Operator OPERATORS[] = {
    {load_conv, run_conv, .keeps_channels = false},
    {load_rq, run_rq, .keeps_channels = true},
    {load_lut16, run_lut16, .keeps_channels = true},
    {load_sigmoid, run_sigmoid, .keeps_channels = true},
    {load_elu, run_elu, .keeps_channels = true},
    {load_l2norm, run_l2norm, .keeps_channels = true},
};

static bool load_header(Model *model, Cursor *cursor) {
    const uint8_t *header = take(cursor, 1, HEADER_BYTES);
    if (!header || memcmp(header, "WHG1\1\1\0\0", 8) != 0 || !all_zero(header + 20, 4)) return false;
    model->tensor_count = read_u32(header + 8);
    model->node_count = read_u32(header + 12);
    model->input_count = read_unsigned(header + 16, 2);
    model->output_count = read_unsigned(header + 18, 2);
    model->max_elements = read_unsigned(header + 24, 8);
    if (model->max_elements == 0 || model->max_elements > MAX_ELEMENTS) return false;
    /* A graph without inputs fails later, when its first node has nothing to read. */
    if (model->node_count == 0 || model->output_count == 0) return false;
    /* No tensor can be defined twice, so this count leaves none undefined. */
    return model->tensor_count == model->input_count + model->node_count;
}

static bool load_tensor(Tensor *tensor, const uint8_t *record) {
    tensor->channels = read_u32(record);
    tensor->check = record[5];
    tensor->check_range = (Interval){read_signed(record + 8, 8), read_signed(record + 16, 8)};
    if (tensor->channels == 0 || record[4] != 0x80 || !all_zero(record + 6, 2)) return false;
    if (tensor->check == CHECK_NONE) return all_zero(record + 8, 16);
    return tensor->check <= CHECK_REQUIRE && tensor->check_range.lo <= tensor->check_range.hi;
}

/* Gives a tensor its one definition, from values that span `produced` before its check. */
static bool define_tensor(Model *model, Tensor *tensor, Interval produced) {
    if (tensor->defined) return false;
    tensor->defined = true;
    Interval range = tensor->check_range;
    if (tensor->check == CHECK_REQUIRE && (produced.hi < range.lo || produced.lo > range.hi)) return false;
    /* Where the two overlap, clamping both ends is also their intersection. */
    tensor->bounds = produced;
    if (tensor->check != CHECK_NONE) tensor->bounds = (Interval){clamp(produced.lo, range), clamp(produced.hi, range)};
    if (!within(tensor->bounds, I32)) model->fits_acc32 = false;
    return true;
}

static bool load_input(Model *model, uint32_t *id, const uint8_t *record) {
    *id = read_u32(record);
    if (*id >= model->tensor_count || !all_zero(record + 12, 20)) return false;
    Tensor *tensor = &model->tensors[*id];
    tensor->max_extent[HEIGHT] = read_u32(record + 4);
    tensor->max_extent[WIDTH] = read_u32(record + 8);
    return define_tensor(model, tensor, I64);
}

static bool load_output(Model *model, uint32_t *id, const uint8_t *record) {
    *id = read_u32(record);
    if (*id >= model->tensor_count || model->tensors[*id].is_output) return false;
    model->tensors[*id].is_output = true;
    return true;
}

static bool carry_extents(const Node *node, const Tensor *source, Tensor *result) {
    for (int axis = 0; axis < AXES; axis++) {
        if (source->max_extent[axis] == 0) continue;
        result->max_extent[axis] = output_extent(node->window[axis], source->max_extent[axis]);
        if (result->max_extent[axis] == 0) return false;
    }
    return true;
}

static bool load_node(Model *model, Node *node, Cursor *cursor) {
    const uint8_t *record = take(cursor, 1, NODE_BYTES);
    if (!record || memcmp(record + 1, "\1\1\0", 3) != 0) return false;
    size_t op = record[0], payload_bytes = read_u32(record + 12);
    if (op == 0 || op > sizeof OPERATORS / sizeof *OPERATORS) return false;
    const uint8_t *payload = take(cursor, payload_bytes, 1);
    if (!payload) return false;

    node->op = &OPERATORS[op - 1];
    node->source = read_u32(record + 4);
    node->result = read_u32(record + 8);
    node->window[HEIGHT] = node->window[WIDTH] = (Window){.kernel = 1, .stride = 1, .pad = 0};
    if (node->source >= model->tensor_count || node->result >= model->tensor_count) return false;
    Tensor *source = &model->tensors[node->source], *result = &model->tensors[node->result];
    if (!source->defined) return false;
    if (node->op->keeps_channels && result->channels != source->channels) return false;

    NodeLoad load = {
        .payload = {payload, payload_bytes},
        .source = source->bounds,
        .in_channels = source->channels,
        .out_channels = result->channels,
        .result = EMPTY,
        .fits_acc32 = true,
    };
    if (!node->op->load(node, &load) || load.payload.left != 0) return false;
    if (!load.fits_acc32 || !within(load.result, I32) || result->check == CHECK_REQUIRE) model->fits_acc32 = false;
    return define_tensor(model, result, load.result) && carry_extents(node, source, result);
}

static bool load_model(Model *model, Cursor *cursor) {
    if (!load_header(model, cursor)) return false;
    /* Taken before anything is allocated, so that memory stays in proportion to the graph's bytes. */
    const uint8_t *inputs = take(cursor, model->input_count, INPUT_BYTES);
    if (!inputs) return false;
    const uint8_t *outputs = take(cursor, model->output_count, OUTPUT_BYTES);
    if (!outputs) return false;
    const uint8_t *tensors = take(cursor, model->tensor_count, TENSOR_BYTES);
    if (!tensors) return false;

    model->inputs = whg_alloc(model->input_count, sizeof *model->inputs);
    model->outputs = whg_alloc(model->output_count, sizeof *model->outputs);
    model->tensors = whg_alloc(model->tensor_count, sizeof *model->tensors);
    model->nodes = whg_alloc(model->node_count, sizeof *model->nodes);
    model->fits_acc32 = true;
    for (size_t i = 0; i < model->tensor_count; i++)
        if (!load_tensor(&model->tensors[i], tensors + i * TENSOR_BYTES)) return false;
    for (size_t i = 0; i < model->input_count; i++)
        if (!load_input(model, &model->inputs[i], inputs + i * INPUT_BYTES)) return false;
    for (size_t i = 0; i < model->output_count; i++)
        if (!load_output(model, &model->outputs[i], outputs + i * OUTPUT_BYTES)) return false;
    for (size_t i = 0; i < model->node_count; i++)
        if (!load_node(model, &model->nodes[i], cursor)) return false;
    return cursor->left == 0;
}

static whg_status load(const uint8_t *graph, size_t size, void **handle, unsigned *profiles) {
    Model *model = *handle = whg_alloc(1, sizeof *model);
    if (!load_model(model, &(Cursor){graph, size})) return WHG_MODEL_MISMATCH;
    *profiles = model->fits_acc32 ? WHG_ACC32 | WHG_ACC64 : WHG_ACC64;
    return WHG_OK;
}

static void free_model(void *handle) {
    Model *model = handle;
    free(model->inputs);
    free(model->outputs);
    free(model->tensors);
    free(model->nodes);
    free(model);
}

/* ---- Decoding ---- */

static bool shape_input(const Model *model, const Tensor *tensor, const whg_tensor *input, Value *value) {
    if (input->rank != 1 + AXES || input->shape[0] != tensor->channels) return false;
    value->channels = tensor->channels;
    for (int axis = 0; axis < AXES; axis++) {
        int64_t extent = input->shape[1 + axis];
        if (extent == 0 || (tensor->max_extent[axis] != 0 && extent > tensor->max_extent[axis])) return false;
        value->extent[axis] = extent;
    }
    return input->count <= model->max_elements;
}

static bool shape_result(const Model *model, const Node *node, const Value *source, Value *result) {
    result->channels = model->tensors[node->result].channels;
    for (int axis = 0; axis < AXES; axis++) {
        result->extent[axis] = (int64_t)output_extent(node->window[axis], source->extent[axis]);
        if (result->extent[axis] == 0) return false;
    }
    return (i128)result->channels * result->extent[HEIGHT] * result->extent[WIDTH] <= model->max_elements;
}

static bool settle_shapes(const Model *model, const whg_arguments *arguments, Value *values) {
    if (arguments->input_count != model->input_count || arguments->scalar_count != 0) return false;
    for (size_t i = 0; i < model->input_count; i++) {
        uint32_t id = model->inputs[i];
        if (!shape_input(model, &model->tensors[id], &arguments->inputs[i], &values[id])) return false;
    }
    for (size_t i = 0; i < model->node_count; i++) {
        const Node *node = &model->nodes[i];
        if (!shape_result(model, node, &values[node->source], &values[node->result])) return false;
    }
    return true;
}

static bool apply_check(const Tensor *tensor, Value *value) {
    if (tensor->check == CHECK_NONE) return true;
    for (int64_t i = 0; i < element_count(value); i++) {
        int64_t clamped = (int64_t)clamp(value->data[i], tensor->check_range);
        if (tensor->check == CHECK_REQUIRE && clamped != value->data[i]) return false;
        value->data[i] = clamped;
    }
    return true;
}

static bool compute_values(const Model *model, const whg_tensor *inputs, Value *values) {
    for (size_t i = 0; i < model->input_count; i++) {
        Value *value = &values[model->inputs[i]];
        value->data = whg_alloc(inputs[i].count, sizeof *value->data);
        memcpy(value->data, inputs[i].data, inputs[i].count * sizeof *value->data);
        if (!apply_check(&model->tensors[model->inputs[i]], value)) return false;
    }
    for (size_t i = 0; i < model->node_count; i++) {
        const Node *node = &model->nodes[i];
        Value *result = &values[node->result];
        result->data = whg_alloc((size_t)element_count(result), sizeof *result->data);
        node->op->run(node, &values[node->source], result);
        if (!apply_check(&model->tensors[node->result], result)) return false;
    }
    return true;
}

static whg_status evaluate(const Model *model, const whg_arguments *arguments, Value *values, whg_outputs *outputs) {
    if (!settle_shapes(model, arguments, values)) return WHG_GEOMETRY_MISMATCH;
    if (!compute_values(model, arguments->inputs, values)) return WHG_FIELD_RANGE;
    for (size_t i = 0; i < model->output_count; i++) {
        const Value *value = &values[model->outputs[i]];
        int64_t shape[] = {value->channels, value->extent[HEIGHT], value->extent[WIDTH]};
        int64_t *data = whg_add_output(outputs, 1 + AXES, shape);
        memcpy(data, value->data, (size_t)element_count(value) * sizeof *data);
    }
    return WHG_OK;
}

static whg_status decode(void *handle, const whg_arguments *arguments, whg_outputs *outputs) {
    const Model *model = handle;
    Value *values = whg_alloc(model->tensor_count, sizeof *values);
    whg_status status = evaluate(model, arguments, values, outputs);
    for (size_t i = 0; i < model->tensor_count; i++) free(values[i].data);
    free(values);
    return status;
}

int main(void) { return whg_serve(load, decode, free_model); }
