/* Sizes that change, several graphs and several memories. */
#include "check.h"

static const uint32_t orders[] = {0, 1, 2, 3};

static uint64_t figure(const tenpool_pool *pool, size_t memory, int32_t key) {
    uint64_t value;
    OK(tenpool_pool_get_memory(pool, memory, key, &value));
    return value;
}

static char *data_of(tenpool_pool *pool, tenpool_tensor tensor, size_t expected) {
    void *data;
    size_t bytes;
    OK(tenpool_pool_data(pool, tensor, &data, &bytes));
    CHECK(bytes == expected);
    return (char *)data;
}

static void stacks_buffers(void) {
    const uint64_t typical[] = {16, 8, 16, 1, 1, 1};
    uint64_t sizes[] = {24, 12, 0}, offsets[3], bytes;
    tenpool_problem *problem;
    tenpool_stacking *stacking;
    OK(tenpool_problem_new(&problem));
    for (int i = 0; i < 3; i++) OK(tenpool_problem_add_buffer(problem, i, i + 2, i == 1 ? 32 : 64));
    REFUSES_NULL(tenpool_stacking_new(problem, NULL, NULL, 1, &stacking));
    OK(tenpool_stacking_new(problem, NULL, typical, 2, &stacking));
    tenpool_problem_free(problem);
    OK(tenpool_stacking_arena_bytes(stacking, &bytes));
    CHECK(bytes == 96);
    OK(tenpool_stacking_place(stacking, sizes, offsets, 3, &bytes));
    CHECK(bytes == 36 && (offsets[0] + 24 == offsets[1] || offsets[1] + 12 == offsets[0]));
    sizes[1] = 33;
    FAILS(tenpool_stacking_place(stacking, sizes, offsets, 3, &bytes), ABOVE_MAXIMUM, "buffer 1");
    FAILS(tenpool_stacking_place(stacking, sizes, offsets, 2, &bytes), INVALID_ARGUMENT, "3 buffers");
    FAILS(tenpool_stacking_place(stacking, sizes, sizes, 3, &bytes), INVALID_ARGUMENT, "overlap");
    REFUSES_NULL(tenpool_stacking_place(stacking, sizes, NULL, 3, &bytes));
    REFUSES_NULL(tenpool_stacking_arena_bytes(NULL, &bytes));
    tenpool_stacking_free(stacking);
    tenpool_stacking_free(NULL);
}

static void resizes_and_grows_a_cache(void) {
    tenpool_pool *pool;
    tenpool_tensor x, cache, fresh;
    OK(tenpool_pool_new(&pool));
    OK(tenpool_pool_request(pool, "x", 100, 1, 0, NULL, 0, &x));
    OK(tenpool_pool_add_orders(pool, x, orders, 1));
    OK(tenpool_pool_request(pool, "cache", 1000, 1, TENPOOL_TENSOR_LONG_TERM, orders, 1, &cache));
    tenpool_size typical = {x, 101, 0};
    FAILS(tenpool_pool_add_typical(pool, &typical, 1), ABOVE_MAXIMUM, "\"x\"");
    typical.bytes = 1;
    OK(tenpool_pool_add_typical(pool, &typical, 1));
    OK(tenpool_pool_finalize(pool, NULL, 0, 0));
    OK(tenpool_pool_allocate(pool));
    OK(tenpool_pool_view(pool, "fresh", cache, 0, 0, NULL, 0, &fresh));

    const char *words[] = {"a prompt", ".", "!"}, *start = data_of(pool, cache, 1000);
    size_t used = 0;
    for (int i = 0; i < 3; i++) {
        size_t n = strlen(words[i]);
        const tenpool_size sizes[] = {{x, n, 0}, {cache, used + n, 0}, {fresh, n, used}};
        OK(tenpool_pool_rewind(pool));
        OK(tenpool_pool_resize(pool, sizes, 3));
        CHECK(figure(pool, 0, TENPOOL_PRESENT_BYTES) == 1000 + n);
        OK(tenpool_pool_begin(pool, 0));
        memcpy(data_of(pool, x, n), words[i], n);
        memcpy(data_of(pool, fresh, n), data_of(pool, x, n), n);
        used += n;
    }
    const tenpool_size moving = {x, 2, 0}, above = {cache, 1001, 0}, shifted = {cache, 10, 1};
    FAILS(tenpool_pool_resize(pool, &moving, 1), WRONG_STATE, "rewind");
    FAILS(tenpool_pool_resize(pool, &above, 1), ABOVE_MAXIMUM, "1000");
    FAILS(tenpool_pool_resize(pool, &shifted, 1), INVALID_ARGUMENT, "view");
    CHECK(data_of(pool, cache, 10) == start && memcmp(start, "a prompt.!", 10) == 0);
    tenpool_pool_free(pool);
}

static void hands_values_between_graphs(void) {
    tenpool_pool *pool;
    tenpool_tensor scratch, handed;
    const void *data;
    size_t bytes;
    OK(tenpool_pool_new(&pool));
    OK(tenpool_pool_set_graphs(pool, orders, 3));
    OK(tenpool_pool_request(pool, "scratch", 8, 1, 0, orders, 1, &scratch));
    OK(tenpool_pool_request(pool, "handed", 8, 1, 0, orders + 1, 2, &handed));
    OK(tenpool_pool_finalize(pool, NULL, 0, 2));
    CHECK(figure(pool, 0, TENPOOL_ARENA_BYTES) == 8);
    OK(tenpool_pool_allocate(pool));
    OK(tenpool_pool_begin(pool, 1));
    strcpy(data_of(pool, handed, 8), "encoded");
    for (int token = 0; token < 2; token++) {
        OK(tenpool_pool_rewind(pool));
        OK(tenpool_pool_begin(pool, 2));
        OK(tenpool_pool_read(pool, handed, &data, &bytes));
        CHECK(bytes == 8 && strcmp((const char *)data, "encoded") == 0);
    }
    OK(tenpool_pool_begin(pool, 0));
    OK(tenpool_pool_begin(pool, 2));
    FAILS(tenpool_pool_read(pool, handed, &data, &bytes), WRONG_STATE, "handed on");
    tenpool_pool_free(pool);
}

static void takes_turns_in_one_arena(void) {
    char working[16];
    tenpool_pool *pools[2];
    tenpool_tensor xs[2];
    for (size_t i = 0; i < 2; i++) {
        OK(tenpool_pool_new(&pools[i]));
        OK(tenpool_pool_request(pools[i], "x", 8 + 8 * i, 1, 0, orders, 1, &xs[i]));
        OK(tenpool_pool_finalize(pools[i], NULL, 0, 0));
        OK(tenpool_pool_allocate(pools[i]));
        OK(tenpool_pool_exchange_arena(pools[i], 0, NULL, 0));
    }
    for (size_t i = 0; i < 2; i++) {
        FAILS(tenpool_pool_begin(pools[i], 0), WRONG_STATE, "exchanged");
        FAILS(tenpool_pool_exchange_arena(pools[i], 0, working, 7), INVALID_ARGUMENT, "needed");
        OK(tenpool_pool_exchange_arena(pools[i], 0, working, sizeof working));
        OK(tenpool_pool_begin(pools[i], 0));
        CHECK(data_of(pools[i], xs[i], 8 + 8 * i) == working);
        tenpool_pool_free(pools[i]);
    }
}

static void plans_a_device_beside_the_host(void) {
    const uint64_t half = (uint64_t)40 << 30;
    const uint32_t from[] = {0, 0, 1, 2}, to[] = {1, 2, 3, 3};
    tenpool_pool *pool;
    tenpool_tensor left, right, host;
    tenpool_place places[2];
    uint64_t total;
    void *data;
    size_t bytes;
    OK(tenpool_pool_new(&pool));
    OK(tenpool_pool_request_in(pool, "left", half, 256, 0, orders + 1, 1, 1, half, &left));
    OK(tenpool_pool_request_in(pool, "right", half, 256, 0, orders + 2, 1, 1, TENPOOL_ANY_OFFSET, &right));
    OK(tenpool_pool_request(pool, "host", 16, 1, 0, orders + 1, 1, &host));
    OK(tenpool_pool_set_steps(pool, 4, from, to, 4));
    OK(tenpool_pool_set_memory(pool, 1, 2 * half - 1, TENPOOL_MEMORY_NOT_ADDRESSABLE));
    FAILS(tenpool_pool_finalize(pool, NULL, 0, 3), DOES_NOT_FIT, "memory 1");
    FAILS(tenpool_pool_set_memory(pool, 256, 0, 0), INVALID_ARGUMENT, "memory 256");
    FAILS(tenpool_pool_set_memory(pool, 1, 0, 2), INVALID_ARGUMENT, "flags");
    OK(tenpool_pool_set_memory(pool, 1, 2 * half, TENPOOL_MEMORY_NOT_ADDRESSABLE));
    OK(tenpool_pool_finalize(pool, NULL, 0, 3));
    OK(tenpool_pool_get(pool, TENPOOL_ARENA_BYTES, &total));
    CHECK(total == 2 * half + 16 && figure(pool, 1, TENPOOL_ARENA_ALIGNMENT) == 256);
    OK(tenpool_pool_allocate(pool));

    OK(tenpool_pool_lend(pool, 1, &left, 1, &host, 1, places));
    CHECK(places[0].memory == 1 && places[0].offset == half && places[0].bytes == half);
    CHECK(places[1].memory == 0 && data_of(pool, host, 16));
    FAILS(tenpool_pool_data(pool, left, &data, &bytes), NOT_ADDRESSABLE, "left");
    FAILS(tenpool_pool_lend(pool, 1, &left, 1, &left, 1, places), INVALID_ARGUMENT, "overlaps");
    FAILS(tenpool_pool_lend(pool, 2, &right, 1, &left, 1, places), WRONG_STATE, "left");
    REFUSES_NULL(tenpool_pool_lend(pool, 2, &right, 1, NULL, 0, NULL));
    OK(tenpool_pool_lend(pool, 2, &right, 1, NULL, 0, places));
    CHECK(places[0].offset == 0);
    tenpool_pool_free(pool);
}

static void keeps_preloaded_weights(void) {
    char fast[4] = "abc", slow[4] = "xyz";
    const tenpool_arena arenas[] = {{1, slow, 4}, {0, fast, 4}}, clash[] = {{0, fast, 4}, {1, fast, 4}};
    tenpool_pool *pool;
    tenpool_tensor first, second, orderless;
    void *data;
    size_t bytes;
    OK(tenpool_pool_new(&pool));
    OK(tenpool_pool_request(pool, "first", 4, 1, TENPOOL_TENSOR_LONG_TERM, orders, 1, &first));
    OK(tenpool_pool_request_in(pool, "second", 4, 1, TENPOOL_TENSOR_LONG_TERM, orders, 1, 1, 0, &second));
    OK(tenpool_pool_request(pool, "orderless", 4, 1, TENPOOL_TENSOR_LONG_TERM, NULL, 0, &orderless));
    OK(tenpool_pool_finalize(pool, NULL, 0, 0));
    FAILS(tenpool_pool_allocate_with(pool, clash, 2, 0), INVALID_ARGUMENT, "share");
    OK(tenpool_pool_allocate_with(pool, arenas, 2, TENPOOL_KEEP_CONTENTS));
    CHECK(!strcmp(data_of(pool, first, 4), "abc") && !strcmp(data_of(pool, second, 4), "xyz"));
    FAILS(tenpool_pool_data(pool, orderless, &data, &bytes), WRONG_STATE, "no order");
    OK(tenpool_pool_deallocate(pool));
    OK(tenpool_pool_allocate_in(pool, fast, 4));
    CHECK(fast[0] == 0 && slow[0] == 'x');
    tenpool_pool_free(pool);
}

static void refuses_null(void) {
    tenpool_tensor tensor = {{0, 0}};
    const void *data;
    uint64_t value;
    size_t bytes;
    REFUSES_NULL(tenpool_pool_request_in(NULL, "x", 1, 1, 0, NULL, 0, 0, 0, &tensor));
    REFUSES_NULL(tenpool_pool_add_orders(NULL, tensor, NULL, 0));
    REFUSES_NULL(tenpool_pool_set_graphs(NULL, NULL, 0));
    REFUSES_NULL(tenpool_pool_set_steps(NULL, 1, NULL, NULL, 0));
    REFUSES_NULL(tenpool_pool_set_memory(NULL, 0, 0, 0));
    REFUSES_NULL(tenpool_pool_get_memory(NULL, 0, TENPOOL_OPTIMAL, &value));
    REFUSES_NULL(tenpool_pool_allocate_with(NULL, NULL, 0, 0));
    REFUSES_NULL(tenpool_pool_exchange_arena(NULL, 0, NULL, 0));
    REFUSES_NULL(tenpool_pool_add_typical(NULL, NULL, 0));
    REFUSES_NULL(tenpool_pool_resize(NULL, NULL, 0));
    REFUSES_NULL(tenpool_pool_rewind(NULL));
    REFUSES_NULL(tenpool_pool_read(NULL, tensor, &data, &bytes));
}

int main(void) {
    stacks_buffers();
    resizes_and_grows_a_cache();
    hands_values_between_graphs();
    takes_turns_in_one_arena();
    plans_a_device_beside_the_host();
    keeps_preloaded_weights();
    refuses_null();
    return 0;
}
