/* A sandbox's DNS over UDP. Each reply comes from the address that the guest asked. */
#pragma once

#include "dnsd/dnsd.h"

/* Takes the socket. */
void udp_open(struct guest *guest, int socket);
void udp_close(struct guest *guest);
