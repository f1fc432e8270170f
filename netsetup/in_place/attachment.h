/* Attachment in place: rules and listeners inside a namespace that keeps its own wiring. */
#pragma once

#include <sys/types.h>

#include "netsetup/yard/yard.h"

enum {
    IN_PLACE_UPLINKS_MAX = 8,
    IN_PLACE_LISTENING_PORTS_MAX = 64,
};

/* A zeroed one is closed. */
struct in_place_attachment {
    struct mnl_socket *route, *filter, *changes;
    dev_t device;
    ino_t inode;
    bool was_blocked; /* by an earlier sandbox */
    bool quarantined; /* saved inbound connections are cut too */
    uint32_t generation;

    /* What the rules are made from. */
    uint16_t ports[LINK_DROPS]; /* of the listeners */
    size_t uplink_count, listening_port_count;
    int uplinks[IN_PLACE_UPLINKS_MAX];
    /* Where the workload was listening when it was attached. */
    uint16_t listening_ports[IN_PLACE_LISTENING_PORTS_MAX];
};

static inline bool in_place_is_open(const struct in_place_attachment *attachment)
{
    return attachment->filter != NULL;
}

/* Makes `sockets` up to LINK_DROPS. After a failure the namespace is as it was. */
MUST_CHECK int in_place_open(struct in_place_attachment *attachment, const struct yard *yard,
                             int namespace, bool quarantined, int *sockets, struct error *error);
/* Nothing is captured any more, and unless it is released nothing gets out. */
void in_place_close(struct in_place_attachment *attachment, enum link_release release);

MUST_CHECK int in_place_set_quarantine(struct in_place_attachment *attachment, bool quarantined,
                                       struct error *error);

/* Writes the rules again if they, the links or the routes have changed. Returns 1 if the rules were
 * gone. */
MUST_CHECK int in_place_repair(struct in_place_attachment *attachment);

bool in_place_matches_path(const struct in_place_attachment *attachment, const char *path);
