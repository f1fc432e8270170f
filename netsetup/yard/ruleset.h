/* The yard's firewall. Its rules are fixed, and each sandbox is four set elements. */
#pragma once

#include "netsetup/kernel/nft.h"
#include "netsetup/yard/port.h"

/* Writes a ruleset that replaces the existing one and admits no sandbox. */
void ruleset_write(struct nft_batch *nft, uint32_t workers);

/* Adds or deletes a port's set elements, and for an external tap its MAC translation table. */
void ruleset_change_port(struct nft_batch *nft, const struct yard_port *port, bool admit);
