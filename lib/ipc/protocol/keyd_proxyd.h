/* Messages with which proxyd has keyd sign the certificates that guests are shown. */
#pragma once

#include "lib/ipc/protocol/role.h"
#include "lib/net/hostname.h"

#define KEYD_PROXYD_MESSAGES(MESSAGE)                                                              \
    MESSAGE(MESSAGE_LEAF_ASK, FROM_PROXYD, leaf)                                                   \
    MESSAGE(MESSAGE_LEAF, FROM_KEYD, leaf)                                                         \
    /* A CA has been withdrawn, so proxyd must drop its cached certificates. */                    \
    MESSAGE(MESSAGE_LEAVES_VOID, FROM_KEYD, none)

enum {
    LEAF_CHAIN_MAX = 8192,
    LEAF_DAYS = 7,
};

struct leaf_message {
    struct handle handle;
    uint32_t port, size;
    char name[NAME_LENGTH_MAX + 1];
    /* In the request, proxyd's public key. In the answer, the chain, as in lib/tls/roots.h. */
    raw_byte der[LEAF_CHAIN_MAX];
};
