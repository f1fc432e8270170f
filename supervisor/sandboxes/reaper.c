#include "supervisor/sandboxes/reaper.h"

#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/confine/cgroup.h"
#include "netsetup/yard/resolv_conf.h"
#include "supervisor/processes/keeper.h"

/* Runs in the child. */
static int delete_batch(struct link_reaper *reaper)
{
    const struct yard *yard = reaper->yard;
    CLEANUP(fd_close) int sandboxes = state_open_home(reaper->state, ROLE_KEEPER);
    CLEANUP(fd_close) int address_maps = state_open_home(reaper->state, ROLE_DNSD);
    CLEANUP(netlink_close) struct mnl_socket *route = NULL; /* the parent is using the yard's own */
    int status =
        yard_is_open(yard) ? yard_open_netlink(yard, yard->namespace, NETLINK_ROUTE, 0, &route) : 0;

    LIST_EACH(item, &reaper->batch) {
        const struct link_message *request =
            &CONTAINER_OF(item, struct sandbox_link, pending_delete)->request;
        const char *id = request->identity.id;

        keeper_process_kill(reaper->state, id);
        if (request->kind == LINK_NETNS)
            resolv_conf_remove(request->netns);
        memory_files_remove_counters(reaper->memory_files, id);
        reservations_set(&reaper->reservations->table, request->handle.slot,
                         (struct reservation){0});

        /*
         * The directory names the cgroups. If they cannot be removed, keep it for the next start.
         */
        CLEANUP(fd_close) int home = directory_open(sandboxes, id);
        int removed = cgroup_remove(home);
        if (removed == 0)
            removed = directory_remove(sandboxes, id);
        if (removed == 0)
            removed = directory_remove(address_maps, id);
        if (removed < 0)
            log_line("cannot clean up after %s: %s", id, strerror(-removed));
    }
    return route ? rtnl_delete_group(route, YARD_PENDING_DELETE_GROUP) : status;
}

void reaper_run(struct link_reaper *reaper)
{
    if (reaper_is_running(reaper) ||
        (list_is_empty(&reaper->waiting) && list_is_empty(&reaper->batch) && !reaper->needs_run))
        return;
    for (struct list *item; (item = list_pop(&reaper->waiting));)
        list_append(&reaper->batch, item);

    pid_t pid = fork();
    if (pid == 0) {
        int status = prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ? errno_code() : delete_batch(reaper);
        if (status < 0)
            log_line("cannot delete links: %s", strerror(-status));
        _exit(status < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    reaper->pid = MAX(pid, 0);
    reaper->needs_run = pid < 0;
}

void reaper_add_link(struct link_reaper *reaper, struct sandbox_link *link)
{
    list_append(&reaper->waiting, &link->pending_delete);
    reaper_run(reaper);
}

void reaper_add_interface(struct link_reaper *reaper)
{
    reaper->needs_run = true;
    reaper_run(reaper);
}

bool reaper_handle_exit(struct link_reaper *reaper, pid_t pid, int wait_status)
{
    if (pid != reaper->pid)
        return false;
    reaper->pid = 0;
    if (wait_status != 0) {
        reaper->needs_run = true; /* the next tick retries the same batch */
        return true;
    }

    CLEANUP(fd_close) int sandboxes = state_open_home(reaper->state, ROLE_KEEPER);
    for (struct list *item; (item = list_pop(&reaper->batch));) {
        struct sandbox_link *link = CONTAINER_OF(item, struct sandbox_link, pending_delete);
        struct outcome_message outcome = {.handle = link->port.handle, .usage = link->final_usage};
        if (faccessat(sandboxes, link->request.identity.id, F_OK, 0) == 0)
            outcome.status =
                FAIL(&outcome.error, -EBUSY, "its cgroups or files are left until the next start");
        channel_send(reaper->control, MESSAGE_LINK_REMOVED, &outcome);
        free(link);
    }
    reaper_run(reaper);
    return true;
}
