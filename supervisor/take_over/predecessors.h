/*
 * The channels to the instances of the gateway that are draining. The instance that serves holds
 * all of them, and passes them on when it is taken over. A predecessor stops when its channel
 * closes, so none goes on without a gateway to record its traffic and to send it changes.
 */
#pragma once

#include "lib/ipc/channel.h"

/* The owner fills in the first group of members. */
struct predecessor_set {
    struct event_base *loop;
    void (*on_message)(void *owner, uint32_t instance, enum message_type type);
    void *owner;

    struct predecessor {
        struct predecessor_set *set;
        struct channel channel;
    } all[INSTANCES_MAX];
};

/* Takes the descriptor. */
void predecessors_add(struct predecessor_set *set, uint32_t instance, int fd);

/* Gives a new control a channel to each predecessor's follower. */
void predecessors_connect(struct predecessor_set *set, struct channel *control);

/* Does nothing for an instance that is not a predecessor. */
void predecessors_send(struct predecessor_set *set, uint32_t instance, enum message_type type);
void predecessors_stop_all(struct predecessor_set *set);

bool predecessors_are_running(const struct predecessor_set *set);
void predecessors_close(struct predecessor_set *set);
