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

struct fetch_job {
    struct table_entry table_link;
    /*
     * Covers the expected hashes as well as the key, because two indexes may disagree about one
     * file.
     */
    struct digest identity;
    struct list waits;
    struct pkgcache *cache;
    struct job_spec spec; /* its pointers refer to the copies in this job */
    char key[KEY_MAX], url[2 * URL_MAX];
    struct buffer packed_metadata;
    struct package_metadata metadata;
    struct temp_file temp, dates;
    struct cache_download download; /* its `error` is also the error of a transform job */
    struct offload_task task;
};

static void destroy(struct fetch_job *job)
{
    list_remove(&job->download.queued);
    temp_file_close(&job->temp);
    temp_file_close(&job->dates);
    transform_free(job->spec.transform);
    buffer_free(&job->packed_metadata);
    free(job);
}

static void finish(struct fetch_job *job)
{
    table_remove(&job->cache->jobs, &job->table_link);
    temp_file_close(&job->temp);
    for (struct list *link; (link = list_pop(&job->waits));) {
        struct fetch_job_wait *wait = CONTAINER_OF(link, struct fetch_job_wait, link);
        wait->job = NULL;
        wait->upstream = job->download.transfer.upstream;
        wait->done(wait, &job->download.error);
    }
    destroy(job);
}

static bool has_failed(const struct fetch_job *job)
{
    return job->download.error.reason != REASON_NONE;
}

static void note_disk_error(struct fetch_job *job, int status)
{
    if (status < 0)
        error_set_printable(&job->download.error, REASON_CACHE_FAILED, "%s", strerror(-status));
}

/* Writes the first-seen times for the bucket. On failure, other gateways just do not get them. */
static void write_dates(struct fetch_job *job, const struct buffer *lines)
{
    if (buffer_size(lines) == 0 || lines->failed)
        return;
    if (temp_file_open(&job->dates, &job->cache->store, 0) < 0 ||
        temp_file_write(&job->dates, buffer_slice(lines)) < 0 || temp_file_sync(&job->dates) < 0)
        temp_file_close(&job->dates);
    else
        temp_file_finish(&job->dates);
}

static void commit_dates(struct fetch_job *job)
{
    struct cache_store *store = &job->cache->store;

    if (job->dates.name[0] && temp_file_commit(&job->dates, store) == 0)
        ignore_result(store_put(
            store, job->spec.transform->dates.key,
            &(struct store_entry){ENTRY_DATES, job->dates.object, .stored_us = clock_wall_us()}));
}

static void run_transform(struct fetch_job *job)
{
    struct transform *transform = job->spec.transform;
    struct error error = {.text = "the index is too large"};

    transform->out.temp = &job->temp;
    if (transform->function(transform, &error) < 0 || !sink_finish(&transform->out))
        error_set_printable(&job->download.error,
                            error.reason == REASON_BAD_REQUEST ? REASON_BAD_REQUEST
                                                               : REASON_REGISTRY_UNAVAILABLE,
                            "%s", error.text);
    note_disk_error(job, transform->out.status);
    temp_file_finish(&job->temp);
    write_dates(job, &transform->dates.lines);
}

/* Runs on a helper thread. */
static void work(struct offload_task *task)
{
    struct fetch_job *job = CONTAINER_OF(task, struct fetch_job, task);
    CLEANUP(fd_close) int file = job->spec.add_digest ? temp_file_open_to_read(&job->temp) : -1;

    if (job->spec.transform)
        run_transform(job);
    if (job->spec.add_digest && job->spec.add_digest(file, &job->temp.checksums) < 0)
        error_set_printable(&job->download.error, REASON_REGISTRY_UNAVAILABLE,
                            "it is not a whole archive within the limits");
    if (!has_failed(job))
        note_disk_error(job, temp_file_sync(&job->temp));
}

static uint64_t expiry_of(const struct fetch_job *job)
{
    const uint64_t lifetime_ms = MIN(job->spec.lifetime_ms, job->download.transfer.max_age_ms);

    if (job->spec.transform)
        return job->spec.transform->expires_us;
    return clock_wall_us() + MIN(lifetime_ms, (uint64_t)UINT32_MAX) * 1000;
}

static int put_entry(struct fetch_job *job, enum store_entry_kind kind, struct store_object object)
{
    const struct cache_download *download = &job->download;
    const struct cache_transfer *transfer = &download->transfer;
    const struct document_metadata document = {
        slice_of(transfer->etag), slice_of(transfer->last_modified), slice_of(transfer->url)};
    char storage[METADATA_SIZE_MAX], purl[PURL_MAX];
    struct buffer packed = BUFFER_IN(storage);
    int status = 0;

    if (kind == ENTRY_DOCUMENT)
        document_metadata_pack(&document, &packed);
    if (kind == ENTRY_DERIVED)
        buffer_add_text(&packed, job->spec.transform->note);
    if (kind == ENTRY_PACKAGE) {
        job->metadata.checksums = job->temp.checksums;
        job->metadata.modified_us = download->modified_us;
        package_metadata_pack(&job->metadata, &packed);
        TEXT_COPY(purl, job->metadata.purl);
        status = known_hashes_save(&job->cache->store, job->key, purl, &job->metadata.checksums);
    }
    if (status == 0)
        status = store_put(&job->cache->store, job->key,
                           &(struct store_entry){kind, object,
                                                 MIN(download->bucket_stored_us, clock_wall_us()),
                                                 expiry_of(job), buffer_slice(&packed), 0});
    if (status == 0 && download->is_from_bucket)
        store_mark_shared(&job->cache->store, job->key, &object);
    return status;
}

/* Runs on the event loop, after the helper thread has finished. */
static void commit(struct offload_task *task)
{
    struct fetch_job *job = CONTAINER_OF(task, struct fetch_job, task);

    if (!job->spec.transform && !download_verify(&job->download))
        return;
    if (!has_failed(job))
        commit_dates(job);
    if (!has_failed(job))
        note_disk_error(job, temp_file_commit(&job->temp, &job->cache->store));
    if (!has_failed(job))
        note_disk_error(job, put_entry(job, job->spec.kind, job->temp.object));
    finish(job);
}

void job_back_off(struct pkgcache *cache, const char *key, uint64_t lifetime_ms)
{
    store_postpone(&cache->store, key, clock_wall_us() + MIN(lifetime_ms, BACK_OFF_MS) * 1000);
}

/* Updates a document's entry after a download that brought no body: a 304, a 404 or a failure. */
static void update_document_entry(struct fetch_job *job)
{
    const struct store_entry *known = store_find(&job->cache->store, job->key);

    if (job->download.error.reason == REASON_NOT_IN_REGISTRY)
        ignore_result(put_entry(job, ENTRY_ABSENCE, (struct store_object){0}));
    else if (has_failed(job))
        job_back_off(job->cache, job->key, job->spec.lifetime_ms);
    else if (known && known->kind == ENTRY_DOCUMENT)
        note_disk_error(job, put_entry(job, ENTRY_DOCUMENT, known->object));
}

static void on_downloaded(struct cache_download *download)
{
    struct fetch_job *job = CONTAINER_OF(download, struct fetch_job, download);
    const bool has_bytes = !has_failed(job) && !download->transfer.unchanged;

    if (has_bytes)
        note_disk_error(
            job, offload_submit(cache_helper_for(job->cache, job->temp.object.size), &job->task));
    else if (job->spec.kind == ENTRY_DOCUMENT)
        update_document_entry(job);
    else if (job->spec.kind == ENTRY_DATES && download->error.reason == REASON_NOT_IN_REGISTRY)
        store_drop(&job->cache->store, job->key);
    if (!has_bytes || has_failed(job))
        finish(job);
}

static int start(struct fetch_job *job)
{
    struct pkgcache *cache = job->cache;
    const struct transform *transform = job->spec.transform;

    if (!transform) {
        download_start(&job->download);
        return 0;
    }

    /* An advisory archive has no mapped source and is large, so it goes to the slow helper. */
    const size_t size = transform->source.is_mapped ? transform->source.bytes.size : SIZE_MAX;
    int status = temp_file_open(&job->temp, &cache->store, 0);
    return status < 0 ? status : offload_submit(cache_helper_for(cache, size), &job->task);
}

static struct fetch_job *create(struct pkgcache *cache, const struct job_spec *spec,
                                const struct fetch_context *fetch_context)
{
    struct fetch_job *job = cache->jobs.count < JOBS_MAX ? calloc(1, sizeof(*job)) : NULL;

    if (!job) {
        transform_free(spec->transform);
        return NULL;
    }
    job->cache = cache;
    job->spec = *spec;
    job->spec.size_max = spec->metadata ? spec->size_max : DOCUMENT_MAX;
    job->spec.key = job->key;
    job->spec.url = job->url;
    job->spec.metadata = spec->metadata ? &job->metadata : NULL;
    job->download =
        (struct cache_download){&job->spec,
                                &job->temp,
                                on_downloaded,
                                {cache, .fetch_context = *fetch_context, .options = spec->options},
                                .bucket_stored_us = UINT64_MAX};
    job->task = (struct offload_task){.work = work, .done = commit};
    job->packed_metadata = BUFFER_UP_TO(METADATA_SIZE_MAX);
    TEXT_COPY(job->key, slice_of(spec->key));
    TEXT_COPY(job->url, slice_of(spec->url));
    TEXT_COPY(job->download.transfer.url, slice_of(spec->url));
    if (spec->metadata)
        package_metadata_pack(spec->metadata, &job->packed_metadata);
    if (!spec->metadata ||
        package_metadata_unpack(buffer_slice(&job->packed_metadata), &job->metadata))
        return job;
    destroy(job);
    return NULL;
}

static struct digest identify_spec(const struct job_spec *spec)
{
    char storage[KEY_MAX + sizeof(struct checksums)];
    struct buffer name = BUFFER_IN(storage);

    checksums_pack(&spec->expected, &name);
    buffer_add_text(&name, spec->key);
    return digest_of(buffer_slice(&name));
}

int job_await(struct pkgcache *cache, const struct job_spec *spec,
              const struct fetch_context *fetch_context, struct fetch_job_wait *wait)
{
    const struct digest identity = identify_spec(spec);
    struct table_entry *running = table_find(&cache->jobs, SLICE_OF_OBJECT(identity));
    struct fetch_job *job = running ? CONTAINER_OF(running, struct fetch_job, table_link)
                                    : create(cache, spec, fetch_context);
    int status = job ? 0 : -EBUSY;

    if (running) {
        transform_free(spec->transform);
        job->spec.size_max = MAX(job->spec.size_max, spec->size_max);
    } else if (job) {
        job->identity = identity;
        status = table_add(&cache->jobs, &job->table_link, SLICE_OF_OBJECT(job->identity));
        if (status == 0 && (status = start(job)) < 0)
            table_remove(&cache->jobs, &job->table_link);
        if (status < 0)
            destroy(job);
    }
    if (status < 0)
        return status;
    wait->job = job;
    list_append(&job->waits, &wait->link);
    return 0;
}

void job_stop_waiting(struct fetch_job_wait *wait)
{
    struct fetch_job *job = wait->job;

    list_remove(&wait->link);
    wait->job = NULL;
    if (job && list_is_empty(&job->waits) && !list_is_empty(&job->download.queued))
        finish(job);
}

uint64_t job_received(const struct fetch_job *job)
{
    return job->temp.object.size;
}

uint64_t job_size(const struct fetch_job *job)
{
    return download_size(&job->download);
}

int job_peek(const struct fetch_job *job)
{
    return temp_file_open_to_read(&job->temp);
}
