/* What test_kits.py asks of every kit's feedback: a magic number, a switch, a loop and odd path names. */
#include "whg_harness.h"

static volatile int sink;

whg_status load(const uint8_t *graph, size_t size, void **model, unsigned *profiles) {
    (void)profiles;
    *model = (void *)graph;
    uint32_t word;
    memcpy(&word, graph, sizeof word);
    for (volatile size_t i = 4; i < size; i = i + 1) sink = 0;
    if (word == 1518500250) {
        whg_path("magic");
        whg_path("\"\\\n\xc3\xa9");
        whg_path("magic");
    }
    switch ((int32_t)word) {
    case -77: whg_path("bad \xff \xed\xa0\x80 \xc0\x80 \xe2\x82"); break;
    case 70001: sink = 1; break;
    case 900001: sink = sink + 2; break;
    }
    return WHG_OK;
}

whg_status decode(void *model, const whg_arguments *arguments, whg_outputs *outputs) {
    (void)model, (void)arguments, (void)outputs;
    return WHG_FIELD_RANGE;
}

void free_model(void *model) {
    (void)model;
    if (sink == 424242) whg_path("freed");
}
