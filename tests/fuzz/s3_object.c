/* Entries from the S3 bucket or an exported cache. An entry that parses survives a round trip. */
#include "pkgcache/s3/object.h"

#include "tests/fuzz/fuzz.h"

static void check_header(const char *key, const struct store_entry *entry, size_t changed)
{
    CLEANUP(buffer_free) struct buffer header = BUFFER_UP_TO(S3_HEADER_MAX);
    struct store_entry again;

    s3_object_write_header(key, entry, "ours", &header);

    struct slice rest = buffer_slice(&header);
    INVARIANT(s3_object_read_header(&rest, key, "theirs", &again) == -EBADMSG);
    INVARIANT(s3_object_read_header(&rest, key, "ours", &again) == 0 && rest.size == 0);
    INVARIANT(again.stored_us == entry->stored_us && slice_equal(again.metadata, entry->metadata));
    header.storage[changed % buffer_size(&header)] ^= 1;
    rest = buffer_slice(&header);
    INVARIANT(s3_object_read_header(&rest, key, "ours", &again) < 0);
}

static void fuzz_one(struct slice input)
{
    struct package_metadata metadata;
    struct slice rest = input;
    struct store_entry entry;
    char key[KEY_MAX];

    ignore_result(s3_object_read_header(&rest, "k", "", &entry));
    if (!store_entry_unpack(input, key, &entry))
        return;
    document_metadata_unpack(entry.metadata);
    if (package_metadata_unpack(entry.metadata, &metadata))
        INVARIANT(metadata.package.ecosystem < ECOSYSTEM_COUNT);
    check_header(key, &entry, entry.stored_us);
}
