/* A sandbox's DNS over UDP. Each reply comes from the address that the guest asked. */
#pragma once

#include "dnsd/dnsd.h"

/* Takes the socket. */
void udp_open(struct guest *guest, int socket);
void udp_close(struct guest *guest);

/* For listen.dns. It is read once `door_udp` is made to want that. */
void udp_open_door(struct dnsd *dnsd, int socket);
