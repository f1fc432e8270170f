/*
 * Judges a package that a guest is about to fetch from an ordinary host, such as a mirror. proxyd
 * recognised the URL, and will make the request itself.
 *
 * The URL gives only a name and a version, and that host's word on anything else is not taken. So
 * where a rule needs the package's age or contents, the sandbox's own registry supplies the same
 * file, and proxyd then passes only a file with the same digest.
 */
#pragma once

#include "pkgcache/request/request.h"

/* Takes the place of an ecosystem's handler. */
MUST_CHECK int mirror_judge(struct request_run *run);

/* Sends the result to proxyd, and records it if it is a denial. */
void mirror_send_verdict(struct cache_request *request);
