/* tenpool: memory planners, a verifier and a tensor pool. For C99 and C++.
 *
 *     tenpool_problem *problem;
 *     tenpool_plan *plan;
 *     uint64_t offset;
 *     tenpool_problem_new(&problem);
 *     tenpool_problem_add_buffer(problem, 0, 2, 64);
 *     tenpool_problem_add_buffer(problem, 1, 3, 32);
 *     if (tenpool_solve(problem, NULL, &plan) != TENPOOL_OK) puts(tenpool_last_error());
 *     else tenpool_plan_offset(plan, 1, &offset);
 *
 * A call that fails changes nothing and writes no result. A null pointer is an error, except for an
 * array of no elements, in the _free functions, and where a comment allows it. Arguments are copied
 * unless a comment says otherwise. Text is UTF-8. Any number of threads may use an object at once
 * through const pointers; any other call needs it alone.
 *
 * Later versions add functions and constants, and change none. */
#ifndef TENPOOL_H
#define TENPOOL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Status ---- */

/* Treat any value but TENPOOL_OK as a failure, listed here or not. */
typedef int32_t tenpool_status;
enum {
    TENPOOL_OK = 0,
    TENPOOL_NULL_POINTER = 1,
    TENPOOL_INVALID_ARGUMENT = 2, /* also a malformed problem or request */
    TENPOOL_INVALID_PLAN = 3,     /* offsets overlap or break a constraint */
    TENPOOL_DOES_NOT_FIT = 4,     /* proved: no plan is within the capacity */
    TENPOOL_NO_FIT_FOUND = 5,     /* none was found, but a longer search may find one */
    TENPOOL_UNSUPPORTED = 6,      /* the chosen planner cannot honour a constraint */
    TENPOOL_STALE_HANDLE = 7,     /* a tensor from before a reset, or not of this pool */
    TENPOOL_WRONG_STATE = 8,      /* the pool or the tensor is not ready for this call */
    TENPOOL_OUT_OF_MEMORY = 9,    /* for an arena */
    TENPOOL_INTERNAL_ERROR = 10   /* a bug in tenpool; only free the objects involved */
};

/* Why this thread's last failed call failed, or "". Valid until its next failure. */
const char *tenpool_last_error(void);

/* Such as "0.1.0". */
const char *tenpool_version(void);

/* ---- Problems ---- */

/* Buffers to place. Buffers and memories are numbered from 0 in the order of adding. Their values
 * are validated by tenpool_solve and tenpool_verify. */
typedef struct tenpool_problem tenpool_problem;

tenpool_status tenpool_problem_new(tenpool_problem **problem);
void tenpool_problem_free(tenpool_problem *problem);

/* Adds `size` bytes that are live from step `lower` up to but not including `upper`. */
tenpool_status tenpool_problem_add_buffer(tenpool_problem *problem, int64_t lower, int64_t upper,
                                          uint64_t size);

enum {
    TENPOOL_BUFFER_ALIGNMENT = 1, /* the offset is a multiple of this; default 1 */
    TENPOOL_BUFFER_OFFSET = 2,    /* the offset is fixed */
    TENPOOL_BUFFER_HINT = 3,      /* a suggested offset */
    TENPOOL_BUFFER_MEMORY = 4,    /* the memory that it must be in */
    TENPOOL_BUFFER_BENEFIT = 5    /* what a preferred memory is worth to it; default its size */
};
tenpool_status tenpool_problem_set_buffer(tenpool_problem *problem, size_t buffer, int32_t key,
                                          uint64_t value);

/* Frees the buffer over the steps [lower, upper), except for its bytes [keep_from, keep_to).
 * Pass 0, 0 to keep none. */
tenpool_status tenpool_problem_add_gap(tenpool_problem *problem, size_t buffer, int64_t lower,
                                       int64_t upper, uint64_t keep_from, uint64_t keep_to);

#define TENPOOL_UNLIMITED UINT64_MAX

/* Adds a memory, less preferred than those before. With none, there is one without a limit. */
tenpool_status tenpool_problem_add_memory(tenpool_problem *problem, uint64_t capacity);

/* Lets the steps [0, step_count) run concurrently, except that from[i] ends before to[i] starts.
 * Every edge leads to a higher step. */
tenpool_status tenpool_problem_set_steps(tenpool_problem *problem, uint32_t step_count,
                                         const uint32_t *from, const uint32_t *to,
                                         size_t edge_count);

/* Adds a buffer that exactly these steps use. */
tenpool_status tenpool_problem_add_buffer_used_by(tenpool_problem *problem, const uint32_t *steps,
                                                  size_t step_count, uint64_t size);

/* ---- Options ---- */

/* How to plan. Wherever options are used, NULL gives the defaults. */
typedef struct tenpool_options tenpool_options;

tenpool_status tenpool_options_new(tenpool_options **options);
void tenpool_options_free(tenpool_options *options);

enum {
    TENPOOL_OPTION_EFFORT = 1,       /* default TENPOOL_EFFORT_NORMAL */
    TENPOOL_OPTION_THREADS = 2,      /* the most to use; default 0, one per core */
    TENPOOL_OPTION_CAPACITY = 3,     /* stop once the arena fits; default TENPOOL_UNLIMITED */
    TENPOOL_OPTION_TIME_LIMIT_MS = 4 /* search by the clock; default TENPOOL_UNLIMITED, which
                                        searches by counted work and so is repeatable */
};
enum {
    TENPOOL_EFFORT_FAST = 0,  /* heuristics only */
    TENPOOL_EFFORT_NORMAL = 1 /* then a search of a few seconds at most */
};
tenpool_status tenpool_options_set(tenpool_options *options, int32_t key, uint64_t value);

/* A name that `tenpool compare` lists; default "auto". */
tenpool_status tenpool_options_set_planner(tenpool_options *options, const char *name);

/* From any thread: every search with these options, now or later, returns its best plan so far. */
tenpool_status tenpool_options_cancel(const tenpool_options *options);

/* ---- Plans ---- */

/* A verified plan. It does not depend on its problem staying alive or unchanged. */
typedef struct tenpool_plan tenpool_plan;

/* Plans, and verifies the result. */
tenpool_status tenpool_solve(const tenpool_problem *problem, const tenpool_options *options,
                             tenpool_plan **plan);

/* Checks a plan made elsewhere. `memories` is NULL if every buffer is in the first. */
tenpool_status tenpool_verify(const tenpool_problem *problem, const uint64_t *offsets,
                              const size_t *memories, size_t count, tenpool_plan **plan);

void tenpool_plan_free(tenpool_plan *plan);

enum {
    TENPOOL_ARENA_BYTES = 1,    /* in all memories together */
    TENPOOL_LOWER_BOUND = 2,    /* the most bytes live at one step */
    TENPOOL_OPTIMAL = 3,        /* 1 if no better plan exists, 0 if that is unknown */
    TENPOOL_ARENA_ALIGNMENT = 4 /* what the arena's start needs; for pools only */
};
tenpool_status tenpool_plan_get(const tenpool_plan *plan, int32_t key, uint64_t *value);

/* A buffer's offset from the start of its memory, and that memory. */
tenpool_status tenpool_plan_offset(const tenpool_plan *plan, size_t buffer, uint64_t *offset);
tenpool_status tenpool_plan_memory(const tenpool_plan *plan, size_t buffer, size_t *memory);

/* The bytes needed in one memory. */
tenpool_status tenpool_plan_memory_bytes(const tenpool_plan *plan, size_t memory, uint64_t *bytes);

/* ---- The pool ---- */

/* Named tensors in one arena. An order is a step of your schedule, and a tensor is valid from the
 * first order that lists it through the last. Request, finalize, allocate; then for each order,
 * begin, and ask for the tensors' addresses. Types and shapes stay with you: a tensor is bytes. */
typedef struct tenpool_pool tenpool_pool;

/* A handle to copy freely. It is checked at every use, and all zeros is never valid. */
typedef struct tenpool_tensor {
    uint64_t opaque[2];
} tenpool_tensor;

tenpool_status tenpool_pool_new(tenpool_pool **pool);
void tenpool_pool_free(tenpool_pool *pool);

enum {
    TENPOOL_TENSOR_LONG_TERM = 1, /* keeps its value always, as a weight does; needs an order */
    TENPOOL_TENSOR_PERSIST = 2,   /* stays valid through the last order plus one, as an output does */
    TENPOOL_TENSOR_EXTERNAL = 4   /* has no place in the arena; see tenpool_pool_fill */
};

/* Registers a tensor under a new name. `alignment` is a power of two, and `flags` combines the
 * above. This and tenpool_pool_view discard the plan, and fail while the pool is allocated. */
tenpool_status tenpool_pool_request(tenpool_pool *pool, const char *name, uint64_t bytes,
                                    uint64_t alignment, uint32_t flags, const uint32_t *orders,
                                    size_t order_count, tenpool_tensor *tensor);

/* Registers `bytes` at `offset` in `parent`, whose storage then stays valid at these orders too. */
tenpool_status tenpool_pool_view(tenpool_pool *pool, const char *name, tenpool_tensor parent,
                                 uint64_t offset, uint64_t bytes, const uint32_t *orders,
                                 size_t order_count, tenpool_tensor *tensor);

tenpool_status tenpool_pool_find(const tenpool_pool *pool, const char *name,
                                 tenpool_tensor *tensor);

/* Plans and verifies the orders `first` through `last`. It allocates no tensor memory. */
tenpool_status tenpool_pool_finalize(tenpool_pool *pool, const tenpool_options *options,
                                     uint32_t first, uint32_t last);

/* For a finalized pool: a key of tenpool_plan_get, and a tensor's offset in the arena. */
tenpool_status tenpool_pool_get(const tenpool_pool *pool, int32_t key, uint64_t *value);
tenpool_status tenpool_pool_offset(const tenpool_pool *pool, tenpool_tensor tensor,
                                   uint64_t *offset);

/* Allocates a zeroed arena. */
tenpool_status tenpool_pool_allocate(tenpool_pool *pool);

/* Uses your memory as the arena, or as an external tensor's storage. It is not copied, and must
 * last until the pool is deallocated, reset or freed. */
tenpool_status tenpool_pool_allocate_in(tenpool_pool *pool, void *arena, size_t bytes);
tenpool_status tenpool_pool_fill(tenpool_pool *pool, tenpool_tensor tensor, void *data,
                                 size_t bytes);

/* Makes `order` current. An earlier order than the current one starts a new iteration. */
tenpool_status tenpool_pool_begin(tenpool_pool *pool, uint32_t order);

/* The address and size of a tensor that is valid at the current order. Those bytes are the tensor's
 * while it stays valid and the pool allocated. */
tenpool_status tenpool_pool_data(tenpool_pool *pool, tenpool_tensor tensor, void **data,
                                 size_t *bytes);

/* Gives up the arena and all external storage, but keeps the plan. */
tenpool_status tenpool_pool_deallocate(tenpool_pool *pool);

/* Forgets the requests too, so that every handle is stale. */
tenpool_status tenpool_pool_reset(tenpool_pool *pool);

#ifdef __cplusplus
}
#endif

#endif
