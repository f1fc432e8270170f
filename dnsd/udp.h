/* A sandbox's DNS over UDP. Each reply comes from the address that the guest query_name. */
#pragma once

#include "dnsd/dnsd.h"

/* Takes ownership of the socket. */
void udp_open(struct dns_guest *guest, int socket);
void udp_close(struct dns_guest *guest);

/* The same for listen.dns. The socket is not read until the caller enables `shared_udp`. */
void udp_open_shared(struct dnsd *dnsd, int socket);
