#include "cli/workspace/state/journal_format.h"

#include <fcntl.h>

#include "cli/workspace/git/git.h"
#include "lib/base/cursor.h"
#include "lib/base/file.h"

void step_write(const struct journal_step *step, struct buffer *out)
{
    buffer_add_integer(out, step->action, 1);
    buffer_add_integer(out, step->root, 2);
    buffer_add_integer(out, step->mode, 2);
    buffer_add_integer(out, step->had_old, 1);
    buffer_add_integer(out, step->new_kind, 1);
    buffer_add(out, SLICE_OF_OBJECT(step->new_digest));
    buffer_add_prefixed(out, step->path, 2);
    buffer_add_prefixed(out, step->source, 2);
}

bool step_read(struct slice *rest, struct journal_step *step)
{
    struct cursor cursor = cursor_over(*rest);

    step->action = cursor_u8(&cursor);
    step->root = cursor_u16(&cursor);
    step->mode = cursor_u16(&cursor);
    step->had_old = cursor_u8(&cursor);
    step->new_kind = cursor_u8(&cursor);
    slice_copy(cursor_bytes(&cursor, sizeof(struct digest)), &step->new_digest,
               sizeof(struct digest));
    step->path = cursor_prefixed(&cursor, 2);
    step->source = cursor_prefixed(&cursor, 2);
    if (cursor.failed || step->action > STEP_ADD_REPOSITORY || !path_is_plain(step->path))
        return false;
    *rest = cursor.rest;
    return true;
}

/* The folder's owner can edit a journal. So as root, open only directories that this owner owns. */
int step_open_root(const struct host_folder *folder, const json_t *metadata, unsigned root)
{
    if (root < ROOT_FIRST_LISTED)
        return fd_duplicate(root == ROOT_FOLDER ? folder->directory : folder->state);

    const char *path = json_string_value(
        json_array_get(json_object_get(metadata, "roots"), root - ROOT_FIRST_LISTED));
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, path ? path : "");
    struct stat found;

    if (directory >= 0 && folder->owner != (uid_t)-1 &&
        (fstat(directory, &found) < 0 || found.st_uid != folder->owner))
        return -EPERM;
    return fd_take(&directory);
}

struct path_buffer step_locate_saved(const char *journal, const struct journal_step *step)
{
    char directory[PATH_MAX];

    if (step->root == ROOT_FOLDER)
        TEXT_FORMAT(directory, "%s/before", journal);
    else
        TEXT_FORMAT(directory, "%s/other/%u", journal, step->root);
    return path_join(directory, step->path);
}

int journal_digest_refs(const struct host_folder *folder, const char *git_directory,
                        struct digest *digest, struct error *error)
{
    CLEANUP(buffer_free) struct buffer refs = BUFFER_UP_TO(PATH_LIST_MAX);
    struct git_context git = git_in_directory(folder, git_directory);

    TEXT_COPY(git.git_directory, slice_of(git_directory));

    const int status =
        git_run(&git, GIT("for-each-ref", "--format=%(objectname) %(refname)"), &refs, error);
    *digest = digest_of(buffer_slice(&refs));
    return status;
}
