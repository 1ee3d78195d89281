/* whg_replay.h: checks a WHG1 implementation against stored vectors, without whgfuzz. It needs POSIX.
 *
 *     int main(int argc, char **argv) { return whg_replay(argc - 1, argv + 1, load, decode, free_model); }
 *
 * The three functions are those of whg_harness.h.
 */
#ifndef WHG_REPLAY_H
#define WHG_REPLAY_H

#include <dirent.h>
#include <errno.h>

#include "whg_harness.h"

/* Replays each place: a vector file, a corpus or a findings folder. Returns 1 if a vector fails, or if none passes
 * in some place, and otherwise 0. A file that cannot be read ends the process with status 2. */
static inline int whg_replay(int count, char **places, whg_load_fn *load, whg_decode_fn *decode,
                             whg_free_fn *free_model);

/* The rest of this file is private. */

enum { WHG_MAX_LISTED = 20, WHG_CODE_BYTES = 64, WHG_DIFFERENCE_BYTES = 256, WHG_UNKNOWN_PROFILE = 4 };

/* ---- Answers: a vector's and a reply's are read alike ---- */

typedef struct {
    char refusal[WHG_CODE_BYTES]; /* empty if there are outputs */
    whg_tensor *outputs;
    size_t output_count;
} whg_result;

typedef struct {
    char load[WHG_CODE_BYTES];
    unsigned profiles;
    whg_result *results;
    size_t result_count;
} whg_results;

WHG_PRIVATE void whg_read_code(whg_reader *reader, char *code) {
    whg_read_string(reader);
    if (reader->string.size == 0 || reader->string.size >= WHG_CODE_BYTES) whg_reject(reader, "expected a code");
    memcpy(code, reader->string.bytes, reader->string.size);
    code[reader->string.size] = '\0';
}

WHG_PRIVATE void whg_read_result(whg_reader *reader, whg_result *result, bool may_nest) {
    for (size_t i = 0; whg_next_key(reader, i); i++) {
        if (may_nest && whg_key_is(reader, "expect", NULL)) {
            whg_read_result(reader, result, false);
        } else if (whg_key_is(reader, "outputs", result->outputs)) {
            result->outputs = whg_read_tensors(reader, &result->output_count);
        } else if (whg_key_is(reader, "refuse", NULL)) {
            whg_read_code(reader, result->refusal);
        } else {
            whg_skip_value(reader, 0);
        }
    }
    if (!result->outputs && !result->refusal[0]) whg_reject(reader, "a decode needs outputs or a refusal to expect");
}

WHG_PRIVATE whg_result *whg_read_result_list(whg_reader *reader, size_t *count) {
    whg_buffer results = {NULL, 0, 0};
    for (size_t i = 0; whg_next_item(reader, i); i++) {
        whg_result result = {"", NULL, 0};
        whg_read_result(reader, &result, true);
        whg_append(&results, &result, sizeof result);
    }
    return (whg_result *)whg_finish(&results, sizeof(whg_result), count);
}

WHG_PRIVATE unsigned whg_read_profiles(whg_reader *reader) {
    unsigned profiles = 0;
    for (size_t i = 0; whg_next_item(reader, i); i++) {
        char name[WHG_CODE_BYTES];
        whg_read_code(reader, name);
        if (strcmp(name, "acc32") == 0) {
            profiles |= WHG_ACC32;
        } else if (strcmp(name, "acc64") == 0) {
            profiles |= WHG_ACC64;
        } else {
            profiles |= WHG_UNKNOWN_PROFILE;
        }
    }
    return profiles;
}

WHG_PRIVATE whg_results whg_read_results(whg_reader *reader) {
    whg_results answer = {"", 0, NULL, 0};
    for (size_t i = 0; whg_next_key(reader, i); i++) {
        if (whg_key_is(reader, "load", NULL)) {
            whg_read_code(reader, answer.load);
        } else if (whg_key_is(reader, "profiles", NULL)) {
            answer.profiles = whg_read_profiles(reader);
        } else if (whg_key_is(reader, "decodes", answer.results)) {
            answer.results = whg_read_result_list(reader, &answer.result_count);
        } else {
            whg_skip_value(reader, 0);
        }
    }
    if (!answer.load[0]) whg_reject(reader, "a vector needs \"load\"");
    return answer;
}

WHG_PRIVATE void whg_free_results(whg_results *answer) {
    for (size_t i = 0; i < answer->result_count; i++)
        whg_free_tensors(answer->results[i].outputs, answer->results[i].output_count);
    free(answer->results);
}

/* ---- Comparing: each function describes the first difference, if it finds one ---- */

#define WHG_DIFFER(...) (snprintf(difference, WHG_DIFFERENCE_BYTES, __VA_ARGS__), true)

WHG_PRIVATE bool whg_results_differ(const whg_result *expected, const whg_result *got, size_t decode,
                                    char *difference) {
    if (strcmp(expected->refusal, got->refusal) != 0)
        return WHG_DIFFER("decode %zu: expected %s, got %s", decode, expected->outputs ? "outputs" : expected->refusal,
                          got->outputs ? "outputs" : got->refusal);
    if (expected->output_count != got->output_count)
        return WHG_DIFFER("decode %zu: expected %zu outputs, got %zu", decode, expected->output_count,
                          got->output_count);
    for (size_t output = 0; output < got->output_count; output++) {
        const whg_tensor *right = &expected->outputs[output], *ours = &got->outputs[output];
        if (right->rank != ours->rank || memcmp(right->shape, ours->shape, ours->rank * sizeof *ours->shape) != 0)
            return WHG_DIFFER("decode %zu, output %zu: the shape is wrong", decode, output);
        for (size_t i = 0; i < ours->count; i++)
            if (right->data[i] != ours->data[i])
                return WHG_DIFFER("decode %zu, output %zu, element %zu: expected %lld, got %lld", decode, output, i,
                                  (long long)right->data[i], (long long)ours->data[i]);
    }
    return false;
}

WHG_PRIVATE bool whg_answers_differ(const whg_results *expected, const whg_results *got, char *difference) {
    if (strcmp(expected->load, got->load) != 0)
        return WHG_DIFFER("load: expected %s, got %s", expected->load, got->load);
    if (expected->profiles && got->profiles && expected->profiles != got->profiles)
        return WHG_DIFFER("the profiles are wrong");
    for (size_t i = 0; i < got->result_count; i++)
        if (whg_results_differ(&expected->results[i], &got->results[i], i, difference)) return true;
    return false;
}

/* ---- Replaying ---- */

typedef struct {
    size_t passed, skipped, failed;
} whg_tally;

WHG_NORETURN WHG_PRIVATE void whg_cannot_read(const char *path) {
    fprintf(stderr, "whg_replay: %s: %s\n", path, strerror(errno));
    exit(2);
}

WHG_PRIVATE void whg_replay_line(whg_reader *vector, const char *path, const whg_runtime *runtime, whg_tally *tally) {
    const char *start = vector->at;
    whg_request request = whg_read_request(vector);
    vector->at = start;
    whg_results expected = whg_read_results(vector);

    whg_reader reply = {{NULL, 0, 0}, 1, NULL, {NULL, 0, 0}, "reply"};
    whg_answer(&reply.line, &request, runtime);
    reply.at = reply.line.bytes;
    whg_results got = whg_read_results(&reply);

    char difference[WHG_DIFFERENCE_BYTES];
    if (strcmp(got.load, "unsupported") == 0) {
        tally->skipped++;
    } else if (!whg_answers_differ(&expected, &got, difference)) {
        tally->passed++;
    } else if (tally->failed++ < WHG_MAX_LISTED) {
        printf("%s, line %zu, %.*s: %s\n", path, vector->line_number, (int)request.id_size, request.id, difference);
    }
    whg_free_results(&got);
    whg_free_results(&expected);
    whg_free_request(&request);
    free(reply.line.bytes);
    free(reply.string.bytes);
}

WHG_PRIVATE void whg_replay_file(const char *path, const whg_runtime *runtime, whg_tally *tally) {
    FILE *file = fopen(path, "rb");
    if (!file) whg_cannot_read(path);
    /* A crash leaves this as its only clue. */
    printf("replaying %s\n", path);
    fflush(stdout);
    char origin[FILENAME_MAX + 16];
    snprintf(origin, sizeof origin, "vector in %s", path);
    whg_reader reader = {{NULL, 0, 0}, 0, NULL, {NULL, 0, 0}, origin};
    while (whg_read_line(&reader, file)) {
        if (reader.line_number == 1) whg_skip_word(&reader, "\xef\xbb\xbf");
        if (!whg_at_line_end(&reader)) whg_replay_line(&reader, path, runtime, tally);
    }
    free(reader.line.bytes);
    free(reader.string.bytes);
    fclose(file);
}

WHG_PRIVATE bool whg_ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* Returns false if the path is not a folder. */
WHG_PRIVATE bool whg_replay_folder(const char *path, const whg_runtime *runtime, whg_tally *tally) {
    DIR *folder = opendir(path);
    if (!folder && errno == ENOTDIR) return false;
    if (!folder) whg_cannot_read(path);
    for (struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        /* A corpus's index holds no vectors. */
        if (entry->d_name[0] == '.' || strcmp(entry->d_name, "index.jsonl") == 0) continue;
        size_t size = strlen(path) + strlen(entry->d_name) + 2;
        char *inner = (char *)whg_alloc(size, 1);
        snprintf(inner, size, "%s/%s", path, entry->d_name);
        if (whg_ends_with(inner, ".jsonl.gz")) {
            fprintf(stderr, "whg_replay: %s: decompress it first\n", inner);
            exit(2);
        }
        if (!whg_replay_folder(inner, runtime, tally) && whg_ends_with(inner, ".jsonl"))
            whg_replay_file(inner, runtime, tally);
        free(inner);
    }
    closedir(folder);
    return true;
}

WHG_APART int whg_replay_places(int count, char **places, const whg_runtime *runtime) {
    int status = 0;
    if (count < 1) whg_die("name a vector file or a folder to replay");
    for (int i = 0; i < count; i++) {
        whg_tally tally = {0, 0, 0};
        if (!whg_replay_folder(places[i], runtime, &tally)) whg_replay_file(places[i], runtime, &tally);
        printf("%s: %s%zu pass, %zu skip, %zu fail\n", places[i], tally.passed ? "" : "no vector passed: ",
               tally.passed, tally.skipped, tally.failed);
        if (tally.failed > 0 || tally.passed == 0) status = 1;
    }
    return status;
}

WHG_PRIVATE int whg_replay(int count, char **places, whg_load_fn *load, whg_decode_fn *decode,
                           whg_free_fn *free_model) {
    whg_runtime runtime = {load, decode, free_model};
    return whg_replay_places(count, places, &runtime);
}

#endif
