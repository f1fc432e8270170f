/*
 * `postern cache import`. Each file is verified against its entry before it enters the store.
 * Entries that the cache already has are kept, unless the archive has a later version of a
 * document.
 */
#include "lib/base/clock.h"
#include "lib/files/tar.h"
#include "pkgcache/admin/archive.h"
#include "pkgcache/admin/task.h"
#include "pkgcache/store/known_hashes.h"
#include "pkgcache/store/metadata.h"
#include "pkgcache/store/temp_file.h"

struct cache_import_state {
    enum {
        EXPECTING_MARKER,
        EXPECTING_METADATA, /* any member but a file */
        EXPECTING_FILE,
        READING_FILE,
        SKIPPING_FILE,
        COMMITTING_FILE, /* the file has been verified and synced */
    } stage;
    struct tar_reader tar;
    bool is_in_member;
    struct buffer contents; /* the contents of the latest member that is not a file */

    char key[KEY_MAX];
    struct store_entry entry; /* its metadata points into `contents` */
    struct package_metadata metadata;
    struct temp_file temp;
    uint64_t count, size, conflicts;
    bool has_dates;
};

static int fail_malformed(struct admin_task *task)
{
    return FAIL(&task->error, -EINVAL, "this is not a whole archive from 'postern cache export'");
}

static int check_write(struct admin_task *task, int status)
{
    return status < 0 ? FAIL_CAUSE(&task->error, status, "cannot write to the cache")
                      : ADMIN_CONTINUE;
}

static int merge_dates(struct admin_task *task)
{
    const struct cache_import_state *import = task->state;

    return first_seen_merge(&task->cache->first_seen, buffer_slice(&import->contents)) < 0
               ? fail_malformed(task)
               : 0;
}

static bool should_import(struct admin_task *task, struct cache_import_state *import)
{
    const struct store_entry *known = store_find(&task->cache->store, import->key);
    struct checksums known_hashes;

    if (import->entry.kind != ENTRY_PACKAGE)
        return !known || known->stored_us < import->entry.stored_us;
    known_hashes_find(&task->cache->store, import->key, &known_hashes);
    if (!checksums_differ(&known_hashes, &import->metadata.checksums))
        return !known;
    import->conflicts++;
    admin_task_write_line(task, json_pack("{ss% ss}", "purl", import->metadata.purl.data,
                                          import->metadata.purl.size, "reason",
                                          reason_describe(REASON_ARTIFACT_CHANGED)->code));
    return false;
}

static int take_entry(struct admin_task *task, struct cache_import_state *import)
{
    struct store_entry *entry = &import->entry;

    import->metadata.checksums.kinds = 0;
    if (!store_entry_unpack(buffer_slice(&import->contents), import->key, entry) ||
        (entry->kind == ENTRY_PACKAGE &&
         !package_metadata_unpack(entry->metadata, &import->metadata)))
        return fail_malformed(task);
    entry->stored_us = MIN(entry->stored_us, clock_wall_us());
    import->stage = entry->kind == ENTRY_ABSENCE ? EXPECTING_METADATA : EXPECTING_FILE;
    return entry->kind == ENTRY_ABSENCE && !store_find(&task->cache->store, import->key)
               ? check_write(task, store_put(&task->cache->store, import->key, entry))
               : ADMIN_CONTINUE;
}

static int take_marker(struct admin_task *task, struct cache_import_state *import,
                       struct slice name)
{
    uint64_t version;

    if (!slice_is(name, ARCHIVE_MARKER) ||
        slice_to_number(slice_trim(buffer_slice(&import->contents)), 10, UINT32_MAX, &version) < 0)
        return fail_malformed(task);
    if (version > ARCHIVE_VERSION)
        return FAIL(&task->error, -EINVAL,
                    "the archive's format is version %u, and this Postern reads up to %d; upgrade "
                    "Postern",
                    (unsigned)version, ARCHIVE_VERSION);
    import->stage = EXPECTING_METADATA;
    return ADMIN_CONTINUE;
}

static int take_metadata_member(struct admin_task *task, struct cache_import_state *import,
                                struct slice name)
{
    if (import->stage == EXPECTING_MARKER)
        return take_marker(task, import, name);
    if (slice_starts_with(name, "entries/"))
        return take_entry(task, import);
    if (slice_starts_with(name, "seen/")) {
        import->has_dates = true;
        return admin_task_offload(task, merge_dates);
    }
    return slice_is(name, "end")
               ? admin_task_finish(task, json_pack("{sI sI sI}", "files", (json_int_t)import->count,
                                                   "size", (json_int_t)import->size, "conflicts",
                                                   (json_int_t)import->conflicts))
               : fail_malformed(task);
}

static int begin_file(struct admin_task *task, struct cache_import_state *import, uint64_t size)
{
    struct cache_store *store = &task->cache->store;

    if (size != import->entry.object.size)
        return fail_malformed(task);
    if (!should_import(task, import)) {
        import->stage = SKIPPING_FILE;
        return ADMIN_CONTINUE;
    }
    if (size > store->size_max - MIN(import->size, store->size_max))
        return FAIL(&task->error, -EINVAL, "the archive holds more than cache.max_size allows");
    import->stage = READING_FILE;
    return check_write(task,
                       temp_file_open(&import->temp, store, import->metadata.checksums.kinds));
}

static int begin_member(struct admin_task *task, struct cache_import_state *import)
{
    const struct tar_entry *header = &import->tar.entry;

    import->is_in_member = true;
    if (header->kind != TAR_FILE)
        return fail_malformed(task);
    if (import->stage == EXPECTING_FILE)
        return begin_file(task, import, header->size);
    if (header->size > ARCHIVE_METADATA_MAX)
        return fail_malformed(task);
    buffer_free(&import->contents);
    import->contents = BUFFER_UP_TO(ARCHIVE_METADATA_MAX);
    return ADMIN_CONTINUE;
}

static int take_data(struct admin_task *task, struct cache_import_state *import, struct slice data)
{
    if (import->stage == READING_FILE)
        return check_write(task, temp_file_write(&import->temp, data)) < 0 ? -EIO : ADMIN_CONTINUE;
    if (import->stage != SKIPPING_FILE)
        buffer_add(&import->contents, data);
    return ADMIN_CONTINUE;
}

static int sync_file(struct admin_task *task)
{
    return check_write(task, temp_file_sync(&((struct cache_import_state *)task->state)->temp));
}

static int verify_file(struct admin_task *task, struct cache_import_state *import)
{
    struct temp_file *temp = &import->temp;

    temp_file_finish(temp);
    if (!digest_equal(&temp->object.digest, &import->entry.object.digest) ||
        checksums_differ(&temp->checksums, &import->metadata.checksums))
        return FAIL(&task->error, -EINVAL, "in the archive, %.300s does not match its hash",
                    import->key);
    import->stage = COMMITTING_FILE;
    return admin_task_offload(task, sync_file);
}

static int commit_file(struct admin_task *task, struct cache_import_state *import)
{
    struct cache_store *store = &task->cache->store;
    int status = temp_file_commit(&import->temp, store);
    char purl[PURL_MAX];

    if (status == 0 && import->entry.kind == ENTRY_PACKAGE &&
        TEXT_COPY(purl, import->metadata.purl))
        status = known_hashes_save(store, import->key, purl, &import->metadata.checksums);
    if (status == 0)
        status = store_put(store, import->key, &import->entry);
    temp_file_close(&import->temp);
    import->count++;
    import->size += import->entry.object.size;
    import->stage = EXPECTING_METADATA;
    return check_write(task, status);
}

static int end_member(struct admin_task *task, struct cache_import_state *import)
{
    import->is_in_member = false;
    switch (import->stage) {
    case READING_FILE:
        return verify_file(task, import);
    case SKIPPING_FILE:
        import->stage = EXPECTING_METADATA;
        return ADMIN_CONTINUE;
    default:
        return take_metadata_member(task, import, slice_of(import->tar.entry.path));
    }
}

static int step(struct admin_task *task)
{
    struct cache_import_state *import = task->state;
    struct slice input = buffer_slice(&task->input), data = {0};
    int status = ADMIN_NEEDS_INPUT;

    if (import->stage == COMMITTING_FILE)
        return commit_file(task, import);
    if (import->is_in_member && import->tar.data_left == 0)
        return end_member(task, import);

    const int event = tar_read(&import->tar, &input, &data);
    if (event < 0 || import->tar.has_ended) /* the member "end" comes before tar's own end */
        return fail_malformed(task);
    if (event == TAR_ENTRY)
        status = begin_member(task, import);
    else if (event == TAR_DATA)
        status = take_data(task, import, data);
    buffer_consume(&task->input, buffer_size(&task->input) - input.size);
    return status;
}

/* Drops the catalogs, because they hold first-seen times that the import may have made earlier. */
static void release(struct admin_task *task)
{
    struct cache_import_state *import = task->state;

    if (import->has_dates)
        store_drop_derived(&task->cache->store);
    temp_file_close(&import->temp);
    buffer_free(&import->contents);
}

const struct admin_command admin_import = {"import", "", sizeof(struct cache_import_state), step,
                                           release};
