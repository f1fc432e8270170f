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
    SEEN_EACH_MEMBER = 1500 /* keeps a member within ARCHIVE_METADATA_MAX */
};

struct exporting {
    uint64_t members;
    enum entry_kind kind;
    char last[KEY_MAX];
    bool is_copying, has_ended;
    int file;
    uint64_t size, left; /* of the file being copied */
};

/* `name` is a format, which may use the member's number. */
static void write_header(struct chore *chore, const char *name, uint64_t number, uint64_t size)
{
    struct tar_entry header = {.kind = TAR_FILE, .mode = 0644, .size = size};

    TEXT_FORMAT(header.path, name, number);
    tar_write_header(&header, &chore->output);
}

static void write_member(struct chore *chore, const char *name, struct slice contents)
{
    struct exporting *export = chore->state;

    write_header(chore, name, export->members++, contents.size);
    buffer_add(&chore->output, contents);
    tar_write_padding(contents.size, &chore->output);
}

/* Opens the file now, so that the export can finish copying it even if it is evicted meanwhile. */
static void begin_entry(void *context, const struct row *row)
{
    struct chore *chore = context;
    struct exporting *export = chore->state;
    CLEANUP(buffer_free) struct buffer packed = BUFFER_UP_TO(ARCHIVE_METADATA_MAX);
    const uint64_t number = export->members;

    TEXT_COPY(export->last, slice_of(row->key));
    if (row->entry.kind != ENTRY_ABSENCE &&
        (export->file = store_peek(&chore->cache->store, &row->entry.object)) == -ENOENT)
        return;
    archive_pack_entry(row->key, &row->entry, &packed);
    chore->output.failed |= packed.failed;
    write_member(chore, "entries/%" PRIu64, buffer_slice(&packed));
    if (row->entry.kind == ENTRY_ABSENCE)
        return;
    write_header(chore, "files/%" PRIu64, number, row->entry.object.size);
    export->is_copying = true;
    export->size = export->left = row->entry.object.size;
}

static int copy_on(struct chore *chore, struct exporting *export)
{
    char *room = buffer_reserve(&chore->output, STEP_SIZE);
    const ssize_t got = room ? read(export->file, room, MIN(export->left, STEP_SIZE)) : -1;

    if (got < 0 || (got == 0 && export->left > 0))
        return FAIL(&chore->error, -EIO, "cannot read a file; run 'postern cache verify'");
    buffer_commit(&chore->output, (size_t)got);
    export->left -= (size_t)got;
    if (export->left == 0) {
        tar_write_padding(export->size, &chore->output);
        fd_close(&export->file);
        export->is_copying = false;
    }
    return CHORE_GOES_ON;
}

static int write_seen(struct chore *chore)
{
    struct exporting *export = chore->state;
    CLEANUP(buffer_free) struct buffer lines = BUFFER_UP_TO(ARCHIVE_METADATA_MAX);

    export->has_ended = seen_list(&chore->cache->seen, export->last, sizeof(export->last),
                                  SEEN_EACH_MEMBER, &lines) == 0;
    write_member(chore, export->has_ended ? "end" : "seen/%" PRIu64, buffer_slice(&lines));
    if (export->has_ended)
        tar_write_end(&chore->output);
    return lines.failed ? FAIL_MEMORY(&chore->error) : 0;
}

static int step(struct chore *chore)
{
    struct exporting *export = chore->state;
    char text[KEY_MAX];

    if (export->members == 0 && TEXT_FORMAT(text, "%d\n", ARCHIVE_VERSION))
        write_member(chore, ARCHIVE_MARKER, slice_of(text));
    if (export->is_copying)
        return copy_on(chore, export);
    if (export->has_ended)
        return CHORE_IS_DONE;
    if (buffer_size(&chore->output) > 0)
        return CHORE_GOES_ON;
    if (export->kind == ENTRY_DERIVED)
        return chore_offload(chore, write_seen);
    TEXT_COPY(text, slice_of(export->last));
    if (store_list(&chore->cache->store, export->kind, text, LAST_KEY, 1, begin_entry, chore) ==
        0) {
        export->kind++;
        export->last[0] = '\0';
    }
    return CHORE_GOES_ON;
}

static void release(struct chore *chore)
{
    struct exporting *export = chore->state;

    if (export->is_copying)
        fd_close(&export->file);
}

const struct chore_calls chore_export = {"export", "", sizeof(struct exporting), step, release};
