/*
 * An interposer: a network namespace of Postern's between a workload and the links that it had.
 *
 *     the workload             the interposer                 the node
 *     eth0 ══════════ in0 ─┬─► listeners, and proxyd's ─► outer link ══════ its peer
 *     (replacement)  (inner)│   sockets to origins          (the old eth0)
 *                           └◄── inbound connections ◄────────┘
 *
 * The interposer has the workload's addresses too, so that proxyd can connect from them. They are
 * on the inner link, so nothing answers ARP for them once the workload is gone. Routing goes by a
 * packet's mark, which only rules.c and the listeners set: a packet from the workload with no mark
 * is delivered locally. So nothing is forwarded without the rules.
 *
 * A bind mount keeps an interposer alive while no gateway runs, and after a detach.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "netsetup/in_place/pins.h"
#include "netsetup/kernel/link_settings.h"
#include "netsetup/yard/yard.h"

#define INTERPOSER_ADDRESS IPV4(169, 254, 80, 1)
#define WORKLOAD_NEXT_HOP IPV4(169, 254, 80, 2) /* the interposer's name for the workload's MAC */

enum {
    /* An inner link, its replacement and its outer link share a number, which is below this. */
    LINK_NUMBERS = 32,
    /* An outer link and its replacement have the same index: this plus their number. */
    OUTER_INDEX_BASE = 1 << 21,

    GROUP_VETH = 0x7070,  /* of inner links and replacements */
    GROUP_OUTER = 0x7071, /* of an outer link, once it has its routes */

    MARK_INWARD = 1,
    MARK_OUTWARD = 2,
};

/* Slow work on links, done by a thread. Until it ends, only that thread may use `route`. */
struct interposer_job {
    pthread_t thread;
    bool is_started;
    atomic_bool is_done;
    int status;
    int (*work)(void *context);
    void (*release)(void *context);
    void *context;
};

struct interposer {
    uint64_t cookie; /* of the workload's namespace */
    int namespace;
    struct mnl_socket *route, *filter, *link_events;
    struct interposer_job job;

    /* As of interposer_refresh(). The first three have a bit for each number. */
    uint32_t inner_links, outer_links, unrouted_links;
    bool has_had_default_route;
};

struct interface_name interposer_inner_name(unsigned number);

/* The second fails as pins_open_namespace() does. Close the interposer also after a failure. */
MUST_CHECK int interposer_create(struct interposer *interposer, const struct yard *yard,
                                 const struct pin_directory *pins, uint64_t cookie);
MUST_CHECK int interposer_reopen(struct interposer *interposer, const struct yard *yard,
                                 const struct pin_directory *pins, uint64_t cookie);
void interposer_close(struct interposer *interposer);

/*
 * Lets a segment outside the window belong to its inbound connection, or it would be answered by a
 * reset. Call it after the rules are written, which loads the module that has the setting.
 */
void interposer_relax_tracking(const struct interposer *interposer, const struct yard *yard);

/* Waits for any job, and reads which links there are. */
MUST_CHECK int interposer_refresh(struct interposer *interposer);

/* Sets up a new inner link, and routes `addresses` to the workload's `mac` over it. */
MUST_CHECK int interposer_connect_inner(struct interposer *interposer, unsigned number,
                                        const struct mac_address *mac, const uint32_t *addresses,
                                        size_t count);
/* Records, for good, that the workload has a way to the network of its own. */
MUST_CHECK int interposer_note_default_route(struct interposer *interposer);

/* Starts to delete each outer link whose replacement has been deleted, as its runtime intended. */
MUST_CHECK int interposer_delete_unused_links(struct interposer *interposer);

/* `work` must not allocate, since the supervisor forks. `release` runs when the job is joined. */
void interposer_start_job(struct interposer *interposer, int (*work)(void *context),
                          void (*release)(void *context), void *context);
bool interposer_is_busy(const struct interposer *interposer);
/* Waits for any job, and logs its failure. */
void interposer_wait(struct interposer *interposer);
