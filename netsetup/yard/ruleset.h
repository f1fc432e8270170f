/* The yard's firewall. Its rules are fixed, and each sandbox is four set elements. */
#pragma once

#include "netsetup/kernel/nft.h"
#include "netsetup/yard/port.h"

/* Writes a ruleset that replaces whatever is there and admits nobody. */
void ruleset_write(struct nft *nft, uint32_t workers);

void ruleset_change_port(struct nft *nft, const struct port *port, bool admit);
