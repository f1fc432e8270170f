/*
 * A record as its producer writes it: a type byte, then fields of (id, length, bytes). auditd
 * checks it and turns it into a line of JSON. Rings on disk hold these numbers: add at the end.
 */
#pragma once

#include "lib/audit/reason.h"
#include "lib/base/buffer.h"
#include "lib/net/address.h"

enum record_type {
    RECORD_DNS,
    RECORD_CONNECT,
    RECORD_CLOSE,
    RECORD_HTTP,
    RECORD_PACKAGE,
    RECORD_DROP,
    RECORD_SANDBOX,
    RECORD_EXEC,
    RECORD_POLICY,
    RECORD_ALERT,
    RECORD_GATEWAY,
    RECORD_FILE,
    RECORD_CHECKPOINT,
    RECORD_PRUNE,
    RECORD_APPROVAL,
    RECORD_TYPE_COUNT,
};

/* Lines give their fields in this order. */
enum field {
    FIELD_SANDBOX,
    FIELD_SANDBOX_NAME,
    FIELD_TENANT,
    FIELD_CLIENT,
    FIELD_FLOW,
    FIELD_EXEC,
    FIELD_EVENT,
    FIELD_VERDICT,
    FIELD_REASON,
    FIELD_RULE,
    FIELD_POLICY,
    FIELD_HOST,
    FIELD_ADDRESS,
    FIELD_PORT,
    FIELD_PROTOCOL,
    FIELD_QUERY,
    FIELD_METHOD,
    FIELD_PATH,
    FIELD_STATUS,
    FIELD_PURL,
    FIELD_REGISTRY,
    FIELD_DIGEST,
    FIELD_SIZE,
    FIELD_CACHE,
    FIELD_SECRET,
    FIELD_BYTES_UP,
    FIELD_BYTES_DOWN,
    FIELD_DURATION_MS,
    FIELD_ENFORCEMENT,
    FIELD_IMAGE,
    FIELD_LABELS,
    FIELD_PROGRAM,
    FIELD_EXIT,
    FIELD_DETAIL,
    FIELD_TEXT,
    FIELD_PART,
    FIELD_PARTS,
    FIELD_REPEATS,
    FIELD_COMMAND,
    FIELD_DIRECTORY,
    FIELD_USER,
    FIELD_OUTCOME,
    FIELD_FILES,
    FIELD_SNAPSHOT,
    FIELD_ISOLATION,
    FIELD_CPU_MS,
    FIELD_MEMORY_PEAK,
    FIELD_DISK_WRITTEN,
    FIELD_CLEANUP,
    FIELD_LOG,
    FIELD_LENGTH,
    FIELD_HEAD,
    FIELD_INTERVAL_MS,
    FIELD_KEY,
    FIELD_SIGNATURE,
    FIELD_APPROVAL,
    FIELD_UID, /* which auditd gives */
    FIELD_COUNT,
};

enum {
    RECORD_TEXT_MAX = 16 * 1024, /* of FIELD_TEXT and FIELD_LABELS */
    RECORD_SIZE_MAX = 20 * 1024,
    SANDBOX_NAME_MAX = 63,
};

/* Whom a record is about. */
struct identity {
    char id[sizeof("sb-4f1c9a7e02d3")];
    char name[SANDBOX_NAME_MAX + 1];
    char tenant[SANDBOX_NAME_MAX + 1];
};

struct record {
    struct buffer body;
    size_t coalesce_key_size; /* how much of the body makes two records repeats; 0 for all of it */
    char storage[RECORD_SIZE_MAX];
};

/* `identity` may be NULL. */
void record_begin(struct record *record, enum record_type type, const struct identity *identity);
/* So may `detail`. */
void record_begin_alert(struct record *record, const struct identity *identity, enum reason reason,
                        const char *detail);

/* Text is cut to the field's limit, and left out if empty. Labels are lines of "key=value". */
void record_add_slice(struct record *record, enum field field, struct slice text);
void record_add_text(struct record *record, enum field field, const char *text);
void record_add_number(struct record *record, enum field field, uint64_t number);
void record_add_address(struct record *record, const struct address *address);
void record_add_reason(struct record *record, enum reason reason);
void record_add_verdict(struct record *record, enum verdict verdict, enum reason reason);

/* What is added from here on plays no part in telling repeats, and a folded record lacks it. */
void record_end_fold(struct record *record);

const char *record_type_name(enum record_type type);
/* The type of that name, or -ENOENT. */
int record_type_find(struct slice name);

struct slice record_field_name(enum field field);
/* The field of that name, if it is not before `first`; or -ENOENT. */
int record_field_find(struct slice name, enum field first);

/* A body that has been checked. It borrows from the body. */
struct record_view {
    enum record_type type;
    uint64_t present;                 /* a bit for each field */
    struct slice values[FIELD_COUNT]; /* of those alone */
};

/* For a body that nobody has checked. Its type's bit must be in `types`. */
MUST_CHECK int record_read(struct slice body, unsigned types, struct record_view *view);

static inline bool record_has(const struct record_view *view, enum field field)
{
    return view->present >> field & 1;
}

/* Each gives nothing, or 0, for a field that is absent. */
struct slice record_text(const struct record_view *view, enum field field);
uint64_t record_number(const struct record_view *view, enum field field);

/* Appends `"type":"dns","sandbox":...`. */
void record_format(const struct record_view *view, struct buffer *out);
