/* No input is a token. A token gives back what it was made of, and no longer opens once changed. */
#include "control/base/client_token.h"

#include "tests/fuzz/fuzz.h"

static void fuzz_one(struct slice input)
{
    static const struct token_keys maker = {1, {{{1}}}}, both = {2, {{{2}}, {{1}}}},
                                   stranger = {1, {{{2}}}};
    CLEANUP(client_claims_release)
    struct client_claims made = {.issued_us = 1, .expires_us = input.size}, opened = {0};
    char token[CLIENT_TOKEN_MAX + 1];

    INVARIANT(client_token_open(&both, input, &opened) == -EBADMSG);
    made.request = json_parse(input, NULL);
    if (!made.request || client_token_make(&maker, &made, token) < 0)
        return;
    INVARIANT(client_token_is_shared(slice_of(token)));
    INVARIANT(client_token_open(&stranger, slice_of(token), &opened) == -EBADMSG);
    INVARIANT(client_token_open(&both, slice_of(token), &opened) == 0);
    INVARIANT(json_equal(opened.request, made.request) && strcmp(opened.id, made.id) == 0 &&
              opened.issued_us == made.issued_us && opened.expires_us == made.expires_us);
    client_claims_release(&opened);

    token[strlen(token) - 1 - input.size % strlen(token)] ^= 1;
    INVARIANT(client_token_open(&both, slice_of(token), &opened) == -EBADMSG);
}
