/* The report of what a pull, a push or an undo did, for the user and for the audit log. */
#pragma once

#include "cli/api/transfer.h"

enum report_kind {
    REPORT_ADDED,
    REPORT_CHANGED,
    REPORT_DELETED,
    REPORT_CONFLICT,
    REPORT_WITHHELD,
    REPORT_WAITING, /* not applied, because HEAD cannot move */
    REPORT_UNREADABLE,
    REPORT_IGNORED,
    REPORT_RESTORED,
    REPORT_REMOVED,
    REPORT_KIND_COUNT,
};

struct change_report {
    char sandbox[80], sandbox_id[32]; /* set by an undo, from the pull that it reverted */
    struct buffer files;              /* an array of struct reported_file */
    size_t counts[REPORT_KIND_COUNT];
    json_t *refs;  /* an array of {ref, commit}, each with an optional `remark` */
    json_t *notes; /* an array of lines of text */
};

struct reported_file {
    enum report_kind kind;
    char *path, *remark; /* printable; the remark may be NULL */
    uint64_t size;
};

struct change_report report_new(void);
void report_release(struct change_report *report);

/*
 * Returns the new entry, so that the caller can set `size`. The pointer is valid until the next
 * call.
 */
struct reported_file *report_add(struct change_report *report, enum report_kind kind,
                                 struct slice path, const char *remark);
void report_add_ref(struct change_report *report, const char *ref, const char *commit,
                    const char *remark);
void report_note(struct change_report *report, const char *format, ...) PRINTF_LIKE(2, 3);

/* Prints on stderr. A long list is cut short, but files that need attention are always shown. */
void report_print(const struct change_report *report, const char *title);
/* Returns a new object with `changes`, `refs` and `notes`. */
json_t *report_describe(const struct change_report *report);

/* Has the gateway write a `file` record for each change to the folder, and each withheld file. */
MUST_CHECK int report_record(const struct change_report *report, const struct remote_path *remote,
                             struct error *error);
