/* The journal's format on disk, shared by journal.c and rollback.c. */
#pragma once

#include "cli/workspace/state/journal.h"

#define JOURNALS "pulls"
#define JOURNAL_PENDING JOURNALS "/pending"
#define JOURNAL_UNDOING JOURNALS "/undoing"
#define JOURNAL_UNDONE_SUFFIX ".undone"

enum {
    JOURNAL_FORMAT = 1
};

/*
 * The directory that a step's path starts from. Higher numbers index the journal's `roots` array.
 */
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

/*
 * Stored member by member in this order. Numbers are big-endian, and each path follows its length.
 */
struct journal_step {
    enum step_action action;
    unsigned root, mode;
    bool had_old;
    enum manifest_kind new_kind; /* MANIFEST_ABSENT for a deletion */
    struct digest new_digest;    /* for a repository, the digest of its refs */
    struct slice path, source;
};

void step_write(const struct journal_step *step, struct buffer *out);
/* Returns false at the end, or at a damaged step. */
bool step_read(struct slice *rest, struct journal_step *step);

/* Returns a descriptor for a step's root directory, which the caller closes. */
MUST_CHECK int step_open_root(const struct host_folder *folder, const json_t *metadata,
                              unsigned root);
/*
 * Returns where a journal saves the file that the step replaces, relative to the state directory.
 */
struct path_buffer step_locate_saved(const char *journal, const struct journal_step *step);

/* Hashes a repository's refs, so that a rollback can tell whether they have changed. */
MUST_CHECK int journal_digest_refs(const struct host_folder *folder, const char *git_directory,
                                   struct digest *digest, struct error *error);

/* Rolls back the journal at the path `journal` in the state directory. `report` may be NULL. */
MUST_CHECK int journal_roll_back(const struct host_folder *folder, const char *journal,
                                 struct change_report *report, struct error *error);
