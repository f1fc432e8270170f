/*
 * Having keyd sign. auditd waits for the answer, which takes a fraction of a millisecond, while the
 * rings take in what comes. So a checkpoint covers every line before it, and a verifier needs no
 * memory of earlier ones.
 */
#pragma once

#include "auditd/writer/log.h"
#include "lib/ipc/channel.h"

struct sealer {
    struct channel *keyd;
    bool is_ready; /* keyd has said so on this channel */
    uint64_t serial;
    uint64_t failed_ms, failing_since_ms;
    bool has_complained;

    struct seal checkpoint; /* the latest */
    char checkpoint_line[sizeof(((struct log_state_message *)0)->checkpoint_line)];
};

/* Takes every message whose sender is keyd. */
void sealer_handle(struct sealer *sealer, const struct message *message);

bool sealer_is_due(const struct sealer *sealer, const struct log *log);

/* Each adds its record to the log's pending lines, or fails. */
MUST_CHECK int sealer_add_checkpoint(struct sealer *sealer, struct log *log);
MUST_CHECK int sealer_add_prune(struct sealer *sealer, struct log *log, uint64_t length,
                                const struct digest *head, const char *why);

/* The gateway's `stop` record, and a checkpoint. It waits longer, since there is no next try. */
void sealer_add_ending(struct sealer *sealer, struct log *log);
