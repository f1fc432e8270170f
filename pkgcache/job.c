#include "pkgcache/job.h"

#include "lib/base/file.h"
#include "lib/base/text.h"

#define DOCUMENT_MAX (256 * MIB)
#define DERIVED_MAX (256 * MIB)

enum {
    TRANSFERS_MAX = 32,
    JOBS_MAX = 8192,
};

struct job {
    struct table_entry listed;
    struct list queued, waits;
    struct pkgcache *cache;
    /* Two indexes may disagree on one URL, so what is expected is part of a job's identity. */
    struct {
        struct object expected;
        char key[URL_MAX];
    } name;
    bool is_document;
    job_deriver *derive;
    struct slice source;
    struct entry entry;
    struct draft draft;
    struct transfer transfer; /* its `failure` is the job's */
    struct task task;
};

static void destroy(struct job *job)
{
    list_remove(&job->queued);
    draft_close(&job->draft);
    file_unmap(&job->source);
    free(job);
}

static void finish(struct job *job)
{
    table_remove(&job->cache->jobs, &job->listed);
    for (struct list *link; (link = list_pop(&job->waits));) {
        struct job_wait *wait = CONTAINER_OF(link, struct job_wait, link);
        wait->job = NULL;
        wait->done(wait, &job->transfer.failure);
    }
    destroy(job);
}

static void fail_for_disk(struct job *job, int status)
{
    if (status < 0)
        failure_set(&job->transfer.failure, REASON_CACHE_FAILED, "%s", strerror(-status));
}

static bool has_failed(const struct job *job)
{
    return job->transfer.failure.reason != REASON_NONE;
}

static void derive(struct job *job)
{
    CLEANUP(buffer_free) struct buffer made = BUFFER_UP_TO(DERIVED_MAX);
    struct error error;

    if (job->derive(job->source, &made, &error) < 0) {
        failure_set(&job->transfer.failure, REASON_REGISTRY_UNAVAILABLE, "%s", error.text);
        return;
    }
    fail_for_disk(job, draft_write(&job->draft, buffer_slice(&made)));
    draft_finish(&job->draft);
}

static void work(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);

    if (job->derive)
        derive(job);
    if (!has_failed(job))
        fail_for_disk(job, draft_sync(&job->draft));
}

static void commit(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    struct store *store = &job->cache->store;

    job->entry.object = job->draft.object;
    if (!has_failed(job))
        fail_for_disk(job, draft_commit(&job->draft, store));
    if (!has_failed(job) && (job->is_document || job->derive || job->entry.purl[0]))
        fail_for_disk(job, store_put_entry(store, job->name.key, &job->entry));
    finish(job);
}

static void on_data(struct transfer *transfer, struct slice bytes)
{
    struct job *job = CONTAINER_OF(transfer, struct job, transfer);
    uint64_t size = job->draft.object.size + bytes.size;

    if (job->is_document && size > MIN(DOCUMENT_MAX, job->cache->store.size_max))
        failure_set(&transfer->failure, REASON_FILE_TOO_LARGE, "it is an index");
    else if (!job->is_document && size > job->name.expected.size)
        failure_set(&transfer->failure, REASON_HASH_MISMATCH, "it is longer than the index says");
    else
        fail_for_disk(job, draft_write(&job->draft, bytes));
}

static void verify(struct job *job)
{
    const struct object *got = &job->draft.object;

    draft_finish(&job->draft);
    if (!job->is_document && (got->size != job->name.expected.size ||
                              !digest_equal(&got->digest, &job->name.expected.digest)))
        failure_set(&job->transfer.failure, REASON_HASH_MISMATCH, "its SHA-256 is %s",
                    digest_format(&got->digest).text);
}

static void alert_mismatch(const struct job *job)
{
    struct record record;

    record_begin(&record, RECORD_ALERT, &job->transfer.errand.identity);
    record_add_reason(&record, REASON_HASH_MISMATCH);
    record_add_text(&record, FIELD_PURL, job->entry.purl);
    record_add_text(&record, FIELD_REGISTRY, job->transfer.errand.registry);
    record_add_text(&record, FIELD_DETAIL, job->name.key);
    recorder_note(&job->cache->worker.recorder, &record);
}

static void start_queued(struct pkgcache *cache);

static void on_transferred(struct transfer *transfer)
{
    struct job *job = CONTAINER_OF(transfer, struct job, transfer);
    struct pkgcache *cache = job->cache;

    cache->transfers--;
    if (!has_failed(job) && !transfer->unchanged)
        verify(job);
    if (transfer->failure.reason == REASON_HASH_MISMATCH)
        alert_mismatch(job);
    if (transfer->failure.reason == REASON_NOT_IN_REGISTRY && job->is_document)
        store_drop_entry(&cache->store, job->name.key);
    if (!has_failed(job) && !transfer->unchanged) {
        int status = offload_submit(&cache->offload, &job->task);
        if (status < 0) {
            fail_for_disk(job, status);
            finish(job);
        }
    } else {
        finish(job);
    }
    start_queued(cache);
}

static void start_queued(struct pkgcache *cache)
{
    static const struct transfer_calls calls = {on_data, on_transferred};

    while (cache->transfers < TRANSFERS_MAX && !list_is_empty(&cache->queued_jobs)) {
        struct job *job = CONTAINER_OF(list_pop(&cache->queued_jobs), struct job, queued);
        cache->transfers++;
        job->transfer.calls = &calls;
        TEXT_COPY(job->transfer.url, slice_of(job->name.key));
        if (job->is_document) {
            store_find_entry(&cache->store, job->name.key, &job->entry);
            job->transfer.validators = &job->entry;
        }
        transfer_start(&job->transfer);
    }
}

static int launch(struct job *job)
{
    struct pkgcache *cache = job->cache;
    int status = draft_open(&job->draft, &cache->store);

    if (status == 0 && job->derive)
        status = store_map(&cache->store, &job->name.expected, &job->source);
    if (status == 0 && job->derive)
        return offload_submit(&cache->offload, &job->task);
    if (status == 0) {
        list_append(&cache->queued_jobs, &job->queued);
        start_queued(cache);
    }
    return status;
}

static struct job *make(struct pkgcache *cache, const struct order *order,
                        const struct errand *errand)
{
    struct job *job = calloc(1, sizeof(*job));

    if (!job)
        return NULL;
    job->cache = job->transfer.cache = cache;
    job->transfer.errand = *errand;
    job->task = (struct task){.work = work, .done = commit};
    job->is_document = !order->expected;
    job->derive = order->derive;
    if (order->expected)
        job->name.expected = *order->expected;
    TEXT_COPY(job->name.key, slice_of(order->key));
    TEXT_COPY(job->entry.purl, slice_of(order->purl));
    return job;
}

int job_await(struct pkgcache *cache, const struct order *order, const struct errand *errand,
              struct job_wait *wait)
{
    struct job *job = make(cache, order, errand);
    if (!job)
        return -ENOMEM;

    struct slice name =
        slice_head(SLICE_OF_OBJECT(job->name), sizeof(job->name.expected) + strlen(job->name.key));
    struct table_entry *running = table_find(&cache->jobs, name);
    int status = 0;
    if (running) {
        destroy(job);
        job = CONTAINER_OF(running, struct job, listed);
    } else if ((status = cache->jobs.count < JOBS_MAX ? table_add(&cache->jobs, &job->listed, name)
                                                      : -EBUSY) == 0 &&
               (status = launch(job)) < 0) {
        table_remove(&cache->jobs, &job->listed);
    }
    if (status < 0) {
        destroy(job);
        return status;
    }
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

int job_peek(const struct job *job)
{
    return draft_read(&job->draft);
}
