/*
 * Manages /etc/netns/NAME/resolv.conf, which `ip netns exec NAME` mounts over the host's file. The
 * host's file may name a resolver on loopback, which the sandbox cannot reach. Both functions do
 * nothing for a namespace that is not under /run/netns.
 */
#pragma once

#include <stdint.h>

/* Neither touches a file that the operator wrote. DNS to any address but loopback is captured. */
void resolv_conf_add(const char *namespace_path, uint32_t resolver);
void resolv_conf_remove(const char *namespace_path);
