#include "supervisor/take_over/predecessors.h"

#include <sys/socket.h>

#include "lib/base/file.h"

static void on_message(void *owner, struct message *message)
{
    const struct predecessor *predecessor = owner;
    struct predecessor_set *set = predecessor->set;

    set->on_message(set->owner, (uint32_t)(predecessor - set->all), message->type);
}

void predecessors_add(struct predecessor_set *set, uint32_t instance, int fd)
{
    struct predecessor *predecessor = &set->all[instance];

    channel_close(&predecessor->channel);
    predecessor->set = set;
    channel_open(&predecessor->channel, set->loop, fd, ROLE_SUPERVISOR, on_message, predecessor);
}

void predecessors_connect(struct predecessor_set *set, struct channel *control)
{
    for (uint32_t instance = 0; instance < INSTANCES_MAX; instance++) {
        struct channel *predecessor = &set->all[instance].channel;
        const struct peer_message follower = {.role = ROLE_CONTROL, .index = instance};
        int ends[2];

        if (!channel_is_open(predecessor))
            continue;
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
            channel_send(predecessor, MESSAGE_TAKE_OVER_STOP, NULL);
            continue;
        }
        channel_send_with(control, MESSAGE_PEER, &follower, &ends[0], 1);
        channel_send_with(predecessor, MESSAGE_TAKE_OVER_FOLLOW, NULL, &ends[1], 1);
        fd_close(&ends[0]);
        fd_close(&ends[1]);
    }
}

void predecessors_send(struct predecessor_set *set, uint32_t instance, enum message_type type)
{
    if (instance < INSTANCES_MAX)
        channel_send(&set->all[instance].channel, type, NULL);
}

void predecessors_stop_all(struct predecessor_set *set)
{
    for (uint32_t instance = 0; instance < INSTANCES_MAX; instance++)
        predecessors_send(set, instance, MESSAGE_TAKE_OVER_STOP);
}

bool predecessors_are_running(const struct predecessor_set *set)
{
    for (uint32_t instance = 0; instance < INSTANCES_MAX; instance++)
        if (channel_is_open(&set->all[instance].channel))
            return true;
    return false;
}

void predecessors_close(struct predecessor_set *set)
{
    for (uint32_t instance = 0; instance < INSTANCES_MAX; instance++)
        channel_close(&set->all[instance].channel);
}
