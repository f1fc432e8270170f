/*
 * The client tokens that gateways with the same listen.token_key_file accept from each other. A
 * token holds all that is needed to create its client, so the gateways never talk to each other.
 *
 * After SHARED_TOKEN_PREFIX comes this, in URL-safe base64 without padding:
 *
 *     nonce (12 bytes)   its first half is the sandbox's id
 *     encrypted with AES-256-GCM:
 *         issued (8), expires (8)   microseconds since 1970
 *         request                   JSON, compressed with zlib
 *     tag (16)
 *
 * Gateways of different releases share tokens, so a new layout needs a new prefix.
 */
#pragma once

#include "lib/formats/json.h"
#include "lib/ipc/message.h"

#define SHARED_TOKEN_DEFAULT_MS (24 * 3600000ULL)
#define SHARED_TOKEN_MAX_MS TIMEOUT_MAX_MS

struct client_claims {
    char id[sizeof(((struct identity *)0)->id)];
    uint64_t issued_us, expires_us;
    json_t *request; /* {name, tenant, labels, policy}, where `policy` is a whole source */
};

static inline void client_claims_release(struct client_claims *claims)
{
    json_release(&claims->request);
}

/* Chooses `claims->id`, and makes a token. Fails with -EMSGSIZE if the request does not fit. */
MUST_CHECK int client_token_make(const struct token_keys *keys, struct client_claims *claims,
                                 char token[CLIENT_TOKEN_MAX + 1]);

/*
 * Fails with -EBADMSG unless one of the keys made the token. It does not check the times. Only the
 * base64 is parsed before the token is known to be genuine.
 */
MUST_CHECK int client_token_open(const struct token_keys *keys, struct slice token,
                                 struct client_claims *claims);
