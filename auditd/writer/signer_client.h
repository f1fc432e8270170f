/*
 * Asks keyd to sign checkpoints and prune records.
 *
 * auditd blocks until the reply comes, which takes a fraction of a millisecond, while new records
 * wait in the rings. So a checkpoint covers every line before it, and a verifier does not need to
 * remember earlier lines.
 */
#pragma once

#include "auditd/writer/log.h"
#include "lib/ipc/channel.h"

struct signer_client {
    struct channel *keyd;
    bool is_ready; /* keyd has announced itself on this channel */
    uint64_t serial;
    uint64_t failed_ms, failing_since_ms;
    bool has_alerted;

    struct signed_statement checkpoint; /* the latest */
    char checkpoint_line[sizeof(((struct log_state_message *)0)->checkpoint_line)];
};

/* Call with every message from keyd. */
void signer_client_handle(struct signer_client *signer, const struct message *message);

/* Whether it is time for a checkpoint. */
bool signer_client_is_due(const struct signer_client *signer, const struct audit_log *log);

/*
 * Each adds a signed record to the log's pending lines. They fail with -EAGAIN if keyd is silent.
 */
MUST_CHECK int signer_client_add_checkpoint(struct signer_client *signer, struct audit_log *log);
MUST_CHECK int signer_client_add_prune(struct signer_client *signer, struct audit_log *log,
                                       uint64_t length, const struct digest *head, const char *why);

/* Adds the gateway's last record and a checkpoint. It waits longer, as there will be no retry. */
void signer_client_add_stop(struct signer_client *signer, struct audit_log *log, const char *event);
