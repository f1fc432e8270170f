#include "control/policy/cache.h"

#include "control/base/waiter.h"
#include "control/db/policies.h"
#include "lib/base/file.h"
#include "lib/policy/compile/compile.h"

#define WARNINGS_MAX (8 * KIB)

json_t *cached_policy_empty_source(const struct cached_policy *cached)
{
    CLEANUP(json_release) json_t *source = json_loads(cached->source, 0, NULL);
    const char *tenant = json_text(source, "tenant");

    return json_pack("{ss* so*}", "tenant", tenant[0] ? tenant : NULL, "quarantine",
                     json_is_true(json_object_get(source, "quarantine")) ? json_true() : NULL);
}

/* The empty lists are explicit, so that the result also allows nothing when used as a ceiling. */
static json_t *make_deny_all_source(const struct cached_policy *cached)
{
    CLEANUP(json_release) json_t *source = cached_policy_empty_source(cached);

    if (json_object_set_new(
            source, "text",
            json_string("{network: {egress: {allow: []}}, packages: {registries: []}}")) < 0)
        return NULL;
    return json_incref(source);
}

static int compile_deny_all(const struct cached_policy *cached, struct policy **policy)
{
    CLEANUP(json_release) json_t *source = make_deny_all_source(cached);

    return source ? policy_compile(source, NULL, policy, &(struct error){0}) : -ENOMEM;
}

int cached_policy_seal_source(const struct cached_policy *cached)
{
    if (!cached->broken)
        return file_seal("source", slice_of(cached->source));

    CLEANUP(json_release) json_t *source = make_deny_all_source(cached);
    CLEANUP(free_pointer) char *text = source ? policy_source_text(source) : NULL;
    return text ? file_seal("source", slice_of(text)) : -ENOMEM;
}

static int compile_with(struct cached_policy *cached, const json_t *named_policies,
                        struct policy **policy, struct error *error)
{
    CLEANUP(json_release) json_t *source = json_loads(cached->source, JSON_DECODE_ANY, NULL);

    buffer_clear(&cached->warnings);
    if (policy_compile(
            source, &(struct policy_compile_options){named_policies, .warnings = &cached->warnings},
            policy, error) < 0)
        return -EINVAL;

    char *expanded = policy_source_text(source);
    if (!expanded)
        return FAIL_MEMORY(error);
    free(cached->source);
    cached->source = expanded;
    cached->uses_named_policies = json_object_get(source, "named") != NULL;
    return 0;
}

/* Runs on the helper thread. */
static void compile(struct offload_task *task)
{
    struct cached_policy *cached = CONTAINER_OF(task, struct cached_policy, task);
    CLEANUP(free_pointer) struct policy *policy = NULL;

    cached->uses_named_policies = true;
    cached->broken = compile_with(cached, cached->named_policies, &policy, &cached->error) < 0;
    if (cached->broken && cached->key.may_fall_back)
        cached->stale = compile_with(cached, NULL, &policy, &(struct error){0}) == 0;
    cached->broken &= !cached->stale;
    cached->digest = digest_of(slice_of(cached->source));
    if (cached->broken) {
        free(policy);
        policy = NULL;
        if (compile_deny_all(cached, &policy) < 0)
            return;
    }
    cached->head = *policy;
    cached->block = file_seal("policy", (struct slice){(const char *)policy, policy_size(policy)});
    if (cached->block < 0)
        error_format_cause(&cached->error, cached->block, "cannot keep the compiled policy");
    cached->broken |= cached->block < 0;
}

/* Starts the next queued policy, and drops those that only the queue still refers to. */
static void compile_next(struct policy_cache *cache)
{
    for (struct compile_queue_entry *next; (next = compile_queue_take(&cache->queue));) {
        struct cached_policy *cached = CONTAINER_OF(next, struct cached_policy, queued);
        if (cached->references > 1) {
            const int status = offload_submit(&cache->process->offload, &cached->task);
            INVARIANT(status == 0); /* the helper thread has already been started */
            return;
        }
        cached_policy_release(&cached);
    }
    cache->is_compiling = false;
}

static void finish_compiling(struct offload_task *task)
{
    struct cached_policy *cached = CONTAINER_OF(task, struct cached_policy, task);
    struct policy_cache *cache = cached->cache;

    cached->compiled = true;
    json_release(&cached->named_policies);
    waiters_resume(&cached->waiters, NULL);
    cached_policy_release(&cached);
    cache->on_compiled(cache->owner);
    compile_next(cache);
}

int policy_cache_load_named_policies(struct policy_cache *cache, int sealed, struct error *error)
{
    CLEANUP(file_unmap) struct slice text = {0};
    json_t *named_policies = file_map(sealed, &text) == 0
                                 ? json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL)
                                 : NULL;

    if (!named_policies)
        return FAIL(error, -ENOMEM, "cannot take in the named policies");
    json_decref(cache->named_policies);
    cache->named_policies = named_policies;
    cache->named_policies_version++;
    cache->needs_refresh = true;
    return 0;
}

json_t *policy_cache_named_policies_for(const struct policy_cache *cache, const char *tenant)
{
    const struct config *config = control_config(cache->process);
    const struct tenant *own = config_find_tenant(config, tenant);
    json_t *named_policies =
               tenant[0] ? json_copy(cache->named_policies) : json_incref(cache->named_policies),
           *entry;
    const char *name;
    void *next;

    if (!tenant[0])
        return named_policies;
    json_object_foreach_safe(named_policies, next, name, entry)
        if (name[0] == '/')
            json_object_del(named_policies, name);
    /* Hide other tenants' ceilings, except those that are shipped with Postern. */
    for (const struct tenant *other = config->tenants.all;
         other < config->tenants.all + config->tenants.count; other++)
        if (!(own && strcmp(own->ceiling, other->ceiling) == 0) &&
            json_text(json_object_get(named_policies, other->ceiling), "file")[0] == '/')
            json_object_del(named_policies, other->ceiling);
    return named_policies;
}

static void free_policy(struct cached_policy *cached)
{
    json_release(&cached->named_policies);
    free(cached->source);
    buffer_free(&cached->warnings);
    fd_close(&cached->block);
    free(cached);
}

static int start_or_enqueue(struct cached_policy *cached, const char *tenant)
{
    struct policy_cache *cache = cached->cache;

    if (cache->is_compiling) {
        compile_queue_add(&cache->queue, &cached->queued, tenant, strlen(cached->source));
        return 0;
    }

    const int status = offload_submit(&cache->process->offload, &cached->task);
    cache->is_compiling = status == 0;
    return status;
}

/* A request from the operator moves a tenant's queued policy to the front. */
static struct cached_policy *share_existing(struct table_entry *existing, const char *tenant)
{
    struct cached_policy *cached = CONTAINER_OF(existing, struct cached_policy, entry);

    if (!tenant[0] && compile_queue_contains(&cached->queued) && cached->queued.tenant[0])
        compile_queue_add(&cached->cache->queue, &cached->queued, tenant, strlen(cached->source));
    return cached_policy_share(cached);
}

struct cached_policy *policy_cache_acquire(struct policy_cache *cache, const json_t *source,
                                           bool may_fall_back, const char *tenant)
{
    struct cached_policy *cached = malloc(sizeof(*cached));
    if (!cached)
        return NULL;
    *cached = (struct cached_policy){
        .cache = cache,
        .references = 2, /* the caller and the task */
        .task = {.work = compile, .done = finish_compiling},
        .named_policies = policy_cache_named_policies_for(cache, json_text(source, "tenant")),
        .source = policy_source_text(source),
        .warnings = BUFFER_UP_TO(WARNINGS_MAX),
        .block = -1,
    };
    cached->key = (struct policy_cache_key){digest_of(slice_of(cached->source)),
                                            cache->named_policies_version, may_fall_back};

    struct table_entry *existing = table_find(&cache->policies, SLICE_OF_OBJECT(cached->key));
    if (!existing && cached->source && cached->named_policies &&
        table_add(&cache->policies, &cached->entry, SLICE_OF_OBJECT(cached->key)) == 0) {
        if (start_or_enqueue(cached, tenant) == 0)
            return cached;
        table_remove(&cache->policies, &cached->entry);
    }
    free_policy(cached);
    return existing ? share_existing(existing, tenant) : NULL;
}

struct cached_policy *policy_cache_acquire_stored(struct policy_cache *cache, const char *source)
{
    const struct policy_cache_key key = {digest_of(slice_of(source)), cache->named_policies_version,
                                         true};
    struct table_entry *existing = table_find(&cache->policies, SLICE_OF_OBJECT(key));

    if (existing)
        return share_existing(existing, "");

    CLEANUP(json_release) json_t *parsed = json_loads(source, JSON_DECODE_ANY, NULL);
    return policy_cache_acquire(cache, parsed ? parsed : json_null(), true, "");
}

void cached_policy_release(struct cached_policy **policy)
{
    struct cached_policy *cached = *policy;

    *policy = NULL;
    if (!cached || --cached->references > 0)
        return;
    db_policy_drop_if_unused(cached->cache->db, &cached->digest);
    table_remove(&cached->cache->policies, &cached->entry);
    free_policy(cached);
}

void cached_policy_note_applied(const struct cached_policy *policy)
{
    if (policy->uses_named_policies &&
        policy->key.named_policies_version != policy->cache->named_policies_version)
        policy->cache->needs_refresh = true;
}

const struct policy *cached_policy_map(const struct cached_policy *cached, struct slice *mapping)
{
    return file_map(cached->block, mapping) == 0 ? (const void *)mapping->data : NULL;
}
