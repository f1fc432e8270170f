/* Finds the sandbox that a client of listen.proxy belongs to, from the token that it sends. */
#pragma once

#include "proxyd/core/proxy.h"

/* The value of Proxy-Authenticate in a 407 response. */
#define PROXY_AUTH_CHALLENGE "Basic realm=\"postern\""

/* The token is the password, or the user name if there is no password. NULL if it is unknown. */
struct proxy_sandbox *proxy_auth_by_password(struct proxy *proxy, struct slice user,
                                             struct slice password);

/* The same for the value of Proxy-Authorization, in the Basic or the Bearer scheme. */
struct proxy_sandbox *proxy_auth_by_header(struct proxy *proxy, struct slice credentials);
