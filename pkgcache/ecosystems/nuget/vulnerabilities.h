/*
 * The feed's data for the audit that each restore makes: an index of pages, and the pages, which
 * pass unchanged. Any fault refuses the request, so that the client warns of it. A page that was
 * left out would make the audit look clean.
 */
#pragma once

#include "lib/formats/json.h"
#include "pkgcache/request/handler.h"

/* Points each entry of the index below `base`. Fails with -EBADMSG if any entry is not valid. */
MUST_CHECK int nuget_link_vulnerability_pages(json_t *index, const char *base);

/* `path` is relative to the resource's directory. */
MUST_CHECK int nuget_serve_vulnerabilities(const struct request_run *run, struct slice path);
/* Fetches the index and every page, if the feed has them. */
MUST_CHECK int nuget_warm_vulnerabilities(const struct request_run *run);
