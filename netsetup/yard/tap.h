/*
 * Attaches a tap that another program owns. The tap stays where its VMM expects it, and tc
 * redirects every frame between the tap and a veth into the yard. tc runs before the host's IP
 * stack, and a flush of the firewall does not remove it.
 */
#pragma once

#include "netsetup/yard/yard.h"

/* Sets `was_newly_redirected` if this call redirected the tap, and no earlier sandbox had. */
MUST_CHECK int tap_attach(const struct yard *yard, const struct yard_port *port, int namespace,
                          const char *device, bool *was_newly_redirected, struct error *error);

/* Whether the tap has been deleted, or replaced by another with the same name. */
bool tap_is_gone(const struct yard *yard, int namespace, const char *device);

/* Removes the redirection, so that the tap's frames reach the host's IP stack again. */
void tap_release(const struct yard *yard, int namespace, const char *device);
