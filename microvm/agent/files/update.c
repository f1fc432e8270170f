#include "microvm/agent/files/update.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/manifest.h"
#include "lib/files/path.h"

#define APPLIED_MAX (256 * MIB)

struct workspace_update {
    struct unpacker *unpacker;
    /* buffered, because the client reads only after it has sent everything */
    struct buffer applied;
    uint64_t difference;
};

static struct manifest_record stat_path(const struct workspace_update *update, struct slice path)
{
    CLEANUP(fd_close)
    int file = path_open(update->unpacker->directory, path, O_PATH | O_NOFOLLOW, 0);
    struct stat info;

    if (file < 0 || fstat(file, &info) < 0)
        return (struct manifest_record){MANIFEST_ABSENT, .path = path};
    return manifest_record_from_stat(path, &info);
}

static int remove_file(const struct workspace_update *update, struct slice path, int flags)
{
    CLEANUP(fd_close)
    int parent = path_open(update->unpacker->directory, path_parent(path), O_PATH | O_DIRECTORY, 0);
    char name[NAME_MAX + 1];

    TEXT_COPY(name, path_last(path));
    return unlinkat(parent, name, flags) < 0 ? errno_code() : 0;
}

static void record_applied(struct workspace_update *update, const struct manifest_record *before)
{
    const struct manifest_record after = stat_path(update, before->path);

    update->difference += manifest_record_hash(&after) - manifest_record_hash(before);
    manifest_write(&after, &update->applied);
}

static bool is_as_expected(const struct tar_entry *entry, const struct manifest_record *found)
{
    uint64_t expected;

    return slice_to_number(slice_of(entry->comment), 16, UINT64_MAX, &expected) == 0 &&
           found->stamp == expected;
}

/* If the guest has a directory at the path, the rename fails and a conditional entry is skipped. */
static int replace_entry(struct unpacker *unpacker, struct slice path)
{
    struct workspace_update *update = unpacker->context;
    const struct tar_entry *entry = &unpacker->reader.entry;

    if (!entry->comment[0])
        return unpack_commit_temp_file(unpacker);

    const struct manifest_record before = stat_path(update, path);
    if (is_as_expected(entry, &before) && unpack_commit_temp_file(unpacker) == 0)
        record_applied(update, &before);
    return 0;
}

static int delete_entry(struct unpacker *unpacker, struct slice path)
{
    struct workspace_update *update = unpacker->context;
    const struct manifest_record before = stat_path(update, path);

    if (!is_as_expected(&unpacker->reader.entry, &before))
        return 0;
    if (before.kind == MANIFEST_ABSENT ||
        remove_file(update, path, before.kind == MANIFEST_DIRECTORY ? AT_REMOVEDIR : 0) == 0)
        record_applied(update, &before);
    return 0;
}

int update_apply(struct unpacker *unpacker, struct error *error)
{
    struct workspace_update update = {unpacker, .applied = BUFFER_UP_TO(APPLIED_MAX)};

    unpacker->context = &update;
    unpacker->on_temp_file = replace_entry;
    unpacker->on_special = delete_entry;
    unpacker->writes_in_place_if_new = true;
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
