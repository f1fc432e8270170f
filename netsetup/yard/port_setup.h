/* Connecting one sandbox to the yard, and cutting it off. */
#pragma once

#include "netsetup/yard/yard.h"

void port_init(const struct yard *yard, struct yard_port *port, struct handle handle,
               uint32_t address);

/* Gives the namespace at `path` a link, an address and a route. It must have no other way out. */
MUST_CHECK int port_add_veth(struct yard *yard, const struct yard_port *port, const char *path,
                             const char *device, struct error *error);

/* Makes a namespace with such a link, and returns it. Both last as long as it stays open. */
MUST_CHECK int port_add_namespace(struct yard *yard, const struct yard_port *port,
                                  struct error *error);

/* Returns the tap's descriptor. The link lasts as long as that stays open. */
MUST_CHECK int port_add_tap(struct yard *yard, const struct yard_port *port, struct error *error);

bool port_has_link(struct yard *yard, const struct yard_port *port);

/* Bridges the port's link, makes its listeners and admits it. Safe to repeat. */
MUST_CHECK int port_connect(struct yard *yard, struct yard_port *port, struct error *error);

/* Leaves it with a socket for each of these ports, and no others. */
MUST_CHECK int port_set_udp_listeners(struct yard *yard, struct yard_port *port,
                                      const struct udp_ports *wanted, struct error *error);

void port_close_listeners(struct yard_port *port);

/* Undoes whatever was done. The link is left down, in YARD_PENDING_DELETE_GROUP, for deletion is
 * slow. */
void port_disconnect(struct yard *yard, struct yard_port *port);
