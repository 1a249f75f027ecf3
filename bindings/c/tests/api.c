/* Problems, plans, and a pool of fixed sizes in one memory. */
#include "check.h"

static uint64_t figure(const tenpool_plan *plan, int32_t key) {
    uint64_t value;
    OK(tenpool_plan_get(plan, key, &value));
    return value;
}

static uint64_t offset_of(const tenpool_plan *plan, size_t buffer) {
    uint64_t offset;
    OK(tenpool_plan_offset(plan, buffer, &offset));
    return offset;
}

static uint64_t arena_for(const tenpool_problem *problem, const tenpool_options *options) {
    tenpool_plan *plan;
    OK(tenpool_solve(problem, options, &plan));
    uint64_t bytes = figure(plan, TENPOOL_ARENA_BYTES);
    tenpool_plan_free(plan);
    return bytes;
}

static tenpool_problem *three_buffers(void) {
    tenpool_problem *problem;
    OK(tenpool_problem_new(&problem));
    OK(tenpool_problem_add_buffer(problem, 0, 2, 64));
    OK(tenpool_problem_add_buffer(problem, 1, 3, 32));
    OK(tenpool_problem_add_buffer(problem, 2, 4, 64));
    return problem;
}

static void plans_and_verifies(void) {
    const uint64_t loose[] = {0, 64, 96}, overlapping[] = {0, 32, 96};
    tenpool_problem *problem = three_buffers();
    tenpool_plan *plan = NULL;
    uint64_t value;
    FAILS(tenpool_verify(problem, overlapping, NULL, 3, &plan), INVALID_PLAN, "0 and 1 overlap");
    FAILS(tenpool_verify(problem, loose, NULL, 2, &plan), INVALID_PLAN, "2 buffers");
    FAILS(tenpool_verify(problem, loose, NULL, SIZE_MAX, &plan), INVALID_ARGUMENT, "offsets");
    CHECK(plan == NULL);
    OK(tenpool_verify(problem, loose, NULL, 3, &plan));
    CHECK(figure(plan, TENPOOL_ARENA_BYTES) == 160 && figure(plan, TENPOOL_LOWER_BOUND) == 96);
    CHECK(!figure(plan, TENPOOL_OPTIMAL));
    tenpool_plan_free(plan);

    OK(tenpool_solve(problem, NULL, &plan));
    tenpool_problem_free(problem);
    CHECK(figure(plan, TENPOOL_ARENA_BYTES) == 96 && figure(plan, TENPOOL_OPTIMAL));
    CHECK(offset_of(plan, 0) == offset_of(plan, 2) && offset_of(plan, 0) != offset_of(plan, 1));
    FAILS(tenpool_plan_offset(plan, 3, &value), INVALID_ARGUMENT, "buffer 3");
    FAILS(tenpool_plan_get(plan, 99, &value), INVALID_ARGUMENT, "key 99");
    tenpool_plan_free(plan);
}

static void honours_constraints(void) {
    tenpool_problem *problem = three_buffers();
    tenpool_plan *plan;
    OK(tenpool_problem_set_buffer(problem, 0, TENPOOL_BUFFER_OFFSET, 0));
    OK(tenpool_problem_set_buffer(problem, 1, TENPOOL_BUFFER_ALIGNMENT, 100));
    OK(tenpool_problem_set_buffer(problem, 2, TENPOOL_BUFFER_HINT, 4096));
    CHECK(arena_for(problem, NULL) == 132);
    OK(tenpool_problem_set_buffer(problem, 1, TENPOOL_BUFFER_ALIGNMENT, 1));
    OK(tenpool_problem_add_gap(problem, 0, 1, 2, 0, 40));
    OK(tenpool_problem_add_gap(problem, 2, 2, 3, 0, 0));
    CHECK(arena_for(problem, NULL) == 72);
    FAILS(tenpool_problem_set_buffer(problem, 3, TENPOOL_BUFFER_HINT, 0), INVALID_ARGUMENT, "buffer 3");
    FAILS(tenpool_problem_set_buffer(problem, 0, 0, 0), INVALID_ARGUMENT, "key 0");
    OK(tenpool_problem_add_buffer(problem, 5, 4, 8));
    FAILS(tenpool_solve(problem, NULL, &plan), INVALID_ARGUMENT, "buffer 3");
    tenpool_problem_free(problem);
}

static void chooses_memories(void) {
    const uint64_t offsets[] = {0, 0, 0};
    const size_t memories[] = {0, 1, 0};
    tenpool_problem *problem = three_buffers();
    tenpool_plan *plan;
    uint64_t bytes;
    size_t memory;
    OK(tenpool_problem_add_memory(problem, 64));
    OK(tenpool_problem_add_memory(problem, TENPOOL_UNLIMITED));
    OK(tenpool_verify(problem, offsets, memories, 3, &plan));
    tenpool_plan_free(plan);
    OK(tenpool_problem_set_buffer(problem, 1, TENPOOL_BUFFER_BENEFIT, 1000));
    OK(tenpool_solve(problem, NULL, &plan));
    OK(tenpool_plan_memory(plan, 0, &memory));
    OK(tenpool_plan_memory_bytes(plan, 0, &bytes));
    CHECK(memory == 1 && bytes == 32);
    tenpool_plan_free(plan);
    OK(tenpool_problem_set_buffer(problem, 0, TENPOOL_BUFFER_MEMORY, 1));
    FAILS(tenpool_verify(problem, offsets, memories, 3, &plan), INVALID_PLAN, "memory 0");
    tenpool_problem_free(problem);
}

static void keeps_concurrent_steps_apart(void) {
    const uint32_t from[] = {0, 0, 1, 2}, to[] = {1, 2, 3, 3};
    tenpool_problem *problem;
    OK(tenpool_problem_new(&problem));
    for (uint32_t step = 0; step < 4; step++) OK(tenpool_problem_add_buffer_used_by(problem, &step, 1, 16));
    OK(tenpool_problem_set_steps(problem, 4, from, to, 4));
    CHECK(arena_for(problem, NULL) == 32);
    tenpool_problem_free(problem);
}

static void follows_options(void) {
    tenpool_problem *problem = three_buffers();
    tenpool_options *options;
    tenpool_plan *plan;
    OK(tenpool_options_new(&options));
    OK(tenpool_options_set(options, TENPOOL_OPTION_EFFORT, TENPOOL_EFFORT_FAST));
    OK(tenpool_options_set(options, TENPOOL_OPTION_THREADS, 1));
    OK(tenpool_options_set(options, TENPOOL_OPTION_TIME_LIMIT_MS, TENPOOL_UNLIMITED - 1));
    OK(tenpool_options_set(options, TENPOOL_OPTION_CAPACITY, 95));
    FAILS(tenpool_solve(problem, options, &plan), DOES_NOT_FIT, "95 bytes");
    OK(tenpool_options_set(options, TENPOOL_OPTION_CAPACITY, 96));
    OK(tenpool_options_set_planner(options, "bump"));
    FAILS(tenpool_solve(problem, options, &plan), NO_FIT_FOUND, "96 bytes");
    OK(tenpool_options_set(options, TENPOOL_OPTION_CAPACITY, TENPOOL_UNLIMITED));
    OK(tenpool_options_cancel(options));
    CHECK(arena_for(problem, options) == 160);
    OK(tenpool_problem_add_memory(problem, 64));
    OK(tenpool_problem_add_memory(problem, 64));
    FAILS(tenpool_solve(problem, options, &plan), UNSUPPORTED, "memories");
    FAILS(tenpool_options_set_planner(options, "best"), INVALID_ARGUMENT, "planner best");
    FAILS(tenpool_options_set_planner(options, "\xff"), INVALID_ARGUMENT, "UTF-8");
    FAILS(tenpool_options_set(options, TENPOOL_OPTION_EFFORT, 7), INVALID_ARGUMENT, "effort 7");
    tenpool_options_free(options);
    tenpool_problem_free(problem);
}

static float *floats(tenpool_pool *pool, const char *name, size_t count) {
    tenpool_tensor tensor;
    void *data;
    size_t bytes;
    OK(tenpool_pool_find(pool, name, &tensor));
    OK(tenpool_pool_data(pool, tensor, &data, &bytes));
    CHECK(bytes == count * sizeof(float));
    return (float *)data;
}

/* square = x * x; y = its upper half + sum; sum = y. Returns y[1]. */
static float iterate(tenpool_pool *pool) {
    OK(tenpool_pool_begin(pool, 0));
    float *x = floats(pool, "x", 4), *square = floats(pool, "square", 4);
    for (int i = 0; i < 4; i++) square[i] = x[i] * x[i];
    OK(tenpool_pool_begin(pool, 1));
    float *half = floats(pool, "half", 2), *sum = floats(pool, "sum", 2), *y = floats(pool, "y", 2);
    for (int i = 0; i < 2; i++) sum[i] = y[i] = half[i] + sum[i];
    OK(tenpool_pool_begin(pool, 2));
    memset(floats(pool, "scratch", 4), 0xff, 16);
    OK(tenpool_pool_begin(pool, 3));
    return floats(pool, "y", 2)[1];
}

static void runs_a_pool(void) {
    const uint32_t orders[] = {0, 1, 2};
    const tenpool_tensor none = {{0, 0}};
    float input[] = {1, 2, 3, 4};
    tenpool_pool *pool, *other;
    tenpool_tensor x, square, y, unused;
    uint64_t value;
    void *data;
    size_t bytes;
    OK(tenpool_pool_new(&pool));
    OK(tenpool_pool_new(&other));
    OK(tenpool_pool_request(pool, "x", 16, 4, TENPOOL_TENSOR_EXTERNAL, NULL, 0, &x));
    OK(tenpool_pool_request(pool, "square", 16, 8, 0, orders, 1, &square));
    OK(tenpool_pool_view(pool, "half", square, 8, 8, orders + 1, 1, &unused));
    OK(tenpool_pool_request(pool, "sum", 8, 4, TENPOOL_TENSOR_LONG_TERM, orders + 1, 1, &unused));
    OK(tenpool_pool_request(pool, "y", 8, 4, TENPOOL_TENSOR_PERSIST, orders + 1, 1, &y));
    OK(tenpool_pool_request(pool, "scratch", 16, 4, 0, orders + 2, 1, &unused));
    FAILS(tenpool_pool_request(pool, "y", 8, 4, 0, orders, 1, &y), INVALID_ARGUMENT, "already");
    FAILS(tenpool_pool_request(pool, "z", 8, 4, 8, orders, 1, &y), INVALID_ARGUMENT, "flags");
    FAILS(tenpool_pool_view(pool, "z", square, 12, 8, orders, 1, &y), INVALID_ARGUMENT, "end");
    FAILS(tenpool_pool_get(pool, TENPOOL_ARENA_BYTES, &value), WRONG_STATE, "finalize");

    OK(tenpool_pool_finalize(pool, NULL, 0, 2));
    const uint64_t expected[] = {32, 32, 1};
    for (int32_t key = TENPOOL_ARENA_BYTES; key <= TENPOOL_OPTIMAL; key++) {
        OK(tenpool_pool_get(pool, key, &value));
        CHECK(value == expected[key - 1]);
    }
    FAILS(tenpool_pool_begin(pool, 0), WRONG_STATE, "not allocated");
    OK(tenpool_pool_allocate(pool));
    OK(tenpool_pool_fill(pool, x, input, sizeof input));
    CHECK(iterate(pool) == 16 && iterate(pool) == 32);
    FAILS(tenpool_pool_data(pool, square, &data, &bytes), WRONG_STATE, "square");
    OK(tenpool_pool_deallocate(pool));

    char *block = (char *)calloc(1, 4096);
    OK(tenpool_pool_get(pool, TENPOOL_ARENA_ALIGNMENT, &value));
    char *arena = block + (value - (uintptr_t)block % value);
    FAILS(tenpool_pool_allocate_in(pool, arena, 31), INVALID_ARGUMENT, "32 bytes");
    FAILS(tenpool_pool_allocate_in(pool, arena + 1, 32), INVALID_ARGUMENT, "aligned");
    OK(tenpool_pool_allocate_in(pool, arena, 32));
    OK(tenpool_pool_fill(pool, x, input, sizeof input));
    OK(tenpool_pool_offset(pool, y, &value));
    CHECK(iterate(pool) == 16 && (char *)floats(pool, "y", 2) == arena + value);

    FAILS(tenpool_pool_data(other, y, &data, &bytes), STALE_HANDLE, "handle");
    FAILS(tenpool_pool_data(pool, none, &data, &bytes), STALE_HANDLE, "handle");
    OK(tenpool_pool_reset(pool));
    free(block);
    OK(tenpool_pool_request(pool, "huge", (uint64_t)1 << 60, 1, 0, orders, 1, &unused));
    OK(tenpool_pool_finalize(pool, NULL, 0, 0));
    FAILS(tenpool_pool_offset(pool, x, &value), STALE_HANDLE, "handle");
    FAILS(tenpool_pool_allocate(pool), OUT_OF_MEMORY, "cannot allocate");
    tenpool_pool_free(other);
    tenpool_pool_free(pool);
}

static void refuses_null(void) {
    tenpool_problem *problem = three_buffers();
    tenpool_pool *pool;
    tenpool_plan *plan;
    tenpool_tensor tensor = {{0, 0}};
    uint64_t value;
    size_t size;
    void *data;
    OK(tenpool_pool_new(&pool));
    REFUSES_NULL(tenpool_problem_new(NULL));
    REFUSES_NULL(tenpool_problem_add_buffer(NULL, 0, 1, 1));
    REFUSES_NULL(tenpool_problem_set_buffer(NULL, 0, TENPOOL_BUFFER_HINT, 0));
    REFUSES_NULL(tenpool_problem_add_gap(NULL, 0, 0, 1, 0, 0));
    REFUSES_NULL(tenpool_problem_add_memory(NULL, 1));
    REFUSES_NULL(tenpool_problem_set_steps(problem, 2, NULL, NULL, 1));
    REFUSES_NULL(tenpool_problem_add_buffer_used_by(problem, NULL, 1, 1));
    REFUSES_NULL(tenpool_options_new(NULL));
    REFUSES_NULL(tenpool_options_set(NULL, TENPOOL_OPTION_THREADS, 1));
    REFUSES_NULL(tenpool_options_set_planner(NULL, "auto"));
    REFUSES_NULL(tenpool_options_cancel(NULL));
    REFUSES_NULL(tenpool_solve(NULL, NULL, &plan));
    REFUSES_NULL(tenpool_solve(problem, NULL, NULL));
    REFUSES_NULL(tenpool_verify(problem, NULL, NULL, 3, &plan));
    REFUSES_NULL(tenpool_plan_get(NULL, TENPOOL_OPTIMAL, &value));
    REFUSES_NULL(tenpool_plan_offset(NULL, 0, &value));
    REFUSES_NULL(tenpool_plan_memory(NULL, 0, &size));
    REFUSES_NULL(tenpool_plan_memory_bytes(NULL, 0, &value));
    REFUSES_NULL(tenpool_pool_new(NULL));
    REFUSES_NULL(tenpool_pool_request(pool, NULL, 1, 1, 0, NULL, 0, &tensor));
    REFUSES_NULL(tenpool_pool_request(pool, "x", 1, 1, 0, NULL, 0, NULL));
    FAILS(tenpool_pool_find(pool, "x", &tensor), INVALID_ARGUMENT, "not registered");
    REFUSES_NULL(tenpool_pool_view(pool, "x", tensor, 0, 1, NULL, 1, &tensor));
    REFUSES_NULL(tenpool_pool_find(NULL, "x", &tensor));
    REFUSES_NULL(tenpool_pool_finalize(NULL, NULL, 0, 0));
    REFUSES_NULL(tenpool_pool_get(NULL, TENPOOL_OPTIMAL, &value));
    REFUSES_NULL(tenpool_pool_offset(NULL, tensor, &value));
    REFUSES_NULL(tenpool_pool_allocate(NULL));
    REFUSES_NULL(tenpool_pool_allocate_in(pool, NULL, 1));
    REFUSES_NULL(tenpool_pool_fill(pool, tensor, NULL, 1));
    REFUSES_NULL(tenpool_pool_begin(NULL, 0));
    REFUSES_NULL(tenpool_pool_data(pool, tensor, &data, NULL));
    REFUSES_NULL(tenpool_pool_deallocate(NULL));
    REFUSES_NULL(tenpool_pool_reset(NULL));
    tenpool_problem_free(NULL);
    tenpool_options_free(NULL);
    tenpool_plan_free(NULL);
    tenpool_pool_free(NULL);
    tenpool_pool_free(pool);
    tenpool_problem_free(problem);
}

int main(void) {
    CHECK(strcmp(tenpool_last_error(), "") == 0);
    plans_and_verifies();
    honours_constraints();
    chooses_memories();
    keeps_concurrent_steps_apart();
    follows_options();
    runs_a_pool();
    refuses_null();
    printf("tenpool %s passed\n", tenpool_version());
    return 0;
}
