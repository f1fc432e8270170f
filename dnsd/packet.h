/* What a packet that the yard refused was trying to do. No I/O. */
#pragma once

#include "lib/audit/reason.h"

struct refused_packet {
    enum reason reason;
    char protocol[16]; /* "udp", "ip-47", "arp", "ether-88cc" */
    uint32_t address;  /* the destination; 0 if there is none */
    uint16_t port;
    uint32_t claimed_source; /* of a spoofed one */
};

/* `frame` is its Ethernet header, and `payload` the start of what follows. Either may be cut short.
 */
void packet_classify_frame(struct slice frame, bool tagged, struct slice payload,
                           struct refused_packet *packet);

/* For one whose source was right, and whose protocol is not carried. */
void packet_classify_ip(struct slice payload, struct refused_packet *packet);
