#include "pkgcache/request/answer.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <time.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/http/range.h"
#include "lib/worker/package_record.h"

/* This much of a streamed file is held back until the file's hash has been verified. */
#define WITHHELD_SIZE (64 * KIB)

static uint64_t size_to_send(const struct cache_request *request, uint64_t size)
{
    struct http_range range;

    if (request->ask.is_head)
        return 0;
    return !request->streaming && http_range_parse(slice_of(request->ask.range), size, &range) == 0
               ? range.end - range.start
               : size;
}

bool answer_fits_total(const struct cache_request *request, uint64_t size)
{
    const uint64_t limit = request->limits.total_size_max;

    return !request->sandbox || request->is_charged ||
           size_to_send(request, size) <=
               limit - MIN(request->sandbox->entry.counters.file->package_bytes, limit);
}

static void charge(struct cache_request *request, uint64_t size)
{
    if (!request->is_charged &&
        !counters_admit_package(&request->sandbox->entry.counters, size_to_send(request, size),
                                request->limits.total_size_max))
        request->result.error = (struct error){.reason = REASON_TOTAL_SIZE_LIMIT};
    request->is_charged = true;
}

static int record_package(const struct cache_request *request)
{
    const struct request_result *result = &request->result;
    const enum reason reason = result->error.reason;
    const bool is_denied = reason == REASON_HASH_MISMATCH || reason == REASON_NOT_IN_REGISTRY ||
                           (reason != REASON_NONE && reason_describe(reason)->http_status == 403);
    struct package_record delivery = {
        .flow = request->fetch_context.flow,
        .purl = result->purl,
        .registry = request->fetch_context.registry,
        .part = result->part,
        .is_head = request->ask.is_head,
        .verdict = VERDICT_ALLOW,
        .reason = reason == REASON_NONE ? result->decision.reason : reason,
        .rule = result->decision.rule,
        .digest = reason == REASON_NONE && !result->is_described ? &result->object.digest : NULL,
        .size = result->object.size,
        .missed = request->missed,
    };

    if (is_denied) {
        delivery.verdict = VERDICT_DENY;
    } else if (result->decision.verdict == VERDICT_WOULD_DENY) {
        delivery.verdict = VERDICT_WOULD_DENY;
        delivery.detail = result->decision.detail;
    }
    if (reason != REASON_NONE)
        delivery.detail = result->error.text;
    return package_record_write(&request->cache->worker.recorder, &request->sandbox->entry,
                                &delivery);
}

static void send_answer(const struct cache_request *request, struct package_answer_message *message,
                        int file)
{
    message->serial = request->key.serial;
    TEXT_COPY(message->content_type, slice_of(request->result.type));
    if (!message->headers[0])
        TEXT_COPY(message->headers, slice_of(request->result.headers));
    if (request->result.has_own_etag) {
        TEXT_COPY(message->etag, slice_of(request->result.etag));
        message->ignores_range = !message->etag[0];
    }
    channel_send_with(
        worker_channel(&request->cache->worker, ROLE_PROXYD, (uint32_t)request->key.proxyd_index),
        MESSAGE_PACKAGE_ANSWER, message, &file, 1);
}

static struct streamed_file_id identify_file(int file)
{
    struct stat info = {0};

    fstat(file, &info);
    return (struct streamed_file_id){info.st_dev, info.st_ino};
}

static int open_result(struct cache_request *request)
{
    struct request_result *result = &request->result;
    int file = result->text.data || result->is_described
                   ? file_seal("answer", result->text)
                   : store_open_object(&request->cache->store, &result->object);

    if (file < 0) {
        error_set_printable(&result->error, REASON_CACHE_FAILED, "%s", strerror(-file));
    } else if (request->streaming) {
        /* The verified file must be the same file whose start has already been sent. */
        const struct streamed_file_id now = identify_file(file);
        if (now.device != request->streamed.device || now.inode != request->streamed.inode)
            error_set_printable(&result->error, REASON_REGISTRY_UNAVAILABLE,
                                "it changed meanwhile");
    }
    return file;
}

static void add_validators(const struct request_result *result,
                           struct package_answer_message *message)
{
    const time_t modified = (time_t)MIN(result->modified_us / 1000000, (uint64_t)UINT32_MAX);
    struct tm parts;

    if (modified > 0)
        strftime(message->last_modified, sizeof(message->last_modified),
                 "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&modified, &parts));
    message->etag[0] = '"';
    text_to_hex(message->etag + 1, slice_head(SLICE_OF_OBJECT(result->object.digest), 12));
    message->etag[strlen(message->etag)] = '"';
}

static void add_upstream_status(const struct upstream_status *upstream,
                                struct package_answer_message *message)
{
    const uint64_t now_us = clock_wall_us();

    message->status = upstream->code;
    if (upstream->retry_at_us > 0)
        TEXT_FORMAT(message->headers, "Retry-After:%" PRIu64 "\n",
                    (upstream->retry_at_us - MIN(upstream->retry_at_us, now_us) + 999999) /
                        1000000);
}

static void offer_for_caching(const struct cache_request *request,
                              struct package_answer_message *message)
{
    const struct request_result *result = &request->result;
    const struct verdict_offer offer = {
        .validity = result->validity,
        .sandbox = &request->sandbox->entry,
        .purl = result->purl,
        .registry = request->fetch_context.registry,
        .part = result->part,
    };

    if (!request->streaming && result->decision.verdict == VERDICT_ALLOW)
        verdict_cache_offer(&request->cache->verdicts, &offer, message);
}

void answer_send_final(struct cache_request *request)
{
    struct request_result *result = &request->result;
    CLEANUP(fd_close) int file = result->error.reason == REASON_NONE ? open_result(request) : -1;

    if (result->error.reason == REASON_NONE && !result->is_index)
        charge(request, result->object.size);
    if (result->purl[0] && (!result->is_index || result->error.reason != REASON_NONE) &&
        record_package(request) < 0 && result->error.reason == REASON_NONE)
        result->error = (struct error){.reason = REASON_LOG_FULL};

    struct package_answer_message message = {
        .reason = result->error.reason,
        .is_complete = true,
        .is_index = result->is_index,
        .size = result->object.size,
        .released = result->object.size,
        .digest = result->object.digest,
    };
    if (message.reason != REASON_NONE) {
        TEXT_COPY(message.purl, slice_of(result->purl));
        TEXT_COPY(message.detail, slice_of(result->error.text));
        if (message.reason == REASON_REGISTRY_UNAVAILABLE)
            add_upstream_status(&result->upstream, &message);
    } else {
        add_validators(result, &message);
        offer_for_caching(request, &message);
    }
    send_answer(request, &message,
                message.reason == REASON_NONE && !request->streaming ? file : -1);
}

int answer_send_partial(struct cache_request *request)
{
    const struct fetch_job *job = request->wait.job;
    const uint64_t received = job_received(job), size = job_size(job);
    const uint64_t known = size > 0 ? size : received;
    struct package_answer_message message = {.is_index = request->result.is_index,
                                             .size = size,
                                             .released =
                                                 MIN(received, known - MIN(known, WITHHELD_SIZE))};
    const bool is_first = !request->streaming;
    CLEANUP(fd_close) int file = is_first && received > 0 ? job_peek(job) : -1;

    if (is_first ? file < 0 : message.released <= request->released)
        return 0;
    request->streaming = true;
    request->result.error.reason = REASON_NONE;
    if (!request->result.is_index && known > request->limits.file_size_max)
        error_set_printable(&request->result.error, REASON_FILE_TOO_LARGE,
                            "see max_file_size in the policy");
    else if (!request->result.is_index && (size > 0 || !answer_fits_total(request, known)))
        charge(request, known);
    if (request->result.error.reason != REASON_NONE)
        return -EFBIG;
    if (is_first)
        request->streamed = identify_file(file);
    request->released = message.released;
    send_answer(request, &message, file);
    return 0;
}
