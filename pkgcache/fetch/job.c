#include "pkgcache/fetch/job.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "pkgcache/fetch/download.h"
#include "pkgcache/store/known_hashes.h"

#define DOCUMENT_MAX (2 * GIB)

enum {
    JOBS_MAX = 16384,
    BACK_OFF_MS = 30000,
};

struct job {
    struct table_entry listed;
    /*
     * Covers the expected hashes as well as the key, because two indexes may disagree about one
     * file.
     */
    struct digest identity;
    struct list waits;
    struct pkgcache *cache;
    struct order order; /* its pointers refer to the copies in this job */
    char key[KEY_MAX];
    struct buffer packed_facts;
    struct package_facts facts;
    struct draft draft, dates;
    struct download download; /* its `error` is also the error of a transform job */
    struct task task;
};

static void destroy(struct job *job)
{
    list_remove(&job->download.queued);
    draft_close(&job->draft);
    draft_close(&job->dates);
    derivation_free(job->order.derivation);
    buffer_free(&job->packed_facts);
    free(job);
}

static void finish(struct job *job)
{
    table_remove(&job->cache->jobs, &job->listed);
    draft_close(&job->draft);
    for (struct list *link; (link = list_pop(&job->waits));) {
        struct job_wait *wait = CONTAINER_OF(link, struct job_wait, link);
        wait->job = NULL;
        wait->done(wait, &job->download.error);
    }
    destroy(job);
}

static bool has_failed(const struct job *job)
{
    return job->download.error.reason != REASON_NONE;
}

static void fail_for_disk(struct job *job, int status)
{
    if (status < 0)
        error_set_printable(&job->download.error, REASON_CACHE_FAILED, "%s", strerror(-status));
}

/* Writes the first-seen times for the bucket. On failure, other gateways just do not get them. */
static void draft_dates(struct job *job, const struct buffer *lines)
{
    if (buffer_size(lines) == 0 || lines->failed)
        return;
    if (draft_open(&job->dates, &job->cache->store, 0) < 0 ||
        draft_write(&job->dates, buffer_slice(lines)) < 0 || draft_sync(&job->dates) < 0)
        draft_close(&job->dates);
    else
        draft_finish(&job->dates);
}

static void commit_dates(struct job *job)
{
    struct store *store = &job->cache->store;

    if (job->dates.name[0] && draft_commit(&job->dates, store) == 0)
        ignore_result(store_put(
            store, job->order.derivation->dates.key,
            &(struct entry){ENTRY_DATES, job->dates.object, .stored_us = clock_wall_us()}));
}

static void derive(struct job *job)
{
    struct derivation *derivation = job->order.derivation;
    struct error error = {.text = "the index is too large"};

    derivation->out.draft = &job->draft;
    if (derivation->derive(derivation, &error) < 0 || !sink_finish(&derivation->out))
        error_set_printable(&job->download.error, REASON_REGISTRY_UNAVAILABLE, "%s", error.text);
    fail_for_disk(job, derivation->out.status);
    draft_finish(&job->draft);
    draft_dates(job, &derivation->dates.lines);
}

/* Runs on a helper thread. */
static void work(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    CLEANUP(fd_close) int file = job->order.measure ? draft_read(&job->draft) : -1;

    if (job->order.derivation)
        derive(job);
    if (job->order.measure && job->order.measure(file, &job->draft.checksums) < 0)
        error_set_printable(&job->download.error, REASON_REGISTRY_UNAVAILABLE,
                            "it is not a whole archive within the limits");
    if (!has_failed(job))
        fail_for_disk(job, draft_sync(&job->draft));
}

static uint64_t expiry_of(const struct job *job)
{
    const uint64_t lifetime_ms = MIN(job->order.lifetime_ms, job->download.transfer.max_age_ms);

    if (job->order.derivation)
        return job->order.derivation->expires_us;
    return clock_wall_us() + MIN(lifetime_ms, (uint64_t)UINT32_MAX) * 1000;
}

static int put_entry(struct job *job, enum entry_kind kind, struct object object)
{
    const struct download *download = &job->download;
    const struct transfer *transfer = &download->transfer;
    const struct document_facts learnt = {
        slice_of(transfer->etag), slice_of(transfer->last_modified), slice_of(transfer->url)};
    char storage[FACTS_MAX], purl[PURL_MAX];
    struct buffer facts = BUFFER_IN(storage);
    int status = 0;

    if (kind == ENTRY_DOCUMENT)
        document_facts_pack(&learnt, &facts);
    if (kind == ENTRY_DERIVED)
        buffer_add_text(&facts, job->order.derivation->note);
    if (kind == ENTRY_PACKAGE) {
        job->facts.checksums = job->draft.checksums;
        job->facts.modified_us = download->modified_us;
        package_facts_pack(&job->facts, &facts);
        TEXT_COPY(purl, job->facts.purl);
        status = memory_keep(&job->cache->store, job->key, purl, &job->facts.checksums);
    }
    if (status == 0)
        status =
            store_put(&job->cache->store, job->key,
                      &(struct entry){kind, object, MIN(download->fleet_stored_us, clock_wall_us()),
                                      expiry_of(job), buffer_slice(&facts), 0});
    if (status == 0 && download->is_from_fleet)
        store_mark_shared(&job->cache->store, job->key, &object);
    return status;
}

/* Runs on the event loop, after the helper thread has finished. */
static void commit(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);

    if (!job->order.derivation && !download_verify(&job->download))
        return;
    if (!has_failed(job))
        commit_dates(job);
    if (!has_failed(job))
        fail_for_disk(job, draft_commit(&job->draft, &job->cache->store));
    if (!has_failed(job))
        fail_for_disk(job, put_entry(job, job->order.kind, job->draft.object));
    finish(job);
}

void job_back_off(struct pkgcache *cache, const char *key, uint64_t lifetime_ms)
{
    store_postpone(&cache->store, key, clock_wall_us() + MIN(lifetime_ms, BACK_OFF_MS) * 1000);
}

/* Updates a document's entry after a download that brought no body: a 304, a 404 or a failure. */
static void settle_document(struct job *job)
{
    const struct entry *known = store_find(&job->cache->store, job->key);

    if (job->download.error.reason == REASON_NOT_IN_REGISTRY)
        ignore_result(put_entry(job, ENTRY_ABSENCE, (struct object){0}));
    else if (has_failed(job))
        job_back_off(job->cache, job->key, job->order.lifetime_ms);
    else if (known && known->kind == ENTRY_DOCUMENT)
        fail_for_disk(job, put_entry(job, ENTRY_DOCUMENT, known->object));
}

static void on_downloaded(struct download *download)
{
    struct job *job = CONTAINER_OF(download, struct job, download);
    const bool has_bytes = !has_failed(job) && !download->transfer.unchanged;

    if (has_bytes)
        fail_for_disk(
            job, offload_submit(cache_helper_for(job->cache, job->draft.object.size), &job->task));
    else if (job->order.kind == ENTRY_DOCUMENT)
        settle_document(job);
    else if (job->order.kind == ENTRY_DATES && download->error.reason == REASON_NOT_IN_REGISTRY)
        store_drop(&job->cache->store, job->key);
    if (!has_bytes || has_failed(job))
        finish(job);
}

static int launch(struct job *job)
{
    struct pkgcache *cache = job->cache;
    const struct derivation *derivation = job->order.derivation;

    if (!derivation) {
        download_start(&job->download);
        return 0;
    }

    /* An advisory archive has no mapped source and is large, so it goes to the slow helper. */
    const size_t size = derivation->source.is_mapped ? derivation->source.whole.size : SIZE_MAX;
    int status = draft_open(&job->draft, &cache->store, 0);
    return status < 0 ? status : offload_submit(cache_helper_for(cache, size), &job->task);
}

static struct job *make(struct pkgcache *cache, const struct order *order,
                        const struct errand *errand)
{
    struct job *job = cache->jobs.count < JOBS_MAX ? calloc(1, sizeof(*job)) : NULL;

    if (!job) {
        derivation_free(order->derivation);
        return NULL;
    }
    job->cache = cache;
    job->order = *order;
    job->order.size_max = order->facts ? order->size_max : DOCUMENT_MAX;
    job->order.key = job->key;
    job->order.url = job->download.transfer.url;
    job->order.facts = order->facts ? &job->facts : NULL;
    job->download = (struct download){&job->order,
                                      &job->draft,
                                      on_downloaded,
                                      {cache, .errand = *errand, .manner = order->manner},
                                      .fleet_stored_us = UINT64_MAX};
    job->task = (struct task){.work = work, .done = commit};
    job->packed_facts = BUFFER_UP_TO(FACTS_MAX);
    TEXT_COPY(job->key, slice_of(order->key));
    TEXT_COPY(job->download.transfer.url, slice_of(order->url));
    if (order->facts)
        package_facts_pack(order->facts, &job->packed_facts);
    if (!order->facts || package_facts_unpack(buffer_slice(&job->packed_facts), &job->facts))
        return job;
    destroy(job);
    return NULL;
}

static struct digest identify(const struct order *order)
{
    char storage[KEY_MAX + sizeof(struct checksums)];
    struct buffer name = BUFFER_IN(storage);

    checksums_pack(&order->expected, &name);
    buffer_add_text(&name, order->key);
    return digest_of(buffer_slice(&name));
}

int job_await(struct pkgcache *cache, const struct order *order, const struct errand *errand,
              struct job_wait *wait)
{
    const struct digest identity = identify(order);
    struct table_entry *running = table_find(&cache->jobs, SLICE_OF_OBJECT(identity));
    struct job *job =
        running ? CONTAINER_OF(running, struct job, listed) : make(cache, order, errand);
    int status = job ? 0 : -EBUSY;

    if (running) {
        derivation_free(order->derivation);
        job->order.size_max = MAX(job->order.size_max, order->size_max);
    } else if (job) {
        job->identity = identity;
        status = table_add(&cache->jobs, &job->listed, SLICE_OF_OBJECT(job->identity));
        if (status == 0 && (status = launch(job)) < 0)
            table_remove(&cache->jobs, &job->listed);
        if (status < 0)
            destroy(job);
    }
    if (status < 0)
        return status;
    wait->job = job;
    list_append(&job->waits, &wait->link);
    return 0;
}

void job_leave(struct job_wait *wait)
{
    struct job *job = wait->job;

    list_remove(&wait->link);
    wait->job = NULL;
    if (job && list_is_empty(&job->waits) && !list_is_empty(&job->download.queued))
        finish(job);
}

uint64_t job_received(const struct job *job)
{
    return job->draft.object.size;
}

uint64_t job_size(const struct job *job)
{
    return download_size(&job->download);
}

int job_peek(const struct job *job)
{
    return draft_read(&job->draft);
}
