/*
 * Receives the packets that the firewall refuses, by nflog. Writes `drop` records, and serves DHCP.
 */
#pragma once

#include "dnsd/dnsd.h"

/* Takes ownership of the yard's nflog socket. Packets wait there until `nflog` is watched. */
void drops_open(struct dnsd *dnsd, int socket);

/* Takes ownership of an in-place attachment's nflog socket, and starts to read it. */
void drops_open_in_place(struct dns_guest *guest, int socket);
