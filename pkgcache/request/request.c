#include "pkgcache/request/request.h"

#include "lib/base/clock.h"
#include "pkgcache/fetch/feeds.h"
#include "pkgcache/request/answer.h"

#define TEXT_MAX (64 * KIB)

enum {
    /*
     * How long a request waits before it streams a partial file or falls back to a stale document.
     * This is well below any client's timeout.
     */
    PATIENCE_MS = 5000,
    STREAM_STEP_MS = 100,
    WAITS_MAX = 1024,
};

#define DECLARE(NAME, name) extern const struct ecosystem_calls name##_handler;
ECOSYSTEM_LIST(DECLARE, DECLARE)

#define ADDRESS(NAME, name) &name##_handler,
static const struct ecosystem_calls *const handlers[] = {ECOSYSTEM_LIST(ADDRESS, ADDRESS)};

/*
 * How a wait ended. The next run of the handler finds this, and does not wait for the same key
 * again.
 */
struct outcome {
    struct list link;
    struct error error;
    char key[];
};

static void clear_result(struct result *result)
{
    free((void *)result->text.data);
    result->text = (struct slice){0};
    result->error.reason = result->decision.reason = REASON_NONE;
    result->decision.verdict = VERDICT_ALLOW;
    result->error.text[0] = result->purl[0] = result->decision.rule[0] = '\0';
    result->object = (struct object){0};
    result->type = "application/octet-stream";
    result->modified_us = 0;
    result->is_index = false;
    result->validity = VERDICT_VALIDITY_INITIAL;
    result->part = PART_CODE;
}

static void destroy(struct request *request)
{
    if (request->customer)
        table_remove(&request->cache->requests, &request->entry);
    job_leave(&request->wait);
    timer_stop(&request->timer);
    clear_result(&request->result);
    for (struct list *link; (link = list_pop(&request->outcomes));)
        free(CONTAINER_OF(link, struct outcome, link));
    free(request);
}

static void conclude(struct request *request)
{
    struct warming *warming = request->warming;

    if (!warming) {
        answer_whole(request);
        destroy(request);
        return;
    }

    const struct error error = request->result.error;
    request_stop_warming(warming);
    warming->done(warming, &error);
}

static void cancel(struct request *request, enum reason reason)
{
    request->result.error = (struct error){.reason = reason};
    conclude(request);
}

int request_refuse(const struct wanted *wanted, enum reason reason, const char *detail)
{
    error_set_printable(&wanted->request->result.error, reason, "%s", detail ? detail : "");
    return reason == REASON_NOT_IN_REGISTRY ? -ENOENT : -EIO;
}

int request_refuse_path(const struct wanted *wanted)
{
    return request_refuse(wanted, REASON_NOT_IN_REGISTRY, "no file can have that path");
}

const struct package_demands *request_demands(const struct wanted *wanted)
{
    return &wanted->request->demands;
}

static void turn_to(struct wanted *wanted, const struct registry *registry,
                    const struct registry_root *root)
{
    wanted->registry = registry;
    wanted->root = root;
    TEXT_COPY(wanted->request->errand.registry, slice_of(registry->name));
}

int request_choose_registry(struct wanted *wanted, struct slice name)
{
    const struct customer *customer = wanted->request->customer;
    const enum ecosystem ecosystem = wanted->registry->ecosystem;
    const struct registry *claimant = registries_find_claimant(
        &cache_config(wanted->request->cache)->registries, ecosystem, name);
    char detail[128];

    if (!ecosystem_normalise(ecosystem, name).text[0])
        return request_refuse_path(wanted);
    if (!claimant || claimant == wanted->registry)
        return 0;
    /* Another sandbox with the same rules may not be allowed to use the owning registry. */
    verdict_validity_forbid(&wanted->request->result.validity);
    if (customer && !decide_registry(&customer->member.judge, claimant).registry) {
        TEXT_FORMAT(detail, "that is '%s', which this sandbox may not use", claimant->name);
        if (!wanted->request->result.purl[0])
            request_name_version(wanted, name, SLICE(""));
        return request_refuse(wanted, REASON_PACKAGE_CLAIMED, detail);
    }
    turn_to(wanted, claimant, &claimant->roots[0]);
    return 0;
}

int request_serve_object(const struct wanted *wanted, const struct object *object, const char *type)
{
    struct result *result = &wanted->request->result;

    result->object = *object;
    result->type = type;
    result->is_index = true;
    return 0;
}

int request_serve_text(const struct wanted *wanted, struct slice text, const char *type)
{
    struct result *result = &wanted->request->result;

    result->text.data = strndup(text.size ? text.data : "", MIN(text.size, TEXT_MAX));
    if (!result->text.data)
        return request_refuse(wanted, REASON_BUSY, NULL);
    result->text.size = strlen(result->text.data);
    return request_serve_object(wanted,
                                &(struct object){digest_of(result->text), result->text.size}, type);
}

int request_convene(const struct wanted *wanted, unsigned feed, struct package_judge *judge)
{
    struct request *request = wanted->request;

    *judge = (struct package_judge){.now_us = clock_wall_us()};
    if (request->customer)
        memcpy(judge->layers, request->customer->member.judge.layers, sizeof(judge->layers));
    if (!request->demands.needs_advisories)
        return 0;
    request->awaiting = AWAITING_PART;
    request->awaited.key[0] = '\0';
    if (!feeds_await(request->cache, feed, &request->wait))
        return -EAGAIN;

    const struct advisory_table *table = feeds_find(request->cache, feed, &judge->advisories_us);
    judge->advisories = table ? table->mapping : (struct slice){0};
    return 0;
}

/*
 * The policy is evaluated on every run, so a permission that is revoked during a wait takes effect.
 */
static int run_for_guest(struct wanted *wanted)
{
    struct request *request = wanted->request;
    const struct judge *judge = &request->customer->member.judge;
    const struct slice path = slice_of(request->ask.path);
    struct authority target;
    char base[URL_MAX];
    struct buffer url = BUFFER_IN(base);

    if (authority_parse(slice_of(request->ask.authority), &target) < 0)
        return request_refuse(wanted, REASON_BAD_REQUEST, NULL);

    const struct decision decision = decide_request(judge, &target, path);
    if (!decision_allows(&decision) || !decision.registry)
        return request_refuse(wanted, REASON_REGISTRY_NOT_ALLOWED, NULL);

    const struct registry_match match = decision_locate(&decision, &target, path);
    turn_to(wanted, decision.registry, match.root);
    wanted->path = match.below;
    wanted->is_directory = slice_strip_suffix(&wanted->path, "/");
    if (!match.root || !package_path_is_valid(wanted->path))
        return request_refuse_path(wanted);
    buffer_add_text(&url, request->ask.is_secure ? "https://" : "http://");
    buffer_add_text(&url, authority_format(&target, request->ask.is_secure ? 443 : 80).text);
    buffer_add(&url, slice_head(path, path.size - match.below.size - 1));
    wanted->base = buffer_text(&url);
    wanted->wants_json = request->ask.wants_json;
    wanted->hides_refusals = request->ask.hides_refusals;
    request->demands = package_demands(judge->layers);
    return handlers[decision.registry->ecosystem]->serve(wanted);
}

static int run_for_operator(struct wanted *wanted)
{
    struct request *request = wanted->request;
    const struct registry *registry = registries_find(&cache_config(request->cache)->registries,
                                                      slice_of(request->warming->registry));

    if (!registry || !handlers[registry->ecosystem]->warm)
        return request_refuse(wanted, REASON_REGISTRY_NOT_ALLOWED, NULL);
    turn_to(wanted, registry, &registry->roots[0]);
    request->demands = package_demands((const struct policy *[LAYER_COUNT]){0});

    int status = request_choose_registry(wanted, request->warming->pin.name);
    return status < 0 ? status
                      : handlers[registry->ecosystem]->warm(wanted, &request->warming->pin);
}

static void advance(struct request *request)
{
    struct wanted wanted = {.request = request, .store = &request->cache->store};

    clear_result(&request->result);

    int status = request->customer ? run_for_guest(&wanted) : run_for_operator(&wanted);
    if (status == -EAGAIN && !request->streaming) {
        uint64_t waited_ms = clock_now_ms() - request->began_ms;
        timer_start(&request->timer,
                    MAX(PATIENCE_MS - MIN(waited_ms, PATIENCE_MS), STREAM_STEP_MS));
    } else if (status == -EAGAIN) {
        timer_stop(&request->timer); /* the rest of the stream waits for the final verdict */
    } else {
        if (status == 0)
            request->result.error.reason = REASON_NONE;
        INVARIANT(status == 0 || request->result.error.reason != REASON_NONE);
        conclude(request);
    }
}

static void end_wait(struct request *request, const struct error *error)
{
    const size_t size = strlen(request->awaited.key) + 1;
    struct outcome *outcome = malloc(sizeof(*outcome) + size);

    if (!outcome) {
        cancel(request, REASON_BUSY);
        return;
    }
    *outcome = (struct outcome){.error = *error};
    memcpy(outcome->key, request->awaited.key, size);
    list_append(&request->outcomes, &outcome->link);
    advance(request);
}

static void on_job_done(struct job_wait *wait, const struct error *error)
{
    end_wait(CONTAINER_OF(wait, struct request, wait), error);
}

static void on_impatience(void *owner)
{
    struct request *request = owner;

    if (request->warming)
        return;
    if (request->awaiting == AWAITING_ANSWER && answer_part(request) < 0) {
        conclude(request);
    } else if (request->awaiting == AWAITING_ANSWER) {
        timer_start(&request->timer, STREAM_STEP_MS);
    } else if (request->awaiting == AWAITING_RENEWAL) {
        job_back_off(request->cache, request->awaited.key,
                     cache_config(request->cache)->index_lifetime_ms);
        job_leave(&request->wait);
        end_wait(request, &(struct error){.reason = REASON_REGISTRY_UNAVAILABLE});
    }
}

int request_fulfil(const struct wanted *wanted, const struct order *order, enum awaiting awaiting)
{
    struct request *request = wanted->request;
    static const struct error too_many = {.text = "it needs too many of the registry's files",
                                          .reason = REASON_BUSY};
    const struct error *known = request->wait_count == WAITS_MAX ? &too_many : NULL;

    LIST_EACH(link, &request->outcomes)
        if (strcmp(CONTAINER_OF(link, struct outcome, link)->key, order->key) == 0)
            known = &CONTAINER_OF(link, struct outcome, link)->error;
    if (known) {
        derivation_free(order->derivation);
        return known->reason == REASON_NONE ? 0
                                            : request_refuse(wanted, known->reason, known->text);
    }
    request->wait_count++;
    request->awaiting = awaiting;
    TEXT_COPY(request->awaited.key, slice_of(order->key));

    int status = job_await(request->cache, order, &request->errand, &request->wait);
    if (status == -EBUSY)
        return request_refuse(wanted, REASON_BUSY, NULL);
    return status < 0 ? request_refuse(wanted, REASON_CACHE_FAILED, strerror(-status)) : -EAGAIN;
}

int request_await(const struct wanted *wanted, const struct order *order, enum awaiting awaiting)
{
    int status = request_fulfil(wanted, order, awaiting);

    return status < 0
               ? status
               : request_refuse(wanted, REASON_CACHE_FAILED,
                                "a file went before it was used; cache.max_size is too small");
}

static struct request *make(struct pkgcache *cache)
{
    struct request *request = calloc(1, sizeof(*request));

    if (!request)
        return NULL;
    request->cache = cache;
    request->wait.done = on_job_done;
    request->began_ms = clock_now_ms();
    timer_init(&request->timer, cache->worker.loop, on_impatience, request);
    return request;
}

void request_warm(struct pkgcache *cache, struct warming *warming)
{
    if (!(warming->request = make(cache))) {
        warming->done(warming, &(struct error){.reason = REASON_BUSY});
        return;
    }
    warming->request->warming = warming;
    advance(warming->request);
}

void request_stop_warming(struct warming *warming)
{
    if (warming->request)
        destroy(warming->request);
    warming->request = NULL;
}

/* apt puts "./" in the paths of a flat repository. */
static void drop_dot_segments(char *path)
{
    for (char *dot; (dot = strstr(path, "/./"));)
        memmove(dot, dot + 2, strlen(dot + 2) + 1);
}

static void begin(struct pkgcache *cache, struct peer *from, const struct package_ask_message *ask)
{
    struct member *member = roster_find(&cache->roster, ask->handle);
    struct request *request = member ? make(cache) : NULL;

    if (request)
        request->key = (struct request_key){ask->serial, from->index};
    if (!request || table_find(&cache->requests, SLICE_OF_OBJECT(request->key)) ||
        table_add(&cache->requests, &request->entry, SLICE_OF_OBJECT(request->key)) < 0) {
        /* Just after a restart, proxyd may know a sandbox that pkgcache does not know yet. */
        const struct package_answer_message refusal = {.serial = ask->serial,
                                                       .reason = REASON_BUSY};
        channel_send(&from->channel, MESSAGE_PACKAGE_ANSWER, &refusal);
        free(request);
        return;
    }
    request->customer = CONTAINER_OF(member, struct customer, member);
    request->ask = *ask;
    drop_dot_segments(request->ask.path);
    request->errand = (struct errand){member->identity, member->handle.slot, ask->flow, ""};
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
