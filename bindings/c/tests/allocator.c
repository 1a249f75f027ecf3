/* The recording allocator, behind malloc. */
#include "check.h"

typedef struct {
    size_t held, discarded;
} ledger;

static void *take(void *context, size_t bytes) {
    if (bytes > 1000000) return NULL;
    ((ledger *)context)->held += bytes;
    return malloc(bytes);
}

static void give_back(void *context, void *address, size_t bytes) {
    ((ledger *)context)->held -= bytes;
    free(address);
}

static void discard(void *context, void *address, size_t bytes) {
    ((ledger *)context)->discarded += bytes;
    memset(address, 0xDD, bytes);
}

static uint64_t figure(const tenpool_allocator *allocator, int32_t key) {
    uint64_t value;
    OK(tenpool_allocator_get(allocator, key, &value));
    return value;
}

/* Five layers, each of which reads the one before. Returns the last, which is still live. */
static void *layers(const tenpool_allocator *allocator, size_t bytes) {
    void *input = NULL, *output;
    for (int layer = 0; layer < 5; layer++) {
        OK(tenpool_allocator_allocate(allocator, bytes, &output));
        memset(output, layer, bytes);
        if (input) {
            CHECK(((char *)input)[0] == layer - 1 && ((char *)input)[bytes - 1] == layer - 1);
            OK(tenpool_allocator_deallocate(allocator, input));
        }
        input = output;
    }
    return input;
}

static void step(const tenpool_allocator *allocator, size_t bytes) {
    OK(tenpool_allocator_begin_step(allocator));
    OK(tenpool_allocator_deallocate(allocator, layers(allocator, bytes)));
    OK(tenpool_allocator_end_step(allocator));
}

int main(void) {
    ledger books = {0, 0};
    tenpool_source source = {&books, take, NULL, discard};
    tenpool_allocator *allocator;
    void *kept, *none;
    uint64_t value;
    REFUSES_NULL(tenpool_allocator_new(&source, 8, 16, &allocator));
    source.deallocate = give_back;
    FAILS(tenpool_allocator_new(&source, 3, 16, &allocator), INVALID_ARGUMENT, "power of two");
    OK(tenpool_allocator_new(&source, 8, 16, &allocator));

    for (int i = 0; i < 3; i++) step(allocator, 400);
    CHECK(figure(allocator, TENPOOL_RECORDED) == 5 && figure(allocator, TENPOOL_SERVED) == 10);
    CHECK(figure(allocator, TENPOOL_BLOCK_BYTES) == 800 && books.held == 800);
    CHECK(figure(allocator, TENPOOL_BLOCK_LOWER_BOUND) == 800);
    step(allocator, 8);
    CHECK(figure(allocator, TENPOOL_SMALL) == 5);

    /* A step is cut short with a tensor live, and later ones go round it. */
    OK(tenpool_allocator_begin_step(allocator));
    FAILS(tenpool_allocator_begin_step(allocator), WRONG_STATE, "begun already");
    FAILS(tenpool_allocator_forget(allocator), WRONG_STATE, "begun already");
    kept = layers(allocator, 400);
    OK(tenpool_allocator_abandon_step(allocator));
    FAILS(tenpool_allocator_end_step(allocator), WRONG_STATE, "no step");
    for (int i = 0; i < 3; i++) step(allocator, 400);
    CHECK(figure(allocator, TENPOOL_DEPARTED) == 6 && figure(allocator, TENPOOL_PLANS) == 2);
    CHECK(figure(allocator, TENPOOL_OUTLIVING) + figure(allocator, TENPOOL_OTHER_THREADS) == 0);
    CHECK(books.discarded > 0 && ((char *)kept)[0] == 4 && ((char *)kept)[399] == 4);

    OK(tenpool_allocator_forget(allocator));
    CHECK(figure(allocator, TENPOOL_LIVE) == 1 && books.held == 800);
    OK(tenpool_allocator_deallocate(allocator, kept));
    CHECK(books.held == 0);
    FAILS(tenpool_allocator_deallocate(allocator, &books), STALE_HANDLE, "not a live one");
    FAILS(tenpool_allocator_allocate(allocator, SIZE_MAX, &none), OUT_OF_MEMORY, "refused");
    FAILS(tenpool_allocator_get(allocator, 0, &value), INVALID_ARGUMENT, "key");
    REFUSES_NULL(tenpool_allocator_allocate(NULL, 1, &none));
    tenpool_allocator_free(allocator);
    return 0;
}
