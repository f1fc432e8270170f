/*
 * Serves package files. Every file passes through here on its way to a guest, whether it comes from
 * the store or from the registry, so the package rules are always applied.
 */
#include "pkgcache/fetch/download.h"
#include "pkgcache/request/answer.h"
#include "pkgcache/store/known_hashes.h"

void request_name_package(const struct wanted *wanted, const struct purl *purl)
{
    struct result *result = &wanted->request->result;
    struct buffer text = BUFFER_IN(result->purl);

    purl_format(purl, &text);
    result->purl[MIN(buffer_size(&text), sizeof(result->purl) - 1)] = '\0';
}

void request_name_version(const struct wanted *wanted, struct slice name, struct slice version)
{
    const struct purl purl = purl_for(wanted->registry->ecosystem, name, version);
    request_name_package(wanted, &purl);
}

static int decide(const struct wanted *wanted, const struct package *package,
                  struct package_decision *decision)
{
    const struct registry *claimant = registries_find_claimant(
        &cache_config(wanted->request->cache)->registries, package->ecosystem, package->name);
    struct result *result = &wanted->request->result;
    struct package_judge judge = {0};
    int status = 0;

    if (wanted->request->demands.has_rules)
        status =
            request_convene(wanted, feed_for(package->ecosystem, package->distribution), &judge);
    decide_package(&judge, package, decision);
    verdict_validity_limit(&result->validity, decision->until_us);
    if (claimant && claimant != wanted->registry) {
        *decision = (struct package_decision){.reason = REASON_PACKAGE_CLAIMED};
        TEXT_FORMAT(decision->detail, "that is '%s'", claimant->name);
    }
    return status;
}

int request_permits(const struct wanted *wanted, const struct package *package)
{
    struct package_decision decision;
    int status = decide(wanted, package, &decision);

    return status < 0 ? status : decision.verdict != VERDICT_DENY;
}

int request_admit(const struct wanted *wanted, const struct package *package)
{
    struct result *result = &wanted->request->result;
    int status = decide(wanted, package, &result->decision);

    if (status < 0 || result->decision.verdict != VERDICT_DENY)
        return status;
    if (!result->purl[0])
        request_name_version(wanted, package->name, package->version);
    return request_refuse(wanted, result->decision.reason, result->decision.detail);
}

int request_admit_name(const struct wanted *wanted, struct slice name)
{
    return request_admit(wanted, &(struct package){wanted->registry->ecosystem, .name = name});
}

static int admit_size(const struct wanted *wanted, uint64_t size)
{
    if (size > wanted->request->demands.file_size_max)
        return request_refuse(wanted, REASON_FILE_TOO_LARGE, "see max_file_size in the policy");
    if (size > wanted->store->size_max)
        return request_refuse(wanted, REASON_FILE_TOO_LARGE, "see cache.max_size in the config");
    return answer_fits_total(wanted->request, size)
               ? 0
               : request_refuse(wanted, REASON_TOTAL_SIZE_LIMIT, NULL);
}

static int serve_entry(const struct wanted *wanted, const struct entry *entry,
                       const struct package_facts *facts)
{
    struct result *result = &wanted->request->result;
    struct package package = facts->package;

    result->part = package.part;
    if (package.part != PART_SIDECAR)
        checksums_merge(&package.checksums, &facts->checksums);

    int status = request_admit(wanted, &package);
    if (status == 0 && result->decision.needs_file && package.part != PART_SIDECAR)
        status = request_refuse(wanted, REASON_HASH_NOT_PINNED, "they are of a kind that it lacks");
    result->object = entry->object;
    result->modified_us = entry->stored_us;
    return status < 0 ? status : admit_size(wanted, entry->object.size);
}

static struct entry *find_package(const struct wanted *wanted, const struct location *place,
                                  struct package_facts *facts)
{
    struct entry *entry = store_find(wanted->store, place->key);

    return entry && entry->kind == ENTRY_PACKAGE && package_facts_unpack(entry->facts, facts)
               ? entry
               : NULL;
}

int request_serve_stored(const struct wanted *wanted, const struct location *place,
                         bool if_confirmed)
{
    struct package_facts facts;
    const struct entry *entry = find_package(wanted, place, &facts);

    if (!entry || (if_confirmed && entry->confirmed != wanted->store->generation))
        return -ENOENT;
    TEXT_COPY(wanted->request->result.purl, facts.purl);
    wanted->request->result.validity.is_confirmed = if_confirmed;
    return serve_entry(wanted, entry, &facts);
}

/*
 * Serves a stored file that the index still lists. Also saves the index's description with the
 * file, for use when the index is unavailable.
 */
static int serve_confirmed(const struct wanted *wanted, const struct artifact *artifact,
                           struct entry *entry, struct package_facts *facts)
{
    char storage[FACTS_MAX];
    struct buffer packed = BUFFER_IN(storage);
    struct entry now = *entry;

    facts->purl = slice_of(wanted->request->result.purl);
    facts->package = artifact->package;
    if (artifact->is_dated_by_header) {
        facts->package.published_us = facts->modified_us;
        facts->package.first_seen_us = entry->stored_us;
    }
    package_facts_pack(facts, &packed);
    now.facts = buffer_slice(&packed);

    int status = serve_entry(wanted, &now, facts);
    if (slice_equal(now.facts, entry->facts))
        entry->confirmed = wanted->store->generation;
    else if (!packed.failed)
        ignore_result(store_put(wanted->store, artifact->place.key, &now));
    return status;
}

/* Dates the file with a HEAD request, so that min_age can refuse it before the download. */
static int ask_for_date(const struct wanted *wanted, struct artifact *artifact)
{
    struct location probe;

    TEXT_FORMAT(probe.key, "%s %s", wanted->registry->name, artifact->url);

    return request_need_date(wanted, &probe, &artifact->package);
}

static int fetch(const struct wanted *wanted, struct artifact *artifact,
                 const struct checksums *expected)
{
    struct request *request = wanted->request;
    const struct package *package = &artifact->package;
    int status = artifact->is_dated_by_header && request->demands.needs_age
                     ? ask_for_date(wanted, artifact)
                     : 0;

    if (status == 0)
        status = request_admit(wanted, package);
    if (status == 0)
        status = admit_size(wanted, package->size);
    if (status == 0 && request->demands.offline)
        status = request_refuse(wanted, REASON_OFFLINE, NULL);
    if (status < 0)
        return status;

    const struct package_facts facts = {.purl = slice_of(request->result.purl),
                                        .package = *package};
    const struct order order = {
        ENTRY_PACKAGE,
        artifact->place.key,
        artifact->url,
        .expected = *expected,
        .size = package->size,
        .size_max = request->demands.file_size_max,
        .more_kinds = artifact->more_kinds,
        .measure = artifact->measure,
        .facts = &facts,
    };
    request->missed = true;
    return request_await(wanted, &order, AWAITING_ANSWER);
}

int request_serve_artifact(const struct wanted *wanted, struct artifact *artifact)
{
    struct request *request = wanted->request;
    const struct checksums *expected = artifact->package.part == PART_SIDECAR
                                           ? &artifact->sidecar_checksums
                                           : &artifact->package.checksums;
    struct package_facts facts;
    struct entry *entry = find_package(wanted, &artifact->place, &facts);

    request->result.part = artifact->package.part;
    if (!entry)
        memory_recall(wanted->store, artifact->place.key, &facts.checksums);
    if (checksums_differ(expected, &facts.checksums)) {
        download_alert(request->cache, &request->errand, REASON_ARTIFACT_CHANGED,
                       slice_of(request->result.purl), artifact->url);
        return request_refuse(wanted, REASON_ARTIFACT_CHANGED, NULL);
    }
    /*
     * If the index gives a kind of hash that was never computed, download the file again to check
     * it.
     */
    return entry && (expected->kinds & ~facts.checksums.kinds) == 0
               ? serve_confirmed(wanted, artifact, entry, &facts)
               : fetch(wanted, artifact, expected);
}

static int find_item(const struct wanted *wanted, struct index *index, struct slice key,
                     enum freshness freshness, struct item *item)
{
    int status = index_open(index, wanted, freshness);

    if (status == 0 && !catalog_find(index->mapping, key, item))
        return request_refuse(wanted, REASON_NOT_IN_REGISTRY, NULL);
    return status;
}

int request_serve_listed(const struct wanted *wanted, struct index *index, struct slice key,
                         const char *suffix, artifact_completer *complete)
{
    struct artifact artifact;
    struct buffer place = BUFFER_IN(artifact.place.key);
    struct item item = {0};

    buffer_add_text(&place, index->files.key);
    url_encode(&place, key, "");
    buffer_add_text(&place, suffix);
    if (!buffer_text(&place))
        return request_refuse_path(wanted);

    int status = request_serve_stored(wanted, &artifact.place, true);
    if (status != -ENOENT)
        return status;

    const bool is_stored = store_find(wanted->store, artifact.place.key) != NULL;
    status = find_item(wanted, index, key, is_stored ? FRESH_AS_SEEN : FRESH_ENOUGH, &item);
    if (status == -ENOENT && index->mapping.data) /* the file may be newer than the stored index */
        status = find_item(wanted, index, key, FRESH_NOW, &item);
    if (status == -EIO && is_stored)
        return request_serve_stored(wanted, &artifact.place, false);
    if (status < 0)
        return status;
    artifact.package = item.package;
    artifact.sidecar_checksums.kinds = artifact.more_kinds = 0;
    artifact.measure = NULL;
    artifact.is_dated_by_header = false;
    request_name_version(wanted, item.package.name, item.package.version);
    status = complete(wanted, index, &item, &artifact);
    return status < 0 ? status : request_serve_artifact(wanted, &artifact);
}
