/* A header that is whole reads the same whatever follows it, and asks for more when cut short. */
#include "lib/net/proxy_protocol.h"

#include <errno.h>

#include "tests/fuzz/fuzz.h"

static void fuzz_one(struct slice input)
{
    struct proxy_header header, again;
    struct slice rest = input;
    const int status = proxy_header_read(&rest, &header);

    if (status < 0) {
        INVARIANT(rest.size == input.size);
        INVARIANT(status == -EBADMSG || (status == -EAGAIN && input.size < PROXY_HEADER_MAX));
        return;
    }

    struct slice whole = slice_head(input, input.size - rest.size);
    for (size_t size = 0; size < whole.size; size++) {
        struct slice cut = slice_head(whole, size);
        INVARIANT(proxy_header_read(&cut, &again) == -EAGAIN);
    }
    INVARIANT(proxy_header_read(&whole, &again) == 0 && whole.size == 0);
    INVARIANT(again.has_source == header.has_source &&
              address_equal(&again.source, &header.source));
}
