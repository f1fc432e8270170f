#include "supervisor/take_over/hand_over.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "supervisor/state/instances.h"
#include "supervisor/state/records.h"
#include "supervisor/take_over/inheritance.h"

#define LOG_WRITERS (ROLE_BIT(ROLE_AUDITD) | ROLE_BIT(ROLE_EXPORTER))

enum {
    OFFER_WAIT_MS = 30000,
    CALLS_WAIT_MS = 5000,
    EXIT_WAIT_MS = 3000, /* for a worker that was told to stop, before it is killed */
    COMMIT_WAIT_MS = 90000,
};

static const struct worker_descriptors *resources_of(const struct hand_over *hand_over)
{
    return hand_over->children->descriptors;
}

static const struct config *config_of(const struct hand_over *hand_over)
{
    return &hand_over->children->settings->current.config;
}

static void enter_step(struct hand_over *hand_over, enum hand_over_step step, uint64_t wait_ms)
{
    hand_over->step = step;
    timer_start(&hand_over->deadline, wait_ms);
}

void hand_over_accept(struct hand_over *hand_over)
{
    channel_close(&hand_over->successor);
    timer_stop(&hand_over->deadline);
    hand_over->step = HAND_OVER_IDLE;
    acceptor_set_active(&hand_over->acceptor, true);
}

/* Ends the take-over in whichever way its step allows. */
static void give_up(struct hand_over *hand_over, const char *why)
{
    if (hand_over->step == HAND_OVER_DRAINING) {
        log_line("closing the connections that are left: %s", why);
        hand_over->handlers->on_drained(hand_over->owner);
    } else if (!hand_over_has_begun(hand_over)) {
        hand_over_accept(hand_over);
    } else if (hand_over->step != HAND_OVER_UNDOING) {
        gateway_record_alert(hand_over->children->recorder, REASON_TAKE_OVER_FAILED, why);
        channel_send(&hand_over->successor, MESSAGE_TAKE_OVER_STOP, NULL);
        children_stop(hand_over->children, ROLE_BIT(ROLE_CONTROL));
        enter_step(hand_over, HAND_OVER_UNDOING, EXIT_WAIT_MS);
    }
}

static void send_descriptor(struct hand_over *hand_over, uint64_t kind, int fd)
{
    if (fd >= 0)
        channel_send_with(&hand_over->successor, MESSAGE_TAKE_OVER_DESCRIPTOR, &kind, &fd, 1);
}

static void send_offer(struct hand_over *hand_over)
{
    const struct worker_descriptors *own = resources_of(hand_over);
    const struct yard *yard = hand_over->links->yard;
    const int descriptors[] = {
        [INHERITED_YARD] = yard_is_open(yard) ? yard->namespace : -1,
        [INHERITED_MEMORY_DIRECTORY] = own->memory_files->directory,
        [INHERITED_DOORBELL] = own->recorder->doorbell,
        [INHERITED_CONNECTION_COUNTS] = own->connection_counts,
        [INHERITED_SECRETS] = own->secret_holder->memfd,
        [INHERITED_RESERVATIONS] = own->reservations->writable,
        [INHERITED_NOTIFIER] = hand_over->notifier->socket,
        [INHERITED_TAKE_OVER] = hand_over->acceptor.watch.fd,
        [INHERITED_API_UNIX] = own->listeners->api_unix,
        [INHERITED_API_TCP] = own->listeners->api_tcp,
        [INHERITED_PROXY] = own->listeners->proxy,
        [INHERITED_DNS_UDP] = own->listeners->dns_udp,
        [INHERITED_DNS_TCP] = own->listeners->dns_tcp,
    };
    struct offer_message offer = inheritance_describe_settings(own->state, config_of(hand_over));

    for (size_t kind = 0; kind < ARRAY_SIZE(descriptors); kind++)
        send_descriptor(hand_over, kind, descriptors[kind]);
    for (uint32_t instance = 0; instance < INSTANCES_MAX; instance++) {
        const struct channel *predecessor = &hand_over->predecessors->all[instance].channel;
        if (channel_is_open(predecessor))
            send_descriptor(hand_over, INHERITED_PREDECESSORS + instance, predecessor->watch.fd);
    }
    for (uint32_t shard = 0; shard < WORKERS_MAX && own->nflog[shard]; shard++)
        send_descriptor(hand_over, INHERITED_NFLOGS + shard, mnl_socket_get_fd(own->nflog[shard]));
    offer.instance = own->state->instance;
    offer.has_watchdog = hand_over->notifier->has_watchdog;
    channel_send(&hand_over->successor, MESSAGE_TAKE_OVER_OFFER, &offer);
}

static void begin(struct hand_over *hand_over, uint32_t successor_instance)
{
    hand_over->successor_instance = successor_instance;
    enter_step(hand_over, HAND_OVER_FINISHING_CALLS, CALLS_WAIT_MS);
    children_set_other_instances(hand_over->children, resources_of(hand_over)->instance.others |
                                                          1U << successor_instance);
    children_set_stage(hand_over->children, INSTANCE_HANDING_OVER);
    hand_over->handlers->on_begin(hand_over->owner);
}

static void release(struct hand_over *hand_over)
{
    const struct link_table *links = hand_over->links;
    const struct firewall_message firewall = yard_is_open(links->yard)
                                                 ? yard_describe_firewall(links->yard)
                                                 : (struct firewall_message){0};
    struct error error;

    if (children_start_follower(hand_over->children, &error) < 0) {
        give_up(hand_over, error.text);
        return;
    }
    for (size_t slot = 0; slot <= links->highest_slot; slot++) {
        const struct yard_port *port = links->slots[slot] ? &links->slots[slot]->port : NULL;
        if (port && port->listeners[LINK_TCP] >= 0)
            channel_send_with(&hand_over->successor, MESSAGE_TAKE_OVER_LINK,
                              &(struct inherited_link_message){port->handle}, port->listeners,
                              ARRAY_SIZE(port->listeners));
    }
    channel_send(&hand_over->successor, MESSAGE_TAKE_OVER_RELEASE, &firewall);
    enter_step(hand_over, HAND_OVER_RELEASED, COMMIT_WAIT_MS);
}

static void commit(struct hand_over *hand_over)
{
    char main_pid[32];

    enter_step(hand_over, HAND_OVER_DRAINING, config_of(hand_over)->timeouts.drain_ms);
    children_set_stage(hand_over->children, INSTANCE_DRAINING);
    state_unlock(resources_of(hand_over)->state);
    acceptor_close(&hand_over->acceptor);
    predecessors_close(hand_over->predecessors);
    if (hand_over->successor_pid > 0 &&
        TEXT_FORMAT(main_pid, "MAINPID=%d", hand_over->successor_pid))
        notifier_send(hand_over->notifier, main_pid);
    hand_over->handlers->on_commit(hand_over->owner);
}

static bool is_successor_running(const struct hand_over *hand_over)
{
    const struct state_directory *state = resources_of(hand_over)->state;

    return instances_find_others(state->root, state->instance) >> hand_over->successor_instance & 1;
}

void hand_over_advance(struct hand_over *hand_over)
{
    struct child_table *children = hand_over->children;

    if (children->is_shutting_down)
        return;
    if (hand_over->step == HAND_OVER_FINISHING_CALLS &&
        !children_are_running(children, ROLE_BIT(ROLE_CONTROL)) &&
        !reaper_is_running(hand_over->reaper)) {
        children_stop(children, LOG_WRITERS);
        enter_step(hand_over, HAND_OVER_CLOSING_LOG, EXIT_WAIT_MS);
    }
    if (hand_over->step == HAND_OVER_CLOSING_LOG && !children_are_running(children, LOG_WRITERS))
        release(hand_over);
    if (hand_over->step == HAND_OVER_UNDOING &&
        !children_are_running(children, ROLE_BIT(ROLE_CONTROL)) &&
        !is_successor_running(hand_over)) {
        hand_over_accept(hand_over);
        hand_over->handlers->on_undone(hand_over->owner);
    }
    if (hand_over->step == HAND_OVER_DRAINING && children_are_drained(children))
        hand_over->handlers->on_drained(hand_over->owner);
}

void hand_over_handle_exit(struct hand_over *hand_over, const struct child_process *worker)
{
    const bool is_expected =
        (ROLE_BIT(worker->role) & LOG_WRITERS) ||
        (worker->role == ROLE_CONTROL && hand_over->step == HAND_OVER_FINISHING_CALLS);
    char why[64];

    TEXT_FORMAT(why, "the old gateway's %s has exited",
                worker->role == ROLE_CONTROL ? "follower" : role_describe(worker->role)->name);
    if (!is_expected && !hand_over->children->is_shutting_down)
        give_up(hand_over, why);
}

static void on_deadline(void *owner)
{
    struct hand_over *hand_over = owner;

    switch (hand_over->step) {
    case HAND_OVER_FINISHING_CALLS: /* a control that hangs is killed for its missed heartbeats */
        children_stop(hand_over->children, ROLE_BIT(ROLE_CONTROL));
        break;
    case HAND_OVER_CLOSING_LOG:
        children_kill(hand_over->children, LOG_WRITERS);
        timer_start(&hand_over->deadline, EXIT_WAIT_MS);
        break;
    case HAND_OVER_UNDOING:
        /* While its channel is open, the pid is still the successor's. */
        if (hand_over->successor_pid > 0 && channel_is_open(&hand_over->successor))
            kill(hand_over->successor_pid, SIGKILL);
        break;
    case HAND_OVER_DRAINING:
        give_up(hand_over, "timeouts.drain has passed");
        break;
    default:
        give_up(hand_over, "the new gateway has not started in time");
    }
}

static void on_message(void *owner, struct message *message)
{
    struct hand_over *hand_over = owner;
    const enum hand_over_step step = hand_over->step;
    const uint64_t *number = &message->body.serial;

    if (hand_over->children->is_shutting_down)
        return;
    if (message->type == MESSAGE_TAKE_OVER_VERSION && step == HAND_OVER_OFFERED) {
        channel_send(&hand_over->successor, message->type, &(uint64_t){TAKE_OVER_VERSION});
        if (*number == TAKE_OVER_VERSION)
            send_offer(hand_over);
    } else if (message->type == MESSAGE_TAKE_OVER_BEGIN && step == HAND_OVER_OFFERED &&
               *number < INSTANCES_MAX) {
        begin(hand_over, (uint32_t)*number);
    } else if (message->type == MESSAGE_TAKE_OVER_FOLLOW &&
               (step == HAND_OVER_RELEASED || step == HAND_OVER_DRAINING)) {
        channel_send_with(children_control_channel(hand_over->children), MESSAGE_PEER,
                          &(struct peer_message){.role = ROLE_CONTROL}, message->descriptors, 1);
    } else if (message->type == MESSAGE_TAKE_OVER_COMMIT && step == HAND_OVER_RELEASED) {
        commit(hand_over);
    } else {
        give_up(hand_over, message->type == MESSAGE_CLOSED
                               ? "the new gateway has exited"
                               : "the new gateway has stopped this one");
    }
    hand_over_advance(hand_over);
}

static void on_accept(void *owner, int fd)
{
    struct hand_over *hand_over = owner;
    struct ucred peer = {0};

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0 ||
        peer.uid != geteuid()) {
        fd_close(&fd);
        return;
    }
    acceptor_set_active(&hand_over->acceptor, false);
    hand_over->successor_pid = peer.pid;
    channel_open(&hand_over->successor, hand_over->loop, fd, ROLE_SUPERVISOR, on_message,
                 hand_over);
    enter_step(hand_over, HAND_OVER_OFFERED, OFFER_WAIT_MS);
}

int hand_over_open(struct hand_over *hand_over, int inherited, struct error *error)
{
    const int listener =
        inherited >= 0 ? inherited
                       : socket_listen_at(resources_of(hand_over)->state->root, TAKE_OVER_SOCKET,
                                          SOCK_SEQPACKET | SOCK_NONBLOCK, 0600);

    if (listener < 0)
        return FAIL_CAUSE(error, listener, "cannot listen on " TAKE_OVER_SOCKET);
    timer_init(&hand_over->deadline, hand_over->loop, on_deadline, hand_over);
    acceptor_open(&hand_over->acceptor, hand_over->loop, listener, on_accept, hand_over);
    acceptor_set_active(&hand_over->acceptor, false);
    return 0;
}

void hand_over_close(struct hand_over *hand_over, bool removes_socket)
{
    if (removes_socket && watch_is_open(&hand_over->acceptor.watch))
        unlinkat(resources_of(hand_over)->state->root, TAKE_OVER_SOCKET, 0);
    acceptor_close(&hand_over->acceptor);
    timer_stop(&hand_over->deadline);
    if (!hand_over_has_begun(hand_over))
        channel_close(&hand_over->successor);
}
