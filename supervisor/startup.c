#include "supervisor/startup.h"

#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/worker/worker.h"
#include "supervisor/state/instances.h"
#include "supervisor/state/namespaces_file.h"
#include "supervisor/state/records.h"

/* Returns -1 if there is no take-over, or if the old gateway had none. */
static int take_inherited(struct supervisor *supervisor, enum inherited_descriptor kind)
{
    return fd_take(&supervisor->inheritance.descriptors[kind]);
}

static int open_recorder(struct supervisor *supervisor, struct error *error)
{
    return gateway_records_open(&supervisor->recorder, supervisor->loop, &supervisor->state,
                                config_of(supervisor),
                                take_inherited(supervisor, INHERITED_DOORBELL), error);
}

static int start_settings(struct supervisor *supervisor, struct error *error)
{
    const int status =
        settings_start(&supervisor->settings, supervisor->loop, &supervisor->state, error);

    if (status < 0)
        return status;
    return policy_files_read(&supervisor->policy_files, config_of(supervisor), error);
}

/* Whether the gateway is of any use without a yard. */
static bool has_standalone_listeners(const struct config *config)
{
    return config->listen.proxy.port != 0 || config->listen.dns.port != 0;
}

/* In a container, even root may not create namespaces. The config's `listen` still works there. */
static int open_yard(struct supervisor *supervisor, struct error *error)
{
    const struct config *config = config_of(supervisor);
    const int inherited = take_inherited(supervisor, INHERITED_YARD);

    if (inherited >= 0)
        return yard_inherit(&supervisor->yard, supervisor->state.root, inherited, config, error);

    int status = geteuid() == 0
                     ? yard_open(&supervisor->yard, supervisor->state.root, config, error)
                     : -EPERM;

    if ((status != -EPERM && status != -EACCES) || yard_is_open(&supervisor->yard) ||
        !has_standalone_listeners(config))
        return status;
    log_line(
        "there is no right to make a network namespace, so only the config's listen is served");
    return 0;
}

/* Takes the state directory's lock, or the offer of the gateway that holds it. */
static int open_state(struct supervisor *supervisor, const char *path, bool may_take_over,
                      struct error *error)
{
    const struct config *config = config_of(supervisor);
    struct state_directory *state = &supervisor->state;
    struct instance_message *instance = &supervisor->descriptors.instance;
    int status = state_open(state, path, config, error);

    if (status == 0)
        status = may_take_over ? inheritance_request(&supervisor->inheritance, state, config, error)
                               : state_lock(state, error);
    if (supervisor->inheritance.socket >= 0)
        instance->stage = INSTANCE_STANDING_BY;
    if (status == 0)
        status = state_prepare(state, config, is_standing_by(supervisor), error);
    if (status < 0)
        return status;
    instance->number = state->instance;
    instance->others = instances_find_others(state->root, state->instance);
    return 0;
}

static int open_shared_memory(struct supervisor *supervisor, struct error *error)
{
    int *counts = &supervisor->descriptors.connection_counts;
    int status;

    if (is_standing_by(supervisor)) {
        memory_files_inherit(&supervisor->memory_files,
                             take_inherited(supervisor, INHERITED_MEMORY_DIRECTORY));
        *counts = take_inherited(supervisor, INHERITED_CONNECTION_COUNTS);
        status = instances_clear_connection_counts(*counts, supervisor->state.instance);
    } else {
        memory_files_open(&supervisor->memory_files);
        status = *counts = instances_make_connection_counts();
    }
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot make the table of connection counts");
    return reservation_file_open(&supervisor->reservations, &supervisor->memory_files,
                                 take_inherited(supervisor, INHERITED_RESERVATIONS), error);
}

static int open_configured_listeners(struct supervisor *supervisor, struct error *error)
{
    struct host_listeners *listeners = &supervisor->listeners;

    listeners->proxy = take_inherited(supervisor, INHERITED_PROXY);
    listeners->dns_udp = take_inherited(supervisor, INHERITED_DNS_UDP);
    listeners->dns_tcp = take_inherited(supervisor, INHERITED_DNS_TCP);
    listeners->api_tcp = take_inherited(supervisor, INHERITED_API_TCP);
    return listeners_open_configured(listeners, config_of(supervisor), error);
}

/* From here on the old gateway's API waits, so whatever can fail earlier has been done. */
static int begin_take_over(struct supervisor *supervisor, struct error *error)
{
    struct inheritance *inheritance = &supervisor->inheritance;
    const int status = inheritance_begin(inheritance, &supervisor->links, error);

    if (status < 0)
        return status;
    supervisor->listeners.api_unix = take_inherited(supervisor, INHERITED_API_UNIX);
    if (supervisor->notifier.socket < 0)
        supervisor->notifier.socket = take_inherited(supervisor, INHERITED_NOTIFIER);
    supervisor->notifier.has_watchdog |= inheritance->offer.has_watchdog != 0;
    for (uint32_t instance = 0; instance < INSTANCES_MAX; instance++) {
        const int channel = take_inherited(supervisor, INHERITED_PREDECESSORS + instance);
        if (channel >= 0)
            predecessors_add(&supervisor->predecessors, instance, channel);
    }
    predecessors_add(&supervisor->predecessors, inheritance->offer.instance,
                     fd_take(&inheritance->socket));
    return 0;
}

int startup_open_gateway(struct supervisor *supervisor, const char *state_path, bool may_take_over,
                         struct error *error)
{
    const struct config *config = config_of(supervisor);

    if (geteuid() != 0 && !has_standalone_listeners(config))
        return FAIL(
            error, -EPERM,
            "the gateway needs root, to make its network namespace; run: sudo postern serve. "
            "Without root it can serve only the config's listen.proxy and listen.dns");
    notifier_open(&supervisor->notifier);
    umask(022);

    int status = open_state(supervisor, state_path, may_take_over, error);
    if (status == 0)
        status = open_recorder(supervisor, error);
    if (status == 0)
        status = open_shared_memory(supervisor, error);
    if (status == 0 && chdir("/") < 0)
        status = FAIL_ERRNO(error, "cannot leave the working directory");
    if (status == 0)
        status = open_configured_listeners(supervisor, error);
    if (status == 0)
        status = start_settings(supervisor, error);
    if (status == 0)
        status = open_yard(supervisor, error);
    if (status == 0)
        status = secret_holder_open(&supervisor->secret_holder, &supervisor->state,
                                    take_inherited(supervisor, INHERITED_SECRETS), error);
    if (status == 0 && is_standing_by(supervisor))
        status = begin_take_over(supervisor, error);
    if (status == 0)
        status = namespaces_file_update(supervisor->state.root, config, error);
    if (status == 0)
        status = memory_files_provide_rings(&supervisor->memory_files, error);
    if (status == 0)
        status = hand_over_open(&supervisor->hand_over,
                                take_inherited(supervisor, INHERITED_TAKE_OVER), error);
    if (status == 0 && is_in_charge(supervisor))
        status = listeners_open_api(&supervisor->listeners, &supervisor->state, error);
    if (status < 0)
        return status;

    gateway_record_event(&supervisor->recorder, "start");
    notifier_start_disk_wait_thread(&supervisor->notifier);
    if (yard_is_open(&supervisor->yard)) {
        drift_start(&supervisor->drift);
        status =
            descriptors_open_in_yard(&supervisor->descriptors, &supervisor->yard,
                                     supervisor->inheritance.descriptors + INHERITED_NFLOGS, error);
        if (status == 0)
            status = interposers_load(&supervisor->links.interposers, supervisor->loop,
                                      &supervisor->yard, error);
    }
    inheritance_close_unused(&supervisor->inheritance);
    if (status == 0)
        status = children_start(&supervisor->children, error);
    if (status < 0 && is_in_charge(supervisor))
        listeners_close_api(&supervisor->listeners, &supervisor->state);
    return status;
}

int startup_open_read_only(struct supervisor *supervisor, const char *state_path, enum role role,
                           struct error *error)
{
    supervisor->settings.current.read_only_roles = ROLE_BIT(ROLE_CONTROL) | ROLE_BIT(role);
    supervisor->listeners.api_unix = READ_ONLY_LISTENER_FD;

    int status = state_open_read_only(&supervisor->state, state_path, error);
    if (status == 0)
        status = open_recorder(supervisor, error);
    if (status == 0)
        status = start_settings(supervisor, error);
    return status < 0 ? status : children_start(&supervisor->children, error);
}
