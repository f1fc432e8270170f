/* Finds the token in what a client of listen.proxy sends, and the sandbox that has that token. */
#pragma once

#include "proxyd/core/proxy.h"

/* The value of Proxy-Authenticate in a 407 response. */
#define PROXY_AUTH_CHALLENGE "Basic realm=\"postern\""

/* Room for a decoded user name and password. */
struct proxy_credentials {
    char text[CLIENT_TOKEN_MAX + 512];
};

/* The token is the password, or the user name if there is no password. */
static inline struct slice proxy_auth_choose_token(struct slice user, struct slice password)
{
    return password.size > 0 ? password : user;
}

/*
 * Finds the token in the value of Proxy-Authorization, in the Basic or the Bearer scheme. The
 * result points into `value` or `decoded`, and is empty if there is no token.
 */
struct slice proxy_auth_read_token(struct slice value, struct proxy_credentials *decoded);

/* Returns NULL if the token is unknown. */
struct proxy_sandbox *proxy_auth_by_token(struct proxy *proxy, struct slice token);
/* The same for the value of Proxy-Authorization. */
struct proxy_sandbox *proxy_auth_by_header(struct proxy *proxy, struct slice value);
