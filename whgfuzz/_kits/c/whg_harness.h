/* whg_harness.h: turns a WHG1 implementation in C11 or C++17 into a whgfuzz target.
 *
 * The harness reads one JSON request a line on standard input and writes one reply a line on standard output.
 * You write three functions:
 *
 *     #include "whg_harness.h"
 *
 *     static whg_status load(const uint8_t *graph, size_t size, void **model, unsigned *profiles) {
 *         *model = engine_open(graph, size);
 *         return *model ? WHG_OK : WHG_MODEL_MISMATCH;
 *     }
 *
 *     static whg_status decode(void *model, const whg_arguments *arguments, whg_outputs *outputs) {
 *         int64_t shape[3];
 *         if (!engine_shape(model, arguments->inputs, arguments->input_count, shape)) return WHG_GEOMETRY_MISMATCH;
 *         int64_t *data = whg_add_output(outputs, 3, shape);
 *         return engine_run(model, arguments->inputs, data) ? WHG_OK : WHG_FIELD_RANGE;
 *     }
 *
 *     static void free_model(void *model) { engine_close(model); }
 *
 *     int main(void) { return whg_serve(load, decode, free_model); }
 *
 * load        Returns WHG_OK, WHG_MODEL_MISMATCH, or WHG_UNSUPPORTED for a graph that you do not implement. To report
 *             profiles, set *profiles to WHG_ACC64 or WHG_ACC32 | WHG_ACC64; leave it alone and the reply omits them.
 *             The graph's bytes stay valid until free_model returns.
 * decode      Runs once for each of the request's decodes, in order, after a load that returned WHG_OK. Calls
 *             whg_add_output for each graph output and returns WHG_OK, or returns WHG_GEOMETRY_MISMATCH or
 *             WHG_FIELD_RANGE, which discards any outputs. WHG_UNSUPPORTED declines the whole request.
 *             The arguments need not suit the graph: there may be any number of inputs and scalars, any rank, and
 *             extents from 0 to 2^63 - 1. The harness only ensures that a shape's product is its tensor's count.
 * free_model  Runs after each request whose load set *model, even if that load then refused the graph.
 *
 * Standard output belongs to the harness, so log to standard error. A malformed request or a lack of memory ends the
 * process with a message there and status 2. The graph, each shape and each tensor's data have an allocation of their
 * own and of their exact size, so -fsanitize=address catches an access past the end.
 *
 * Feedback guides `whgfuzz fuzz`. Any build reports the names given to whg_path. To report edges and constants too,
 * define WHG_FEEDBACK in the file that calls whg_serve and in no other, and compile all of your code with:
 *
 *     gcc 12 or later     -fsanitize-coverage=trace-pc,trace-cmp
 *     clang 13 or later   -fsanitize-coverage=inline-8bit-counters,trace-cmp  (or trace-pc-guard,trace-cmp)
 */
#ifndef WHG_HARNESS_H
#define WHG_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum { WHG_OK, WHG_MODEL_MISMATCH, WHG_GEOMETRY_MISMATCH, WHG_FIELD_RANGE, WHG_UNSUPPORTED } whg_status;

enum { WHG_ACC32 = 1, WHG_ACC64 = 2 };

typedef struct {
    size_t rank;
    int64_t *shape;
    size_t count;
    int64_t *data; /* row-major */
} whg_tensor;

typedef struct {
    size_t input_count;
    whg_tensor *inputs;
    size_t scalar_count;
    int64_t *scalars;
} whg_arguments;

typedef struct whg_outputs whg_outputs;

typedef whg_status whg_load_fn(const uint8_t *graph, size_t size, void **model, unsigned *profiles);
typedef whg_status whg_decode_fn(void *model, const whg_arguments *arguments, whg_outputs *outputs);
typedef void whg_free_fn(void *model);

/* Answers requests until standard input ends, then returns 0. */
static inline int whg_serve(whg_load_fn *load, whg_decode_fn *decode, whg_free_fn *free_model);

/* Appends an output and returns its zeroed data for you to fill. The harness copies the shape and frees the data. */
static inline int64_t *whg_add_output(whg_outputs *outputs, size_t rank, const int64_t *shape);

/* Like calloc, but exits rather than return NULL. Release the memory with free. */
static inline void *whg_alloc(size_t count, size_t size);

/* Says that this request took the code path `name`, which is copied. It takes a lock, so keep it out of inner loops. */
static inline void whg_path(const char *name);

/* The rest of this file is private. */

#ifdef __cplusplus
#define WHG_NORETURN [[noreturn]]
#else
#define WHG_NORETURN _Noreturn
#endif

/* The harness gives no edges or constants of its own. */
#if defined(__clang__) && __clang_major__ >= 13
#define WHG_UNCOUNTED __attribute__((no_sanitize("coverage")))
#elif !defined(__clang__) && defined(__GNUC__) && __GNUC__ >= 12
#define WHG_UNCOUNTED __attribute__((no_sanitize_coverage))
#elif defined(WHG_FEEDBACK)
#error "WHG_FEEDBACK needs gcc 12, clang 13 or a later one"
#else
#define WHG_UNCOUNTED
#endif
#define WHG_PRIVATE WHG_UNCOUNTED static inline

/* Code that is inlined into yours would be counted with it. WHG_SHARED makes one variable for all source files. */
#ifdef __GNUC__
#define WHG_APART WHG_UNCOUNTED __attribute__((noinline, unused)) static
#define WHG_SHARED __attribute__((weak))
#define WHG_LOCK(flag) while (__atomic_test_and_set(&(flag), __ATOMIC_ACQUIRE)) continue
#define WHG_UNLOCK(flag) __atomic_clear(&(flag), __ATOMIC_RELEASE)
#else
#define WHG_APART static inline
#define WHG_SHARED static
#define WHG_LOCK(flag) (void)(flag)
#define WHG_UNLOCK(flag) (void)(flag)
#endif

enum { WHG_MAX_NESTING = 1000 };

WHG_NORETURN WHG_PRIVATE void whg_die(const char *message) {
    fprintf(stderr, "whg_harness: %s\n", message);
    exit(2);
}

/* ---- Memory ---- */

WHG_PRIVATE void *whg_alloc(size_t count, size_t size) {
    void *memory = count && size ? calloc(count, size) : calloc(1, 1); /* calloc may answer NULL for 0 bytes */
    if (!memory) whg_die("out of memory");
    return memory;
}

WHG_PRIVATE void *whg_copy(const void *source, size_t size) {
    void *copy = whg_alloc(size, 1);
    return size ? memcpy(copy, source, size) : copy;
}

typedef struct {
    char *bytes;
    size_t size, capacity;
} whg_buffer;

WHG_PRIVATE void whg_append(whg_buffer *buffer, const void *source, size_t size) {
    if (size >= buffer->capacity - buffer->size) {
        buffer->capacity = 2 * (buffer->size + size) + 64;
        char *grown = (char *)whg_alloc(buffer->capacity, 1);
        if (buffer->size) memcpy(grown, buffer->bytes, buffer->size);
        free(buffer->bytes);
        buffer->bytes = grown;
    }
    memcpy(buffer->bytes + buffer->size, source, size);
    buffer->size += size;
}

/* Trades a buffer for an allocation of exactly its contents. */
WHG_PRIVATE void *whg_finish(whg_buffer *buffer, size_t item_size, size_t *count) {
    void *items = whg_copy(buffer->bytes, buffer->size);
    *count = buffer->size / item_size;
    free(buffer->bytes);
    return items;
}

/* ---- Tensors and requests ---- */

struct whg_outputs {
    whg_buffer tensors;
};

typedef struct {
    const char *id; /* the JSON text, quotes and escapes included */
    size_t id_size;
    uint8_t *graph;
    size_t graph_size;
    whg_arguments *decodes;
    size_t decode_count;
} whg_request;

/* The product of the extents, or SIZE_MAX if one is negative or the product is that large. */
WHG_PRIVATE size_t whg_element_count(size_t rank, const int64_t *shape) {
    size_t count = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0) return SIZE_MAX;
        uint64_t extent = (uint64_t)shape[axis];
        count = extent && count > SIZE_MAX / extent ? SIZE_MAX : (size_t)(count * extent);
    }
    return count;
}

WHG_PRIVATE int64_t *whg_add_output(whg_outputs *outputs, size_t rank, const int64_t *shape) {
    whg_tensor tensor = {rank, NULL, whg_element_count(rank, shape), NULL};
    if (tensor.count == SIZE_MAX) whg_die("whg_add_output: the shape is negative or too large");
    tensor.shape = (int64_t *)whg_copy(shape, rank * sizeof *shape);
    tensor.data = (int64_t *)whg_alloc(tensor.count, sizeof *tensor.data);
    whg_append(&outputs->tensors, &tensor, sizeof tensor);
    return tensor.data;
}

WHG_PRIVATE void whg_free_tensors(whg_tensor *tensors, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free(tensors[i].shape);
        free(tensors[i].data);
    }
    free(tensors);
}

WHG_PRIVATE void whg_free_request(whg_request *request) {
    for (size_t i = 0; i < request->decode_count; i++) {
        whg_free_tensors(request->decodes[i].inputs, request->decodes[i].input_count);
        free(request->decodes[i].scalars);
    }
    free(request->decodes);
    free(request->graph);
}

/* ---- Reading JSON ---- */

typedef struct {
    whg_buffer line; /* ends with a NUL, which no token accepts, so scanning needs no other limit */
    size_t line_number;
    const char *at;
    whg_buffer string; /* the last string read, unescaped */
    const char *origin; /* for messages */
} whg_reader;

WHG_NORETURN WHG_PRIVATE void whg_reject(const whg_reader *reader, const char *problem) {
    fprintf(stderr, "whg_harness: bad %s at line %zu, column %zu: %s\n", reader->origin, reader->line_number,
            (size_t)(reader->at - reader->line.bytes) + 1, problem);
    exit(2);
}

WHG_PRIVATE bool whg_read_line(whg_reader *reader, FILE *stream) {
    int next;
    reader->line.size = 0;
    while ((next = getc(stream)) != EOF && next != '\n') {
        char byte = (char)next;
        whg_append(&reader->line, &byte, 1);
    }
    if (ferror(stream)) whg_die(stream == stdin ? "cannot read standard input" : "cannot read a file");
    if (next == EOF && reader->line.size == 0) return false;
    whg_append(&reader->line, "", 1);
    reader->line_number++;
    reader->at = reader->line.bytes;
    return true;
}

/* Skips white space and returns the next character. */
WHG_PRIVATE char whg_peek(whg_reader *reader) {
    while (*reader->at == ' ' || *reader->at == '\t' || *reader->at == '\r') reader->at++;
    return *reader->at;
}

WHG_PRIVATE bool whg_at_line_end(whg_reader *reader) {
    whg_peek(reader);
    return reader->at == reader->line.bytes + reader->line.size - 1;
}

WHG_PRIVATE bool whg_accept(whg_reader *reader, char symbol) {
    if (whg_peek(reader) != symbol) return false;
    reader->at++;
    return true;
}

WHG_PRIVATE bool whg_is_digit(char symbol) { return symbol >= '0' && symbol <= '9'; }

WHG_PRIVATE unsigned whg_hex_digit(const whg_reader *reader, char symbol) {
    if (whg_is_digit(symbol)) return (unsigned)(symbol - '0');
    if (symbol >= 'a' && symbol <= 'f') return (unsigned)(symbol - 'a' + 10);
    if (symbol >= 'A' && symbol <= 'F') return (unsigned)(symbol - 'A' + 10);
    whg_reject(reader, "expected hexadecimal digits");
}

/* Keys, hex and integers are ASCII and the id is echoed as written, so '?' can stand for any other character. */
WHG_PRIVATE char whg_read_escape(whg_reader *reader) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = (const char *)memchr(letters, *reader->at, sizeof letters - 1);
    if (!letter && *reader->at != 'u') whg_reject(reader, "unknown escape in a string");
    reader->at++;
    if (letter) return meanings[letter - letters];
    unsigned code = 0;
    for (int i = 0; i < 4; i++, reader->at++) code = code * 16 + whg_hex_digit(reader, *reader->at);
    return code < 128 ? (char)code : '?';
}

WHG_PRIVATE void whg_read_string(whg_reader *reader) {
    if (!whg_accept(reader, '"')) whg_reject(reader, "expected a string");
    reader->string.size = 0;
    while (*reader->at != '"') {
        if ((unsigned char)*reader->at < ' ') whg_reject(reader, "a string is unclosed or holds a control character");
        char symbol = *reader->at++;
        if (symbol == '\\') symbol = whg_read_escape(reader);
        whg_append(&reader->string, &symbol, 1);
    }
    reader->at++;
}

WHG_PRIVATE void whg_skip_digits(whg_reader *reader) {
    if (!whg_is_digit(*reader->at)) whg_reject(reader, "expected a digit");
    while (whg_is_digit(*reader->at)) reader->at++;
}

WHG_PRIVATE void whg_skip_number(whg_reader *reader) {
    if (!whg_accept(reader, '-') && !whg_is_digit(*reader->at)) whg_reject(reader, "expected a value");
    whg_skip_digits(reader);
    if (*reader->at == '.') {
        reader->at++;
        whg_skip_digits(reader);
    }
    if (*reader->at == 'e' || *reader->at == 'E') {
        reader->at += reader->at[1] == '+' || reader->at[1] == '-' ? 2 : 1;
        whg_skip_digits(reader);
    }
}

WHG_PRIVATE bool whg_skip_word(whg_reader *reader, const char *word) {
    if (strncmp(reader->at, word, strlen(word)) != 0) return false;
    reader->at += strlen(word);
    return true;
}

/* Steps to a list's item number `index`, or past the closing bracket if there is none. */
WHG_PRIVATE bool whg_next_item(whg_reader *reader, size_t index) {
    if (index == 0 && !whg_accept(reader, '[')) whg_reject(reader, "expected a list");
    if (whg_accept(reader, ']')) return false;
    if (index > 0 && !whg_accept(reader, ',')) whg_reject(reader, "expected ',' or ']'");
    return true;
}

/* The same for an object, leaving the key in reader->string. */
WHG_PRIVATE bool whg_next_key(whg_reader *reader, size_t index) {
    if (index == 0 && !whg_accept(reader, '{')) whg_reject(reader, "expected an object");
    if (whg_accept(reader, '}')) return false;
    if (index > 0 && !whg_accept(reader, ',')) whg_reject(reader, "expected ',' or '}'");
    whg_read_string(reader);
    if (!whg_accept(reader, ':')) whg_reject(reader, "expected ':'");
    return true;
}

WHG_PRIVATE bool whg_key_is(const whg_reader *reader, const char *key, const void *earlier_value) {
    if (reader->string.size != strlen(key) || memcmp(reader->string.bytes, key, strlen(key)) != 0) return false;
    if (earlier_value) whg_reject(reader, "a key appears twice");
    return true;
}

WHG_PRIVATE void whg_skip_value(whg_reader *reader, int depth) {
    if (depth > WHG_MAX_NESTING) whg_reject(reader, "values are nested too deeply");
    char first = whg_peek(reader);
    if (first == '"') {
        whg_read_string(reader);
    } else if (first == '[') {
        for (size_t i = 0; whg_next_item(reader, i); i++) whg_skip_value(reader, depth + 1);
    } else if (first == '{') {
        for (size_t i = 0; whg_next_key(reader, i); i++) whg_skip_value(reader, depth + 1);
    } else if (!whg_skip_word(reader, "true") && !whg_skip_word(reader, "false") && !whg_skip_word(reader, "null")) {
        whg_skip_number(reader);
    }
}

/* ---- Reading requests ---- */

WHG_PRIVATE int64_t whg_parse_integer(const whg_reader *reader, const char *text, size_t size) {
    bool negative = size > 0 && text[0] == '-';
    size_t first_digit = negative ? 1 : 0;
    uint64_t magnitude = 0, limit = negative ? (uint64_t)INT64_MAX + 1 : (uint64_t)INT64_MAX;
    if (size == first_digit) whg_reject(reader, "expected an integer");
    for (size_t i = first_digit; i < size; i++) {
        if (!whg_is_digit(text[i])) whg_reject(reader, "expected an integer");
        uint64_t digit = (uint64_t)(text[i] - '0');
        if (magnitude > (limit - digit) / 10) whg_reject(reader, "an integer is outside i64");
        magnitude = magnitude * 10 + digit;
    }
    return negative && magnitude ? -(int64_t)(magnitude - 1) - 1 : (int64_t)magnitude;
}

WHG_PRIVATE int64_t whg_read_integer(whg_reader *reader) {
    if (whg_peek(reader) == '"') {
        whg_read_string(reader);
        return whg_parse_integer(reader, reader->string.bytes, reader->string.size);
    }
    const char *start = reader->at;
    whg_skip_value(reader, 0);
    return whg_parse_integer(reader, start, (size_t)(reader->at - start));
}

WHG_PRIVATE int64_t *whg_read_integers(whg_reader *reader, size_t *count) {
    whg_buffer values = {NULL, 0, 0};
    for (size_t i = 0; whg_next_item(reader, i); i++) {
        int64_t value = whg_read_integer(reader);
        whg_append(&values, &value, sizeof value);
    }
    return (int64_t *)whg_finish(&values, sizeof(int64_t), count);
}

WHG_PRIVATE uint8_t *whg_read_hex(whg_reader *reader, size_t *size) {
    whg_read_string(reader);
    if (reader->string.size % 2) whg_reject(reader, "the graph has an odd number of hexadecimal digits");
    *size = reader->string.size / 2;
    uint8_t *bytes = (uint8_t *)whg_alloc(*size, 1);
    for (size_t i = 0; i < *size; i++) {
        const char *pair = reader->string.bytes + 2 * i;
        bytes[i] = (uint8_t)(whg_hex_digit(reader, pair[0]) * 16 + whg_hex_digit(reader, pair[1]));
    }
    return bytes;
}

WHG_PRIVATE whg_tensor whg_read_tensor(whg_reader *reader) {
    whg_tensor tensor = {0, NULL, 0, NULL};
    for (size_t i = 0; whg_next_key(reader, i); i++) {
        if (whg_key_is(reader, "shape", tensor.shape)) {
            tensor.shape = whg_read_integers(reader, &tensor.rank);
        } else if (whg_key_is(reader, "data", tensor.data)) {
            tensor.data = whg_read_integers(reader, &tensor.count);
        } else {
            whg_skip_value(reader, 0);
        }
    }
    if (!tensor.shape || !tensor.data) whg_reject(reader, "a tensor needs \"shape\" and \"data\"");
    if (whg_element_count(tensor.rank, tensor.shape) != tensor.count)
        whg_reject(reader, "a tensor's shape does not match the length of its data");
    return tensor;
}

WHG_PRIVATE whg_tensor *whg_read_tensors(whg_reader *reader, size_t *count) {
    whg_buffer tensors = {NULL, 0, 0};
    for (size_t i = 0; whg_next_item(reader, i); i++) {
        whg_tensor tensor = whg_read_tensor(reader);
        whg_append(&tensors, &tensor, sizeof tensor);
    }
    return (whg_tensor *)whg_finish(&tensors, sizeof(whg_tensor), count);
}

WHG_PRIVATE whg_arguments whg_read_decode(whg_reader *reader) {
    whg_arguments arguments = {0, NULL, 0, NULL};
    for (size_t i = 0; whg_next_key(reader, i); i++) {
        if (whg_key_is(reader, "inputs", arguments.inputs)) {
            arguments.inputs = whg_read_tensors(reader, &arguments.input_count);
        } else if (whg_key_is(reader, "scalars", arguments.scalars)) {
            arguments.scalars = whg_read_integers(reader, &arguments.scalar_count);
        } else {
            whg_skip_value(reader, 0);
        }
    }
    if (!arguments.inputs) whg_reject(reader, "a decode needs \"inputs\"");
    return arguments;
}

WHG_PRIVATE whg_arguments *whg_read_decodes(whg_reader *reader, size_t *count) {
    whg_buffer decodes = {NULL, 0, 0};
    for (size_t i = 0; whg_next_item(reader, i); i++) {
        whg_arguments arguments = whg_read_decode(reader);
        whg_append(&decodes, &arguments, sizeof arguments);
    }
    return (whg_arguments *)whg_finish(&decodes, sizeof(whg_arguments), count);
}

WHG_PRIVATE whg_request whg_read_request(whg_reader *reader) {
    whg_request request = {NULL, 0, NULL, 0, NULL, 0};
    for (size_t i = 0; whg_next_key(reader, i); i++) {
        if (whg_key_is(reader, "id", request.id)) {
            whg_peek(reader);
            request.id = reader->at;
            whg_read_string(reader);
            request.id_size = (size_t)(reader->at - request.id);
        } else if (whg_key_is(reader, "graph", request.graph)) {
            request.graph = whg_read_hex(reader, &request.graph_size);
        } else if (whg_key_is(reader, "decodes", request.decodes)) {
            request.decodes = whg_read_decodes(reader, &request.decode_count);
        } else {
            whg_skip_value(reader, 0);
        }
    }
    if (!whg_at_line_end(reader)) whg_reject(reader, "expected the end of the line");
    if (!request.id || !request.graph) whg_reject(reader, "a request needs \"id\" and \"graph\"");
    return request;
}

/* ---- Writing replies ---- */

WHG_PRIVATE void whg_put(whg_buffer *reply, const char *text) { whg_append(reply, text, strlen(text)); }

WHG_PRIVATE void whg_put_status(whg_buffer *reply, whg_status status) {
    static const char *const names[] = {"\"ok\"", "\"model_mismatch\"", "\"geometry_mismatch\"", "\"field_range\"",
                                        "\"unsupported\""};
    if ((size_t)status >= sizeof names / sizeof *names) whg_die("load or decode returned an unknown status");
    whg_put(reply, names[status]);
}

WHG_PRIVATE void whg_put_integers(whg_buffer *reply, const int64_t *values, size_t count) {
    whg_put(reply, "[");
    for (size_t i = 0; i < count; i++) {
        char text[32];
        snprintf(text, sizeof text, "%s\"%lld\"", i ? "," : "", (long long)values[i]);
        whg_put(reply, text);
    }
    whg_put(reply, "]");
}

WHG_PRIVATE void whg_put_profiles(whg_buffer *reply, unsigned profiles) {
    if (!profiles) return;
    whg_put(reply, ",\"profiles\":[");
    if (profiles & WHG_ACC32) whg_put(reply, profiles & WHG_ACC64 ? "\"acc32\"," : "\"acc32\"");
    if (profiles & WHG_ACC64) whg_put(reply, "\"acc64\"");
    whg_put(reply, "]");
}

WHG_PRIVATE void whg_put_decode(whg_buffer *reply, whg_status status, const whg_tensor *outputs, size_t count) {
    if (status != WHG_OK) {
        whg_put(reply, "{\"refuse\":");
        whg_put_status(reply, status);
        whg_put(reply, "}");
        return;
    }
    whg_put(reply, "{\"outputs\":[");
    for (size_t i = 0; i < count; i++) {
        whg_put(reply, i ? ",{\"data\":" : "{\"data\":");
        whg_put_integers(reply, outputs[i].data, outputs[i].count);
        whg_put(reply, ",\"shape\":");
        whg_put_integers(reply, outputs[i].shape, outputs[i].rank);
        whg_put(reply, "}");
    }
    whg_put(reply, "]}");
}

/* The length of the UTF-8 character that `text` starts with, or 0 if it is malformed. */
WHG_PRIVATE size_t whg_character_size(const unsigned char *text) {
    static const uint32_t least_code[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80) return 1;
    if (text[0] < 0xc0 || text[0] > 0xf4) return 0;
    size_t size = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    uint32_t code = text[0] & (0x7fu >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3fu);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least_code[size] || code > 0x10ffff || is_surrogate ? 0 : size;
}

WHG_PRIVATE void whg_put_string(whg_buffer *reply, const char *text) {
    whg_put(reply, "\"");
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t size = whg_character_size(at);
        if (size == 0 || *at < ' ' || *at == '"' || *at == '\\') {
            char escape[8];
            snprintf(escape, sizeof escape, "\\u%04x", size ? (unsigned)*at : 0xfffdu);
            whg_put(reply, escape);
            at++;
        } else {
            whg_append(reply, at, size);
            at += size;
        }
    }
    whg_put(reply, "\"");
}

/* ---- Feedback: paths ---- */

typedef struct {
    bool watching; /* true while load and decode run */
    bool locked;
    whg_buffer paths; /* each name ends with a NUL */
} whg_watch_state;

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
extern whg_watch_state whg_watch;
#endif
WHG_SHARED whg_watch_state whg_watch = {false, false, {NULL, 0, 0}};
#ifdef __cplusplus
}
#endif

WHG_APART void whg_add_path(const char *name) {
    if (!whg_watch.watching) return;
    WHG_LOCK(whg_watch.locked);
    whg_buffer *paths = &whg_watch.paths;
    size_t at = 0;
    while (at < paths->size && strcmp(paths->bytes + at, name) != 0) at += strlen(paths->bytes + at) + 1;
    if (at == paths->size) whg_append(paths, name, strlen(name) + 1);
    WHG_UNLOCK(whg_watch.locked);
}

WHG_PRIVATE void whg_path(const char *name) { whg_add_path(name); }

WHG_PRIVATE void whg_put_paths(whg_buffer *reply) {
    whg_buffer *paths = &whg_watch.paths;
    whg_put(reply, "\"paths\":[");
    for (size_t at = 0; at < paths->size; at += strlen(paths->bytes + at) + 1) {
        if (at) whg_put(reply, ",");
        whg_put_string(reply, paths->bytes + at);
    }
    whg_put(reply, "]");
}

/* ---- Feedback: edges and constants ---- */

#ifdef WHG_FEEDBACK

/* These run at every branch and comparison, so the sanitizers leave them alone too. */
#define WHG_HOOK WHG_UNCOUNTED __attribute__((no_sanitize("address", "undefined", "thread")))

enum {
    WHG_BRANCH_BITS = 20, /* the branches of a larger program share counters */
    WHG_BRANCHES = 1 << WHG_BRANCH_BITS,
    WHG_MAX_CONSTANTS = 4096, /* later ones are dropped */
    WHG_SLOT_BITS = 14,       /* the hash table stays a quarter full, so that most lookups take one probe */
    WHG_MAX_ARRAYS = 64       /* the program has one array of counters, and so has each shared library */
};

static struct {
    uint8_t counts[WHG_BRANCHES];
    uint8_t sent_buckets[WHG_BRANCHES]; /* a bit for each */
    uint32_t taken[WHG_BRANCHES];       /* the branches whose count is not 0 */
    uint32_t taken_count, guard_count;
    struct {
        uint8_t *start, *end;
    } arrays[WHG_MAX_ARRAYS];
    size_t array_count;
    uint64_t constants[WHG_MAX_CONSTANTS]; /* in the order met */
    uint16_t slots[1 << WHG_SLOT_BITS];    /* an index into those plus 1, or 0 */
    uint32_t constant_count, sent_constants;
} whg_coverage;

static __thread uint32_t whg_previous_block;

WHG_HOOK static inline uint32_t whg_hash(uint64_t value, int bits) {
    return (uint32_t)((value * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - bits));
}

WHG_HOOK static inline void whg_count(uint32_t branch, uint8_t times) {
    branch %= WHG_BRANCHES;
    uint8_t *count = &whg_coverage.counts[branch];
    if (*count == 0)
        whg_coverage.taken[__atomic_fetch_add(&whg_coverage.taken_count, 1, __ATOMIC_RELAXED) % WHG_BRANCHES] = branch;
    *count = times > UINT8_MAX - *count ? UINT8_MAX : (uint8_t)(*count + times);
}

WHG_HOOK static inline void whg_note_constant(uint64_t constant) {
    if (!whg_watch.watching) return;
    uint32_t slot = whg_hash(constant, WHG_SLOT_BITS), held;
    for (; (held = whg_coverage.slots[slot]) != 0; slot = (slot + 1) % (1u << WHG_SLOT_BITS))
        if (whg_coverage.constants[held - 1] == constant) return;
    if (whg_coverage.constant_count >= WHG_MAX_CONSTANTS) return;
    uint32_t index = __atomic_fetch_add(&whg_coverage.constant_count, 1, __ATOMIC_RELAXED);
    if (index >= WHG_MAX_CONSTANTS) return; /* another thread took the last place */
    whg_coverage.constants[index] = constant;
    whg_coverage.slots[slot] = (uint16_t)(index + 1);
}

#ifdef __cplusplus
extern "C" {
#endif

/* Declares a function that the compiler calls, and starts its definition. */
#define WHG_CALLBACK(name, parameters)    \
    void __sanitizer_cov_##name parameters; \
    WHG_HOOK void __sanitizer_cov_##name parameters

/* gcc calls this in each block, and a branch is a pair of blocks. A block is known by what survives address
 * randomisation, in shared libraries too: its place in its page, and the relative call that it has just made. */
WHG_CALLBACK(trace_pc, (void)) {
    if (!whg_watch.watching) return;
    const char *after_call = (const char *)__builtin_return_address(0);
    uint32_t call;
    __builtin_memcpy(&call, after_call - sizeof call, sizeof call);
    uint32_t block = whg_hash((uint64_t)call << 12 | ((uintptr_t)after_call & 0xfff), WHG_BRANCH_BITS);
    whg_count(block ^ whg_previous_block, 1);
    whg_previous_block = block >> 1;
}

WHG_CALLBACK(trace_pc_guard_init, (uint32_t *start, uint32_t *end)) {
    for (; start < end && *start == 0; start++) *start = ++whg_coverage.guard_count;
}

WHG_CALLBACK(trace_pc_guard, (uint32_t *guard)) {
    if (whg_watch.watching) whg_count(*guard, 1);
}

WHG_CALLBACK(8bit_counters_init, (uint8_t *start, uint8_t *end)) {
    for (size_t i = 0; i < whg_coverage.array_count; i++)
        if (whg_coverage.arrays[i].start == start) return;
    if (whg_coverage.array_count == WHG_MAX_ARRAYS) return;
    whg_coverage.arrays[whg_coverage.array_count].start = start;
    whg_coverage.arrays[whg_coverage.array_count++].end = end;
}

/* The table holds the number of cases, their width in bits, and then the cases. */
WHG_CALLBACK(trace_switch, (uint64_t value, void *table)) {
    const uint64_t *cases = (const uint64_t *)table;
    uint64_t mask = cases[1] < 64 ? (UINT64_C(1) << cases[1]) - 1 : UINT64_MAX;
    for (uint64_t i = 0; i < cases[0]; i++) whg_note_constant(cases[2 + i] & mask);
    (void)value;
}

#define WHG_IGNORED_COMPARISON(name, type) WHG_CALLBACK(name, (type left, type right)) { (void)left, (void)right; }
#define WHG_COMPARISONS(bytes, type)                \
    WHG_IGNORED_COMPARISON(trace_cmp##bytes, type) \
    WHG_CALLBACK(trace_const_cmp##bytes, (type constant, type value)) { whg_note_constant(constant), (void)value; }

WHG_COMPARISONS(1, uint8_t)
WHG_COMPARISONS(2, uint16_t)
WHG_COMPARISONS(4, uint32_t)
WHG_COMPARISONS(8, uint64_t)
WHG_IGNORED_COMPARISON(trace_cmpf, float)
WHG_IGNORED_COMPARISON(trace_cmpd, double)

#ifdef __cplusplus
}
#endif

/* Inline counters count at all times. */
WHG_PRIVATE void whg_clear_counters(void) {
    whg_previous_block = 0;
    for (size_t i = 0; i < whg_coverage.array_count; i++)
        memset(whg_coverage.arrays[i].start, 0, (size_t)(whg_coverage.arrays[i].end - whg_coverage.arrays[i].start));
}

WHG_HOOK static inline void whg_gather_counters(void) {
    uint32_t branch = 0;
    for (size_t i = 0; i < whg_coverage.array_count; i++)
        for (const uint8_t *count = whg_coverage.arrays[i].start; count < whg_coverage.arrays[i].end; count++, branch++)
            if (*count) whg_count(branch, *count);
}

WHG_PRIVATE unsigned whg_bucket(uint8_t count) {
    static const uint8_t most[] = {1, 2, 3, 7, 15, 31, 127, 255};
    unsigned bucket = 0;
    while (count > most[bucket]) bucket++;
    return bucket;
}

/* An edge is 8 times a branch plus the bucket of its count. A process sends each edge and each constant once. */
WHG_PRIVATE void whg_put_feedback(whg_buffer *reply) {
    char text[32];
    const char *comma = "";
    whg_gather_counters();
    whg_put(reply, ",\"feedback\":{\"edges\":[");
    for (uint32_t i = 0; i < whg_coverage.taken_count && i < WHG_BRANCHES; i++) {
        uint32_t branch = whg_coverage.taken[i];
        unsigned bucket = whg_bucket(whg_coverage.counts[branch]);
        whg_coverage.counts[branch] = 0;
        if (whg_coverage.sent_buckets[branch] >> bucket & 1) continue;
        whg_coverage.sent_buckets[branch] |= (uint8_t)(1 << bucket);
        snprintf(text, sizeof text, "%s%lu", comma, 8ul * branch + bucket);
        whg_put(reply, text);
        comma = ",";
    }
    whg_coverage.taken_count = 0;

    comma = "";
    whg_put(reply, "],\"constants\":[");
    uint32_t *sent = &whg_coverage.sent_constants;
    for (; *sent < whg_coverage.constant_count && *sent < WHG_MAX_CONSTANTS; ++*sent, comma = ",") {
        snprintf(text, sizeof text, "%s\"%llu\"", comma, (unsigned long long)whg_coverage.constants[*sent]);
        whg_put(reply, text);
    }
    whg_put(reply, "],");
    whg_put_paths(reply);
    whg_put(reply, "}");
}

#else

WHG_PRIVATE void whg_clear_counters(void) {}

WHG_PRIVATE void whg_put_feedback(whg_buffer *reply) {
    if (whg_watch.paths.size == 0) return;
    whg_put(reply, ",\"feedback\":{");
    whg_put_paths(reply);
    whg_put(reply, "}");
}

#endif

/* ---- Serving ---- */

/* Volatile, because clang would inline your functions into the harness and then leave them uncounted. */
typedef struct {
    whg_load_fn *volatile load;
    whg_decode_fn *volatile decode;
    whg_free_fn *volatile free_model;
} whg_runtime;

/* Returns WHG_UNSUPPORTED as soon as a decode does, and otherwise WHG_OK. */
WHG_PRIVATE whg_status whg_run_decodes(whg_buffer *reply, const whg_request *request, const whg_runtime *runtime,
                                       void *model) {
    whg_put(reply, ",\"decodes\":[");
    for (size_t i = 0; i < request->decode_count; i++) {
        whg_outputs outputs = {{NULL, 0, 0}};
        whg_status status = runtime->decode(model, &request->decodes[i], &outputs);
        size_t count;
        whg_tensor *tensors = (whg_tensor *)whg_finish(&outputs.tensors, sizeof(whg_tensor), &count);
        if (i) whg_put(reply, ",");
        whg_put_decode(reply, status, tensors, count);
        whg_free_tensors(tensors, count);
        if (status == WHG_UNSUPPORTED) return status;
    }
    whg_put(reply, "]");
    return WHG_OK;
}

WHG_PRIVATE void whg_answer(whg_buffer *reply, const whg_request *request, const whg_runtime *runtime) {
    whg_put(reply, "{\"id\":");
    whg_append(reply, request->id, request->id_size);
    whg_put(reply, ",\"load\":");
    size_t status_offset = reply->size;

    void *model = NULL;
    unsigned profiles = 0;
    whg_watch.paths.size = 0;
    whg_clear_counters();
    whg_watch.watching = true;
    whg_status status = runtime->load(request->graph, request->graph_size, &model, &profiles);
    if (status == WHG_OK) {
        whg_put_status(reply, status);
        whg_put_profiles(reply, profiles);
        status = whg_run_decodes(reply, request, runtime, model);
    }
    whg_watch.watching = false;
    if (status != WHG_OK) {
        reply->size = status_offset;
        whg_put_status(reply, status);
    }
    whg_put_feedback(reply);
    whg_put(reply, "}\n");
    if (model) runtime->free_model(model);
}

WHG_APART int whg_answer_requests(const whg_runtime *runtime) {
    whg_reader reader = {{NULL, 0, 0}, 0, NULL, {NULL, 0, 0}, "request"};
    whg_buffer reply = {NULL, 0, 0};
    while (whg_read_line(&reader, stdin)) {
        if (whg_at_line_end(&reader)) continue;
        whg_request request = whg_read_request(&reader);
        reply.size = 0;
        whg_answer(&reply, &request, runtime);
        /* Everything is freed before the reply leaves, so a crash in free is blamed on the request that caused it. */
        whg_free_request(&request);
        if (fwrite(reply.bytes, 1, reply.size, stdout) != reply.size || fflush(stdout) != 0)
            whg_die("cannot write to standard output");
    }
    free(reply.bytes);
    free(reader.line.bytes);
    free(reader.string.bytes);
    free(whg_watch.paths.bytes);
    memset(&whg_watch, 0, sizeof whg_watch);
    return 0;
}

WHG_PRIVATE int whg_serve(whg_load_fn *load, whg_decode_fn *decode, whg_free_fn *free_model) {
    whg_runtime runtime = {load, decode, free_model};
    return whg_answer_requests(&runtime);
}

#endif
