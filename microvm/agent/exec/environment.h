/*
 * Sets up a command's environment, so that its tools trust the gateway's CA whatever else the image
 * or the command has set. Both functions run in the command's own process, as its user.
 */
#pragma once

#include "microvm/agent/system/account.h"

/*
 * Replaces the environment with the account's defaults, the image's /etc/environment, and
 * `variables`, in which a NUL ends each item.
 */
void environment_set(const struct guest_account *user, struct slice variables);

/* Adds the gateway's CA to the NSS databases of the account's home and of $HOME, for Chromium. */
void environment_add_nss_module(const struct guest_account *user);
