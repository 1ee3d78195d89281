/* A starting point: replace these three functions with calls into your own runtime.
 *
 * It computes a graph of one 1x1 conv, with 8-bit weights and a shift that rounds down, whose input requires a range
 * within i32. It declines every other graph. The file is valid as C and as C++.
 */
#include "runtime.h"

enum { MAX_ELEMENTS = 1 << 26, MAX_CHANNELS = 1 << 16 };

typedef struct {
    int64_t in_channels, out_channels, lo, hi;
    int shift;
    const int8_t *weights; /* in the graph, which outlives the model */
} Conv;

typedef struct {
    const uint8_t *at, *end;
    bool ok; /* false once the bytes have run out, or differed from what was expected */
} Cursor;

static uint64_t take(Cursor *cursor, int bytes) {
    uint64_t value = 0;
    if (cursor->end - cursor->at < bytes) cursor->ok = false;
    for (int i = 0; cursor->ok && i < bytes; i++) value |= (uint64_t)*cursor->at++ << (8 * i);
    return value;
}

static void expect(Cursor *cursor, int bytes, uint64_t value) {
    if (take(cursor, bytes) != value) cursor->ok = false;
}

static bool read_conv(Cursor *cursor, Conv *conv) {
    expect(cursor, 4, 0x101);
    expect(cursor, 4, 2); /* tensors */
    expect(cursor, 4, 1); /* nodes */
    expect(cursor, 2, 1); /* inputs */
    expect(cursor, 2, 1); /* outputs */
    expect(cursor, 4, 0);
    expect(cursor, 8, MAX_ELEMENTS);
    for (int i = 0; i < 4; i++) expect(cursor, 8, 0); /* the input is tensor 0, and declares no extents */
    expect(cursor, 4, 1);                             /* the output is tensor 1 */

    conv->in_channels = (int64_t)take(cursor, 4);
    expect(cursor, 4, 0x280); /* a require */
    conv->lo = (int64_t)take(cursor, 8);
    conv->hi = (int64_t)take(cursor, 8);
    conv->out_channels = (int64_t)take(cursor, 4);
    expect(cursor, 4, 0x80); /* no check */
    expect(cursor, 8, 0);
    expect(cursor, 8, 0);

    expect(cursor, 4, 0x10101); /* conv */
    expect(cursor, 4, 0);       /* its source */
    expect(cursor, 4, 1);       /* its result */
    uint64_t payload_bytes = take(cursor, 4);
    if (payload_bytes != (uint64_t)(cursor->end - cursor->at)) return false;
    expect(cursor, 4, (uint64_t)conv->out_channels);
    for (int i = 0; i < 4; i++) expect(cursor, 4, 1); /* kernel and stride */
    expect(cursor, 8, 0);                             /* pads */
    expect(cursor, 4, 1);                             /* groups */
    expect(cursor, 4, 1);                             /* bytes in a weight */
    expect(cursor, 8, 0x1000000);                     /* floor, no bias, no multiplier, one shift */
    conv->shift = (int)take(cursor, 1);
    conv->weights = (const int8_t *)cursor->at;

    /* Within these limits no sum can leave i64, so there are no bounds to work out. */
    if (conv->in_channels < 1 || conv->in_channels > MAX_CHANNELS || conv->out_channels < 1) return false;
    if (conv->lo < INT32_MIN || conv->lo > conv->hi || conv->hi > INT32_MAX || conv->shift > 63) return false;
    return cursor->ok && cursor->end - cursor->at == conv->in_channels * conv->out_channels;
}

whg_status runtime_load(const uint8_t *graph, size_t size, void **model, unsigned *profiles) {
    (void)profiles; /* reporting them is optional */
    if (size < 4 || memcmp(graph, "WHG1", 4) != 0) return WHG_MODEL_MISMATCH;
    Cursor cursor = {graph + 4, graph + size, true};
    Conv *conv = (Conv *)whg_alloc(1, sizeof *conv);
    *model = conv;
    return read_conv(&cursor, conv) ? WHG_OK : WHG_UNSUPPORTED;
}

whg_status runtime_decode(void *model, const whg_arguments *arguments, whg_outputs *outputs) {
    const Conv *conv = (const Conv *)model;
    if (arguments->input_count != 1 || arguments->scalar_count != 0) return WHG_GEOMETRY_MISMATCH;
    const whg_tensor *x = &arguments->inputs[0];
    if (x->rank != 3 || x->shape[0] != conv->in_channels) return WHG_GEOMETRY_MISMATCH;
    if (x->count == 0 || x->count > MAX_ELEMENTS) return WHG_GEOMETRY_MISMATCH;
    int64_t plane = x->shape[1] * x->shape[2];
    if (conv->out_channels * plane > MAX_ELEMENTS) return WHG_GEOMETRY_MISMATCH;
    for (size_t i = 0; i < x->count; i++)
        if (x->data[i] < conv->lo || x->data[i] > conv->hi) return WHG_FIELD_RANGE;

    whg_path(conv->in_channels == 1 ? "one-channel" : "many-channels");
    int64_t shape[] = {conv->out_channels, x->shape[1], x->shape[2]};
    int64_t *y = whg_add_output(outputs, 3, shape);
    for (int64_t out = 0; out < conv->out_channels; out++) {
        for (int64_t at = 0; at < plane; at++) {
            int64_t acc = 0;
            for (int64_t in = 0; in < conv->in_channels; in++)
                acc += conv->weights[out * conv->in_channels + in] * x->data[in * plane + at];
            y[out * plane + at] = acc >> conv->shift;
        }
    }
    return WHG_OK;
}

void runtime_free(void *model) { free(model); }
