/* A ClientHello: once a part of it has a verdict, more bytes do not change that. */
#include "lib/tls/hello.h"
#include "tests/fuzz/fuzz.h"

static void fuzz_one(struct slice input)
{
    struct hostname whole, part;
    enum tls_hello_result result = tls_hello_parse(input, &whole);

    for (size_t size = 1; size < input.size; size += 1 + size / 8) {
        enum tls_hello_result early = tls_hello_parse(slice_head(input, size), &part);
        INVARIANT(early == HELLO_INCOMPLETE || early == result);
        INVARIANT(early != HELLO_NAMED || hostname_equal(&whole, &part));
    }
}
