#include "control/sandbox/policy_refresh.h"

#include "control/db/db.h"
#include "control/sandbox/quarantine.h"
#include "control/sandbox/reconciler.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

struct policy_ceiling {
    struct list link;
    char tenant[SANDBOX_NAME_MAX + 1];
    struct cached_policy *policy, *next; /* with no `next` after a refresh has begun, it is to go */
};

static struct policy_ceiling *find_ceiling(const struct control *control, const char *tenant)
{
    LIST_EACH(link, &control->ceilings)
        if (slice_is_nocase(slice_of(tenant),
                            CONTAINER_OF(link, struct policy_ceiling, link)->tenant))
            return CONTAINER_OF(link, struct policy_ceiling, link);
    return NULL;
}

const struct cached_policy *site_find_ceiling(const struct control *control, const char *tenant)
{
    const struct policy_ceiling *ceiling = find_ceiling(control, tenant);
    return ceiling ? ceiling->policy : NULL;
}

int site_check_ceilings(const struct control *control, const char *tenant, struct error *error)
{
    const struct cached_policy *both[] = {site_find_ceiling(control, ""),
                                          site_find_ceiling(control, tenant)};

    for (size_t i = 0; i < ARRAY_SIZE(both); i++)
        if (both[i] && both[i]->broken)
            return FAIL(error, -EINVAL, "the ceiling is not valid, so it allows nothing: %s",
                        both[i]->error.text);
    return 0;
}

/* Going on without a ceiling or a new policy would fail open. A new start compiles them all. */
static struct cached_policy *insist(struct cached_policy *policy)
{
    if (!policy) {
        log_line("there is no memory to compile the policies again");
        exit(EXIT_FAILURE);
    }
    return policy;
}

static bool extends_only(const json_t *source, const char *reference)
{
    return slice_is(json_slice(json_array_get(json_object_get(source, "extends"), 0)), reference);
}

static struct cached_policy *acquire_reference(struct control *control, const char *reference,
                                               const json_t *last_good)
{
    CLEANUP(json_release) json_t *source = json_pack("{s[s]}", "extends", reference);
    return insist(policy_cache_acquire(
        control, extends_only(last_good, reference) ? last_good : source, true, ""));
}

static void refresh_ceiling(struct control *control, const char *tenant, const char *reference)
{
    struct policy_ceiling *ceiling = find_ceiling(control, tenant);

    if (!reference[0])
        return;
    if (!ceiling && (ceiling = calloc(1, sizeof(*ceiling)))) {
        TEXT_COPY(ceiling->tenant, slice_of(tenant));
        list_append(&control->ceilings, &ceiling->link);
    }

    CLEANUP(json_release) json_t *last_good = store_find_ceiling(control, tenant);
    struct cached_policy *next =
        insist(ceiling ? acquire_reference(control, reference, last_good) : NULL);
    ceiling->next = next;
}

static json_t *describe_source(const struct source_range *source)
{
    return json_pack("{ss ss ss*}", "name", source->name, "source",
                     range_format(&source->range).text, "tenant",
                     source->tenant[0] ? source->tenant : NULL);
}

static bool is_in_quarantine(struct control *control, const struct source_range *source)
{
    CLEANUP(json_release) json_t *request = describe_source(source);
    return !request || quarantine_applies(control, request);
}

/* One that is served already keeps the quarantine that it has, or has not. */
static struct cached_policy *acquire_for_source(struct control *control,
                                                const struct source_range *source)
{
    const bool is_new = !sandbox_find_named(control, source->name, source->tenant);
    CLEANUP(json_release)
    json_t *policy = json_pack("{s[s] so*}", "extends", source->policy, "quarantine",
                               is_new && is_in_quarantine(control, source) ? json_true() : NULL);

    return insist(policy ? policy_cache_acquire(control, policy, true, "") : NULL);
}

static void begin_refresh(struct control *control)
{
    const struct config *config = control_config(control);

    control->refresh_is_due = false;
    control->refreshing = true;
    refresh_ceiling(control, "", config->ceiling);
    for (uint32_t i = 0; i < config->tenants.count; i++)
        refresh_ceiling(control, config->tenants.all[i].name, config->tenants.all[i].ceiling);
    for (uint32_t i = 0; i < config->sources.count; i++)
        control->source_policies[i] = acquire_for_source(control, &config->sources.all[i]);
    SANDBOXES_EACH(link, control) {
        struct sandbox *sandbox = sandbox_of(link);
        if (!sandbox->next_policy && sandbox->policy->uses_library)
            sandbox->next_policy =
                insist(policy_cache_acquire_stored(control, sandbox->policy->source));
    }
}

static bool is_ready(const struct cached_policy *policy)
{
    return !policy || policy->compiled;
}

static bool all_are_ready(struct control *control)
{
    LIST_EACH(link, &control->ceilings)
        if (!is_ready(CONTAINER_OF(link, struct policy_ceiling, link)->next))
            return false;
    for (size_t i = 0; i < SOURCES_MAX; i++)
        if (!is_ready(control->source_policies[i]))
            return false;
    SANDBOXES_EACH(link, control)
        if (!is_ready(sandbox_of(link)->next_policy))
            return false;
    return true;
}

/* Each cause once, however many use the file. */
static void report_fault(struct control *control, const struct cached_policy *policy,
                         json_t *reported)
{
    struct record record;

    if ((!policy->broken && !policy->stale) || json_object_get(reported, policy->error.text))
        return;
    json_object_set_new_nocheck(reported, policy->error.text, json_true());
    log_line("%s: %s", reason_describe(REASON_BAD_POLICY)->meaning, policy->error.text);
    record_begin_alert(&record, NULL, REASON_BAD_POLICY, policy->error.text);
    recorder_note(&control->worker.recorder, &record);
}

static void record_ceiling(struct control *control, const struct policy_ceiling *ceiling)
{
    struct record record;

    record_begin(&record, RECORD_POLICY, NULL);
    record_add_text(&record, FIELD_EVENT, "ceiling");
    record_add_text(&record, FIELD_POLICY,
                    ceiling->policy ? digest_format(&ceiling->policy->digest).text : NULL);
    record_add_text(&record, FIELD_DETAIL, ceiling->tenant);
    recorder_note(&control->worker.recorder, &record);
}

static void apply_ceiling(struct control *control, struct policy_ceiling *ceiling)
{
    struct cached_policy *before = ceiling->policy, *next = ceiling->next;
    struct error ignored;

    ceiling->next = NULL;
    if (before && next &&
        ((next->broken && !before->broken) ||
         digest_equal(&before->head.digest, &next->head.digest))) {
        cached_policy_release(&next);
        return;
    }
    ceiling->policy = next;
    if (next && !next->broken && policy_store_save(next, &ignored) == 0)
        ignore_result(store_put_ceiling(control, ceiling->tenant, &next->digest));
    record_ceiling(control, ceiling);
    cached_policy_release(&before);
    SANDBOXES_EACH(link, control)
        if (!ceiling->tenant[0] ||
            slice_is_nocase(slice_of(ceiling->tenant), sandbox_of(link)->link.identity.tenant))
            steps_tell(sandbox_of(link));
    if (!next) {
        list_remove(&ceiling->link);
        free(ceiling);
    }
}

static void put_in_force(struct sandbox *sandbox, struct cached_policy *policy)
{
    struct error error;

    if (sandbox->state == SANDBOX_REMOVING || sandbox_set_policy(sandbox, policy, &error) == 0)
        return;
    log_line("%s: %s", sandbox->link.identity.name, error.text);
    sandbox->control->refresh_is_due = true;
}

static char *spell_source(const struct source_range *source)
{
    CLEANUP(json_release) json_t *request = describe_source(source);
    return json_dumps(request, JSON_COMPACT | JSON_SORT_KEYS);
}

static void apply_source(struct control *control, const struct source_range *source,
                         struct cached_policy *policy)
{
    struct sandbox *sandbox = sandbox_find_named(control, source->name, source->tenant);
    CLEANUP(free_pointer) char *settings = spell_source(source);
    CLEANUP(json_release)
    json_t *parsed = json_loads(sandbox ? sandbox->policy->source : settings, 0, NULL);
    struct error error;
    struct sandbox_spec spec;

    if (sandbox ? sandbox->state == SANDBOX_REMOVING
                : is_in_quarantine(control, source) != !!policy->head.quarantined)
        control->refresh_is_due = true;
    else if (sandbox && sandbox->link.kind != LINK_SOURCE)
        log_line("a sandbox has the name of the source %s, which is not served", source->name);
    else if (sandbox && !extends_only(parsed, source->policy) &&
             !sandbox->policy->head.quarantined && !policy->broken)
        put_in_force(sandbox, policy);
    else if (!sandbox && control->by_id.count < SANDBOXES_MAX &&
             (sandbox_spec_parse(parsed, &spec, &error) < 0 ||
              policy_store_save(policy, &error) < 0 ||
              sandbox_create(control, &spec, settings, policy, &sandbox, &error) < 0))
        log_line("the source %s is not served: %s", source->name, error.text);
}

static bool is_configured(const struct sandbox *sandbox)
{
    const struct config *config = control_config(sandbox->control);

    for (uint32_t i = 0; i < config->sources.count; i++) {
        CLEANUP(free_pointer) char *settings = spell_source(&config->sources.all[i]);
        if (slice_is(slice_of(settings), sandbox->settings))
            return true;
    }
    return false;
}

static void apply_all(struct control *control)
{
    CLEANUP(json_release) json_t *reported = json_object();
    const struct config *config = control_config(control);
    const bool follows_config = !control_is_read_only(control);

    control->refreshing = false;
    LIST_EACH(link, &control->ceilings) {
        struct policy_ceiling *ceiling = CONTAINER_OF(link, struct policy_ceiling, link);
        if (ceiling->next)
            report_fault(control, ceiling->next, reported);
        apply_ceiling(control, ceiling);
    }
    SANDBOXES_EACH(link, control) {
        struct sandbox *sandbox = sandbox_of(link);
        CLEANUP(cached_policy_release) struct cached_policy *next = sandbox->next_policy;
        sandbox->next_policy = NULL;
        if (next)
            report_fault(control, next, reported);
        if (next && (!next->broken || sandbox->policy->broken))
            put_in_force(sandbox, next);
        if (sandbox->link.kind == LINK_SOURCE && !is_configured(sandbox) && follows_config)
            sandbox_remove(sandbox);
    }
    /* The config may have changed again meanwhile, and then another refresh is due. */
    for (uint32_t i = 0; i < SOURCES_MAX && control->source_policies[i]; i++) {
        CLEANUP(json_release)
        json_t *source = json_loads(control->source_policies[i]->source, 0, NULL);
        report_fault(control, control->source_policies[i], reported);
        if (follows_config && i < config->sources.count &&
            extends_only(source, config->sources.all[i].policy))
            apply_source(control, &config->sources.all[i], control->source_policies[i]);
        cached_policy_release(&control->source_policies[i]);
    }
}

void site_carry_on(struct control *control)
{
    if (!control->refreshing && control->refresh_is_due)
        begin_refresh(control);
    if (control->refreshing && all_are_ready(control))
        apply_all(control);
}

void site_note_policy(struct control *control, const struct cached_policy *policy)
{
    control->refresh_is_due |=
        policy->uses_library && policy->order.library_version != control->library_version;
}

int site_read_library(struct control *control, int sealed, struct error *error)
{
    CLEANUP(file_unmap) struct slice text = {0};
    json_t *library = file_map(sealed, &text) == 0
                          ? json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL)
                          : NULL;

    if (!library)
        return FAIL(error, -ENOMEM, "cannot take in the named policies");
    json_decref(control->library);
    control->library = library;
    control->library_version++;
    control->refresh_is_due = true;
    return 0;
}

void site_replace_library(struct control *control, int sealed)
{
    struct error error;

    if (site_read_library(control, sealed, &error) < 0)
        insist(NULL);
    site_carry_on(control);
}
