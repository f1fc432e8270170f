/* What comes from the fleet's bucket or an exported cache. An entry that is read can be sent on. */
#include "pkgcache/s3/object.h"

#include "tests/fuzz/fuzz.h"

static void check_label(const char *key, const struct entry *entry, size_t changed)
{
    CLEANUP(buffer_free) struct buffer label = BUFFER_UP_TO(PARCEL_LABEL_MAX);
    struct entry again;

    parcel_write_label(key, entry, "ours", &label);

    struct slice rest = buffer_slice(&label);
    INVARIANT(parcel_read_label(&rest, key, "theirs", &again) == -EBADMSG);
    INVARIANT(parcel_read_label(&rest, key, "ours", &again) == 0 && rest.size == 0);
    INVARIANT(again.stored_us == entry->stored_us && slice_equal(again.facts, entry->facts));
    label.storage[changed % buffer_size(&label)] ^= 1;
    rest = buffer_slice(&label);
    INVARIANT(parcel_read_label(&rest, key, "ours", &again) < 0);
}

static void fuzz_one(struct slice input)
{
    struct package_facts facts;
    struct slice rest = input;
    struct entry entry;
    char key[KEY_MAX];

    ignore_result(parcel_read_label(&rest, "k", "", &entry));
    if (!archive_unpack_entry(input, key, &entry))
        return;
    document_facts_unpack(entry.facts);
    if (package_facts_unpack(entry.facts, &facts))
        INVARIANT(facts.package.ecosystem < ECOSYSTEM_COUNT);
    check_label(key, &entry, entry.stored_us);
}
