/* The ggml example on graphs that ggml_gallocr takes and a transformer block does not show. */
#include "../../examples/ggml/placement.h"

#include <ggml-cpu.h>

static struct ggml_context *new_context(bool no_alloc) {
    return ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = no_alloc});
}

static ggml_backend_buffer_t place(struct ggml_cgraph *graph) {
    ggml_backend_buffer_type_t type = ggml_backend_cpu_buffer_type();
    placement *places = placement_new(graph, type);
    uint64_t bytes, offsets[8];
    tenpool_plan *plan;
    must(tenpool_solve(placement_problem(places), NULL, &plan));
    must(tenpool_plan_get(plan, TENPOOL_ARENA_BYTES, &bytes));
    for (size_t i = 0; i < placement_buffer_count(places); i++) {
        must(tenpool_plan_offset(plan, i, &offsets[i]));
    }
    ggml_backend_buffer_t arena = ggml_backend_buft_alloc_buffer(type, bytes);
    placement_apply(places, arena, offsets);
    tenpool_plan_free(plan);
    placement_free(places);
    return arena;
}

static void fill(struct ggml_tensor *tensor, float first) {
    GGML_ASSERT(tensor->data);
    for (int i = 0; i < ggml_nelements(tensor); i++) ((float *)tensor->data)[i] = first + (float)i;
}

static void views_a_weight_without_a_buffer(ggml_backend_t backend) {
    struct ggml_context *stored = new_context(false), *c = new_context(true);
    struct ggml_tensor *weight = ggml_new_tensor_1d(stored, GGML_TYPE_F32, 8);
    struct ggml_tensor *y = ggml_sqr(c, ggml_view_1d(c, weight, 4, 4 * sizeof(float)));
    struct ggml_cgraph *graph = ggml_new_graph(c);
    ggml_set_output(y);
    ggml_build_forward_expand(graph, y);
    ggml_backend_buffer_t arena = place(graph);
    fill(weight, 0);
    GGML_ASSERT(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS);
    GGML_ASSERT(((float *)y->data)[0] == 16 && ((float *)y->data)[3] == 49);
    ggml_backend_buffer_free(arena);
    ggml_free(c);
    ggml_free(stored);
}

static void keeps_a_leaf_that_no_node_reads(ggml_backend_t backend) {
    struct ggml_context *c = new_context(true);
    struct ggml_tensor *x = ggml_new_tensor_1d(c, GGML_TYPE_F32, 8), *unread = ggml_dup_tensor(c, x);
    struct ggml_tensor *alias = ggml_view_tensor(c, unread), *y = ggml_sqr(c, ggml_sqr(c, x));
    struct ggml_cgraph *graph = ggml_new_graph(c);
    ggml_set_output(y);
    ggml_build_forward_expand(graph, unread);
    ggml_build_forward_expand(graph, alias);
    ggml_build_forward_expand(graph, y);
    ggml_backend_buffer_t arena = place(graph);
    fill(unread, 100);
    fill(x, 0);
    GGML_ASSERT(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS);
    GGML_ASSERT(((float *)y->data)[2] == 16 && ((float *)unread->data)[2] == 102);
    GGML_ASSERT(unread->buffer == arena && alias->data == unread->data);
    ggml_backend_buffer_free(arena);
    ggml_free(c);
}

int main(void) {
    ggml_backend_t backend = ggml_backend_cpu_init();
    views_a_weight_without_a_buffer(backend);
    keeps_a_leaf_that_no_node_reads(backend);
    ggml_backend_free(backend);
    return 0;
}
