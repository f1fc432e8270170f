#include "supervisor/sandboxes/drift.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "netsetup/yard/port_setup.h"
#include "netsetup/yard/tap.h"
#include "supervisor/sandboxes/requests.h"

enum {
    VISITS_EACH_TICK = 128
};

/* A control that misses this learns of it when it asks for the link again. */
static void report_lost(struct link *link)
{
    const struct outcome_message outcome = {.handle = link->port.handle};

    link->is_lost = true;
    links_cut(link);
    channel_send(supervisor_control(link->supervisor), MESSAGE_LINK_LOST, &outcome);
}

static void note_deletion(void *supervisor, const struct link_info *deleted)
{
    struct link *link = deleted->group == YARD_PENDING_DELETE_GROUP
                            ? NULL
                            : links_find(supervisor, deleted->index, NULL);

    if (link)
        report_lost(link);
}

static void on_yard_change(void *owner, unsigned ready)
{
    struct supervisor *supervisor = owner;

    (void)ready;
    if (rtnl_read_deletions(supervisor->yard.link_events, note_deletion, supervisor) == 0)
        return;
    for (size_t slot = 0; slot < ARRAY_SIZE(supervisor->links); slot++) {
        struct link *link = supervisor->links[slot];
        if (link && link->port.admitted && !port_has_link(&supervisor->yard, &link->port))
            report_lost(link);
    }
}

void patrol_start(struct supervisor *supervisor)
{
    if (!yard_is_open(&supervisor->yard))
        return;
    watch_init(&supervisor->link_watch, supervisor->loop,
               mnl_socket_get_fd(supervisor->yard.link_events), on_yard_change, supervisor);
    watch_want(&supervisor->link_watch, WATCH_READ);
}

void patrol_guard_yard(struct supervisor *supervisor)
{
    int status = yard_repair_firewall(&supervisor->yard);

    if (status > 0)
        supervisor_alert(supervisor, REASON_RULES_CHANGED, NULL);
    if (status < 0) {
        log_line("cannot restore the yard's firewall: %s", strerror(-status));
        supervisor_stop(supervisor, EXIT_FAILURE);
    }
}

/* After a failure it is tried again at the next visit. */
static void repair_enclosure(void *owner, unsigned ready)
{
    struct link *link = owner;

    (void)ready;
    if (in_place_repair(&link->attachment) > 0)
        supervisor_alert(link->supervisor, REASON_RULES_CHANGED, link->request.identity.id);
}

void patrol_watch_enclosure(struct link *link)
{
    watch_init(&link->changes, link->supervisor->loop, mnl_socket_get_fd(link->attachment.changes),
               repair_enclosure, link);
    watch_want(&link->changes, WATCH_READ);
}

static bool has_lost_tap(const struct link *link)
{
    CLEANUP(fd_close) int namespace = links_reopen_namespace(link);
    return namespace >= 0 && tap_is_gone(&link->supervisor->yard, namespace, link->request.device);
}

/* Postern's own sockets keep a namespace alive, so only its path tells that its owner is done with
 * it. */
static void visit(struct link *link)
{
    if (link->request.kind == LINK_TAP
            ? has_lost_tap(link)
            : !in_place_matches_path(&link->attachment, link->request.netns))
        report_lost(link);
    else if (link->request.kind == LINK_IN_PLACE)
        repair_enclosure(link, 0);
}

void patrol_run(struct supervisor *supervisor)
{
    if (!yard_is_open(&supervisor->yard))
        return;
    patrol_guard_yard(supervisor);
    for (size_t looked = 0, visits = 0;
         looked <= supervisor->highest_slot && visits < VISITS_EACH_TICK; looked++) {
        supervisor->patrolled_slot =
            (supervisor->patrolled_slot + 1) % (supervisor->highest_slot + 1);

        struct link *link = supervisor->links[supervisor->patrolled_slot];
        if (link && (in_place_is_open(&link->attachment) ||
                     (link->port.is_external_tap && link->port.admitted))) {
            visit(link);
            visits++;
        }
    }
}
