/* Gets files that a transform makes from one other file, and that depend on no policy. */
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "pkgcache/fetch/feeds.h"
#include "pkgcache/request/request.h"

enum {
    AUDITS_PER_SANDBOX = 4
};

/* A transform, with what its function needs. */
struct derivation {
    struct transform transform;
    contents_function *examine;
    struct advisory_table *advisories;
    struct buffer body;
    uint8_t *audit_count; /* its sandbox's, if it is an audit */
};

static void release_derivation(struct transform *transform)
{
    struct derivation *derivation = CONTAINER_OF(transform, struct derivation, transform);

    advisory_table_release(&derivation->advisories);
    buffer_free(&derivation->body);
    if (derivation->audit_count)
        --*derivation->audit_count;
}

static struct derivation *create(const struct request_run *run, transform_function *function)
{
    struct derivation *derivation = calloc(1, sizeof(*derivation));

    if (!derivation)
        return NULL;
    transform_init(&derivation->transform, function);
    derivation->transform.release = release_derivation;
    derivation->transform.ecosystem = run->registry->ecosystem;
    return derivation;
}

static struct cache_location make_key(const char *kind, const struct digest *source,
                                      struct slice detail)
{
    struct cache_location location;

    TEXT_FORMAT(location.key, "%s-" DERIVED_FORMAT " %s %.*s", kind, digest_format(source).text,
                SLICE_ARGS(detail));
    return location;
}

static int await_result(const struct request_run *run, const struct cache_location *location,
                        struct derivation *derivation)
{
    return request_await_missing(
        run,
        &(struct job_spec){ENTRY_DERIVED, location->key, "", .transform = &derivation->transform},
        AWAITING_DEPENDENCY);
}

/* Frees the derivation, which may be NULL, on failure. */
static int derive_from(const struct request_run *run, const struct cache_location *location,
                       const struct store_object *source, struct derivation *derivation)
{
    if (!derivation)
        return request_refuse(run, REASON_BUSY, NULL);
    derivation->transform.source.is_mapped = true;
    if (request_map(run, source, &derivation->transform.source.bytes) == 0)
        return await_result(run, location, derivation);
    transform_free(&derivation->transform);
    return -EIO;
}

int request_derive(const struct request_run *run, const char *kind, transform_function *function,
                   const struct store_object *source, struct slice detail,
                   struct store_object *result)
{
    const struct cache_location location = make_key(kind, &source->digest, detail);
    const struct store_entry *entry = store_find(run->store, location.key);

    if (entry) {
        *result = entry->object;
        return 0;
    }

    struct derivation *derivation = create(run, function);
    if (derivation)
        TEXT_COPY(derivation->transform.name, detail);
    return derive_from(run, &location, source, derivation);
}

/* The result is in the note: "1" if the package runs code or else "0", and then its licence. */
static int examine_file(struct transform *transform, struct error *error)
{
    const struct derivation *derivation = CONTAINER_OF(transform, struct derivation, transform);
    char storage[LICENSE_TEXT_MAX];
    struct package_contents contents = {.license = BUFFER_IN(storage)};

    (void)error;
    if (derivation->examine(transform->source.bytes, &contents) < 0)
        contents.runs_code = true;
    if (contents.license.failed)
        buffer_clear(&contents.license);
    TEXT_FORMAT(transform->note, "%d%.*s", contents.runs_code,
                SLICE_ARGS(buffer_slice(&contents.license)));
    buffer_add_text(&transform->out.text, transform->note);
    return 0;
}

int request_examine(const struct request_run *run, const struct store_object *file,
                    struct package *package, char license[LICENSE_TEXT_MAX + 1])
{
    contents_function *examine = request_handler_for(package->ecosystem)->examine;
    const struct cache_location location =
        make_key("contents", &file->digest, slice_of(ecosystem_describe(package->ecosystem)->name));
    const struct store_entry *entry = examine ? store_find(run->store, location.key) : NULL;

    package->is_examined = true;
    if (!examine)
        return 0;
    if (!entry) {
        struct derivation *derivation = create(run, examine_file);
        if (derivation)
            derivation->examine = examine;
        return derive_from(run, &location, file, derivation);
    }
    package->runs_code |= !slice_starts_with(entry->metadata, "0");
    text_copy(license, LICENSE_TEXT_MAX + 1, slice_skip(entry->metadata, 1));
    if (license[0] && (package->license.size == 0 || strcmp(license, "NOASSERTION") != 0))
        package->license = slice_of(license);
    return 0;
}

/*
 * An incidental audit never waits for an archive to load. Nor does it start a download of OSV's own
 * archive, which is large.
 */
static int need_advisories(const struct request_run *run, struct advisory_table **table)
{
    struct cache_request *request = run->request;
    const unsigned feed = feed_for(run->registry->ecosystem, SLICE(""));
    uint64_t current_us;

    request->awaiting = AWAITING_DEPENDENCY;
    request->awaited.key[0] = '\0';
    if (!request->ask.is_incidental && !feeds_await(request->cache, feed, &request->wait))
        return -EAGAIN;
    if (cache_config(request->cache)->advisories.is_configured)
        feeds_start_loading(request->cache, feed);
    if (!(*table = feeds_find(request->cache, feed, &current_us)))
        return request_refuse(run, REASON_ADVISORIES_STALE,
                              "there are none; see advisories.source in the config");
    return (clock_wall_us() - MIN(current_us, clock_wall_us())) / 1000 >
                   request->limits.advisory_age_ms
               ? request_refuse(run, REASON_ADVISORIES_STALE, NULL)
               : 0;
}

int request_serve_audit(const struct request_run *run, const char *kind,
                        transform_function *function)
{
    struct advisory_table *table = NULL;
    const int status = run->body.size > 0 ? need_advisories(run, &table)
                                          : request_refuse(run, REASON_BAD_REQUEST, NULL);

    if (status < 0 || !table)
        return status;

    const struct digest body = digest_of(run->body);
    const struct cache_location location =
        make_key(kind, &body, slice_of(digest_format(&table->object.digest).text));
    const struct store_entry *entry = store_find(run->store, location.key);
    if (entry)
        return request_serve_object(run, &entry->object, "application/json");

    /* The job may outlast the request, so it copies the body and is counted until it ends. */
    uint8_t *count = &run->request->cache->audits_by_slot[run->request->fetch_context.slot];
    if (*count == AUDITS_PER_SANDBOX)
        return request_refuse(run, REASON_BUSY, "the sandbox has too many audits under way");

    struct derivation *derivation = create(run, function);
    if (!derivation)
        return request_refuse(run, REASON_BUSY, NULL);
    derivation->audit_count = count;
    ++*count;
    derivation->body = BUFFER_UP_TO(run->body.size);
    buffer_add(&derivation->body, run->body);
    derivation->advisories = table;
    table->users++;
    derivation->transform.source.bytes = buffer_slice(&derivation->body);
    derivation->transform.advisories = table->mapping;
    return await_result(run, &location, derivation);
}
