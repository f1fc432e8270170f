/* A sandbox's DNS over TCP. A connection's queries are answered one by one, in order. */
#pragma once

#include "dnsd/dnsd.h"

/* Takes ownership of the listener. */
void tcp_open(struct dns_guest *guest, int listener);
void tcp_close(struct dns_guest *guest);

/* The same for listen.dns, where the source address identifies the sandbox. */
void tcp_open_shared(struct dnsd *dnsd, int listener);
