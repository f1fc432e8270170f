/*
 * Receives the packets that the firewall refuses, by nflog. Writes `drop` records, and serves DHCP.
 */
#pragma once

#include "dnsd/dnsd.h"

/* Takes ownership of the yard's nflog socket. */
void drops_open(struct dnsd *dnsd, int socket);

/* Call it once the sandbox table is complete. Until then, packets wait in the socket. */
void drops_start(struct dnsd *dnsd);

/* Takes ownership of an in-place attachment's nflog socket, and starts to read it. */
void drops_open_in_place(struct dns_guest *guest, int socket);
