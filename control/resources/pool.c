#include "control/resources/pool.h"

#include "control/db/db.h"
#include "control/vm/launch_resolve.h"
#include "control/vm/vm.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"

enum {
    STARTING_MAX = 2,
    PAUSE_AFTER_FAILURE_MS = 5000,
};

static bool fits(const struct sandbox *spare, const struct plan *wanted)
{
    const struct plan *own = &spare->vm->plan;

    return spare->state == SANDBOX_STARTING && wanted->isolation == ISOLATION_MICROVM &&
           own->vmm == wanted->vmm && own->accel == wanted->accel &&
           own->cpu_millis == wanted->cpu_millis && own->memory == wanted->memory &&
           own->disk == wanted->disk && strcmp(own->digest, wanted->digest) == 0 &&
           !wanted->snapshot[0] && wanted->volume_count == 0 && wanted->mount_count == 0;
}

static bool is_ready(const struct sandbox *sandbox)
{
    return sandbox->is_spare && sandbox->is_warm && sandbox->state == SANDBOX_STARTING;
}

struct sandbox *pool_find(struct control *control, const struct sandbox_spec *spec)
{
    if (control->spare_count == 0 || spec->link.kind != LINK_VM || spec->link.address != 0)
        return NULL;
    SANDBOXES_EACH(link, control)
        if (is_ready(sandbox_of(link)) && fits(sandbox_of(link), &spec->plan))
            return sandbox_of(link);
    return NULL;
}

size_t pool_count_ready(const struct control *control)
{
    size_t count = 0;

    SANDBOXES_EACH(link, control)
        count += is_ready(sandbox_of(link));
    return count;
}

void pool_warm(struct sandbox *spare)
{
    vm_order(spare,
             json_pack("{ss sI s{s[sss]}}", "order", "start", "exec", (json_int_t)POOL_WARMING_EXEC,
                       "request", "command", "sh", "-c", "/bin/echo"),
             NULL, 0);
    vm_set_lifetime(spare, 0);
}

void pool_drain(struct control *control)
{
    SANDBOXES_EACH(link, control)
        if (sandbox_of(link)->is_spare)
            sandbox_remove(sandbox_of(link));
}

static void start_spare(struct control *control, struct sandbox_spec *spec, const json_t *request)
{
    CLEANUP(free_pointer) char *settings = json_dumps(request, JSON_COMPACT);
    struct sandbox *spare;
    struct error error = {.text = "there is no address for it"};

    spec->is_spare = true;
    if (!settings || (spec->link.address = store_choose_address(control)) == 0 ||
        policy_store_save(control->spare_policy, &error) < 0 ||
        sandbox_create(control, spec, settings, control->spare_policy, &spare, &error) < 0) {
        log_line("cannot fill the pool: %s", error.text);
        control->spare_failed_ms = clock_now_ms();
    } else {
        spare->is_wanted = true;
    }
}

/* One whose image is not built yet waits for it. */
static void tend(struct control *control, const struct pool *pool, bool may_start)
{
    CLEANUP(json_release)
    json_t *request = json_pack("{ss si sI sI}", "image", pool->image, "cpus", (int)pool->cpus,
                                "memory", (json_int_t)pool->memory, "disk", (json_int_t)pool->disk);
    CLEANUP(sandbox_spec_release) struct sandbox_spec spec = {0};
    struct error error;
    size_t count = 0, starting = 0;

    if (sandbox_spec_parse(request, &spec, &error) < 0 ||
        launch_resolve(control, request, &spec, &error) != NO_PROBLEM)
        return;
    SANDBOXES_EACH(link, control) {
        struct sandbox *spare = sandbox_of(link);
        starting += spare->is_spare && !spare->is_warm;
        if (spare->is_spare && !spare->is_wanted && count < pool->size && fits(spare, &spec.plan)) {
            spare->is_wanted = true;
            count++;
        }
    }
    if (may_start && count < pool->size && starting < STARTING_MAX &&
        control->by_id.count < SANDBOXES_MAX)
        start_spare(control, &spec, request);
}

/* A gateway that was started on demand would never be idle. */
void pool_tend(struct control *control)
{
    const struct config *config = control_config(control);
    CLEANUP(json_release) json_t *nothing = json_object();

    if ((config->vm.pool_count == 0 && control->spare_count == 0) || !control_is_serving(control) ||
        control->worker.hello.body.hello.exit_when_idle)
        return;
    if (!control->spare_policy)
        control->spare_policy = policy_cache_acquire(control, nothing, false, "");
    SANDBOXES_EACH(link, control)
        sandbox_of(link)->is_wanted = false;
    for (size_t i = 0; i < config->vm.pool_count; i++)
        tend(control, &config->vm.pools[i],
             control->spare_policy && control->spare_policy->compiled && !control->rotation &&
                 clock_now_ms() - control->spare_failed_ms > PAUSE_AFTER_FAILURE_MS);
    SANDBOXES_EACH(link, control)
        if (sandbox_of(link)->is_spare && !sandbox_of(link)->is_wanted)
            sandbox_remove(sandbox_of(link));
}
