/*
 * Recovers from a failed sync. Linux marks the pages that it could not write as clean, so a second
 * sync would succeed without writing them. The segments are therefore copied to new files, which
 * are synced and then replace the old ones. This blocks, so it runs on a helper thread.
 */
#pragma once

#include "lib/base/digest.h"

/*
 * Rewrites every segment that has a line after `synced_seq`. `head` is the hash of the last line.
 * `is_intact` is set to false if some of those lines no longer read back as they were written.
 */
MUST_CHECK int rewrite_segments(int directory, uint64_t synced_seq, const struct digest *head,
                                bool *is_intact);
