/*
 * `ip netns exec NAME` shows its command /etc/netns/NAME/resolv.conf in place of the host's, which
 * may name a resolver on loopback. Both calls do nothing for a namespace that `ip` has not named.
 */
#pragma once

#include <stdint.h>

/* Leaves a file of the operator's own alone: any resolver but loopback is captured anyway. */
void resolv_conf_add(const char *namespace_path, uint32_t resolver);
void resolv_conf_remove(const char *namespace_path);
