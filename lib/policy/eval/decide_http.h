/* The decisions about one HTTP request that proxyd and `policy explain` share. */
#pragma once

#include "lib/http/head.h"
#include "lib/policy/eval/decide.h"

/* For a request to an origin. Applies the rules on methods and paths, if the target has any. */
struct decision decide_origin_request(const struct eval_context *context,
                                      const struct authority *target,
                                      const struct http_head *request);

/*
 * For a request that decide_request() has sent to a registry with `routed`. `is_decoded` says
 * whether its path could be decoded.
 */
struct decision decide_registry_request(const struct decision *routed, struct slice method,
                                        struct slice path, bool is_decoded);
