#include <inttypes.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "pkgcache/admin/archive.h"
#include "pkgcache/admin/task.h"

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
    uint64_t left;
    size_t padding;
};

static void write_member(struct chore *chore, const char *name, struct slice contents)
{
    struct archive_member member = {.size = contents.size};

    TEXT_FORMAT(member.name, name, ((struct exporting *)chore->state)->members++);
    archive_write_header(&member, &chore->output);
    buffer_add(&chore->output, contents);
    archive_write_zeros(archive_padding(contents.size), &chore->output);
}

/* Opens the file now, so that the export can finish copying it even if it is evicted meanwhile. */
static void begin_entry(void *context, const struct row *row)
{
    struct chore *chore = context;
    struct exporting *export = chore->state;
    CLEANUP(buffer_free) struct buffer packed = BUFFER_UP_TO(ARCHIVE_NOTES_MAX);
    struct archive_member member = {.size = row->entry.object.size};

    TEXT_COPY(export->last, slice_of(row->key));
    if (row->entry.kind != ENTRY_ABSENCE &&
        (export->file = store_peek(&chore->cache->store, &row->entry.object)) == -ENOENT)
        return;
    TEXT_FORMAT(member.name, "files/%" PRIu64, export->members);
    archive_pack_entry(row->key, &row->entry, &packed);
    chore->output.failed |= packed.failed;
    write_member(chore, "entries/%" PRIu64, buffer_slice(&packed));
    if (row->entry.kind == ENTRY_ABSENCE)
        return;
    archive_write_header(&member, &chore->output);
    export->is_copying = true;
    export->left = member.size;
    export->padding = archive_padding(member.size);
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
        archive_write_zeros(export->padding, &chore->output);
        fd_close(&export->file);
        export->is_copying = false;
    }
    return CHORE_GOES_ON;
}

static int write_seen(struct chore *chore)
{
    struct exporting *export = chore->state;
    CLEANUP(buffer_free) struct buffer lines = BUFFER_UP_TO(ARCHIVE_NOTES_MAX);

    export->has_ended = seen_list(&chore->cache->seen, export->last, sizeof(export->last),
                                  SEEN_EACH_MEMBER, &lines) == 0;
    write_member(chore, export->has_ended ? "end" : "seen/%" PRIu64, buffer_slice(&lines));
    archive_write_zeros(export->has_ended ? 2 * ARCHIVE_BLOCK : 0, &chore->output);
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
