#include "control/sandbox/policy_refresh.h"

#include "control/db/policies.h"
#include "control/policy/store.h"
#include "control/sandbox/lifecycle.h"
#include "control/sandbox/quarantine.h"
#include "control/sandbox/spec.h"

/* Going on without a ceiling or a new policy would fail open. A new control compiles them all. */
_Noreturn static void exit_out_of_memory(void)
{
    log_line("there is no memory to compile the policies again");
    exit(EXIT_FAILURE);
}

static struct cached_policy *acquire_or_exit(struct policy_cache *cache, const json_t *source)
{
    struct cached_policy *policy = source ? policy_cache_acquire(cache, source, true, "") : NULL;

    if (!policy)
        exit_out_of_memory();
    return policy;
}

static bool extends_first(const json_t *source, const char *reference)
{
    return slice_is(json_slice(json_array_get(json_object_get(source, "extends"), 0)), reference);
}

/* The stored source is preferred, because it embeds the last valid text to fall back on. */
static void compile_ceiling(struct policy_refresh *refresh, const char *tenant,
                            const char *reference)
{
    if (!reference[0])
        return;

    struct policy_ceiling *ceiling = ceilings_ensure(refresh->ceilings, tenant);
    CLEANUP(json_release) json_t *stored = db_ceiling_find(refresh->registry->db, tenant);
    CLEANUP(json_release) json_t *fresh = json_pack("{s[s]}", "extends", reference);

    if (!ceiling)
        exit_out_of_memory();
    ceiling->next = acquire_or_exit(refresh->registry->policies,
                                    extends_first(stored, reference) ? stored : fresh);
}

/* Returns the request that creates a source's sandbox. */
static json_t *describe_source(const struct source_range *source)
{
    return json_pack("{ss ss ss*}", "name", source->name, "source",
                     ip_range_format(&source->range).text, "tenant",
                     source->tenant[0] ? source->tenant : NULL);
}

static char *serialize_source(const struct source_range *source)
{
    CLEANUP(json_release) json_t *request = describe_source(source);
    return json_dumps(request, JSON_COMPACT | JSON_SORT_KEYS);
}

static bool is_in_quarantine(struct sandbox_registry *registry, const struct source_range *source)
{
    CLEANUP(json_release) json_t *request = describe_source(source);
    return !request || quarantine_applies(registry, request);
}

/* Only a new source inherits a stored quarantine. An existing sandbox keeps its own state. */
static struct cached_policy *compile_source_policy(struct sandbox_registry *registry,
                                                   const struct source_range *source)
{
    const bool is_new = !sandbox_find_named(registry, source->name, source->tenant);
    CLEANUP(json_release)
    json_t *policy = json_pack("{s[s] so*}", "extends", source->policy, "quarantine",
                               is_new && is_in_quarantine(registry, source) ? json_true() : NULL);

    return acquire_or_exit(registry->policies, policy);
}

static void begin_refresh(struct policy_refresh *refresh)
{
    struct sandbox_registry *registry = refresh->registry;
    const struct config *config = control_config(registry->process);

    registry->policies->needs_refresh = false;
    refresh->is_running = true;
    compile_ceiling(refresh, "", config->ceiling);
    for (uint32_t i = 0; i < config->tenants.count; i++)
        compile_ceiling(refresh, config->tenants.all[i].name, config->tenants.all[i].ceiling);
    for (uint32_t i = 0; i < config->sources.count; i++)
        refresh->source_policies[i] = compile_source_policy(registry, &config->sources.all[i]);
    SANDBOXES_EACH(link, registry) {
        struct sandbox *sandbox = sandbox_of(link);

        if (sandbox->next_policy || !sandbox->policy->uses_named_policies)
            continue;
        sandbox->next_policy =
            policy_cache_acquire_stored(registry->policies, sandbox->policy->source);
        if (!sandbox->next_policy)
            exit_out_of_memory();
    }
}

static bool is_compiling(const struct cached_policy *policy)
{
    return policy && !policy->compiled;
}

static bool all_are_compiled(const struct policy_refresh *refresh)
{
    LIST_EACH(link, &refresh->ceilings->all)
        if (is_compiling(ceiling_of(link)->next))
            return false;
    for (size_t i = 0; i < SOURCES_MAX; i++)
        if (is_compiling(refresh->source_policies[i]))
            return false;
    SANDBOXES_EACH(link, refresh->registry)
        if (is_compiling(sandbox_of(link)->next_policy))
            return false;
    return true;
}

/* `reported` is a set of messages, so that a bad file that many policies use raises one alert. */
static void alert_if_invalid(const struct cached_policy *policy, json_t *reported)
{
    if (!policy || (!policy->broken && !policy->stale) ||
        json_object_get(reported, policy->error.text))
        return;
    json_object_set_new_nocheck(reported, policy->error.text, json_true());
    control_log_alert(policy->cache->process, NULL, REASON_BAD_POLICY, policy->error.text);
}

static void apply_ceiling(struct sandbox_registry *registry, struct policy_ceiling *ceiling)
{
    char tenant[sizeof(ceiling->tenant)];

    TEXT_COPY(tenant, slice_of(ceiling->tenant)); /* the entry may be freed */
    if (!ceiling_apply_next(ceiling, registry->policies))
        return;
    SANDBOXES_EACH(link, registry)
        if (!tenant[0] || slice_is_nocase(slice_of(tenant), sandbox_of(link)->link.identity.tenant))
            reconciler_update(&registry->reconciler, &sandbox_of(link)->progress);
}

/* After a failure, the next refresh tries again. */
static void apply_policy(struct sandbox *sandbox, struct cached_policy *policy)
{
    struct error error;

    if (sandbox->state == SANDBOX_REMOVING || sandbox_set_policy(sandbox, policy, &error) == 0)
        return;
    log_line("%s: %s", sandbox->link.identity.name, error.text);
    sandbox->registry->policies->needs_refresh = true;
}

static void update_source(struct sandbox *sandbox, const struct source_range *source,
                          struct cached_policy *policy)
{
    CLEANUP(json_release) json_t *current = json_loads(sandbox->policy->source, 0, NULL);

    if (sandbox->state == SANDBOX_REMOVING) /* create the new sandbox once the old one is gone */
        sandbox->registry->policies->needs_refresh = true;
    else if (sandbox->link.kind != LINK_SOURCE)
        log_line("a sandbox has the name of the source %s, which is not served", source->name);
    else if (!extends_first(current, source->policy) && !sandbox->policy->head.quarantined &&
             !policy->broken)
        apply_policy(sandbox, policy);
}

static void create_source(struct sandbox_registry *registry, const struct source_range *source,
                          struct cached_policy *policy)
{
    CLEANUP(free_pointer) char *settings = serialize_source(source);
    CLEANUP(json_release) json_t *request = json_loads(settings, 0, NULL);
    CLEANUP(sandbox_spec_release) struct sandbox_spec spec = {0};
    struct sandbox *sandbox;
    struct error error;

    /* The quarantine may have been imposed or lifted while the policy was being compiled. */
    if (is_in_quarantine(registry, source) != !!policy->head.quarantined) {
        registry->policies->needs_refresh = true;
        return;
    }
    if (registry->by_id.count >= SANDBOXES_MAX)
        return;
    if (sandbox_spec_parse(request, &spec, &error) < 0 || policy_store_save(policy, &error) < 0 ||
        sandbox_create(registry, &spec, settings, policy, &sandbox, &error) < 0)
        log_line("the source %s is not served: %s", source->name, error.text);
}

static bool is_configured(const struct sandbox *sandbox)
{
    const struct config *config = control_config(sandbox->registry->process);

    for (uint32_t i = 0; i < config->sources.count; i++) {
        CLEANUP(free_pointer) char *settings = serialize_source(&config->sources.all[i]);
        if (slice_is(slice_of(settings), sandbox->settings))
            return true;
    }
    return false;
}

static void apply_sources(struct policy_refresh *refresh, json_t *reported)
{
    struct sandbox_registry *registry = refresh->registry;
    const struct config *config = control_config(registry->process);

    for (uint32_t i = 0; i < SOURCES_MAX && refresh->source_policies[i]; i++) {
        CLEANUP(cached_policy_release) struct cached_policy *policy = refresh->source_policies[i];
        CLEANUP(json_release) json_t *compiled = json_loads(policy->source, 0, NULL);
        const struct source_range *source = &config->sources.all[i];

        refresh->source_policies[i] = NULL;
        alert_if_invalid(policy, reported);
        /* If the config has changed again since this refresh began, the next refresh applies it. */
        if (control_is_read_only(registry->process) || i >= config->sources.count ||
            !extends_first(compiled, source->policy))
            continue;

        struct sandbox *sandbox = sandbox_find_named(registry, source->name, source->tenant);

        if (sandbox)
            update_source(sandbox, source, policy);
        else
            create_source(registry, source, policy);
    }
}

static void finish_refresh(struct policy_refresh *refresh)
{
    struct sandbox_registry *registry = refresh->registry;
    CLEANUP(json_release) json_t *reported = json_object();

    refresh->is_running = false;
    LIST_EACH(link, &refresh->ceilings->all) {
        alert_if_invalid(ceiling_of(link)->next, reported);
        apply_ceiling(registry, ceiling_of(link));
    }
    SANDBOXES_EACH(link, registry) {
        struct sandbox *sandbox = sandbox_of(link);
        CLEANUP(cached_policy_release) struct cached_policy *next = sandbox->next_policy;

        sandbox->next_policy = NULL;
        alert_if_invalid(next, reported);
        if (next && (!next->broken || sandbox->policy->broken))
            apply_policy(sandbox, next);
        if (sandbox->link.kind == LINK_SOURCE && !is_configured(sandbox) &&
            !control_is_read_only(registry->process))
            sandbox_remove(sandbox);
    }
    apply_sources(refresh, reported);
}

void policy_refresh_advance(struct policy_refresh *refresh)
{
    if (!refresh->is_running && refresh->registry->policies->needs_refresh)
        begin_refresh(refresh);
    if (refresh->is_running && all_are_compiled(refresh))
        finish_refresh(refresh);
}

void policy_refresh_replace_named_policies(struct policy_refresh *refresh, int sealed)
{
    if (policy_cache_load_named_policies(refresh->registry->policies, sealed, &(struct error){0}) <
        0)
        exit_out_of_memory();
    policy_refresh_advance(refresh);
}
