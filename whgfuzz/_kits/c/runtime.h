/* Your implementation, as the harness calls it. The first comment of whg_harness.h describes each function. */
#ifndef RUNTIME_H
#define RUNTIME_H

#include "whg_harness.h"

#ifdef __cplusplus
extern "C" {
#endif

whg_status runtime_load(const uint8_t *graph, size_t size, void **model, unsigned *profiles);
whg_status runtime_decode(void *model, const whg_arguments *arguments, whg_outputs *outputs);
void runtime_free(void *model);

#ifdef __cplusplus
}
#endif

#endif
