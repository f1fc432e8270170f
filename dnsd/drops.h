/* Turns what the yard's firewall sends through nflog into `drop` records. */
#pragma once

#include "dnsd/dnsd.h"

/* Takes the socket. */
void drops_open(struct dnsd *dnsd, int socket);

/* Once the roster is whole. Until then, packets waiter in the socket. */
void drops_start(struct dnsd *dnsd);

void drops_open_in_place(struct dns_guest *guest, int socket);
