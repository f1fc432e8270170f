/*
 * Saves the secrets in a memfd that outlives keyd: see lib/ipc/protocol/holder.h. The memfd is an
 * array of slots, and its size is zero while no slot is in use.
 */
#pragma once

#include "lib/worker/sandbox_table.h"
#include "lib/worker/secret_store.h"

struct saved_secrets {
    int memfd;
    struct buffer owners; /* a struct saved_secret_owner for each slot */
    bool is_read_only; /* the keyd of a newer instance writes the memfd, so changes are not saved */
};

/* Takes ownership of the memfd. Drops a slot that an earlier keyd left half-written. */
MUST_CHECK int saved_secrets_open(struct saved_secrets *saved, int memfd);

/* Finds the slots again, after another keyd has written to the memfd. */
MUST_CHECK int saved_secrets_reload(struct saved_secrets *saved);

/* If `secret` is NULL, erases the sandbox's value for that key. */
MUST_CHECK int saved_secrets_put(struct saved_secrets *saved, const char *sandbox_id,
                                 const struct secret_key *key, const struct secret *secret);

/* Fills in the value for `message->key`, or returns false. The caller must wipe the message. */
bool saved_secrets_get(const struct saved_secrets *saved, const char *sandbox_id,
                       struct secret_message *message);

/* Erases each secret for which `is_wanted` returns false. */
void saved_secrets_retain(struct saved_secrets *saved,
                          bool (*is_wanted)(void *context, const struct secret_key *key),
                          void *context);
