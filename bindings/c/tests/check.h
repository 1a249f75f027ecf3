/* What the tests share. Each is compiled both as C99 and as C++. */
#include <tenpool.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int passed, int line) {
    if (!passed) {
        fprintf(stderr, "api.c:%d failed; last error: %s\n", line, tenpool_last_error());
        exit(1);
    }
}
#define CHECK(condition) check(condition, __LINE__)
#define OK(call) CHECK((call) == TENPOOL_OK)
#define FAILS(call, status, words) CHECK((call) == TENPOOL_##status && strstr(tenpool_last_error(), words))
#define REFUSES_NULL(call) FAILS(call, NULL_POINTER, "is null")
