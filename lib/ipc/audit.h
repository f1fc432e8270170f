/* The bodies of the messages about the log: queries, its state, signatures and approvals. */
#pragma once

#include "lib/audit/seal.h"
#include "lib/config/config.h"
#include "lib/ipc/role.h"

enum {
    QUERY_LABELS_MAX = 4,
    QUERY_LAST_MAX = 10000,
    LABEL_MAX = 320, /* "key=value" */
};

/* How the records that a query finds are given back. */
enum query_form {
    FORM_LINES,
    FORM_EVENTS,
    FORM_OCSF,
    FORM_CSV,
    FORM_INVENTORY, /* added up, to what has entered the sandbox */
    FORM_SBOM,
    FORM_SUMMARY,
    FORM_COUNT,
};

/* A zeroed one wants every record. */
struct query_message {
    uint64_t after_seq, before_seq, since_us, until_us;
    uint64_t limit, last;     /* how many of the first, or of the last, that match */
    uint64_t log_seq;         /* where the log ended when it was asked */
    uint32_t types, verdicts; /* a bit for each */
    uint32_t also;            /* types that need no verdict of those */
    uint32_t reason;          /* enum reason */
    uint32_t follow;
    uint32_t form; /* enum query_form */
    char sandbox[sizeof(((struct identity *)0)->id)];
    char tenant[SANDBOX_NAME_MAX + 1];
    char host[NAME_LENGTH_MAX + 3]; /* a name, an address, or "*." and a suffix */
    char package[256];
    char digest[80];
    char labels[QUERY_LABELS_MAX][LABEL_MAX];
};

/* Since auditd started. A folded record counts for all that it stands for. */
struct log_counts {
    uint64_t events[RECORD_TYPE_COUNT][VERDICT_COUNT + 1]; /* the last for those with none */
    uint64_t denials[REASON_COUNT], alerts[REASON_COUNT];
    uint64_t bytes_up, bytes_down;
    uint64_t package_hits, package_misses, package_bytes;
    uint64_t lost;
};

struct flush_message {
    uint64_t serial;
    uint64_t signing; /* the serial of the latest call that wants a checkpoint on the disk */
};

struct log_state_message {
    struct flush_message done;
    uint64_t seq, size, backlog; /* the last two in bytes: on disk, and in the rings */
    uint64_t pruned_us;          /* every record older than this may be gone; or 0 */
    int32_t failure;             /* 0, or why contacts cannot be recorded, as a negative errno */
    struct seal checkpoint; /* the latest since auditd started; its time is 0 if there is none */
    char checkpoint_line[KIB];
    struct log_counts counts;
};

/* With no serial, keyd says that it is ready. */
struct seal_message {
    uint64_t serial;
    struct seal seal;
};

struct export_state_message {
    struct export_state {
        uint64_t seq; /* of the last record that is known to have arrived */
        uint64_t failures;
        char failure[200]; /* empty while it works */
    } all[EXPORTERS_MAX];
};

struct approval_message {
    uint64_t serial;
    /* The question. */
    struct handle handle;
    uint32_t needs_operator;
    char target[sizeof(struct authority_text)];
    char method[32], path[256]; /* if it is about one request */
    char rule[256];
    /* The answer. */
    uint32_t refusal; /* enum reason */
};
