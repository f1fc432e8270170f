#include "control/policy/cache.h"

#include "control/base/waiter.h"
#include "control/db/db.h"
#include "control/sandbox/policy_refresh.h"
#include "control/sandbox/reconciler.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/policy/compile.h"

#define WARNINGS_MAX (8 * KIB)
/* A file's time, which is what pruning goes by, is coarser than a record's. */
#define PRUNED_MARGIN_US 100000

json_t *cached_policy_salvage(const struct cached_policy *held)
{
    CLEANUP(json_release) json_t *source = json_loads(held->source, 0, NULL);
    const char *tenant = json_text(source, "tenant");

    return json_pack("{ss* so*}", "tenant", tenant[0] ? tenant : NULL, "quarantine",
                     json_is_true(json_object_get(source, "quarantine")) ? json_true() : NULL);
}

/* It is closed as a ceiling too. */
static int compile_closed(const struct cached_policy *held, struct policy **policy)
{
    CLEANUP(json_release) json_t *source = cached_policy_salvage(held);

    if (json_object_set_new(
            source, "text",
            json_string("{network: {egress: {allow: []}}, packages: {registries: []}}")) < 0)
        return -ENOMEM;
    return policy_compile(source, NULL, policy, &(struct error){0});
}

static int compile_with(struct cached_policy *held, const json_t *library, struct policy **policy,
                        struct error *error)
{
    CLEANUP(json_release) json_t *source = json_loads(held->source, JSON_DECODE_ANY, NULL);

    buffer_clear(&held->warnings);
    if (policy_compile(source, &(struct policy_context){library, .warnings = &held->warnings},
                       policy, error) < 0)
        return -EINVAL;

    char *whole = policy_source_text(source);
    if (!whole)
        return FAIL_MEMORY(error);
    free(held->source);
    held->source = whole;
    held->uses_library = json_object_get(source, "named") != NULL;
    return 0;
}

static void compile(struct task *task)
{
    struct cached_policy *held = CONTAINER_OF(task, struct cached_policy, task);
    CLEANUP(free_pointer) struct policy *policy = NULL;

    held->uses_library = true;
    held->broken = compile_with(held, held->library, &policy, &held->error) < 0;
    if (held->broken && held->order.may_fall_back)
        held->stale = compile_with(held, NULL, &policy, &(struct error){0}) == 0;
    held->broken &= !held->stale;
    held->digest = digest_of(slice_of(held->source));
    if (held->broken) {
        free(policy);
        policy = NULL;
        if (compile_closed(held, &policy) < 0)
            return;
    }
    held->head = *policy;
    held->block = file_seal("policy", (struct slice){(const char *)policy, policy_size(policy)});
    if (held->block < 0)
        error_format_cause(&held->error, held->block, "cannot keep the compiled policy");
    held->broken |= held->block < 0;
}

/* What nobody waits for any longer is dropped. */
static void compile_next(struct control *control)
{
    for (struct compile_queue_entry *next; (next = compile_queue_take(&control->backlog));) {
        struct cached_policy *held = CONTAINER_OF(next, struct cached_policy, waiting);
        if (held->users > 1) {
            const int status = offload_submit(&control->offload, &held->task);
            INVARIANT(status == 0); /* the thread is there */
            return;
        }
        cached_policy_release(&held);
    }
    control->is_compiling = false;
}

static void finish_compiling(struct task *task)
{
    struct cached_policy *held = CONTAINER_OF(task, struct cached_policy, task);
    struct control *control = held->control;

    held->compiled = true;
    json_release(&held->library);
    waiters_resume(&held->waiters);
    cached_policy_release(&held);
    site_carry_on(control);
    steps_run(control);
    compile_next(control);
}

json_t *policy_cache_library_for(const struct control *control, const char *tenant)
{
    const struct config *config = control_config(control);
    const struct tenant *own = config_find_tenant(config, tenant);
    json_t *library = tenant[0] ? json_copy(control->library) : json_incref(control->library),
           *entry;
    const char *name;
    void *next;

    if (!tenant[0])
        return library;
    json_object_foreach_safe(library, next, name, entry)
        if (name[0] == '/')
            json_object_del(library, name);
    /* Another's ceiling is that tenant's own affair, unless it is one that everybody has. */
    for (const struct tenant *other = config->tenants.all;
         other < config->tenants.all + config->tenants.count; other++)
        if (!(own && strcmp(own->ceiling, other->ceiling) == 0) &&
            json_text(json_object_get(library, other->ceiling), "file")[0] == '/')
            json_object_del(library, other->ceiling);
    return library;
}

static void destroy(struct cached_policy *held)
{
    json_release(&held->library);
    free(held->source);
    buffer_free(&held->warnings);
    fd_close(&held->block);
    free(held);
}

static int queue(struct cached_policy *held, const char *tenant)
{
    struct control *control = held->control;

    if (control->is_compiling) {
        compile_queue_add(&control->backlog, &held->waiting, tenant, strlen(held->source));
        return 0;
    }

    const int status = offload_submit(&control->offload, &held->task);
    control->is_compiling = status == 0;
    return status;
}

static struct cached_policy *share_known(struct table_entry *known, const char *tenant)
{
    struct cached_policy *held = CONTAINER_OF(known, struct cached_policy, entry);

    if (!tenant[0] && compile_queue_contains(&held->waiting) && held->waiting.tenant[0])
        compile_queue_add(&held->control->backlog, &held->waiting, tenant, strlen(held->source));
    return cached_policy_share(held);
}

struct cached_policy *policy_cache_acquire(struct control *control, const json_t *source,
                                           bool may_fall_back, const char *tenant)
{
    struct cached_policy *held = malloc(sizeof(*held));
    if (!held)
        return NULL;
    *held = (struct cached_policy){
        .control = control,
        .users = 2, /* the caller and the task */
        .task = {.work = compile, .done = finish_compiling},
        .library = policy_cache_library_for(control, json_text(source, "tenant")),
        .source = policy_source_text(source),
        .warnings = BUFFER_UP_TO(WARNINGS_MAX),
        .block = -1,
    };
    held->order = (struct policy_cache_key){digest_of(slice_of(held->source)),
                                            control->library_version, may_fall_back};

    struct table_entry *known = table_find(&control->policies, SLICE_OF_OBJECT(held->order));
    if (!known && held->source && held->library &&
        table_add(&control->policies, &held->entry, SLICE_OF_OBJECT(held->order)) == 0) {
        if (queue(held, tenant) == 0)
            return held;
        table_remove(&control->policies, &held->entry);
    }
    destroy(held);
    return known ? share_known(known, tenant) : NULL;
}

struct cached_policy *policy_cache_acquire_stored(struct control *control, const char *source)
{
    const struct policy_cache_key order = {digest_of(slice_of(source)), control->library_version,
                                           true};
    struct table_entry *known = table_find(&control->policies, SLICE_OF_OBJECT(order));

    if (known)
        return share_known(known, "");

    CLEANUP(json_release) json_t *parsed = json_loads(source, JSON_DECODE_ANY, NULL);
    return policy_cache_acquire(control, parsed ? parsed : json_null(), true, "");
}

void cached_policy_release(struct cached_policy **policy)
{
    struct cached_policy *held = *policy;

    *policy = NULL;
    if (!held || --held->users > 0)
        return;
    store_tidy_policy(held->control, &held->digest);
    table_remove(&held->control->policies, &held->entry);
    destroy(held);
}

const struct policy *cached_policy_map(const struct cached_policy *held, struct slice *mapping)
{
    return file_map(held->block, mapping) == 0 ? (const void *)mapping->data : NULL;
}

/* The most that a byte takes in a JSON string. */
static size_t escaped_size(char byte)
{
    return byte == '"' || byte == '\\' ? 2 : byte >= ' ' && byte <= '~' ? 1 : 6;
}

/*
 * As much as goes in one record, ending between two characters. Syslog receivers cut a message at
 * 8 KiB by default, so that is what the record must fit in.
 */
static struct slice next_part(struct slice *rest)
{
    size_t size = 0;

    for (size_t escaped = 0; size < rest->size && escaped < 6 * KIB; size++)
        escaped += escaped_size(rest->data[size]);
    while (size < rest->size && (rest->data[size] & 0xc0) == 0x80)
        size--;

    struct slice part = slice_head(*rest, size);
    *rest = slice_skip(*rest, size);
    return part;
}

static int record_source(struct control *control, const struct digest *digest, const char *source)
{
    struct slice rest = slice_of(source);
    struct record record;
    size_t parts = 0;
    int status = 0;

    for (struct slice counted = rest; counted.size > 0; parts++)
        next_part(&counted);
    for (size_t part = 1; status == 0 && part <= parts; part++) {
        record_begin(&record, RECORD_POLICY, NULL);
        record_add_text(&record, FIELD_POLICY, digest_format(digest).text);
        record_add_slice(&record, FIELD_TEXT, next_part(&rest));
        if (parts > 1) {
            record_add_number(&record, FIELD_PART, part);
            record_add_number(&record, FIELD_PARTS, parts);
        }
        status = recorder_write(&control->worker.recorder, &record);
    }
    return status;
}

int policy_store_save(struct cached_policy *held, struct error *error)
{
    struct control *control = held->control;
    const bool is_logged = store_has_logged_policy(control, &held->digest);

    if (!is_logged && record_source(control, &held->digest, held->source) < 0)
        return FAIL(error, -ENOBUFS, "the audit log cannot take the policy's text");
    if (store_put_policy(control, &held->digest, held->source, is_logged ? 0 : clock_wall_us()) < 0)
        return FAIL(error, -EIO, "cannot store the policy: %s",
                    database_failure(control->database));
    return 0;
}

void policies_log_again(struct control *control, uint64_t pruned_us)
{
    struct digest digest;

    store_forget_logging(control, pruned_us + PRUNED_MARGIN_US);
    for (bool goes_on = true; goes_on;) {
        CLEANUP(free_pointer) char *source = store_find_unlogged_policy(control, &digest);
        goes_on = source && record_source(control, &digest, source) == 0 &&
                  store_put_policy(control, &digest, source, clock_wall_us()) == 0;
    }
}
