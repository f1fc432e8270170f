#include "pkgcache/store/metadata.h"

#include "lib/package/purl.h"

void document_facts_pack(const struct document_facts *facts, struct buffer *out)
{
    buffer_add_prefixed(out, facts->etag, 1);
    buffer_add_prefixed(out, facts->last_modified, 1);
    buffer_add(out, facts->location);
}

struct document_facts document_facts_unpack(struct slice packed)
{
    struct cursor cursor = cursor_over(packed);
    struct document_facts facts = {.etag = cursor_prefixed(&cursor, 1)};

    facts.last_modified = cursor_prefixed(&cursor, 1);
    facts.location = cursor.rest;
    return facts;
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
}

void package_facts_pack(const struct package_facts *facts, struct buffer *out)
{
    checksums_pack(&facts->checksums, out);
    buffer_add_integer(out, facts->modified_us, 8);
    buffer_add_prefixed(out, facts->purl, 2);
    package_pack(&facts->package, out);
}

bool package_facts_unpack(struct slice packed, struct package_facts *facts)
{
    struct cursor cursor = cursor_over(packed);

    checksums_unpack(&cursor, &facts->checksums);
    facts->modified_us = cursor_integer(&cursor, 8);
    facts->purl = cursor_prefixed(&cursor, 2);
    package_unpack(&cursor, &facts->package);
    return cursor_done(&cursor) && facts->purl.size < PURL_MAX;
}

void archive_pack_entry(const char *key, const struct entry *entry, struct buffer *out)
{
    buffer_add_prefixed(out, slice_of(key), 2);
    buffer_add_integer(out, entry->kind, 1);
    buffer_add(out, SLICE_OF_OBJECT(entry->object.digest));
    buffer_add_integer(out, entry->object.size, 8);
    buffer_add_integer(out, entry->stored_us, 8);
    buffer_add(out, entry->facts);
}

bool archive_unpack_entry(struct slice packed, char key[KEY_MAX], struct entry *entry)
{
    struct cursor cursor = cursor_over(packed);
    const struct slice written = cursor_prefixed(&cursor, 2);

    *entry = (struct entry){.kind = cursor_u8(&cursor)};
    slice_copy(cursor_bytes(&cursor, sizeof(struct digest)), &entry->object.digest,
               sizeof(struct digest));
    entry->object.size = cursor_integer(&cursor, 8);
    entry->stored_us = cursor_integer(&cursor, 8);
    entry->facts = cursor.rest;
    text_copy_printable(key, KEY_MAX, written);
    return !cursor.failed && slice_is(written, key) && entry->kind < ENTRY_KINDS &&
           entry->kind != ENTRY_DERIVED && entry->facts.size <= FACTS_MAX;
}
