/* The nftables rules of an interposer. */
#pragma once

#include "netsetup/in_place/interposer.h"
#include "netsetup/kernel/nft.h"

struct interposer_rules {
    uint32_t inner_links; /* a bit for each number */
    uint32_t listener_address;
    uint16_t log_group;
    bool drops_frames; /* instead of rejecting them, for a kernel that cannot */

    bool quarantined;
    /* For a quarantine: what the node's own packets to the workload look like. */
    uint32_t node_addresses[LINK_NUMBERS]; /* 0 where there is none */
    uint8_t node_time_to_live;
};

/* An inbound connection that is older than the interposer. Each member is in network byte order. */
struct earlier_connection {
    uint32_t peer_address;
    uint16_t peer_port, padding;
    uint32_t address;
    uint16_t port, more_padding;
};

/* Replaces any earlier rules, except those for earlier connections. */
void interposer_rules_write(struct nft_batch *nft, const struct interposer_rules *rules);

/* Lets these connections go on, though connection tracking has not seen them start. */
void interposer_rules_admit(struct nft_batch *nft, const struct earlier_connection *connections,
                            size_t count);
