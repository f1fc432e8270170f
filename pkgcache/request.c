#include "pkgcache/request.h"

#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "pkgcache/ecosystem.h"
#include "pkgcache/pins.h"

/* Of a file that is streamed, until its hash has matched. */
#define WITHHELD_SIZE (64 * KIB)

enum {
    PATIENCE_MS = 5000, /* well short of any client's timeout */
    STREAM_STEP_MS = 100,
    WAITS_MAX = 128,
};

static const struct ecosystem_calls *const ecosystems[ECOSYSTEM_COUNT] = {
    [ECOSYSTEM_APT] = &apt_ecosystem,
};

/* How a wait ended, so that running `advance` again does not repeat it. */
struct outcome {
    struct list link;
    struct digest key;
    struct failure failure;
};

struct request {
    struct table_entry entry;
    struct request_key {
        uint64_t serial, asker;
    } key;
    struct pkgcache *cache;
    struct customer *customer;
    struct package_ask_message ask;
    struct errand errand;

    struct job_wait wait;
    struct digest awaited;
    enum {
        AWAITING_PART,    /* something that it cannot do without */
        AWAITING_RENEWAL, /* a document of which the store has an older version */
        AWAITING_ANSWER,  /* the very file to serve */
    } awaiting;
    struct timer timer;
    uint64_t began_ms;
    struct list outcomes;
    size_t wait_count;

    struct failure failure;
    char purl[PURL_MAX];
    struct object served; /* of size 0 until it is known */
    bool missed, streaming;
    uint64_t released;
};

static int record_package(const struct request *request)
{
    enum reason reason = request->failure.reason;
    bool denied = reason == REASON_HASH_MISMATCH || reason == REASON_NOT_IN_REGISTRY ||
                  reason_describe(reason)->http_status == 403;
    struct record record;
    char digest[80];

    if (!request->purl[0])
        return 0;
    record_begin(&record, RECORD_PACKAGE, &request->errand.identity);
    record_add_number(&record, FIELD_FLOW, request->errand.flow);
    record_add_verdict(&record, denied ? VERDICT_DENY : VERDICT_ALLOW, reason);
    record_add_text(&record, FIELD_POLICY,
                    request->customer->member.judge.layers[LAYER_OWN]->short_digest);
    record_add_text(&record, FIELD_PURL, request->purl);
    record_add_text(&record, FIELD_REGISTRY, request->errand.registry);
    if (request->served.size > 0) {
        TEXT_FORMAT(digest, "sha256:%s", digest_format(&request->served.digest).text);
        record_add_text(&record, FIELD_DIGEST, digest);
        record_add_number(&record, FIELD_SIZE, request->served.size);
        record_add_text(&record, FIELD_CACHE, request->missed ? "miss" : "hit");
    }
    record_add_text(&record, FIELD_DETAIL, request->failure.detail);
    return recorder_write(&request->cache->worker.recorder, &record);
}

static void answer(const struct request *request, uint64_t released, int file)
{
    struct package_answer_message message = {
        .serial = request->key.serial,
        .reason = request->failure.reason,
        .size = request->served.size,
        .released = released,
        .content_type = "application/octet-stream",
    };
    struct stat facts;

    if (file >= 0 && fstat(file, &facts) == 0)
        message.modified = (uint64_t)facts.st_mtime;
    TEXT_COPY(message.detail, slice_of(request->failure.detail));
    channel_send_with(
        worker_channel(&request->cache->worker, ROLE_PROXYD, (uint32_t)request->key.asker),
        MESSAGE_PACKAGE_ANSWER, &message, &file, 1);
}

static void destroy(struct request *request)
{
    table_remove(&request->cache->requests, &request->entry);
    job_leave(&request->wait);
    timer_stop(&request->timer);
    for (struct list *link; (link = list_pop(&request->outcomes));)
        free(CONTAINER_OF(link, struct outcome, link));
    free(request);
}

/* The record comes before the last byte. */
static void conclude(struct request *request)
{
    bool opens = request->failure.reason == REASON_NONE && !request->streaming;
    CLEANUP(fd_close) int file = opens ? store_read(&request->cache->store, &request->served) : -1;

    if (opens && file < 0)
        failure_set(&request->failure, REASON_CACHE_FAILED, "%s", strerror(-file));
    if (record_package(request) < 0 && request->failure.reason == REASON_NONE)
        request->failure.reason = REASON_LOG_FULL;
    answer(request, request->served.size, request->failure.reason == REASON_NONE ? file : -1);
    destroy(request);
}

static void cancel(struct request *request, enum reason reason)
{
    request->failure = (struct failure){.reason = reason};
    conclude(request);
}

int request_refuse(struct request *request, enum reason reason, const char *detail)
{
    failure_set(&request->failure, reason, "%s", detail ? detail : "");
    return reason == REASON_NOT_IN_REGISTRY ? -ENOENT : -EIO;
}

/* apt puts "./" in the paths of a flat repository. */
static void drop_dot_segments(char *path)
{
    for (char *dot; (dot = strstr(path, "/./"));)
        memmove(dot, dot + 2, strlen(dot + 2) + 1);
}

/* The policy is asked on every run, so a wait never outlasts a permission. */
static int run_ecosystem(struct request *request)
{
    struct wanted wanted = {.request = request, .store = &request->cache->store};
    struct slice path = slice_of(request->ask.path);
    struct authority target;

    if (authority_parse(slice_of(request->ask.authority), &target) < 0)
        return request_refuse(request, REASON_BAD_REQUEST, NULL);

    struct decision decision = decide_request(&request->customer->member.judge, &target, path);
    if (!decision_allows(&decision) || !decision.registry)
        return request_refuse(request, REASON_REGISTRY_NOT_ALLOWED, NULL);
    TEXT_COPY(request->errand.registry, slice_of(decision.registry->name));
    wanted.root = registry_match(decision.registry, &target, path, &wanted.path);
    if (!wanted.root || !package_path_is_valid(wanted.path))
        return request_refuse(request, REASON_NOT_IN_REGISTRY, "no file can have that path");
    return ecosystems[decision.registry->ecosystem]->advance(&wanted);
}

static void advance(struct request *request)
{
    int status = run_ecosystem(request);

    if (status == -EAGAIN) {
        uint64_t waited_ms = clock_now_ms() - request->began_ms;
        timer_start(&request->timer,
                    MAX(PATIENCE_MS - MIN(waited_ms, PATIENCE_MS), STREAM_STEP_MS));
        return;
    }
    if (status == 0)
        request->failure = (struct failure){0};
    INVARIANT(status == 0 || request->failure.reason != REASON_NONE);
    conclude(request);
}

static void end_wait(struct request *request, const struct failure *failure)
{
    struct outcome *outcome = request->streaming ? NULL : malloc(sizeof(*outcome));

    if (outcome) {
        *outcome = (struct outcome){.key = request->awaited, .failure = *failure};
        list_append(&request->outcomes, &outcome->link);
        advance(request);
    } else if (request->streaming) {
        request->failure = *failure;
        conclude(request);
    } else {
        cancel(request, REASON_BUSY);
    }
}

static void on_job_done(struct job_wait *wait, const struct failure *failure)
{
    end_wait(CONTAINER_OF(wait, struct request, wait), failure);
}

static void stream(struct request *request)
{
    uint64_t received = job_received(request->wait.job), size = request->served.size;
    uint64_t released = MIN(received, size - MIN(size, WITHHELD_SIZE));
    CLEANUP(fd_close)
    int file = request->streaming || received == 0 ? -1 : job_peek(request->wait.job);

    request->failure = (struct failure){0};
    if (file >= 0 || (request->streaming && released > request->released)) {
        answer(request, released, file);
        request->streaming = true;
        request->released = released;
    }
    timer_start(&request->timer, STREAM_STEP_MS);
}

static void on_impatience(void *owner)
{
    struct request *request = owner;

    if (request->awaiting == AWAITING_ANSWER) {
        stream(request);
    } else if (request->awaiting == AWAITING_RENEWAL) {
        job_leave(&request->wait);
        end_wait(request, &(struct failure){.reason = REASON_REGISTRY_UNAVAILABLE});
    }
}

/* Returns 0 if the order has been carried out for this request, and otherwise waits for that. */
static int fulfil(struct request *request, const struct order *order, int awaiting)
{
    request->awaited = digest_of(slice_of(order->key));
    LIST_EACH(link, &request->outcomes) {
        const struct outcome *outcome = CONTAINER_OF(link, struct outcome, link);
        if (digest_equal(&outcome->key, &request->awaited))
            return outcome->failure.reason == REASON_NONE
                       ? 0
                       : request_refuse(request, outcome->failure.reason, outcome->failure.detail);
    }
    if (order->expected && !order->derive && order->expected->size > request->cache->store.size_max)
        return request_refuse(request, REASON_FILE_TOO_LARGE, "see cache.max_size in the config");
    if (++request->wait_count > WAITS_MAX)
        return request_refuse(request, REASON_BUSY, "it needs too many of the registry's indexes");

    int status = job_await(request->cache, order, &request->errand, &request->wait);
    request->awaiting = awaiting;
    return status < 0 ? request_refuse(request, REASON_CACHE_FAILED, strerror(-status)) : -EAGAIN;
}

static int fail_for_eviction(struct request *request)
{
    return request_refuse(request, REASON_CACHE_FAILED,
                          "a file went before it was used; cache.max_size is too small");
}

struct location request_locate(const struct wanted *wanted, struct slice path)
{
    struct location location;
    struct buffer url = BUFFER_IN(location.url);

    buffer_format(&url, "%s/", wanted->root->url);
    url_encode(&url, slice_head(path, PACKAGE_PATH_MAX - 1), "/");
    INVARIANT(buffer_text(&url));
    return location;
}

int request_need_document(struct request *request, const char *url, enum freshness freshness,
                          struct object *object)
{
    struct store *store = &request->cache->store;
    struct entry entry;

    if (freshness != FRESH_NOW && pins_find(request->customer, url, object) &&
        store_has(store, object))
        return 0;

    bool stored = store_find_entry(store, url, &entry);
    int status = 0;
    if (!stored && freshness == FRESH_AT_HAND)
        return request_refuse(request, REASON_NOT_IN_REGISTRY, NULL);
    if (!stored || freshness == FRESH_NOW)
        status =
            fulfil(request, &(struct order){.key = url}, stored ? AWAITING_RENEWAL : AWAITING_PART);
    if (status == -EAGAIN || !stored)
        return status < 0 ? status : fail_for_eviction(request);
    *object = entry.object;
    return 0;
}

static int need(struct request *request, const struct order *order, int awaiting)
{
    if (store_has(&request->cache->store, order->expected))
        return 0;

    int status = fulfil(request, order, awaiting);
    return status < 0 ? status : fail_for_eviction(request);
}

int request_need_object(struct request *request, const char *url, const struct object *object)
{
    return need(request, &(struct order){.key = url, .expected = object}, AWAITING_PART);
}

static struct location name_derived(const char *kind, const struct object *source)
{
    struct location name;

    TEXT_FORMAT(name.url, "%s:%s", kind, digest_format(&source->digest).text);
    return name;
}

bool request_has_derived(struct request *request, const char *kind, const struct object *source)
{
    struct entry entry;
    return store_find_entry(&request->cache->store, name_derived(kind, source).url, &entry);
}

int request_need_derived(struct request *request, const char *kind, const struct object *source,
                         job_deriver *derive, struct object *derived)
{
    struct location name = name_derived(kind, source);
    struct entry entry;

    if (store_find_entry(&request->cache->store, name.url, &entry)) {
        *derived = entry.object;
        return 0;
    }

    int status = fulfil(request, &(struct order){name.url, source, NULL, derive}, AWAITING_PART);
    return status < 0 ? status : fail_for_eviction(request);
}

int request_map(struct request *request, const struct object *object, struct slice *mapping)
{
    int status = store_map(&request->cache->store, object, mapping);
    return status < 0 ? request_refuse(request, REASON_CACHE_FAILED, strerror(-status)) : 0;
}

void request_name_package(struct request *request, const char *purl)
{
    TEXT_COPY(request->purl, slice_of(purl));
}

int request_serve(struct request *request, const char *url, const struct object *object)
{
    request->served = *object;

    int status = need(request, &(struct order){url, object, request->purl, NULL}, AWAITING_ANSWER);
    request->missed |= status < 0;
    return status;
}

int request_serve_document(struct request *request, const char *url)
{
    int status = request_need_document(request, url, FRESH_NOW, &request->served);

    if (status == 0)
        pins_set(request->customer, url, &request->served);
    return status;
}

static void begin(struct pkgcache *cache, struct peer *from, const struct package_ask_message *ask)
{
    struct member *member = roster_find(&cache->roster, ask->handle);
    struct request *request = member ? calloc(1, sizeof(*request)) : NULL;

    if (request)
        request->key = (struct request_key){ask->serial, from->index};
    if (!request || table_find(&cache->requests, SLICE_OF_OBJECT(request->key)) ||
        table_add(&cache->requests, &request->entry, SLICE_OF_OBJECT(request->key)) < 0) {
        /* Just after a restart, a sandbox may be known to proxyd and not yet here. */
        const struct package_answer_message refusal = {.serial = ask->serial,
                                                       .reason = REASON_BUSY};
        channel_send(&from->channel, MESSAGE_PACKAGE_ANSWER, &refusal);
        free(request);
        return;
    }
    request->cache = cache;
    request->customer = CONTAINER_OF(member, struct customer, member);
    request->ask = *ask;
    drop_dot_segments(request->ask.path);
    request->errand = (struct errand){.identity = member->identity, .flow = ask->flow};
    request->wait.done = on_job_done;
    request->began_ms = clock_now_ms();
    timer_init(&request->timer, cache->worker.loop, on_impatience, request);
    advance(request);
}

void requests_handle(struct pkgcache *cache, struct peer *from, const struct message *message)
{
    if (message->type == MESSAGE_PACKAGE_ASK) {
        begin(cache, from, &message->body.ask);
    } else if (message->type == MESSAGE_PACKAGE_CANCEL) {
        const struct request_key key = {message->body.serial, from->index};
        struct table_entry *entry = table_find(&cache->requests, SLICE_OF_OBJECT(key));
        if (entry)
            cancel(CONTAINER_OF(entry, struct request, entry), REASON_CONNECTION_RESET);
    } else if (message->type == MESSAGE_CLOSED) {
        LIST_EACH(link, &cache->requests.by_use)
            if (CONTAINER_OF(link, struct request, entry.by_use)->key.asker == from->index)
                cancel(CONTAINER_OF(link, struct request, entry.by_use), REASON_WORKER_RESTARTED);
    }
}

void requests_cancel_for(struct pkgcache *cache, const struct customer *customer)
{
    LIST_EACH(link, &cache->requests.by_use)
        if (CONTAINER_OF(link, struct request, entry.by_use)->customer == customer)
            cancel(CONTAINER_OF(link, struct request, entry.by_use), REASON_SANDBOX_GONE);
}
