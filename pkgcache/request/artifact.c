/*
 * Serves package files. Every file passes through here on its way to a guest, whether it comes from
 * the store or from the registry, so the package rules are always applied.
 */
#include "pkgcache/fetch/download.h"
#include "pkgcache/fetch/failures.h"
#include "pkgcache/request/answer.h"
#include "pkgcache/store/known_hashes.h"

void request_name_package(const struct request_run *run, const struct purl *purl)
{
    struct request_result *result = &run->request->result;
    struct buffer text = BUFFER_IN(result->purl);

    purl_format(purl, &text);
    result->purl[MIN(buffer_size(&text), sizeof(result->purl) - 1)] = '\0';
}

void request_name_version(const struct request_run *run, struct slice name, struct slice version)
{
    const struct purl purl = purl_for(run->registry->ecosystem, name, version);
    request_name_package(run, &purl);
}

static int evaluate(const struct request_run *run, const struct package *package,
                    struct package_decision *decision)
{
    const struct registry *owner = registries_find_owner(
        &cache_config(run->request->cache)->registries, package->ecosystem, package->name);
    struct request_result *result = &run->request->result;
    struct package_eval_context evaluation = {0};
    int status = 0;

    if (run->request->limits.has_rules)
        status = request_build_evaluation(run, feed_for(package->ecosystem, package->distribution),
                                          &evaluation);
    decide_package(&evaluation, package, decision);
    verdict_validity_limit(&result->validity, decision->until_us);
    if (owner && owner != run->registry) {
        *decision = (struct package_decision){.reason = REASON_PACKAGE_CLAIMED};
        TEXT_FORMAT(decision->detail, "that is '%s'", owner->name);
    }
    return status;
}

int request_permits(const struct request_run *run, const struct package *package)
{
    struct package_decision decision;
    int status = evaluate(run, package, &decision);

    return status < 0 ? status : decision.verdict != VERDICT_DENY;
}

int request_admit(const struct request_run *run, const struct package *package)
{
    struct request_result *result = &run->request->result;
    int status = evaluate(run, package, &result->decision);

    if (status < 0 || result->decision.verdict != VERDICT_DENY)
        return status;
    if (!result->purl[0])
        request_name_version(run, package->name, package->version);
    return request_refuse(run, result->decision.reason, result->decision.detail);
}

int request_admit_name(const struct request_run *run, struct slice name)
{
    return request_admit(run, &(struct package){run->registry->ecosystem, .name = name});
}

static int admit_size(const struct request_run *run, uint64_t size)
{
    if (size > run->request->limits.file_size_max)
        return request_refuse(run, REASON_FILE_TOO_LARGE, "see max_file_size in the policy");
    if (size > run->store->size_max)
        return request_refuse(run, REASON_FILE_TOO_LARGE, "see cache.max_size in the config");
    return answer_fits_total(run->request, size)
               ? 0
               : request_refuse(run, REASON_TOTAL_SIZE_LIMIT, NULL);
}

static int serve_entry(const struct request_run *run, const struct store_entry *entry,
                       const struct package_metadata *metadata)
{
    struct request_result *result = &run->request->result;
    struct package package = metadata->package;
    char license[LICENSE_TEXT_MAX + 1];

    result->part = package.part;
    result->object = entry->object;
    result->modified_us = entry->stored_us;
    if (package.part != PART_SIDECAR)
        checksums_merge(&package.checksums, &metadata->checksums);

    int status = request_admit(run, &package);
    if (status == 0 && run->request->limits.needs_contents && package.part == PART_CODE &&
        (status = request_examine(run, &result->object, &package, license)) == 0)
        status = request_admit(run, &package);
    if (status == 0 && result->decision.needs_file && package.part != PART_SIDECAR)
        status = request_refuse(run, REASON_HASH_NOT_PINNED, "they are of a kind that it lacks");
    return status < 0 ? status : admit_size(run, result->object.size);
}

static struct store_entry *find_package(const struct request_run *run,
                                        const struct cache_location *location,
                                        struct package_metadata *metadata)
{
    struct store_entry *entry = store_find(run->store, location->key);

    return entry && entry->kind == ENTRY_PACKAGE &&
                   package_metadata_unpack(entry->metadata, metadata)
               ? entry
               : NULL;
}

int request_serve_stored(const struct request_run *run, const struct cache_location *location,
                         bool if_confirmed)
{
    struct package_metadata metadata;
    const struct store_entry *entry = find_package(run, location, &metadata);

    /* The store does not keep what the index says of a package's contents. */
    if (!entry || (if_confirmed && (entry->confirmed != run->store->generation ||
                                    run->request->limits.needs_contents)))
        return -ENOENT;
    TEXT_COPY(run->request->result.purl, metadata.purl);
    run->request->result.validity.is_confirmed = if_confirmed;
    return serve_entry(run, entry, &metadata);
}

/*
 * Serves a stored file that the index still lists. Also saves the index's description with the
 * file, for use when the index is unavailable.
 */
static int serve_confirmed(const struct request_run *run, const struct package_artifact *artifact,
                           struct store_entry *entry, struct package_metadata *metadata)
{
    char storage[METADATA_SIZE_MAX];
    struct buffer packed = BUFFER_IN(storage);
    struct store_entry updated = *entry;

    metadata->purl = slice_of(run->request->result.purl);
    metadata->package = artifact->package;
    if (artifact->is_dated_by_header) {
        metadata->package.published_us = metadata->modified_us;
        metadata->package.first_seen_us = entry->stored_us;
    }
    package_metadata_pack(metadata, &packed);
    updated.metadata = buffer_slice(&packed);

    const bool is_unchanged = slice_equal(updated.metadata, entry->metadata);
    if (is_unchanged)
        entry->confirmed = run->store->generation;

    const int status = serve_entry(run, &updated, metadata);
    if (!is_unchanged && !packed.failed)
        ignore_result(store_put(run->store, artifact->location.key, &updated));
    return status;
}

/* Dates the file with a HEAD request, so that min_age can refuse it before the download. */
static int fetch_date(const struct request_run *run, struct package_artifact *artifact)
{
    struct cache_location probe;

    TEXT_FORMAT(probe.key, "%s %s", run->registry->name, artifact->url);

    return request_need_date(run, &probe, &artifact->package);
}

static int fetch(const struct request_run *run, struct package_artifact *artifact,
                 const struct checksums *expected)
{
    struct cache_request *request = run->request;
    const struct package *package = &artifact->package;
    int status = artifact->is_dated_by_header && request->limits.min_age_ms > 0
                     ? fetch_date(run, artifact)
                     : 0;

    if (status == 0)
        status = request_admit(run, package);
    if (status == 0)
        status = admit_size(run, package->size);
    if (status == 0 && request->limits.offline)
        status = request_refuse(run, REASON_OFFLINE, NULL);
    if (status < 0)
        return status;
    if (artifact->is_large && request->ask.is_head && package->size > 0) {
        request->result.is_described = true;
        request->result.object = (struct store_object){.size = package->size};
        return 0;
    }

    const struct package_metadata metadata = {.purl = slice_of(request->result.purl),
                                              .package = *package};
    const struct job_spec spec = {
        ENTRY_PACKAGE,
        artifact->location.key,
        artifact->url,
        .expected = *expected,
        .size = package->size,
        .size_max = request->limits.file_size_max,
        .more_kinds = artifact->more_kinds,
        .add_digest = artifact->add_digest,
        .metadata = &metadata,
    };
    request->missed = true;
    return request_await_missing(run, &spec, AWAITING_BODY);
}

int request_serve_artifact(const struct request_run *run, struct package_artifact *artifact)
{
    struct cache_request *request = run->request;
    const struct checksums *expected = artifact->package.part == PART_SIDECAR
                                           ? &artifact->sidecar_checksums
                                           : &artifact->package.checksums;
    struct package_metadata metadata;
    struct store_entry *entry = find_package(run, &artifact->location, &metadata);

    request->result.part = artifact->package.part;
    if (!entry)
        known_hashes_find(run->store, artifact->location.key, &metadata.checksums);
    if (checksums_differ(expected, &metadata.checksums)) {
        download_alert(request->cache, &request->fetch_context, REASON_ARTIFACT_CHANGED,
                       slice_of(request->result.purl), artifact->url);
        return request_refuse(run, REASON_ARTIFACT_CHANGED, NULL);
    }
    /*
     * If the index gives a kind of hash that was never computed, download the file again to check
     * it.
     */
    return entry && (expected->kinds & ~metadata.checksums.kinds) == 0
               ? serve_confirmed(run, artifact, entry, &metadata)
               : fetch(run, artifact, expected);
}

int request_serve_unlisted(const struct request_run *run, const struct cache_location *location,
                           const char *url, const struct package *package)
{
    struct package_artifact artifact = {*location, .package = *package, .is_dated_by_header = true};

    TEXT_COPY(artifact.url, slice_of(url));
    return request_serve_artifact(run, &artifact);
}

int request_serve_as_package(const struct request_run *run, const struct package *package,
                             const struct store_object *object, const char *type)
{
    struct request_result *result = &run->request->result;
    const int status = request_admit(run, package);

    result->part = package->part;
    result->object = *object;
    result->type = type;
    return status < 0 ? status : admit_size(run, object->size);
}

static int find_item(const struct request_run *run, struct package_index *index, struct slice key,
                     enum document_freshness freshness, struct catalog_item *item)
{
    int status = index_open(index, run, freshness);

    if (status == 0 && !catalog_find(index->mapping, key, item))
        return request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);
    return status;
}

int request_serve_listed(const struct request_run *run, struct package_index *index,
                         struct slice key, const char *suffix, artifact_completer *complete)
{
    struct package_artifact artifact;
    struct buffer location = BUFFER_IN(artifact.location.key);
    struct catalog_item item = {0};

    buffer_add_text(&location, index->files.key);
    url_encode(&location, key, "");
    buffer_add_text(&location, suffix);
    if (!buffer_text(&location))
        return request_refuse_path(run);

    int status = request_serve_stored(run, &artifact.location, true);
    if (status != -ENOENT)
        return status;

    const bool is_stored = store_find(run->store, artifact.location.key) != NULL;
    status = find_item(run, index, key, is_stored ? FRESHNESS_PINNED : FRESHNESS_UNEXPIRED, &item);
    /* The file may be newer than the stored index. */
    if (status == -ENOENT && index->mapping.data &&
        !failures_is_unlisted(run->request->cache, artifact.location.key) &&
        (status = find_item(run, index, key, FRESHNESS_REVALIDATE, &item)) == -ENOENT)
        failures_note_unlisted(run->request->cache, artifact.location.key);
    if (status == -EIO && is_stored)
        return request_serve_stored(run, &artifact.location, false);
    if (status < 0)
        return status;
    artifact.package = item.package;
    artifact.sidecar_checksums.kinds = artifact.more_kinds = 0;
    artifact.add_digest = NULL;
    artifact.is_dated_by_header = artifact.is_large = false;
    request_name_version(run, item.package.name, item.package.version);
    status = complete(run, index, &item, &artifact);
    return status < 0 ? status : request_serve_artifact(run, &artifact);
}
