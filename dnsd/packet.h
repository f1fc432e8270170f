/* Works out why the firewall refused a packet, and where the packet was going. No I/O. */
#pragma once

#include "lib/audit/reason.h"

struct refused_packet {
    enum reason reason;
    char protocol[16]; /* "udp", "ip-47", "arp", "ether-88cc" */
    uint32_t address;  /* the destination; 0 if there is none */
    uint16_t port;
    uint32_t claimed_source; /* for REASON_SPOOFED_SOURCE */
};

/*
 * For a frame that the bridge table refused. `frame` is its Ethernet header, and `payload` is the
 * start of what follows. Either may be truncated.
 */
void packet_classify_frame(struct slice frame, bool tagged, struct slice payload,
                           struct refused_packet *packet);

/* For an IP packet whose source was valid, but whose protocol the gateway does not carry. */
void packet_classify_ip(struct slice payload, struct refused_packet *packet);
