/* What journal.c writes and rollback.c reads. */
#pragma once

#include "cli/workspace/state/journal.h"

#define JOURNALS "pulls"
#define JOURNAL_PENDING JOURNALS "/pending"
#define JOURNAL_UNDOING JOURNALS "/undoing"
#define JOURNAL_UNDONE_SUFFIX ".undone"

enum {
    JOURNAL_FORMAT = 1
};

/* Later ones are in the journal's `roots`, by their absolute paths. */
enum {
    ROOT_FOLDER,
    ROOT_STATE,
    ROOT_FIRST_LISTED,
};

enum step_action {
    STEP_REPLACE,
    STEP_MAKE_DIRECTORY,
    STEP_REMOVE_DIRECTORY,
    STEP_ADD_REPOSITORY,
};

/* Stored as its members in this order, with big-endian numbers and each text after its length. */
struct journal_step {
    enum step_action action;
    unsigned root, mode;
    bool had_old;
    enum manifest_kind new_kind; /* MANIFEST_ABSENT for a deletion */
    struct digest new_digest;    /* of a repository: that of its refs */
    struct slice path, source;
};

void step_write(const struct journal_step *step, struct buffer *out);
/* False at the end, and for one that is damaged. */
bool step_read(struct slice *rest, struct journal_step *step);

MUST_CHECK int step_open_root(const struct host_folder *folder, const json_t *metadata,
                              unsigned root);
/* In the folder's state: where a journal keeps what the step replaces. */
struct path_buffer step_locate_saved(const char *journal, const struct journal_step *step);

MUST_CHECK int journal_digest_refs(const struct host_folder *folder, const char *git_directory,
                                   struct digest *digest, struct error *error);

/* Takes back the journal at that path in the state. `report` may be NULL. */
MUST_CHECK int journal_roll_back(const struct host_folder *folder, const char *journal,
                                 struct change_report *report, struct error *error);
