/* `postern cache export`: streams the cache as the archive that archive.h describes. */
#include <inttypes.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/files/tar.h"
#include "pkgcache/admin/archive.h"
#include "pkgcache/admin/task.h"
#include "pkgcache/store/metadata.h"

#define STEP_SIZE (256 * KIB)

enum {
    TIMES_PER_MEMBER = 1500 /* keeps a member within ARCHIVE_METADATA_MAX */
};

struct cache_export_state {
    uint64_t members;
    enum store_entry_kind kind;
    char last[KEY_MAX];
    bool is_copying, has_ended;
    int file;
    uint64_t size, left; /* of the file being copied */
};

/* `name` is a format, which may use the member's number. */
static void write_header(struct admin_task *task, const char *name, uint64_t number, uint64_t size)
{
    struct tar_entry header = {.kind = TAR_FILE, .mode = 0644, .size = size};

    TEXT_FORMAT(header.path, name, number);
    tar_write_header(&header, &task->output);
}

static void write_member(struct admin_task *task, const char *name, struct slice contents)
{
    struct cache_export_state *export = task->state;

    write_header(task, name, export->members++, contents.size);
    buffer_add(&task->output, contents);
    tar_write_padding(contents.size, &task->output);
}

/* Opens the file now, so that the export can finish copying it even if it is evicted meanwhile. */
static void begin_entry(void *context, const struct store_row *row)
{
    struct admin_task *task = context;
    struct cache_export_state *export = task->state;
    CLEANUP(buffer_free) struct buffer packed = BUFFER_UP_TO(ARCHIVE_METADATA_MAX);
    const uint64_t number = export->members;

    TEXT_COPY(export->last, slice_of(row->key));
    if (row->entry.kind != ENTRY_ABSENCE &&
        (export->file = store_peek_object(&task->cache->store, &row->entry.object)) == -ENOENT)
        return;
    store_entry_pack(row->key, &row->entry, &packed);
    task->output.failed |= packed.failed;
    write_member(task, "entries/%" PRIu64, buffer_slice(&packed));
    if (row->entry.kind == ENTRY_ABSENCE)
        return;
    write_header(task, "files/%" PRIu64, number, row->entry.object.size);
    export->is_copying = true;
    export->size = export->left = row->entry.object.size;
}

static int copy_piece(struct admin_task *task, struct cache_export_state *export)
{
    char *room = buffer_reserve(&task->output, STEP_SIZE);
    const ssize_t got = room ? read(export->file, room, MIN(export->left, STEP_SIZE)) : -1;

    if (got < 0 || (got == 0 && export->left > 0))
        return FAIL(&task->error, -EIO, "cannot read a file; run 'postern cache verify'");
    buffer_commit(&task->output, (size_t)got);
    export->left -= (size_t)got;
    if (export->left == 0) {
        tar_write_padding(export->size, &task->output);
        fd_close(&export->file);
        export->is_copying = false;
    }
    return ADMIN_CONTINUE;
}

static int write_first_seen(struct admin_task *task)
{
    struct cache_export_state *export = task->state;
    CLEANUP(buffer_free) struct buffer lines = BUFFER_UP_TO(ARCHIVE_METADATA_MAX);

    export->has_ended = first_seen_list(&task->cache->first_seen, export->last,
                                        sizeof(export->last), TIMES_PER_MEMBER, &lines) == 0;
    write_member(task, export->has_ended ? "end" : "seen/%" PRIu64, buffer_slice(&lines));
    if (export->has_ended)
        tar_write_end(&task->output);
    return lines.failed ? FAIL_MEMORY(&task->error) : 0;
}

static int step(struct admin_task *task)
{
    struct cache_export_state *export = task->state;
    char text[KEY_MAX];

    if (export->members == 0 && TEXT_FORMAT(text, "%d\n", ARCHIVE_VERSION))
        write_member(task, ARCHIVE_MARKER, slice_of(text));
    if (export->is_copying)
        return copy_piece(task, export);
    if (export->has_ended)
        return ADMIN_DONE;
    if (buffer_size(&task->output) > 0)
        return ADMIN_CONTINUE;
    if (export->kind == ENTRY_DERIVED)
        return admin_task_offload(task, write_first_seen);
    TEXT_COPY(text, slice_of(export->last));
    if (store_list(&task->cache->store, export->kind, text, LAST_KEY, 1, begin_entry, task) == 0) {
        export->kind++;
        export->last[0] = '\0';
    }
    return ADMIN_CONTINUE;
}

static void release(struct admin_task *task)
{
    struct cache_export_state *export = task->state;

    if (export->is_copying)
        fd_close(&export->file);
}

const struct admin_command admin_export = {"export", "", sizeof(struct cache_export_state), step,
                                           release};
