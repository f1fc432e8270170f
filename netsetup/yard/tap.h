/*
 * Somebody else's tap. It stays where its VMM will look for it, and tc passes every frame between
 * it and a veth into the yard. That comes before the host's own stack, and no firewall's flush
 * undoes it.
 */
#pragma once

#include "netsetup/yard/yard.h"

/* `was_newly_redirected` is set once it is redirected, if it was not before. */
MUST_CHECK int tap_attach(const struct yard *yard, const struct yard_port *port, int namespace,
                          const char *device, bool *was_newly_redirected, struct error *error);

/* Whether it has been deleted, or replaced by another of its name. */
bool tap_is_gone(const struct yard *yard, int namespace, const char *device);

/* Gives its frames back to the host. */
void tap_release(const struct yard *yard, int namespace, const char *device);
