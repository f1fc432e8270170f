#include "supervisor/sandboxes/reaper.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/confine/cgroup.h"
#include "netsetup/yard/resolv_conf.h"
#include "supervisor/state/directory.h"
#include "supervisor/state/memory_files.h"

enum {
    KEEPER_WAIT_MS = 10000,
    KEEPER_POLL_MS = 5,
};

static void end_keeper(int sandboxes, const char *id, const char *lock_name)
{
    char path[64];

    TEXT_FORMAT(path, "%s/%s", id, lock_name);
    CLEANUP(fd_close) int fd = openat(sandboxes, path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    for (unsigned waited = 0; fd >= 0 && waited < KEEPER_WAIT_MS; waited += KEEPER_POLL_MS) {
        struct flock lock = {.l_type = F_WRLCK};
        if (fcntl(fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK || lock.l_pid <= 1)
            return;
        kill(-lock.l_pid, SIGKILL); /* its group, which holds the VMM */
        usleep(KEEPER_POLL_MS * 1000);
    }
}

static int reap(struct supervisor *supervisor)
{
    struct yard *yard = &supervisor->yard;
    CLEANUP(fd_close) int sandboxes = state_open_home(supervisor, ROLE_KEEPER);
    CLEANUP(fd_close) int names = state_open_home(supervisor, ROLE_DNSD);
    CLEANUP(netlink_close) struct mnl_socket *route = NULL;
    int status =
        yard_is_open(yard) ? yard_open_netlink(yard, yard->namespace, NETLINK_ROUTE, 0, &route) : 0;

    LIST_EACH(item, &supervisor->reaping) {
        const struct link_message *request = &CONTAINER_OF(item, struct link, doomed)->request;
        end_keeper(sandboxes, request->identity.id, KEEPER_LOCK);
        end_keeper(sandboxes, request->identity.id, KEEPER_RESCUE_LOCK);
        if (request->kind == LINK_NETNS)
            resolv_conf_remove(request->netns);

        memory_files_remove_tally(supervisor, request->identity.id);
        promises_set(&supervisor->promises, request->handle.slot, (struct promise){0});

        /* Its directory says where its cgroups are, so it stays for the next start if they do. */
        CLEANUP(fd_close) int home = directory_open(sandboxes, request->identity.id);
        int removed = cgroup_remove(home);
        if (removed == 0)
            removed = directory_remove(sandboxes, request->identity.id);
        if (removed == 0)
            removed = directory_remove(names, request->identity.id);
        if (removed < 0)
            log_line("cannot clean up after %s: %s", request->identity.id, strerror(-removed));
    }
    return !route ? status : rtnl_delete_group(route, YARD_PENDING_DELETE_GROUP);
}

void reaper_run(struct supervisor *supervisor)
{
    if (supervisor->reaper > 0 ||
        (list_is_empty(&supervisor->doomed) && list_is_empty(&supervisor->reaping) &&
         !supervisor->strays_doomed))
        return;
    for (struct list *item; (item = list_pop(&supervisor->doomed));)
        list_append(&supervisor->reaping, item);

    pid_t pid = fork();
    if (pid == 0) {
        int status = prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ? errno_code() : reap(supervisor);
        if (status < 0)
            log_line("cannot delete links: %s", strerror(-status));
        _exit(status < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    supervisor->reaper = MAX(pid, 0);
    supervisor->strays_doomed = pid < 0;
}

void reaper_take(struct supervisor *supervisor, struct link *link)
{
    if (link)
        list_append(&supervisor->doomed, &link->doomed);
    else
        supervisor->strays_doomed = true;
    reaper_run(supervisor);
}

bool reaper_note_exit(struct supervisor *supervisor, pid_t pid, int wait_status)
{
    if (pid != supervisor->reaper)
        return false;
    supervisor->reaper = 0;
    if (wait_status != 0) {
        supervisor->strays_doomed = true; /* the next tick tries the same ones again */
        return true;
    }

    CLEANUP(fd_close) int sandboxes = state_open_home(supervisor, ROLE_KEEPER);
    for (struct list *item; (item = list_pop(&supervisor->reaping));) {
        struct link *link = CONTAINER_OF(item, struct link, doomed);
        struct outcome_message outcome = {.handle = link->port.handle, .usage = link->usage};
        if (faccessat(sandboxes, link->request.identity.id, F_OK, 0) == 0)
            outcome.status =
                FAIL(&outcome.error, -EBUSY, "its cgroups or files are left until the next start");
        channel_send(supervisor_control(supervisor), MESSAGE_LINK_REMOVED, &outcome);
        free(link);
    }
    reaper_run(supervisor);
    return true;
}
