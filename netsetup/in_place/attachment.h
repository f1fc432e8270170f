/*
 * In-place attachment: puts rules and listeners inside a network namespace that keeps its own links
 * and routes. The namespace has no link to the yard. See rules.c for the firewall.
 */
#pragma once

#include <sys/types.h>

#include "netsetup/yard/yard.h"

enum {
    IN_PLACE_UPLINKS_MAX = 8,
    IN_PLACE_LISTENING_PORTS_MAX = 64,
};

/* A zeroed attachment is not open. */
struct in_place_attachment {
    struct mnl_socket *route, *filter, *changes;
    dev_t device;
    ino_t inode;
    bool was_blocked; /* an earlier sandbox had left the namespace blocked */
    bool quarantined; /* inbound connections are blocked too */
    uint32_t generation;

    /* The inputs from which the rules are generated. */
    uint16_t ports[LINK_DROPS]; /* of the listeners */
    size_t uplink_count, listening_port_count;
    int uplinks[IN_PLACE_UPLINKS_MAX];
    /* The TCP ports on which the workload was listening when it was attached. */
    uint16_t listening_ports[IN_PLACE_LISTENING_PORTS_MAX];
};

static inline bool in_place_is_open(const struct in_place_attachment *attachment)
{
    return attachment->filter != NULL;
}

/*
 * Loads the rules, and fills `sockets` up to and including LINK_DROPS. The caller closes them, also
 * after a failure, which leaves the namespace's rules and routes unchanged.
 */
MUST_CHECK int in_place_open(struct in_place_attachment *attachment, const struct yard *yard,
                             int namespace, bool quarantined, int *sockets, struct error *error);
/* Stops capturing traffic. The namespace stays blocked, unless `release` says otherwise. */
void in_place_close(struct in_place_attachment *attachment, enum link_release release);

MUST_CHECK int in_place_set_quarantine(struct in_place_attachment *attachment, bool quarantined,
                                       struct error *error);

/*
 * Rewrites the rules if the ruleset, the links or the routes have changed. Returns 1 if the rules
 * had been deleted, and otherwise 0.
 */
MUST_CHECK int in_place_repair(struct in_place_attachment *attachment);

/* Whether `path` still leads to the attached namespace. */
bool in_place_matches_path(const struct in_place_attachment *attachment, const char *path);
