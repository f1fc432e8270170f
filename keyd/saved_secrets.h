/*
 * keyd's copy of the secrets in the memfd that outlasts it: see lib/ipc/holder.h. The memfd is an
 * array of slots, and is empty while none is in use.
 */
#pragma once

#include "lib/worker/roster.h"
#include "lib/worker/vault.h"

struct saved_secrets {
    int memfd;
    struct buffer owners; /* a struct saved_secret_owner for each slot */
};

/* Takes the memfd. A slot that was being written when keyd died is dropped. */
MUST_CHECK int saved_secrets_open(struct saved_secrets *saved, int memfd);

/* With no `secret`, it erases the sandbox's value for that key. */
MUST_CHECK int saved_secrets_put(struct saved_secrets *saved, const char *sandbox_id,
                                 const struct secret_key *key, const struct secret *secret);

/* False if it has none for that sandbox and `message->key`. The caller wipes the message. */
bool saved_secrets_get(const struct saved_secrets *saved, const char *sandbox_id,
                       struct secret_message *message);

/* Erases each for which `is_wanted` is false. */
void saved_secrets_retain(struct saved_secrets *saved,
                          bool (*is_wanted)(void *context, const struct secret_key *key),
                          void *context);
