#include "placement.h"

#include <stdlib.h>
#include <string.h>

/* A tensor that owns storage which is yet to be placed. Node i runs at step i. */
struct root {
    struct ggml_tensor *tensor;
    int first, last;
    size_t buffer;
    bool is_used;
};

struct buffer {
    int first, last;
    size_t size;
};

struct placement {
    struct ggml_cgraph *graph;
    tenpool_problem *problem;
    struct root *roots; /* a hash table, by address */
    size_t slot_count, buffer_count;
};

/* ggml has no call that lists a graph's leaves, so this reads the start of its private struct. */
struct graph_start {
    int size, node_count, leaf_count;
    struct ggml_tensor **nodes, **gradients, **accumulators, **leaves;
};

static struct graph_start start_of(struct ggml_cgraph *graph) {
    struct graph_start start;
    memcpy(&start, graph, sizeof start);
    bool is_as_expected = start.size == ggml_graph_size(graph) &&
                          start.node_count == ggml_graph_n_nodes(graph) &&
                          start.nodes == ggml_graph_nodes(graph) &&
                          (start.leaf_count == 0 || start.leaves == start.nodes + start.size);
    if (!is_as_expected) GGML_ABORT("this version of ggml lays its graphs out differently");
    return start;
}

void must(tenpool_status status) {
    if (status != TENPOOL_OK) GGML_ABORT("tenpool: %s", tenpool_last_error());
}

static void *zeroed(size_t count, size_t size) {
    void *memory = calloc(count, size);
    GGML_ASSERT(memory);
    return memory;
}

/* The entry for a tensor's storage, or NULL if it has some. A view counts as what it views. */
static struct root *root_of(const placement *self, struct ggml_tensor *tensor) {
    if (tensor && tensor->view_src) tensor = tensor->view_src;
    if (!tensor || tensor->data) return NULL;
    size_t slot = (uintptr_t)tensor / GGML_MEM_ALIGN % self->slot_count;
    while (self->roots[slot].tensor && self->roots[slot].tensor != tensor) {
        slot = (slot + 1) % self->slot_count;
    }
    if (!self->roots[slot].tensor) self->roots[slot] = (struct root){tensor, 0, 0, SIZE_MAX, false};
    return &self->roots[slot];
}

/* Leaves are live from the start. Outputs, and leaves that no node reads, last past the end. */
static void find_lifetimes(placement *self) {
    int end = ggml_graph_n_nodes(self->graph);
    for (int step = 0; step < end; step++) {
        struct ggml_tensor *node = ggml_graph_node(self->graph, step);
        for (int i = -1; i < GGML_MAX_SRC; i++) {
            struct ggml_tensor *used = i < 0 ? node : node->src[i];
            struct root *root = root_of(self, used);
            if (!root) continue;
            if (root->tensor == node && !(node->flags & GGML_TENSOR_FLAG_INPUT)) root->first = step;
            if (root->last < step) root->last = step;
            if ((used->flags | root->tensor->flags) & GGML_TENSOR_FLAG_OUTPUT) root->last = end;
            root->is_used = true;
        }
    }
    struct graph_start graph = start_of(self->graph);
    for (int i = 0; i < graph.leaf_count; i++) {
        struct ggml_tensor *leaf = graph.leaves[i];
        struct root *root = root_of(self, leaf);
        if (root && (!root->is_used || leaf->flags & GGML_TENSOR_FLAG_OUTPUT)) root->last = end;
    }
}

/* The storage that a node may overwrite: all of its first source, if nothing else needs that. */
static struct root *donor_of(const placement *self, struct ggml_tensor *node, int step) {
    switch (node->op) {
    case GGML_OP_ADD: case GGML_OP_SUB: case GGML_OP_MUL: case GGML_OP_DIV: case GGML_OP_SCALE:
    case GGML_OP_UNARY: case GGML_OP_RMS_NORM: case GGML_OP_ROPE: case GGML_OP_SOFT_MAX:
    case GGML_OP_DIAG_MASK_INF:
        break;
    default:
        return NULL;
    }
    struct ggml_tensor *source = node->src[0];
    struct root *root = root_of(self, source);
    if (!root || root->last != step || source->type != node->type || source->view_offs != 0 ||
        !ggml_are_same_shape(source, node) || !ggml_are_same_stride(source, node)) {
        return NULL;
    }
    for (int i = 1; i < GGML_MAX_SRC; i++) {
        if (node->src[i] != source && root_of(self, node->src[i]) == root) return NULL;
    }
    return root;
}

/* Buffers are numbered in the graph's order, so that the plan does not depend on addresses. */
static void find_buffers(placement *self, ggml_backend_buffer_type_t type, struct buffer *buffers) {
    for (int step = 0; step < ggml_graph_n_nodes(self->graph); step++) {
        struct ggml_tensor *node = ggml_graph_node(self->graph, step);
        for (int i = 0; i <= GGML_MAX_SRC; i++) {
            struct root *root = root_of(self, i < GGML_MAX_SRC ? node->src[i] : node);
            if (!root || root->buffer != SIZE_MAX) continue;
            bool born_here = root->tensor == node && root->first == step;
            struct root *donor = born_here ? donor_of(self, node, step) : NULL;
            root->buffer = donor ? donor->buffer : self->buffer_count++;
            struct buffer *buffer = &buffers[root->buffer];
            size_t size = ggml_backend_buft_get_alloc_size(type, root->tensor);
            if (!donor) buffer->first = root->first;
            if (buffer->size < size) buffer->size = size;
            buffer->last = root->last;
        }
    }
    struct graph_start graph = start_of(self->graph);
    for (int i = 0; i < graph.leaf_count; i++) {
        struct root *root = root_of(self, graph.leaves[i]);
        if (!root || root->buffer != SIZE_MAX) continue;
        size_t size = ggml_backend_buft_get_alloc_size(type, root->tensor);
        root->buffer = self->buffer_count++;
        buffers[root->buffer] = (struct buffer){root->first, root->last, size};
    }
}

placement *placement_new(struct ggml_cgraph *graph, ggml_backend_buffer_type_t type) {
    placement *self = zeroed(1, sizeof *self);
    self->graph = graph;
    self->slot_count = (size_t)ggml_graph_n_nodes(graph) * (GGML_MAX_SRC + 1) + 1;
    self->slot_count += (size_t)start_of(graph).leaf_count;
    self->roots = zeroed(self->slot_count, sizeof *self->roots);
    struct buffer *buffers = zeroed(self->slot_count, sizeof *buffers);
    find_lifetimes(self);
    find_buffers(self, type, buffers);

    size_t alignment = ggml_backend_buft_get_alignment(type);
    must(tenpool_problem_new(&self->problem));
    must(tenpool_problem_add_memory(self->problem, ggml_backend_buft_get_max_size(type)));
    for (size_t i = 0; i < self->buffer_count; i++) {
        struct buffer buffer = buffers[i];
        must(tenpool_problem_add_buffer(self->problem, buffer.first, buffer.last + 1, buffer.size));
        must(tenpool_problem_set_buffer(self->problem, i, TENPOOL_BUFFER_ALIGNMENT, alignment));
    }
    free(buffers);
    return self;
}

void placement_free(placement *self) {
    tenpool_problem_free(self->problem);
    free(self->roots);
    free(self);
}

const tenpool_problem *placement_problem(const placement *self) { return self->problem; }

size_t placement_buffer_count(const placement *self) { return self->buffer_count; }

size_t placement_buffer_of(const placement *self, struct ggml_tensor *tensor) {
    return root_of(self, tensor)->buffer;
}

/* A view of a tensor that has data but no backend buffer has no buffer either. */
static void place_view(struct ggml_tensor *view) {
    if (!view || !view->view_src || view->buffer) return;
    if (view->view_src->buffer) {
        GGML_ASSERT(ggml_backend_view_init(view) == GGML_STATUS_SUCCESS);
    } else {
        view->data = (char *)view->view_src->data + view->view_offs;
    }
}

void placement_apply(const placement *self, ggml_backend_buffer_t arena, const uint64_t *offsets) {
    char *base = ggml_backend_buffer_get_base(arena);
    for (size_t slot = 0; slot < self->slot_count; slot++) {
        struct root root = self->roots[slot];
        if (!root.tensor) continue;
        char *address = base + offsets[root.buffer];
        GGML_ASSERT(ggml_backend_tensor_alloc(arena, root.tensor, address) == GGML_STATUS_SUCCESS);
    }
    for (int step = 0; step < ggml_graph_n_nodes(self->graph); step++) {
        struct ggml_tensor *node = ggml_graph_node(self->graph, step);
        for (int i = 0; i < GGML_MAX_SRC; i++) place_view(node->src[i]);
        place_view(node);
    }
    struct graph_start graph = start_of(self->graph);
    for (int i = 0; i < graph.leaf_count; i++) place_view(graph.leaves[i]);
}
