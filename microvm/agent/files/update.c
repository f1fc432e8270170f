#include "microvm/agent/files/update.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/manifest.h"
#include "lib/files/path.h"

#define APPLIED_MAX (256 * MIB)

struct update {
    struct unpacker *unpacker;
    struct buffer applied; /* kept until the input ends, since the client reads only then */
    uint64_t difference;
};

static struct manifest_record describe(const struct update *update, struct slice path)
{
    CLEANUP(fd_close)
    int file = path_open(update->unpacker->directory, path, O_PATH | O_NOFOLLOW, 0);
    struct stat facts;

    if (file < 0 || fstat(file, &facts) < 0)
        return (struct manifest_record){MANIFEST_ABSENT, .path = path};
    return manifest_describe(path, &facts);
}

static int remove_file(const struct update *update, struct slice path, int flags)
{
    CLEANUP(fd_close)
    int parent = path_open(update->unpacker->directory, path_parent(path), O_PATH | O_DIRECTORY, 0);
    char name[NAME_MAX + 1];

    TEXT_COPY(name, path_last(path));
    return unlinkat(parent, name, flags) < 0 ? errno_code() : 0;
}

static void note_applied(struct update *update, const struct manifest_record *before)
{
    const struct manifest_record after = describe(update, before->path);

    update->difference += manifest_weigh(&after) - manifest_weigh(before);
    manifest_write(&after, &update->applied);
}

static bool is_as_expected(const struct tar_entry *entry, const struct manifest_record *found)
{
    uint64_t expected;

    return slice_to_number(slice_of(entry->comment), 16, UINT64_MAX, &expected) == 0 &&
           found->stamp == expected;
}

/* A directory in the way is the guest's, and so a reason to leave the entry out. */
static int replace(struct unpacker *unpacker, struct slice path)
{
    struct update *update = unpacker->context;
    const struct tar_entry *entry = &unpacker->reader.entry;

    if (!entry->comment[0])
        return unpack_rename_draft(unpacker);

    const struct manifest_record before = describe(update, path);
    if (is_as_expected(entry, &before) && unpack_rename_draft(unpacker) == 0)
        note_applied(update, &before);
    return 0;
}

static int delete (struct unpacker *unpacker, struct slice path)
{
    struct update *update = unpacker->context;
    const struct manifest_record before = describe(update, path);

    if (!is_as_expected(&unpacker->reader.entry, &before))
        return 0;
    if (before.kind == MANIFEST_ABSENT ||
        remove_file(update, path, before.kind == MANIFEST_DIRECTORY ? AT_REMOVEDIR : 0) == 0)
        note_applied(update, &before);
    return 0;
}

int update_apply(struct unpacker *unpacker, struct error *error)
{
    struct update update = {unpacker, .applied = BUFFER_UP_TO(APPLIED_MAX)};

    unpacker->context = &update;
    unpacker->on_draft = replace;
    unpacker->on_special = delete;
    unpacker->fills_new_directories = true;
    umask(0);

    int status = unpack_read(unpacker, STDIN_FILENO, error);
    manifest_write(&(struct manifest_record){MANIFEST_END, .stamp = update.difference},
                   &update.applied);
    if (status == 0 && update.applied.failed)
        status = FAIL_MEMORY(error);
    if (status == 0 && (status = fd_write_all(STDOUT_FILENO, buffer_slice(&update.applied))) < 0)
        error_format_cause(error, status, "cannot say what was written");
    buffer_free(&update.applied);
    unpacker->context = NULL;
    return status;
}
