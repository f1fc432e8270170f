#include "pkgcache/store/metadata.h"

#include "lib/package/purl.h"

void document_metadata_pack(const struct document_metadata *metadata, struct buffer *out)
{
    buffer_add_prefixed(out, metadata->etag, 1);
    buffer_add_prefixed(out, metadata->last_modified, 1);
    buffer_add(out, metadata->location);
}

struct document_metadata document_metadata_unpack(struct slice packed)
{
    struct cursor cursor = cursor_over(packed);
    struct document_metadata metadata = {.etag = cursor_prefixed(&cursor, 1)};

    metadata.last_modified = cursor_prefixed(&cursor, 1);
    metadata.location = cursor.rest;
    return metadata;
}

void package_pack(const struct package *package, struct buffer *out)
{
    const struct slice texts[] = {package->name, package->version, package->source_name,
                                  package->source_version, package->distribution};

    buffer_add_integer(out, package->ecosystem, 1);
    buffer_add_integer(out, package->part, 1);
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        buffer_add_prefixed(out, slice_head(texts[i], UINT8_MAX), 1);
    buffer_add_integer(out, MIN(package->size, (uint64_t)INT64_MAX), 8);
    buffer_add_integer(out, package->published_us, 8);
    buffer_add_integer(out, package->first_seen_us, 8);
    checksums_pack(&package->checksums, out);
}

void package_unpack(struct cursor *cursor, struct package *package)
{
    struct slice *texts[] = {&package->name, &package->version, &package->source_name,
                             &package->source_version, &package->distribution};
    const unsigned ecosystem = cursor_u8(cursor);

    cursor->failed |= ecosystem >= ECOSYSTEM_COUNT;
    package->ecosystem = cursor->failed ? 0 : ecosystem;
    package->part = cursor_u8(cursor);
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        *texts[i] = cursor_prefixed(cursor, 1);
    package->size = cursor_integer(cursor, 8);
    package->published_us = cursor_integer(cursor, 8);
    package->first_seen_us = cursor_integer(cursor, 8);
    checksums_unpack(cursor, &package->checksums);
    package->aliases = package->license = (struct slice){0};
    package->runs_code = package->is_examined = false;
}

void package_metadata_pack(const struct package_metadata *metadata, struct buffer *out)
{
    checksums_pack(&metadata->checksums, out);
    buffer_add_integer(out, metadata->modified_us, 8);
    buffer_add_prefixed(out, metadata->purl, 2);
    package_pack(&metadata->package, out);
}

bool package_metadata_unpack(struct slice packed, struct package_metadata *metadata)
{
    struct cursor cursor = cursor_over(packed);

    checksums_unpack(&cursor, &metadata->checksums);
    metadata->modified_us = cursor_integer(&cursor, 8);
    metadata->purl = cursor_prefixed(&cursor, 2);
    package_unpack(&cursor, &metadata->package);
    return cursor_done(&cursor) && metadata->purl.size < PURL_MAX;
}

void store_entry_pack(const char *key, const struct store_entry *entry, struct buffer *out)
{
    buffer_add_prefixed(out, slice_of(key), 2);
    buffer_add_integer(out, entry->kind, 1);
    buffer_add(out, SLICE_OF_OBJECT(entry->object.digest));
    buffer_add_integer(out, entry->object.size, 8);
    buffer_add_integer(out, entry->stored_us, 8);
    buffer_add(out, entry->metadata);
}

bool store_entry_unpack(struct slice packed, char key[KEY_MAX], struct store_entry *entry)
{
    struct cursor cursor = cursor_over(packed);
    const struct slice written = cursor_prefixed(&cursor, 2);

    *entry = (struct store_entry){.kind = cursor_u8(&cursor)};
    slice_copy(cursor_bytes(&cursor, sizeof(struct digest)), &entry->object.digest,
               sizeof(struct digest));
    entry->object.size = cursor_integer(&cursor, 8);
    entry->stored_us = cursor_integer(&cursor, 8);
    entry->metadata = cursor.rest;
    text_copy_printable(key, KEY_MAX, written);
    return !cursor.failed && slice_is(written, key) && entry->kind < ENTRY_KINDS &&
           entry->kind != ENTRY_DERIVED && entry->metadata.size <= METADATA_SIZE_MAX;
}
