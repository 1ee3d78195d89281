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

/* The rest of this file is private. */

#ifdef __cplusplus
#define WHG_NORETURN [[noreturn]]
#else
#define WHG_NORETURN _Noreturn
#endif

enum { WHG_MAX_NESTING = 1000 };

WHG_NORETURN static inline void whg_die(const char *message) {
    fprintf(stderr, "whg_harness: %s\n", message);
    exit(2);
}

/* ---- Memory ---- */

static inline void *whg_alloc(size_t count, size_t size) {
    void *memory = count && size ? calloc(count, size) : calloc(1, 1); /* calloc may answer NULL for 0 bytes */
    if (!memory) whg_die("out of memory");
    return memory;
}

static inline void *whg_copy(const void *source, size_t size) {
    void *copy = whg_alloc(size, 1);
    return size ? memcpy(copy, source, size) : copy;
}

typedef struct {
    char *bytes;
    size_t size, capacity;
} whg_buffer;

static inline void whg_append(whg_buffer *buffer, const void *source, size_t size) {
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
static inline void *whg_finish(whg_buffer *buffer, size_t item_size, size_t *count) {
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
static inline size_t whg_element_count(size_t rank, const int64_t *shape) {
    size_t count = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0) return SIZE_MAX;
        uint64_t extent = (uint64_t)shape[axis];
        count = extent && count > SIZE_MAX / extent ? SIZE_MAX : (size_t)(count * extent);
    }
    return count;
}

static inline int64_t *whg_add_output(whg_outputs *outputs, size_t rank, const int64_t *shape) {
    whg_tensor tensor = {rank, NULL, whg_element_count(rank, shape), NULL};
    if (tensor.count == SIZE_MAX) whg_die("whg_add_output: the shape is negative or too large");
    tensor.shape = (int64_t *)whg_copy(shape, rank * sizeof *shape);
    tensor.data = (int64_t *)whg_alloc(tensor.count, sizeof *tensor.data);
    whg_append(&outputs->tensors, &tensor, sizeof tensor);
    return tensor.data;
}

static inline void whg_free_tensors(whg_tensor *tensors, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free(tensors[i].shape);
        free(tensors[i].data);
    }
    free(tensors);
}

static inline void whg_free_request(whg_request *request) {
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
} whg_reader;

WHG_NORETURN static inline void whg_reject(const whg_reader *reader, const char *problem) {
    char message[256];
    snprintf(message, sizeof message, "bad request at line %zu, column %zu: %s", reader->line_number,
             (size_t)(reader->at - reader->line.bytes) + 1, problem);
    whg_die(message);
}

static inline bool whg_read_line(whg_reader *reader) {
    int next;
    reader->line.size = 0;
    while ((next = getchar()) != EOF && next != '\n') {
        char byte = (char)next;
        whg_append(&reader->line, &byte, 1);
    }
    if (ferror(stdin)) whg_die("cannot read standard input");
    if (next == EOF && reader->line.size == 0) return false;
    whg_append(&reader->line, "", 1);
    reader->line_number++;
    reader->at = reader->line.bytes;
    return true;
}

/* Skips white space and returns the next character. */
static inline char whg_peek(whg_reader *reader) {
    while (*reader->at == ' ' || *reader->at == '\t' || *reader->at == '\r') reader->at++;
    return *reader->at;
}

static inline bool whg_at_line_end(whg_reader *reader) {
    whg_peek(reader);
    return reader->at == reader->line.bytes + reader->line.size - 1;
}

static inline bool whg_accept(whg_reader *reader, char symbol) {
    if (whg_peek(reader) != symbol) return false;
    reader->at++;
    return true;
}

static inline bool whg_is_digit(char symbol) { return symbol >= '0' && symbol <= '9'; }

static inline unsigned whg_hex_digit(const whg_reader *reader, char symbol) {
    if (whg_is_digit(symbol)) return (unsigned)(symbol - '0');
    if (symbol >= 'a' && symbol <= 'f') return (unsigned)(symbol - 'a' + 10);
    if (symbol >= 'A' && symbol <= 'F') return (unsigned)(symbol - 'A' + 10);
    whg_reject(reader, "expected hexadecimal digits");
}

/* Keys, hex and integers are ASCII and the id is echoed as written, so '?' can stand for any other character. */
static inline char whg_read_escape(whg_reader *reader) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = (const char *)memchr(letters, *reader->at, sizeof letters - 1);
    if (!letter && *reader->at != 'u') whg_reject(reader, "unknown escape in a string");
    reader->at++;
    if (letter) return meanings[letter - letters];
    unsigned code = 0;
    for (int i = 0; i < 4; i++, reader->at++) code = code * 16 + whg_hex_digit(reader, *reader->at);
    return code < 128 ? (char)code : '?';
}

static inline void whg_read_string(whg_reader *reader) {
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

static inline void whg_skip_digits(whg_reader *reader) {
    if (!whg_is_digit(*reader->at)) whg_reject(reader, "expected a digit");
    while (whg_is_digit(*reader->at)) reader->at++;
}

static inline void whg_skip_number(whg_reader *reader) {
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

static inline bool whg_skip_word(whg_reader *reader, const char *word) {
    if (strncmp(reader->at, word, strlen(word)) != 0) return false;
    reader->at += strlen(word);
    return true;
}

/* Steps to a list's item number `index`, or past the closing bracket if there is none. */
static inline bool whg_next_item(whg_reader *reader, size_t index) {
    if (index == 0 && !whg_accept(reader, '[')) whg_reject(reader, "expected a list");
    if (whg_accept(reader, ']')) return false;
    if (index > 0 && !whg_accept(reader, ',')) whg_reject(reader, "expected ',' or ']'");
    return true;
}

/* The same for an object, leaving the key in reader->string. */
static inline bool whg_next_key(whg_reader *reader, size_t index) {
    if (index == 0 && !whg_accept(reader, '{')) whg_reject(reader, "expected an object");
    if (whg_accept(reader, '}')) return false;
    if (index > 0 && !whg_accept(reader, ',')) whg_reject(reader, "expected ',' or '}'");
    whg_read_string(reader);
    if (!whg_accept(reader, ':')) whg_reject(reader, "expected ':'");
    return true;
}

static inline bool whg_key_is(const whg_reader *reader, const char *key, const void *earlier_value) {
    if (reader->string.size != strlen(key) || memcmp(reader->string.bytes, key, strlen(key)) != 0) return false;
    if (earlier_value) whg_reject(reader, "a key appears twice");
    return true;
}

static inline void whg_skip_value(whg_reader *reader, int depth) {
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

static inline int64_t whg_parse_integer(const whg_reader *reader, const char *text, size_t size) {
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

static inline int64_t whg_read_integer(whg_reader *reader) {
    if (whg_peek(reader) == '"') {
        whg_read_string(reader);
        return whg_parse_integer(reader, reader->string.bytes, reader->string.size);
    }
    const char *start = reader->at;
    whg_skip_value(reader, 0);
    return whg_parse_integer(reader, start, (size_t)(reader->at - start));
}

static inline int64_t *whg_read_integers(whg_reader *reader, size_t *count) {
    whg_buffer values = {NULL, 0, 0};
    for (size_t i = 0; whg_next_item(reader, i); i++) {
        int64_t value = whg_read_integer(reader);
        whg_append(&values, &value, sizeof value);
    }
    return (int64_t *)whg_finish(&values, sizeof(int64_t), count);
}

static inline uint8_t *whg_read_hex(whg_reader *reader, size_t *size) {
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

static inline whg_tensor whg_read_tensor(whg_reader *reader) {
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

static inline whg_tensor *whg_read_tensors(whg_reader *reader, size_t *count) {
    whg_buffer tensors = {NULL, 0, 0};
    for (size_t i = 0; whg_next_item(reader, i); i++) {
        whg_tensor tensor = whg_read_tensor(reader);
        whg_append(&tensors, &tensor, sizeof tensor);
    }
    return (whg_tensor *)whg_finish(&tensors, sizeof(whg_tensor), count);
}

static inline whg_arguments whg_read_decode(whg_reader *reader) {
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

static inline whg_arguments *whg_read_decodes(whg_reader *reader, size_t *count) {
    whg_buffer decodes = {NULL, 0, 0};
    for (size_t i = 0; whg_next_item(reader, i); i++) {
        whg_arguments arguments = whg_read_decode(reader);
        whg_append(&decodes, &arguments, sizeof arguments);
    }
    return (whg_arguments *)whg_finish(&decodes, sizeof(whg_arguments), count);
}

static inline whg_request whg_read_request(whg_reader *reader) {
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

static inline void whg_put(whg_buffer *reply, const char *text) { whg_append(reply, text, strlen(text)); }

static inline void whg_put_status(whg_buffer *reply, whg_status status) {
    static const char *const names[] = {"\"ok\"", "\"model_mismatch\"", "\"geometry_mismatch\"", "\"field_range\"",
                                        "\"unsupported\""};
    if ((size_t)status >= sizeof names / sizeof *names) whg_die("load or decode returned an unknown status");
    whg_put(reply, names[status]);
}

static inline void whg_put_integers(whg_buffer *reply, const int64_t *values, size_t count) {
    whg_put(reply, "[");
    for (size_t i = 0; i < count; i++) {
        char text[32];
        snprintf(text, sizeof text, "%s\"%lld\"", i ? "," : "", (long long)values[i]);
        whg_put(reply, text);
    }
    whg_put(reply, "]");
}

static inline void whg_put_profiles(whg_buffer *reply, unsigned profiles) {
    if (!profiles) return;
    whg_put(reply, ",\"profiles\":[");
    if (profiles & WHG_ACC32) whg_put(reply, profiles & WHG_ACC64 ? "\"acc32\"," : "\"acc32\"");
    if (profiles & WHG_ACC64) whg_put(reply, "\"acc64\"");
    whg_put(reply, "]");
}

static inline void whg_put_decode(whg_buffer *reply, whg_status status, const whg_tensor *outputs, size_t count) {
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

/* ---- Serving ---- */

/* Returns WHG_UNSUPPORTED as soon as a decode does, and otherwise WHG_OK. */
static inline whg_status whg_run_decodes(whg_buffer *reply, const whg_request *request, whg_decode_fn *decode,
                                         void *model) {
    whg_put(reply, ",\"decodes\":[");
    for (size_t i = 0; i < request->decode_count; i++) {
        whg_outputs outputs = {{NULL, 0, 0}};
        whg_status status = decode(model, &request->decodes[i], &outputs);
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

static inline void whg_answer(whg_buffer *reply, const whg_request *request, whg_load_fn *load, whg_decode_fn *decode,
                              whg_free_fn *free_model) {
    whg_put(reply, "{\"id\":");
    whg_append(reply, request->id, request->id_size);
    whg_put(reply, ",\"load\":");
    size_t status_offset = reply->size;

    void *model = NULL;
    unsigned profiles = 0;
    whg_status status = load(request->graph, request->graph_size, &model, &profiles);
    if (status == WHG_OK) {
        whg_put_status(reply, status);
        whg_put_profiles(reply, profiles);
        status = whg_run_decodes(reply, request, decode, model);
    }
    if (status != WHG_OK) {
        reply->size = status_offset;
        whg_put_status(reply, status);
    }
    whg_put(reply, "}\n");
    if (model) free_model(model);
}

static inline int whg_serve(whg_load_fn *load, whg_decode_fn *decode, whg_free_fn *free_model) {
    whg_reader reader = {{NULL, 0, 0}, 0, NULL, {NULL, 0, 0}};
    whg_buffer reply = {NULL, 0, 0};
    while (whg_read_line(&reader)) {
        if (whg_at_line_end(&reader)) continue;
        whg_request request = whg_read_request(&reader);
        reply.size = 0;
        whg_answer(&reply, &request, load, decode, free_model);
        /* Everything is freed before the reply leaves, so a crash in free is blamed on the request that caused it. */
        whg_free_request(&request);
        if (fwrite(reply.bytes, 1, reply.size, stdout) != reply.size || fflush(stdout) != 0)
            whg_die("cannot write to standard output");
    }
    free(reply.bytes);
    free(reader.line.bytes);
    free(reader.string.bytes);
    return 0;
}

#endif
