/*
 * listen.proxy. The doorman reads only as far as it takes to learn whose a connection is: by its
 * token, else by its address. Then it is that sandbox's flow for good.
 */
#pragma once

#include "proxyd/connection.h"

/* Takes the listener. */
void doorman_open(struct proxy *proxy, int listener);

/* Whose a Proxy-Authorization is, or NULL. */
struct sandbox *doorman_identify(struct proxy *proxy, struct slice credentials);
