/* Messages with which proxyd has keyd sign the certificates that guests are shown. */
#pragma once

#include "lib/ipc/protocol/role.h"
#include "lib/net/hostname.h"

#define KEYD_PROXYD_MESSAGES(MESSAGE)                                                              \
    MESSAGE(MESSAGE_CERTIFICATE_REQUEST, FROM_PROXYD, certificate)                                 \
    MESSAGE(MESSAGE_CERTIFICATE, FROM_KEYD, certificate)                                           \
    /* A CA has been withdrawn, so proxyd must drop its cached certificates. */                    \
    MESSAGE(MESSAGE_CERTIFICATES_INVALIDATE, FROM_KEYD, none)

enum {
    CERTIFICATE_CHAIN_MAX = 8192,
    CERTIFICATE_LIFETIME_DAYS = 7,
};

struct certificate_message {
    struct handle handle;
    uint32_t port, size;
    char name[HOSTNAME_LENGTH_MAX + 1];
    /* In the request, proxyd's public key. In the answer, the chain, as in lib/tls/roots.h. */
    raw_byte der[CERTIFICATE_CHAIN_MAX];
};
