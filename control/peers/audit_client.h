/* control's view of the audit log: the state that auditd and the exporter report. */
#pragma once

#include "control/policy/cache.h"

struct audit_client {
    struct control_process *process;
    struct policy_cache *policies; /* whose texts the log must hold */
    struct flush_message last_flush;
    struct log_state_message state;
    struct export_state_message exports;
    struct list waiters; /* resumed by every message from auditd, the reader or the exporter */
};

/*
 * Asks auditd to write out all pending records, and with `checkpoint` to sign and sync the log.
 * Returns a serial, which `state.done` reaches when auditd has finished.
 */
uint64_t audit_client_flush(struct audit_client *audit, bool checkpoint);

/* Call this with every message from auditd, the reader and the exporter. */
void audit_client_handle(struct audit_client *audit, const struct peer *from,
                         const struct message *message);

/*
 * Fails if new connections, sandboxes and commands are refused because the log cannot be written.
 * The reason is REASON_DISK_FULL if that is the cause.
 */
MUST_CHECK int audit_client_check_writable(const struct audit_client *audit, struct error *error);

/* Returns an array with each exporter's progress. */
json_t *audit_client_describe_exporters(const struct audit_client *audit);
