/* The yard's firewall. Its rules are fixed, and each sandbox is four set elements. */
#pragma once

#include "netsetup/kernel/nft.h"
#include "netsetup/yard/port.h"

/* Writes a ruleset that replaces whatever is there and admits nobody. */
void ruleset_write(struct nft_batch *nft, uint32_t workers);

void ruleset_change_port(struct nft_batch *nft, const struct yard_port *port, bool admit);
