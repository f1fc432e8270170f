#include "control/api/status.h"

#include <unistd.h>

#include "control/pool.h"
#include "control/steps.h"
#include "lib/base/clock.h"

/* Returns whether every process is there. One that is being restarted has null for its id. */
static bool describe_processes(struct control *control, json_t *processes)
{
    bool whole = true;

    for (enum role role = 0; role <= ROLE_CONTROL; role++) {
        uint32_t count = role_describe(role)->sharded ? control_config(control)->workers : 1;
        for (uint32_t index = 0; index < count; index++) {
            const struct peer *peer = &control->worker.peers[role][index];
            bool there = role == ROLE_CONTROL || channel_is_open(&peer->channel);
            json_int_t pid = role == ROLE_CONTROL ? getpid() : (json_int_t)peer->pid;
            json_array_append_new(
                processes, json_pack("{ss si so}", "role", role_describe(role)->name, "index",
                                     (int)index, "pid", there ? json_integer(pid) : json_null()));
            whole &= there;
        }
    }
    return whole;
}

static json_t *describe_registries(const struct registries *registries)
{
    json_t *all = json_array();

    for (const struct registry *registry = registries->all;
         registry < registries->all + registries->count; registry++) {
        json_t *urls = json_array();
        for (uint32_t i = 0; i < registry->root_count; i++)
            json_array_append_new(urls, json_string(registry->roots[i].url));
        json_array_append_new(all, json_pack("{ss so}", "name", registry->name, "urls", urls));
    }
    return all;
}

void status_get(struct call *call)
{
    struct control *control = call->control;
    const struct config *config = control_config(control);

    if (call->caller.role != CALLER_OPERATOR) {
        call_reply(call, 200, json_pack("{ss sb}", "version", POSTERN_VERSION, "ready", true));
        return;
    }

    json_t *processes = json_array();
    bool ready = describe_processes(control, processes) && !control->refreshing;

    SANDBOXES_EACH(link, control)
        ready &= sandbox_of(link)->state != SANDBOX_RUNNING || sandbox_is_settled(sandbox_of(link));
    call_reply(call, 200,
               json_pack("{ss ss sb sb ss sI sI sI so so}", "version", POSTERN_VERSION, "gateway",
                         config->gateway_name, "ready", ready, "exit_when_idle",
                         (int)control->worker.hello.body.hello.exit_when_idle, "started",
                         timestamp_format(control->started_us).text, "sandboxes",
                         (json_int_t)(control->by_id.count - control->spare_count), "sandboxes_max",
                         (json_int_t)config->quota.sandboxes, "pooled",
                         (json_int_t)pool_count_ready(control), "processes", processes,
                         "registries", describe_registries(&config->registries)));
}
