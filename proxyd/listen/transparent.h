/* A sandbox's own TCP listener, to which the firewall redirects all of the guest's connections. */
#pragma once

#include "proxyd/core/proxy.h"

/* Takes the listening socket. */
void transparent_listener_open(struct proxy_sandbox *sandbox, int fd);
void transparent_listener_close(struct proxy_sandbox *sandbox);
