#include "control/resources/pool.h"

#include "control/policy/store.h"
#include "control/resources/addresses.h"
#include "control/sandbox/lifecycle.h"
#include "control/vm/launch_resolve.h"

enum {
    STARTING_MAX = 2,
    PAUSE_AFTER_FAILURE_MS = 5000,
};

/* Compares the fields that cannot change after a VM has booted. */
static bool fits(const struct sandbox *spare, const struct launch_spec *wanted)
{
    const struct launch_spec *own = &spare->vm->spec;

    return spare->state == SANDBOX_STARTING && wanted->isolation == ISOLATION_MICROVM &&
           own->vmm == wanted->vmm && own->accel == wanted->accel &&
           own->cpu_millis == wanted->cpu_millis && own->memory == wanted->memory &&
           own->disk == wanted->disk && strcmp(own->digest, wanted->digest) == 0 &&
           !wanted->snapshot_id[0] && wanted->volume_count == 0 && wanted->mount_count == 0;
}

static bool is_ready(const struct sandbox *sandbox)
{
    return sandbox_is_spare(sandbox) && sandbox->is_warm && sandbox->state == SANDBOX_STARTING;
}

struct sandbox *pool_find(struct vm_pool *pool, const struct sandbox_spec *spec)
{
    if (pool->registry->spare_count == 0 || spec->link.kind != LINK_VM || spec->link.address != 0)
        return NULL;
    SANDBOXES_EACH(link, pool->registry)
        if (is_ready(sandbox_of(link)) && fits(sandbox_of(link), &spec->launch))
            return sandbox_of(link);
    return NULL;
}

size_t pool_count_ready(const struct vm_pool *pool)
{
    size_t count = 0;

    SANDBOXES_EACH(link, pool->registry)
        count += is_ready(sandbox_of(link));
    return count;
}

void pool_drain(struct vm_pool *pool)
{
    SANDBOXES_EACH(link, pool->registry)
        if (sandbox_is_spare(sandbox_of(link)))
            sandbox_remove(sandbox_of(link));
}

static void start_spare(struct vm_pool *pool, struct sandbox_spec *spec, const json_t *request)
{
    CLEANUP(free_pointer) char *settings = json_dumps(request, JSON_COMPACT);
    struct error error = {.text = "there is no address for it"};
    struct sandbox *spare;

    spec->launch.is_spare = true;
    if (!settings || addresses_assign(pool->registry, &spec->link, &(struct error){0}) < 0 ||
        policy_store_save(pool->policy, &error) < 0 ||
        sandbox_create(pool->registry, spec, settings, pool->policy, &spare, &error) < 0) {
        log_line("cannot fill the pool: %s", error.text);
        pool->registry->spare_failed_ms = clock_now_ms();
        return;
    }
    spare->is_wanted = true;
}

/* Marks the spares that one configured pool wants, and starts one more if the pool is short. */
static void fill(struct vm_pool *pool, const struct vm_pool_settings *wanted, bool may_start)
{
    struct sandbox_registry *registry = pool->registry;
    CLEANUP(json_release)
    json_t *request =
        json_pack("{ss si sI sI}", "image", wanted->image, "cpus", (int)wanted->cpus, "memory",
                  (json_int_t)wanted->memory, "disk", (json_int_t)wanted->disk);
    CLEANUP(sandbox_spec_release) struct sandbox_spec spec = {0};
    struct error error;
    size_t count = 0, starting = 0;

    /* This fails until the pool's image has been built. */
    if (sandbox_spec_parse(request, &spec, &error) < 0 ||
        launch_resolve(&spec.launch, registry->storage, "", &error) < 0)
        return;
    SANDBOXES_EACH(link, registry) {
        struct sandbox *spare = sandbox_of(link);

        if (!sandbox_is_spare(spare))
            continue;
        starting += !spare->is_warm;
        if (!spare->is_wanted && count < wanted->size && fits(spare, &spec.launch)) {
            spare->is_wanted = true;
            count++;
        }
    }
    if (may_start && count < wanted->size && starting < STARTING_MAX &&
        registry->by_id.count < SANDBOXES_MAX &&
        clock_now_ms() - registry->spare_failed_ms > PAUSE_AFTER_FAILURE_MS)
        start_spare(pool, &spec, request);
}

void pool_maintain(struct vm_pool *pool, bool may_start)
{
    struct sandbox_registry *registry = pool->registry;
    const struct config *config = control_config(registry->process);

    /* A gateway that was started on demand has no pool, because it would never become idle. */
    if ((config->vm.pool_count == 0 && registry->spare_count == 0) ||
        !registry->process->is_serving || control_exits_when_idle(registry->process))
        return;
    if (!pool->policy) {
        CLEANUP(json_release) json_t *allows_nothing = json_object();

        pool->policy = policy_cache_acquire(registry->policies, allows_nothing, false, "");
    }
    SANDBOXES_EACH(link, registry)
        sandbox_of(link)->is_wanted = false;
    for (size_t i = 0; i < config->vm.pool_count; i++)
        fill(pool, &config->vm.pools[i], may_start && pool->policy && pool->policy->compiled);
    SANDBOXES_EACH(link, registry)
        if (sandbox_is_spare(sandbox_of(link)) && !sandbox_of(link)->is_wanted)
            sandbox_remove(sandbox_of(link));
}
