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

struct importing {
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
    struct buffer notes; /* the contents of the latest member that is not a file */

    char key[KEY_MAX];
    struct entry entry; /* its metadata points into `contents` */
    struct package_facts facts;
    struct draft draft;
    uint64_t count, size, conflicts;
    bool has_dates;
};

static int fail_for_form(struct chore *chore)
{
    return FAIL(&chore->error, -EINVAL, "this is not a whole archive from 'postern cache export'");
}

static int fail_for_disk(struct chore *chore, int status)
{
    return status < 0 ? FAIL_CAUSE(&chore->error, status, "cannot write to the cache")
                      : CHORE_GOES_ON;
}

static int note_dates(struct chore *chore)
{
    const struct importing *import = chore->state;

    return seen_merge(&chore->cache->seen, buffer_slice(&import->notes)) < 0 ? fail_for_form(chore)
                                                                             : 0;
}

static bool is_news(struct chore *chore, struct importing *import)
{
    const struct entry *known = store_find(&chore->cache->store, import->key);
    struct checksums remembered;

    if (import->entry.kind != ENTRY_PACKAGE)
        return !known || known->stored_us < import->entry.stored_us;
    memory_recall(&chore->cache->store, import->key, &remembered);
    if (!checksums_differ(&remembered, &import->facts.checksums))
        return !known;
    import->conflicts++;
    chore_say(chore, json_pack("{ss% ss}", "purl", import->facts.purl.data, import->facts.purl.size,
                               "reason", reason_describe(REASON_ARTIFACT_CHANGED)->code));
    return false;
}

static int take_entry(struct chore *chore, struct importing *import)
{
    struct entry *entry = &import->entry;

    import->facts.checksums.kinds = 0;
    if (!archive_unpack_entry(buffer_slice(&import->notes), import->key, entry) ||
        (entry->kind == ENTRY_PACKAGE && !package_facts_unpack(entry->facts, &import->facts)))
        return fail_for_form(chore);
    entry->stored_us = MIN(entry->stored_us, clock_wall_us());
    import->stage = entry->kind == ENTRY_ABSENCE ? EXPECTING_METADATA : EXPECTING_FILE;
    return entry->kind == ENTRY_ABSENCE && !store_find(&chore->cache->store, import->key)
               ? fail_for_disk(chore, store_put(&chore->cache->store, import->key, entry))
               : CHORE_GOES_ON;
}

static int take_marker(struct chore *chore, struct importing *import, struct slice name)
{
    uint64_t version;

    if (!slice_is(name, ARCHIVE_MARKER) ||
        slice_to_number(slice_trim(buffer_slice(&import->notes)), 10, UINT32_MAX, &version) < 0)
        return fail_for_form(chore);
    if (version > ARCHIVE_VERSION)
        return FAIL(&chore->error, -EINVAL,
                    "the archive's format is version %u, and this Postern reads up to %d; upgrade "
                    "Postern",
                    (unsigned)version, ARCHIVE_VERSION);
    import->stage = EXPECTING_METADATA;
    return CHORE_GOES_ON;
}

static int take_notes(struct chore *chore, struct importing *import, struct slice name)
{
    if (import->stage == EXPECTING_MARKER)
        return take_marker(chore, import, name);
    if (slice_starts_with(name, "entries/"))
        return take_entry(chore, import);
    if (slice_starts_with(name, "seen/")) {
        import->has_dates = true;
        return chore_offload(chore, note_dates);
    }
    return slice_is(name, "end")
               ? chore_finish(chore, json_pack("{sI sI sI}", "files", (json_int_t)import->count,
                                               "size", (json_int_t)import->size, "conflicts",
                                               (json_int_t)import->conflicts))
               : fail_for_form(chore);
}

static int begin_file(struct chore *chore, struct importing *import, uint64_t size)
{
    struct store *store = &chore->cache->store;

    if (size != import->entry.object.size)
        return fail_for_form(chore);
    if (!is_news(chore, import)) {
        import->stage = SKIPPING_FILE;
        return CHORE_GOES_ON;
    }
    if (size > store->size_max - MIN(import->size, store->size_max))
        return FAIL(&chore->error, -EINVAL, "the archive holds more than cache.max_size allows");
    import->stage = READING_FILE;
    return fail_for_disk(chore, draft_open(&import->draft, store, import->facts.checksums.kinds));
}

static int begin_member(struct chore *chore, struct importing *import)
{
    const struct tar_entry *header = &import->tar.entry;

    import->is_in_member = true;
    if (header->kind != TAR_FILE)
        return fail_for_form(chore);
    if (import->stage == EXPECTING_FILE)
        return begin_file(chore, import, header->size);
    if (header->size > ARCHIVE_METADATA_MAX)
        return fail_for_form(chore);
    buffer_free(&import->notes);
    import->notes = BUFFER_UP_TO(ARCHIVE_METADATA_MAX);
    return CHORE_GOES_ON;
}

static int take_data(struct chore *chore, struct importing *import, struct slice data)
{
    if (import->stage == READING_FILE)
        return fail_for_disk(chore, draft_write(&import->draft, data)) < 0 ? -EIO : CHORE_GOES_ON;
    if (import->stage != SKIPPING_FILE)
        buffer_add(&import->notes, data);
    return CHORE_GOES_ON;
}

static int sync_file(struct chore *chore)
{
    return fail_for_disk(chore, draft_sync(&((struct importing *)chore->state)->draft));
}

static int verify_file(struct chore *chore, struct importing *import)
{
    struct draft *draft = &import->draft;

    draft_finish(draft);
    if (!digest_equal(&draft->object.digest, &import->entry.object.digest) ||
        checksums_differ(&draft->checksums, &import->facts.checksums))
        return FAIL(&chore->error, -EINVAL, "in the archive, %.300s does not match its hash",
                    import->key);
    import->stage = COMMITTING_FILE;
    return chore_offload(chore, sync_file);
}

static int admit_file(struct chore *chore, struct importing *import)
{
    struct store *store = &chore->cache->store;
    int status = draft_commit(&import->draft, store);
    char purl[PURL_MAX];

    if (status == 0 && import->entry.kind == ENTRY_PACKAGE && TEXT_COPY(purl, import->facts.purl))
        status = memory_keep(store, import->key, purl, &import->facts.checksums);
    if (status == 0)
        status = store_put(store, import->key, &import->entry);
    draft_close(&import->draft);
    import->count++;
    import->size += import->entry.object.size;
    import->stage = EXPECTING_METADATA;
    return fail_for_disk(chore, status);
}

static int end_member(struct chore *chore, struct importing *import)
{
    import->is_in_member = false;
    switch (import->stage) {
    case READING_FILE:
        return verify_file(chore, import);
    case SKIPPING_FILE:
        import->stage = EXPECTING_METADATA;
        return CHORE_GOES_ON;
    default:
        return take_notes(chore, import, slice_of(import->tar.entry.path));
    }
}

static int step(struct chore *chore)
{
    struct importing *import = chore->state;
    struct slice input = buffer_slice(&chore->input), data = {0};
    int status = CHORE_IS_HUNGRY;

    if (import->stage == COMMITTING_FILE)
        return admit_file(chore, import);
    if (import->is_in_member && import->tar.data_left == 0)
        return end_member(chore, import);

    const int event = tar_read(&import->tar, &input, &data);
    if (event < 0 || import->tar.has_ended) /* the member "end" comes before tar's own end */
        return fail_for_form(chore);
    if (event == TAR_ENTRY)
        status = begin_member(chore, import);
    else if (event == TAR_DATA)
        status = take_data(chore, import, data);
    buffer_consume(&chore->input, buffer_size(&chore->input) - input.size);
    return status;
}

/* Drops the catalogs, because they hold first-seen times that the import may have made earlier. */
static void release(struct chore *chore)
{
    struct importing *import = chore->state;

    if (import->has_dates)
        store_drop_derived(&chore->cache->store);
    draft_close(&import->draft);
    buffer_free(&import->notes);
}

const struct chore_calls chore_import = {"import", "", sizeof(struct importing), step, release};
