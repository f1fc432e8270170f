/* What a pull, a push or an undo has done, for the user and for the log. */
#pragma once

#include "cli/api/transfer.h"

enum report_kind {
    REPORT_ADDED,
    REPORT_CHANGED,
    REPORT_DELETED,
    REPORT_CONFLICT,
    REPORT_WITHHELD,
    REPORT_WAITING, /* for HEAD to be able to move */
    REPORT_UNREADABLE,
    REPORT_IGNORED,
    REPORT_RESTORED,
    REPORT_REMOVED,
    REPORT_KIND_COUNT,
};

struct change_report {
    char sandbox[80], sandbox_id[32]; /* of the pull that an undo has taken back */
    struct buffer files;              /* of struct reported_file */
    size_t counts[REPORT_KIND_COUNT];
    json_t *refs;  /* each has `ref` and `commit`, and perhaps `remark` */
    json_t *notes; /* lines of text */
};

struct reported_file {
    enum report_kind kind;
    char *path, *remark; /* printable; the remark may be NULL */
    uint64_t size;
};

struct change_report report_new(void);
void report_release(struct change_report *report);

/* Returns it, for its `size`. The pointer lasts until the next call. */
struct reported_file *report_add(struct change_report *report, enum report_kind kind,
                                 struct slice path, const char *remark);
void report_add_ref(struct change_report *report, const char *ref, const char *commit,
                    const char *remark);
void report_note(struct change_report *report, const char *format, ...) PRINTF_LIKE(2, 3);

/* On stderr, after "postern: " and the title. A file that needs attention is always listed. */
void report_print(const struct change_report *report, const char *title);
/* With `changes`, `refs` and `notes`. */
json_t *report_describe(const struct change_report *report);

/* Writes a `file` record of each change to the folder, and of each file that was withheld. */
MUST_CHECK int report_record(const struct change_report *report, const struct remote_path *remote,
                             struct error *error);
