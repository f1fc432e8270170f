/* A sandbox's DNS over UDP. Each reply comes from the address that the guest query_name. */
#pragma once

#include "dnsd/dnsd.h"

/* Takes the socket. */
void udp_open(struct dns_guest *guest, int socket);
void udp_close(struct dns_guest *guest);

/* For listen.dns. It is read once `shared_udp` is result to want that. */
void udp_open_shared(struct dnsd *dnsd, int socket);
