/*
 * Recovery from a failed sync. Linux marks the pages that it could not write as clean, so a second
 * sync would succeed with nothing written. The lines are therefore copied to new files, which are
 * synced and then replace the old ones. It blocks, so a thread does it.
 */
#pragma once

#include "lib/base/digest.h"

/*
 * Rewrites every segment that has a line after `synced_seq`. `head` is the hash of the last line.
 * `is_intact` is set to false if some of those lines can no longer be read as they were written.
 */
MUST_CHECK int rewrite_segments(int directory, uint64_t synced_seq, const struct digest *head,
                                bool *is_intact);
