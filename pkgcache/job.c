#include "pkgcache/job.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "pkgcache/memory.h"

#define DOCUMENT_MAX (2 * GIB)

enum {
    TRANSFERS_MAX = 64,
    TRANSFERS_EACH_SANDBOX = 16,
    JOBS_MAX = 16384,
    BACK_OFF_MS = 30000,
};

struct job {
    struct table_entry listed;
    /* Two indexes may disagree on one file, so what is expected is part of a job's identity. */
    struct digest identity;
    struct list queued, waits;
    struct pkgcache *cache;
    struct order order; /* its pointers lead into the job */
    char key[KEY_MAX];
    struct buffer packed_facts;
    struct package_facts facts;
    struct checksums remembered;
    struct draft draft;
    struct transfer transfer; /* its `failure` is the job's */
    struct task task;
};

static void destroy(struct job *job)
{
    list_remove(&job->queued);
    draft_close(&job->draft);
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
        wait->done(wait, &job->transfer.failure);
    }
    destroy(job);
}

static bool has_failed(const struct job *job)
{
    return job->transfer.failure.reason != REASON_NONE;
}

static void fail_for_disk(struct job *job, int status)
{
    if (status < 0)
        failure_set(&job->transfer.failure, REASON_CACHE_FAILED, "%s", strerror(-status));
}

void job_alert(struct pkgcache *cache, const struct errand *errand, enum reason reason,
               struct slice purl, const char *url)
{
    struct slice plain = slice_of(url);
    struct record record;

    slice_cut(plain, '?', &plain, NULL);
    record_begin(&record, RECORD_ALERT, errand->slot ? &errand->identity : NULL);
    record_add_reason(&record, reason);
    record_add_slice(&record, FIELD_PURL, purl);
    record_add_text(&record, FIELD_REGISTRY, errand->registry);
    record_add_slice(&record, FIELD_DETAIL, plain);
    recorder_fold(&cache->worker.recorder, &record);
}

static void fail_and_alert(struct job *job, enum reason reason, const char *detail)
{
    failure_set(&job->transfer.failure, reason, "%s", detail);
    job_alert(job->cache, &job->transfer.errand, reason, job->facts.purl, job->transfer.url);
}

static void derive(struct job *job)
{
    struct derivation *derivation = job->order.derivation;
    struct error error = {"the index is too large"};

    derivation->out.draft = &job->draft;
    if (derivation->derive(derivation, &error) < 0 || !sink_finish(&derivation->out))
        failure_set(&job->transfer.failure, REASON_REGISTRY_UNAVAILABLE, "%s", error.text);
    fail_for_disk(job, derivation->out.status);
    draft_finish(&job->draft);
}

static void work(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    CLEANUP(fd_close) int file = job->order.measure ? draft_read(&job->draft) : -1;

    if (job->order.derivation)
        derive(job);
    if (job->order.measure && job->order.measure(file, &job->draft.checksums) < 0)
        failure_set(&job->transfer.failure, REASON_REGISTRY_UNAVAILABLE,
                    "it is not a whole archive within the limits");
    if (!has_failed(job))
        fail_for_disk(job, draft_sync(&job->draft));
}

static void verify(struct job *job)
{
    const struct checksums *got = &job->draft.checksums, *expected = &job->order.expected;
    char detail[sizeof(struct checksum_text) + 16];

    TEXT_FORMAT(detail, "it has %s",
                checksums_format(got, checksum_strongest(got->kinds & expected->kinds)).text);
    if (checksums_differ(got, expected))
        fail_and_alert(job, REASON_HASH_MISMATCH, detail);
    else if (job->order.size > 0 && job->draft.object.size != job->order.size)
        fail_and_alert(job, REASON_HASH_MISMATCH, "it is shorter than the index says");
    else if (checksums_differ(got, &job->remembered))
        fail_and_alert(job, REASON_ARTIFACT_CHANGED, "");
}

static uint64_t expiry_of(const struct job *job)
{
    const uint64_t lifetime_ms = MIN(job->order.lifetime_ms, job->transfer.max_age_ms);

    if (job->order.derivation)
        return job->order.derivation->expires_us;
    return clock_wall_us() + MIN(lifetime_ms, (uint64_t)UINT32_MAX) * 1000;
}

static int put_entry(struct job *job, enum entry_kind kind, struct object object)
{
    const struct transfer *transfer = &job->transfer;
    char storage[FACTS_MAX], purl[PURL_MAX];
    struct buffer facts = BUFFER_IN(storage);
    int status = 0;

    if (kind == ENTRY_DOCUMENT)
        document_facts_pack(&(struct document_facts){slice_of(transfer->etag),
                                                     slice_of(transfer->last_modified),
                                                     slice_of(transfer->url)},
                            &facts);
    if (kind == ENTRY_DERIVED)
        buffer_add_text(&facts, job->order.derivation->note);
    if (kind == ENTRY_PACKAGE) {
        job->facts.checksums = job->draft.checksums;
        job->facts.modified_us = transfer_parse_date(slice_of(transfer->last_modified));
        package_facts_pack(&job->facts, &facts);
        TEXT_COPY(purl, job->facts.purl);
        status = memory_keep(&job->cache->store, job->key, purl, &job->facts.checksums);
    }
    return status < 0 ? status
                      : store_put(&job->cache->store, job->key,
                                  &(struct entry){kind, object, clock_wall_us(), expiry_of(job),
                                                  buffer_slice(&facts), 0});
}

static void commit(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);

    if (!has_failed(job))
        verify(job);
    if (!has_failed(job))
        fail_for_disk(job, draft_commit(&job->draft, &job->cache->store));
    if (!has_failed(job))
        fail_for_disk(job, put_entry(job, job->order.kind, job->draft.object));
    finish(job);
}

static void on_data(struct transfer *transfer, struct slice bytes)
{
    struct job *job = CONTAINER_OF(transfer, struct job, transfer);
    const uint64_t size = job->draft.object.size + bytes.size, whole = MAX(size, job_size(job));

    if (job->order.size > 0 && size > job->order.size)
        fail_and_alert(job, REASON_HASH_MISMATCH, "it is longer than the index says");
    else if (whole > job->cache->store.size_max)
        failure_set(&transfer->failure, REASON_FILE_TOO_LARGE, "see cache.max_size in the config");
    else if (whole > job->order.size_max)
        failure_set(&transfer->failure, REASON_FILE_TOO_LARGE, "%s",
                    job->order.facts ? "see max_file_size in the policy" : "it is an index");
    else
        fail_for_disk(job, draft_write(&job->draft, bytes));
}

void job_back_off(struct pkgcache *cache, const char *key, uint64_t lifetime_ms)
{
    store_postpone(&cache->store, key, clock_wall_us() + MIN(lifetime_ms, BACK_OFF_MS) * 1000);
}

/* For a transfer that brought no new bytes. */
static void settle_document(struct job *job)
{
    const struct entry *known = store_find(&job->cache->store, job->key);

    if (job->transfer.failure.reason == REASON_NOT_IN_REGISTRY)
        ignore_result(put_entry(job, ENTRY_ABSENCE, (struct object){0}));
    else if (has_failed(job))
        job_back_off(job->cache, job->key, job->order.lifetime_ms);
    else if (known && known->kind == ENTRY_DOCUMENT)
        fail_for_disk(job, put_entry(job, ENTRY_DOCUMENT, known->object));
}

static void start_queued(struct pkgcache *cache);

static void on_transferred(struct transfer *transfer)
{
    struct job *job = CONTAINER_OF(transfer, struct job, transfer);
    struct pkgcache *cache = job->cache;
    const bool has_bytes = !has_failed(job) && !transfer->unchanged;

    cache->transfers--;
    cache->transfers_by_slot[transfer->errand.slot]--;
    if (has_bytes) {
        draft_finish(&job->draft);
        fail_for_disk(job,
                      offload_submit(cache_helper_for(cache, job->draft.object.size), &job->task));
    } else if (job->order.kind == ENTRY_DOCUMENT) {
        settle_document(job);
    }
    if (!has_bytes || has_failed(job))
        finish(job);
    start_queued(cache);
}

static void start_transfer(struct job *job)
{
    static const struct transfer_calls calls = {on_data, on_transferred};
    struct transfer *transfer = &job->transfer;
    struct store *store = &job->cache->store;
    const struct entry *known = store_find(store, job->key);

    if (known && known->kind == ENTRY_DOCUMENT) {
        const struct document_facts facts = document_facts_unpack(known->facts);
        TEXT_COPY(transfer->etag, facts.etag);
        TEXT_COPY(transfer->last_modified, facts.last_modified);
    }
    if (job->order.kind == ENTRY_PACKAGE)
        memory_recall(store, job->key, &job->remembered);
    fail_for_disk(
        job, draft_open(&job->draft, store,
                        job->order.expected.kinds | job->order.more_kinds | job->remembered.kinds));
    transfer->calls = &calls;
    transfer_start(transfer);
}

/* A sandbox that asks for thousands of files leaves room for the others. */
static void start_queued(struct pkgcache *cache)
{
    LIST_EACH(link, &cache->queued_jobs) {
        struct job *job = CONTAINER_OF(link, struct job, queued);
        uint8_t *own = &cache->transfers_by_slot[job->transfer.errand.slot];
        if (cache->transfers == TRANSFERS_MAX)
            return;
        if (*own == TRANSFERS_EACH_SANDBOX)
            continue;
        list_remove(link);
        cache->transfers++;
        ++*own;
        start_transfer(job);
    }
}

static int launch(struct job *job)
{
    struct pkgcache *cache = job->cache;
    const struct derivation *derivation = job->order.derivation;

    if (!derivation) {
        list_append(&cache->queued_jobs, &job->queued);
        start_queued(cache);
        return 0;
    }

    /* A packed index is many times its size, and an archive of advisories has no `source`. */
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
    job->cache = job->transfer.cache = cache;
    job->order = *order;
    job->order.size_max = order->facts ? order->size_max : DOCUMENT_MAX;
    job->order.key = job->key;
    job->order.url = job->transfer.url;
    job->order.facts = order->facts ? &job->facts : NULL;
    job->transfer.errand = *errand;
    job->transfer.manner = order->manner;
    job->task = (struct task){.work = work, .done = commit};
    job->packed_facts = BUFFER_UP_TO(FACTS_MAX);
    TEXT_COPY(job->key, slice_of(order->key));
    TEXT_COPY(job->transfer.url, slice_of(order->url));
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
    if (job && list_is_empty(&job->waits) && !list_is_empty(&job->queued))
        finish(job);
}

uint64_t job_received(const struct job *job)
{
    return job->draft.object.size;
}

uint64_t job_size(const struct job *job)
{
    return job->order.size ? job->order.size : job->transfer.length;
}

int job_peek(const struct job *job)
{
    return draft_read(&job->draft);
}
