/* Attachment in place: rules and listeners inside a namespace that keeps its own wiring. */
#pragma once

#include <sys/types.h>

#include "netsetup/yard/yard.h"

enum {
    ENCLOSURE_UPLINKS_MAX = 8,
    ENCLOSURE_SERVED_MAX = 64,
};

/* A zeroed one is closed. */
struct enclosure {
    struct mnl_socket *route, *filter, *changes;
    dev_t device;
    ino_t inode;
    bool was_closed;  /* by an earlier sandbox */
    bool quarantined; /* then inbound connections are cut too */
    uint32_t generation;

    /* What the rules are made from. */
    uint16_t ports[LINK_DROPS]; /* of the listeners */
    size_t uplink_count, served_count;
    int uplinks[ENCLOSURE_UPLINKS_MAX];
    /* Where the workload was listening when it was attached. */
    uint16_t served[ENCLOSURE_SERVED_MAX];
};

static inline bool enclosure_is_open(const struct enclosure *enclosure)
{
    return enclosure->filter != NULL;
}

/* Makes `sockets` up to LINK_DROPS. After a failure the namespace is as it was. */
MUST_CHECK int enclosure_open(struct enclosure *enclosure, const struct yard *yard, int namespace,
                              bool quarantined, int *sockets, struct error *error);
/* Nothing is captured any more, and unless it is released nothing gets out. */
void enclosure_close(struct enclosure *enclosure, enum link_release release);

MUST_CHECK int enclosure_set_quarantine(struct enclosure *enclosure, bool quarantined,
                                        struct error *error);

/* Writes the rules again if they, the links or the routes have changed. Returns 1 if the rules were
 * gone. */
MUST_CHECK int enclosure_repair(struct enclosure *enclosure);

bool enclosure_is_at(const struct enclosure *enclosure, const char *path);
