/* Places a ggml graph with tenpool, where ggml_gallocr would otherwise do it. */
#ifndef PLACEMENT_H
#define PLACEMENT_H

#include <ggml-backend.h>
#include <tenpool.h>

typedef struct placement placement;

/* Finds the buffers of a graph built with no_alloc. Tensors that have data keep it. */
placement *placement_new(struct ggml_cgraph *graph, ggml_backend_buffer_type_t type);
void placement_free(placement *self);

const tenpool_problem *placement_problem(const placement *self);
size_t placement_buffer_count(const placement *self);
size_t placement_buffer_of(const placement *self, struct ggml_tensor *tensor);

/* Gives every tensor its address in `arena`, from one offset for each buffer. */
void placement_apply(const placement *self, ggml_backend_buffer_t arena, const uint64_t *offsets);

/* Ends the program if a call of tenpool failed. */
void must(tenpool_status status);

#endif
