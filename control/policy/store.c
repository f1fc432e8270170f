#include "control/policy/store.h"

#include "control/db/policies.h"

/* Pruning uses file times, which are coarser than record times. */
#define PRUNED_MARGIN_US 100000

/* The most that a byte can take in a JSON string. */
static size_t escaped_size(char byte)
{
    if (byte == '"' || byte == '\\')
        return 2;
    return byte >= ' ' && byte <= '~' ? 1 : 6;
}

/*
 * Takes as much text as fits in one record, without splitting a UTF-8 character. A record must fit
 * in 8 KiB, because syslog receivers truncate longer messages by default.
 */
static struct slice next_part(struct slice *rest)
{
    size_t size = 0;

    for (size_t escaped = 0; size < rest->size && escaped < 6 * KIB; size++)
        escaped += escaped_size(rest->data[size]);
    while (size < rest->size && (rest->data[size] & 0xc0) == 0x80)
        size--;

    struct slice part = slice_head(*rest, size);
    *rest = slice_skip(*rest, size);
    return part;
}

static int record_source(struct policy_cache *cache, const struct digest *digest,
                         const char *source)
{
    struct slice rest = slice_of(source);
    struct record record;
    size_t parts = 0;
    int status = 0;

    for (struct slice counted = rest; counted.size > 0; parts++)
        next_part(&counted);
    for (size_t part = 1; status == 0 && part <= parts; part++) {
        record_begin(&record, RECORD_POLICY, NULL);
        record_add_text(&record, FIELD_POLICY, digest_format(digest).text);
        record_add_slice(&record, FIELD_TEXT, next_part(&rest));
        if (parts > 1) {
            record_add_number(&record, FIELD_PART, part);
            record_add_number(&record, FIELD_PARTS, parts);
        }
        status = control_record_or_fail(cache->process, &record);
    }
    return status;
}

int policy_store_save(struct cached_policy *cached, struct error *error)
{
    struct policy_cache *cache = cached->cache;
    const bool is_logged = db_policy_is_logged(cache->db, &cached->digest);

    if (!is_logged && record_source(cache, &cached->digest, cached->source) < 0)
        return FAIL(error, -ENOBUFS, "the audit log cannot take the policy's text");
    if (db_policy_put(cache->db, &cached->digest, cached->source, is_logged ? 0 : clock_wall_us()) <
        0)
        return FAIL(error, -EIO, "cannot store the policy: %s", db_failure(cache->db));
    return 0;
}

void policy_store_log_missing(struct policy_cache *cache, uint64_t pruned_us)
{
    struct digest digest;

    db_policies_mark_unlogged(cache->db, pruned_us + PRUNED_MARGIN_US);
    for (;;) {
        CLEANUP(free_pointer) char *source = db_policy_find_unlogged(cache->db, &digest);

        if (!source || record_source(cache, &digest, source) < 0 ||
            db_policy_put(cache->db, &digest, source, clock_wall_us()) < 0)
            return;
    }
}
