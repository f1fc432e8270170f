/* A message that is whole reads the same whatever follows it, and asks for more when cut short. */
#include "lib/net/socks.h"

#include <errno.h>

#include "tests/fuzz/fuzz.h"

static int read_message(int kind, struct slice *input)
{
    struct authority target;
    struct slice user, password;
    struct hostname again;
    bool methods[2] = {false};
    int status = kind == 0   ? socks_read_methods(input, &methods[0], &methods[1])
                 : kind == 1 ? socks_read_password(input, &user, &password)
                             : socks_read_request(input, &target);

    if (status == 0 && kind == 2)
        INVARIANT(target.port != 0 && (target.name.length == 0 ||
                                       hostname_parse(hostname_slice(&target.name), &again) == 0));
    return status;
}

static void fuzz_one(struct slice input)
{
    for (int kind = 0; kind < 3; kind++) {
        struct slice rest = input;
        if (read_message(kind, &rest) < 0)
            continue;

        struct slice whole = slice_head(input, input.size - rest.size),
                     cut = slice_head(whole, whole.size - 1);
        INVARIANT(read_message(kind, &cut) == -EAGAIN);
        INVARIANT(read_message(kind, &whole) == 0 && whole.size == 0);
    }
}
