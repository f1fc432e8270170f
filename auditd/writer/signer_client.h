/*
 * Having keyd sign. auditd waits for the answer, which takes a fraction of a millisecond, while the
 * rings take in what comes. So a checkpoint covers every line before it, and a verifier needs no
 * memory of earlier ones.
 */
#pragma once

#include "auditd/writer/log.h"
#include "lib/ipc/channel.h"

struct signer_client {
    struct channel *keyd;
    bool is_ready; /* keyd has said so on this channel */
    uint64_t serial;
    uint64_t failed_ms, failing_since_ms;
    bool has_alerted;

    struct seal checkpoint; /* the latest */
    char checkpoint_line[sizeof(((struct log_state_message *)0)->checkpoint_line)];
};

/* Takes every message whose sender is keyd. */
void signer_client_handle(struct signer_client *signer, const struct message *message);

bool signer_client_is_due(const struct signer_client *signer, const struct audit_log *log);

/* Each adds its record to the log's pending lines, or fails. */
MUST_CHECK int signer_client_add_checkpoint(struct signer_client *signer, struct audit_log *log);
MUST_CHECK int signer_client_add_prune(struct signer_client *signer, struct audit_log *log,
                                       uint64_t length, const struct digest *head, const char *why);

/* The gateway's `stop` record, and a checkpoint. It waits longer, since there is no next try. */
void signer_client_add_stop(struct signer_client *signer, struct audit_log *log);
