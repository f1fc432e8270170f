/*
 * `postern cache warm`: fetches every package that a lockfile pins, several at a time. No policy
 * applies here; the rules are evaluated when a guest asks for the file.
 */
#include "pkgcache/admin/task.h"
#include "pkgcache/request/request.h"

enum {
    PARALLEL_REQUESTS = 12
};

struct warm_slot {
    struct warm_request warm_request;
    struct admin_task *task;
};

struct cache_warm_state {
    struct buffer parsed;
    struct slice rest;
    enum ecosystem ecosystem;
    char registry[REGISTRY_WORD_MAX]; /* empty until the pins have been parsed */
    struct warm_slot slots[PARALLEL_REQUESTS];
    uint64_t total, failed;
};

static int parse(struct admin_task *task)
{
    struct cache_warm_state *state = task->state;

    state->parsed = BUFFER_UP_TO(LOCKFILE_SIZE_MAX);
    return lockfile_parse(json_text(task->options, "file"),
                          json_slice(json_object_get(task->options, "text")), &state->parsed,
                          &task->error);
}

static int begin(struct admin_task *task, struct cache_warm_state *state)
{
    const json_t *pins = json_object_get(task->options, "pins");
    struct lockfile_pin pin;

    if (!pins && !json_object_get(task->options, "file"))
        return FAIL(&task->error, -EINVAL, "give a lockfile's name in 'file', and its 'text'");
    if (!pins && buffer_size(&state->parsed) == 0)
        return admin_task_offload(task, parse);
    state->rest = pins ? json_slice(pins) : buffer_slice(&state->parsed);

    int status = pin_list_take_ecosystem(&state->rest);
    state->ecosystem = (enum ecosystem)MAX(status, 0);
    for (struct slice rest = state->rest;
         status >= 0 && (status = pin_list_next(&rest, state->ecosystem, &pin)) > 0;)
        state->total++;
    if (status < 0)
        return FAIL(&task->error, -EINVAL, "'pins' is not a list of pins");

    const char *type = ecosystem_describe(state->ecosystem)->name;
    const char *name = json_text(task->options, "registry");
    const struct registry *registry =
        registries_find(&cache_config(task->cache)->registries, slice_of(name[0] ? name : type));
    if (!registry || registry->ecosystem != state->ecosystem)
        return FAIL(&task->error, -EINVAL, "the config has no registry '%.40s' of the type %s",
                    name[0] ? name : type, type);
    TEXT_COPY(state->registry, slice_of(registry->name));
    return ADMIN_CONTINUE;
}

static void on_warmed(struct warm_request *warm_request, const struct error *error)
{
    struct admin_task *task = CONTAINER_OF(warm_request, struct warm_slot, warm_request)->task;
    struct cache_warm_state *state = task->state;
    const struct purl purl =
        purl_for(state->ecosystem, warm_request->pin.name, warm_request->pin.version);
    const struct reason_info *reason = error->reason ? reason_describe(error->reason) : NULL;
    char storage[2 * PURL_MAX];
    struct buffer text = BUFFER_IN(storage);
    json_t *detail = NULL;

    purl_format(&purl, &text);
    state->failed += reason != NULL;
    if (reason)
        detail = json_sprintf("%s%s%s", reason->meaning, error->text[0] ? ": " : "", error->text);
    admin_task_write_line(task, json_pack("{ss* sI ss* so*}", "purl", buffer_text(&text), "of",
                                          (json_int_t)state->total, "reason",
                                          reason ? reason->code : NULL, "detail", detail));
    admin_task_resume(task);
}

static int step(struct admin_task *task)
{
    struct cache_warm_state *state = task->state;
    size_t busy = 0;

    if (!state->registry[0])
        return begin(task, state);
    for (struct warm_slot *slot = state->slots; slot < state->slots + PARALLEL_REQUESTS; slot++) {
        struct warm_request *warm_request = &slot->warm_request;
        if (!warm_request->request &&
            pin_list_next(&state->rest, state->ecosystem, &warm_request->pin) > 0) {
            slot->task = task;
            warm_request->done = on_warmed;
            TEXT_COPY(warm_request->registry, slice_of(state->registry));
            request_start_warm(task->cache, warm_request);
        }
        busy += warm_request->request != NULL;
    }
    if (busy == 0 && state->rest.size == 0)
        return admin_task_finish(task, json_pack("{sI sI}", "packages", (json_int_t)state->total,
                                                 "failed", (json_int_t)state->failed));
    return busy < PARALLEL_REQUESTS && state->rest.size > 0 ? ADMIN_CONTINUE : ADMIN_WAITING;
}

static void release(struct admin_task *task)
{
    struct cache_warm_state *state = task->state;

    for (size_t i = 0; i < PARALLEL_REQUESTS; i++)
        request_cancel_warm(&state->slots[i].warm_request);
    buffer_free(&state->parsed);
}

const struct admin_command admin_warm = {"warm", "file text pins registry",
                                         sizeof(struct cache_warm_state), step, release};
