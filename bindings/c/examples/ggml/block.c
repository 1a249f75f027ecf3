/* Computes a LLaMA-style transformer block three times: placed by ggml's allocator, by tenpool,
 * and by a plan with an overlap. Fails unless the first two agree bit for bit, tenpool's arena is
 * no larger, and the overlap is both refused and harmful.
 *
 * Usage: block [TOKENS] */
#include "placement.h"

#include <ggml-alloc.h>
#include <ggml-cpu.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 256, HEADS = 8, HEAD = WIDTH / HEADS, HIDDEN = 688, MAX_TENSORS = 128 };

typedef struct ggml_tensor tensor;

struct weights {
    tensor *attention_norm, *query, *key, *value, *merge, *feed_norm, *gate, *up, *down;
};

struct block {
    struct ggml_context *context;
    struct ggml_cgraph *graph;
    tensor *x, *positions, *normed, *y;
};

static struct ggml_context *new_context(void) {
    size_t bytes = MAX_TENSORS * ggml_tensor_overhead() + ggml_graph_overhead();
    return ggml_init((struct ggml_init_params){.mem_size = bytes, .no_alloc = true});
}

static void randomize(tensor *t, uint32_t seed, float scale) {
    for (int64_t i = 0; i < ggml_nelements(t); i++) {
        seed = seed * 1664525 + 1013904223;
        ((float *)t->data)[i] = ((float)(seed >> 8) / (1 << 23) - 1) * scale;
    }
}

static struct weights new_weights(struct ggml_context *c) {
    struct weights w;
    w.attention_norm = ggml_new_tensor_1d(c, GGML_TYPE_F32, WIDTH);
    w.query = ggml_new_tensor_2d(c, GGML_TYPE_F32, WIDTH, WIDTH);
    w.key = ggml_dup_tensor(c, w.query);
    w.value = ggml_dup_tensor(c, w.query);
    w.merge = ggml_dup_tensor(c, w.query);
    w.feed_norm = ggml_dup_tensor(c, w.attention_norm);
    w.gate = ggml_new_tensor_2d(c, GGML_TYPE_F32, WIDTH, HIDDEN);
    w.up = ggml_dup_tensor(c, w.gate);
    w.down = ggml_new_tensor_2d(c, GGML_TYPE_F32, HIDDEN, WIDTH);
    return w;
}

static tensor *heads(struct ggml_context *c, tensor *weight, tensor *x) {
    return ggml_reshape_3d(c, ggml_mul_mat(c, weight, x), HEAD, HEADS, x->ne[1]);
}

static tensor *attend(struct ggml_context *c, const struct weights *w, tensor *x, tensor *positions) {
    tensor *q = ggml_permute(c, ggml_rope(c, heads(c, w->query, x), positions, HEAD, 0), 0, 2, 1, 3);
    tensor *k = ggml_permute(c, ggml_rope(c, heads(c, w->key, x), positions, HEAD, 0), 0, 2, 1, 3);
    tensor *v = ggml_cont(c, ggml_permute(c, heads(c, w->value, x), 1, 2, 0, 3));
    tensor *scores = ggml_scale(c, ggml_mul_mat(c, k, q), 1 / sqrtf(HEAD));
    tensor *mixed = ggml_mul_mat(c, v, ggml_soft_max(c, ggml_diag_mask_inf(c, scores, 0)));
    mixed = ggml_cont_2d(c, ggml_permute(c, mixed, 0, 2, 1, 3), WIDTH, x->ne[1]);
    return ggml_mul_mat(c, w->merge, mixed);
}

static struct block new_block(const struct weights *w, int tokens) {
    struct ggml_context *c = new_context();
    struct block b = {.context = c, .graph = ggml_new_graph(c)};
    ggml_set_input(b.x = ggml_new_tensor_2d(c, GGML_TYPE_F32, WIDTH, tokens));
    ggml_set_input(b.positions = ggml_new_tensor_1d(c, GGML_TYPE_I32, tokens));
    b.normed = ggml_mul(c, ggml_rms_norm(c, b.x, 1e-5f), w->attention_norm);
    tensor *middle = ggml_add(c, attend(c, w, b.normed, b.positions), b.x);
    tensor *h = ggml_mul(c, ggml_rms_norm(c, middle, 1e-5f), w->feed_norm);
    h = ggml_mul(c, ggml_silu(c, ggml_mul_mat(c, w->gate, h)), ggml_mul_mat(c, w->up, h));
    ggml_set_output(b.y = ggml_add(c, ggml_mul_mat(c, w->down, h), middle));
    ggml_build_forward_expand(b.graph, b.y);
    return b;
}

static void compute(ggml_backend_t backend, struct block b) {
    randomize(b.x, 1, 1);
    for (int i = 0; i < b.positions->ne[0]; i++) ((int32_t *)b.positions->data)[i] = i;
    GGML_ASSERT(ggml_backend_graph_compute(backend, b.graph) == GGML_STATUS_SUCCESS);
}

/* Computes the block in an arena that tenpool planned, and returns that arena. */
static ggml_backend_buffer_t compute_planned(ggml_backend_t backend, struct block b, bool spoil) {
    ggml_backend_buffer_type_t type = ggml_backend_get_default_buffer_type(backend);
    placement *places = placement_new(b.graph, type);
    size_t count = placement_buffer_count(places);
    uint64_t bytes, offsets[MAX_TENSORS];
    tenpool_plan *plan;
    must(tenpool_solve(placement_problem(places), NULL, &plan));
    must(tenpool_plan_get(plan, TENPOOL_ARENA_BYTES, &bytes));
    for (size_t i = 0; i < count; i++) must(tenpool_plan_offset(plan, i, &offsets[i]));
    tenpool_plan_free(plan);
    if (spoil) {
        offsets[placement_buffer_of(places, b.normed)] = offsets[placement_buffer_of(places, b.x)];
        tenpool_status verdict = tenpool_verify(placement_problem(places), offsets, NULL, count, &plan);
        GGML_ASSERT(verdict == TENPOOL_INVALID_PLAN);
    }
    ggml_backend_buffer_t arena = ggml_backend_buft_alloc_buffer(type, bytes);
    placement_apply(places, arena, offsets);
    placement_free(places);
    compute(backend, b);
    return arena;
}

int main(int argc, char **argv) {
    int tokens = argc > 1 ? atoi(argv[1]) : 64;
    GGML_ASSERT(tokens > 0);
    ggml_backend_t backend = ggml_backend_cpu_init();
    ggml_backend_cpu_set_n_threads(backend, 2);
    struct ggml_context *stored = new_context();
    struct weights w = new_weights(stored);
    ggml_backend_buffer_t weight_memory = ggml_backend_alloc_ctx_tensors(stored, backend);
    uint32_t seed = 2;
    for (tensor *t = ggml_get_first_tensor(stored); t; t = ggml_get_next_tensor(stored, t)) {
        randomize(t, seed++, ggml_is_vector(t) ? 1 : 0.1f);
    }

    struct block own = new_block(&w, tokens), ours = new_block(&w, tokens), bad = new_block(&w, tokens);
    ggml_gallocr_t allocator = ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend));
    GGML_ASSERT(ggml_gallocr_alloc_graph(allocator, own.graph));
    compute(backend, own);
    ggml_backend_buffer_t arena = compute_planned(backend, ours, false);
    ggml_backend_buffer_t bad_arena = compute_planned(backend, bad, true);

    size_t own_bytes = ggml_gallocr_get_buffer_size(allocator, 0);
    size_t our_bytes = ggml_backend_buffer_get_size(arena);
    printf("%d tokens: ggml_gallocr %zu bytes, tenpool %zu bytes\n", tokens, own_bytes, our_bytes);
    for (int64_t i = 0; i < ggml_nelements(own.y); i++) GGML_ASSERT(isfinite(((float *)own.y->data)[i]));
    for (int i = 0; i < ggml_graph_n_nodes(ours.graph); i++) {
        GGML_ASSERT(ggml_graph_node(ours.graph, i)->buffer == arena);
    }
    GGML_ASSERT(memcmp(own.y->data, ours.y->data, ggml_nbytes(own.y)) == 0);
    GGML_ASSERT(memcmp(own.y->data, bad.y->data, ggml_nbytes(own.y)) != 0);
    GGML_ASSERT(our_bytes <= own_bytes);

    ggml_backend_buffer_free(bad_arena);
    ggml_backend_buffer_free(arena);
    ggml_backend_buffer_free(weight_memory);
    ggml_gallocr_free(allocator);
    ggml_free(bad.context);
    ggml_free(ours.context);
    ggml_free(own.context);
    ggml_free(stored);
    ggml_backend_free(backend);
    return 0;
}
