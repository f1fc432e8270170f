/* `postern serve`: replaces this process with the supervisor. */
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "cli/api/client.h"
#include "cli/api/gateway.h"
#include "cli/commands/commands.h"
#include "lib/base/file.h"
#include "lib/confine/process.h"

/*
 * Any command may have started an on-demand gateway while the service was restarting. Stop that
 * gateway, so that this one can take over. Its sandboxes keep running.
 */
static int stop_on_demand_gateway(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *status = NULL;
    pid_t supervisor = gateway_find_supervisor(invocation);
    struct error ignored;

    if (supervisor <= 1)
        return 0;

    if (gateway_wait_until_settled(invocation, error) < 0)
        return -ETIMEDOUT;
    ignore_result(client_get(invocation, "/v1/status", &status, &ignored));
    if (!json_is_true(json_object_get(status, "exit_when_idle")))
        return 0;
    kill(supervisor, SIGTERM);
    return gateway_wait_for_exit(invocation, error);
}

int command_serve(struct invocation *invocation, struct error *error)
{
    bool on_demand = option_value(invocation, OPTION_EXIT_WHEN_IDLE);
    const bool takes_over = option_value(invocation, OPTION_TAKE_OVER);
    const char *mode = takes_over ? "take-over" : "stay";
    CLEANUP(fd_close) int lock = -1;
    char path[PATH_MAX];
    int status = process_find_own_program("postern-supervisor", path, sizeof(path), error);

    if (status < 0)
        return status;
    if (on_demand && takes_over)
        return FAIL(error, -EINVAL, "give either --take-over or --exit-when-idle");
    if (!on_demand && !takes_over && geteuid() == 0) {
        if ((lock = gateway_lock_starting(invocation, error)) < 0)
            return lock;
        if ((status = stop_on_demand_gateway(invocation, error)) < 0)
            return status;
        gateway_take_lock(invocation); /* before the exec releases start.lock */
    }
    execl(path, path, invocation->state_directory, invocation->config ? invocation->config : "",
          on_demand ? "exit-when-idle" : mode, (char *)NULL);
    return FAIL_ERRNO(error, "cannot run %s", path);
}
