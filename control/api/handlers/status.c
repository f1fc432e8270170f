#include "control/api/handlers/status.h"

#include <unistd.h>

#include "control/resources/pool.h"
#include "lib/base/clock.h"
#include "lib/base/space.h"

/* Returns whether every process that traffic needs is there. One that is being restarted has null
 * for its id. */
static bool describe_processes(struct control *control, json_t *processes)
{
    bool whole = true;

    for (enum role role = 0; role <= ROLE_EXPORTER; role++) {
        uint32_t count = settings_count_processes(control->worker.settings, role);
        for (uint32_t index = 0; index < count; index++) {
            const struct peer *peer = &control->worker.peers[role][index];
            bool there = role == ROLE_CONTROL || channel_is_open(&peer->channel);
            json_int_t pid = role == ROLE_CONTROL ? getpid() : (json_int_t)peer->pid;
            json_array_append_new(
                processes, json_pack("{ss si so}", "role", role_describe(role)->name, "index",
                                     (int)index, "pid", there ? json_integer(pid) : json_null()));
            whole &= there || role == ROLE_EXPORTER;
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

static json_t *locate_console(const struct config *config)
{
    static const struct address any_ipv6;
    struct authority server = {.address = config->listen.api.address,
                               .port = config->listen.api.port};

    if (server.port == 0)
        return json_null();
    if (address_is_ipv4(&server.address) ? address_to_ipv4(&server.address) == 0
                                         : address_equal(&server.address, &any_ipv6))
        ignore_result(name_parse(slice_of(config->gateway_name), &server.name));
    return json_sprintf("%s://%s/", config->api_key[0] ? "https" : "http",
                        authority_format(&server, 0).text);
}

static json_t *describe_file_limits(const struct config *config)
{
    return json_pack("{sI sI}", "max_size", (json_int_t)config->files.size_max, "max_count",
                     (json_int_t)config->files.count_max);
}

const char *status_explain_refusals(const struct control *control)
{
    const int failure = control->journal.state.failure;

    if (failure == 0 || control_config(control)->audit.drops)
        return NULL;
    return failure == -ENOSPC ? "the audit log cannot be written, since its disk is full"
                              : "the audit log cannot be written, since its disk has failed";
}

bool call_require_audit_log(struct api_call *call)
{
    const char *cause = status_explain_refusals(call->control);

    if (cause)
        call_fail(call,
                  call->control->journal.state.failure == -ENOSPC ? PROBLEM_DISK_FULL
                                                                  : PROBLEM_UNAVAILABLE,
                  "%s", cause);
    return !cause;
}

static json_t *describe_disk(const struct control *control)
{
    const struct disk_space space = space_measure(control->worker.home);

    return json_pack("{sI sI sI sb}", "size", (json_int_t)space.size, "available",
                     (json_int_t)space.available, "reserve", (json_int_t)space.reserve, "low",
                     space_is_low(&space));
}

void status_get(struct api_call *call)
{
    struct control *control = call->control;
    const struct config *config = control_config(control);

    if (call->caller.role != CALLER_OPERATOR) {
        call_reply(call, 200,
                   json_pack("{ss sb ss ss* so}", "version", POSTERN_VERSION, "ready", true, "role",
                             caller_role_name(call->caller.role), "tenant",
                             call->caller.tenant[0] ? call->caller.tenant : NULL, "files",
                             describe_file_limits(config)));
        return;
    }

    json_t *processes = json_array();
    bool ready = describe_processes(control, processes) && !control->refreshing;

    SANDBOXES_EACH(link, control)
        ready &= sandbox_of(link)->state != SANDBOX_RUNNING || sandbox_is_settled(sandbox_of(link));
    call_reply(
        call, 200,
        json_pack("{ss so ss ss sb sb ss sI sI sI so so so so ss*}", "role",
                  caller_role_name(call->caller.role), "console", locate_console(config), "version",
                  POSTERN_VERSION, "gateway", config->gateway_name, "ready", ready,
                  "exit_when_idle", (int)control->worker.hello.body.hello.exit_when_idle, "started",
                  timestamp_format(control->started_us).text, "sandboxes",
                  (json_int_t)(control->by_id.count - control->spare_count), "sandboxes_max",
                  (json_int_t)config->quota.sandboxes, "pooled",
                  (json_int_t)pool_count_ready(control), "processes", processes, "registries",
                  describe_registries(&config->registries), "files", describe_file_limits(config),
                  "disk", describe_disk(control), "refusing", status_explain_refusals(control)));
}

const char *status_find_obstacle(struct control *control)
{
    return describe_processes(control, NULL) ? status_explain_refusals(control)
                                             : "a process is being restarted";
}

void status_get_health(struct api_call *call)
{
    call_reply(call, 200, json_pack("{sb}", "alive", true));
}

void status_get_readiness(struct api_call *call)
{
    const char *obstacle = status_find_obstacle(call->control);

    if (obstacle)
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", obstacle);
    else
        call_reply(call, 200, json_pack("{sb}", "ready", true));
}
