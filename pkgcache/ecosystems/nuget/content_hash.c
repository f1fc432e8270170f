/*
 * NuGet's content hash is the SHA-512 of a package as it was before it was signed, so that a feed
 * can add a signature without breaking lockfiles. Signing adds one entry and one record to the
 * archive, and moves the offsets that follow. This file undoes that while it hashes.
 *
 * Whatever is left out of the hash escapes a lockfile's pin. So an archive with an unusual
 * structure is hashed whole, and then matches no pin of a signed package.
 */
#include "lib/base/file.h"
#include "pkgcache/ecosystems/nuget/nupkg.h"
#include "pkgcache/ecosystems/nuget/zip.h"

#define SIGNATURE_FILE ".signature.p7s"

/* Where the signature's entry lies in the archive. */
struct signature_entry {
    size_t offset, size;
    size_t record_size;
};

static bool is_signature(const struct zip_record *record)
{
    return !record->is_utf8 && slice_is(record->name, SIGNATURE_FILE);
}

static bool find_signature(const struct zip_directory *directory, struct signature_entry *signature)
{
    size_t count = 0, first = SIZE_MAX, end = directory->entries.size;
    struct zip_record record;

    for (struct slice rest = directory->records; zip_next_record(&rest, &record);) {
        if (record.offset >= directory->entries.size)
            return false;
        first = MIN(first, (size_t)record.offset);
        if (!is_signature(&record))
            continue;
        count++;
        signature->offset = record.offset;
        signature->record_size =
            record.before_offset.size + sizeof(record.offset) + record.after_offset.size;
    }
    if (count != 1 || first != 0 || directory->gap.size > 0)
        return false;
    /* The entry reaches up to the next one. If that starts at the same place, the size is 0. */
    for (struct slice rest = directory->records; zip_next_record(&rest, &record);)
        if (!is_signature(&record) && record.offset >= signature->offset)
            end = MIN(end, (size_t)record.offset);
    signature->size = end - signature->offset;
    return signature->size > 0;
}

static void add_number(struct multi_hasher *hasher, size_t value, size_t width)
{
    const uint64_t little = htole64(value);

    multi_hasher_add(hasher, slice_head(SLICE_OF_OBJECT(little), width));
}

static void add_range(struct multi_hasher *hasher, struct index_source *file, size_t start,
                      size_t end)
{
    for (struct slice rest = slice_skip(file->bytes, start); start < end;) {
        const struct slice piece = slice_head(source_take(file, &rest), end - start);
        multi_hasher_add(hasher, piece);
        start += piece.size;
    }
}

static void add_without_signature(struct multi_hasher *hasher, struct index_source *file,
                                  const struct zip_directory *directory,
                                  const struct signature_entry *signature)
{
    struct zip_record record;

    add_range(hasher, file, 0, signature->offset);
    add_range(hasher, file, signature->offset + signature->size, directory->entries.size);
    for (struct slice rest = directory->records; zip_next_record(&rest, &record);) {
        if (is_signature(&record))
            continue;
        multi_hasher_add(hasher, record.before_offset);
        add_number(hasher,
                   record.offset - (record.offset > signature->offset ? signature->size : 0), 4);
        multi_hasher_add(hasher, record.after_offset);
    }
    /* The end record has two counts of records, and then the directory's size and offset. */
    multi_hasher_add(hasher, slice_head(directory->end, 8));
    add_number(hasher, directory->count - 1, 2);
    add_number(hasher, directory->count - 1, 2);
    add_number(hasher, directory->records.size - signature->record_size, 4);
    add_number(hasher, directory->entries.size - signature->size, 4);
    multi_hasher_add(hasher, slice_skip(directory->end, 20));
}

int nuget_hash_content(struct index_source *file, struct checksums *sums)
{
    CLEANUP(multi_hasher_free) struct multi_hasher hasher = {0};
    struct signature_entry signature = {0};
    struct zip_directory directory;
    struct checksums plain = {0};
    const int status = zip_find_directory(file->bytes, &directory);

    if (status == -EBADMSG)
        return status;
    if (multi_hasher_start(&hasher, CHECKSUM_BIT(SHA512)) < 0)
        return -ENOMEM;
    if (status == 0 && find_signature(&directory, &signature))
        add_without_signature(&hasher, file, &directory, &signature);
    else
        add_range(&hasher, file, 0, file->bytes.size);
    multi_hasher_finish(&hasher, &plain);
    checksums_set(sums, CHECKSUM_NUGET, checksums_get(&plain, CHECKSUM_SHA512));
    return 0;
}

int nuget_digest_package(int file, struct checksums *sums)
{
    CLEANUP(file_unmap) struct slice mapping = {0};
    const int status = file_map(file, &mapping);

    return status < 0
               ? status
               : nuget_hash_content(&(struct index_source){mapping, .is_mapped = true}, sums);
}
