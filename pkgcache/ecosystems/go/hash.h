/* These add the "h1" hash that go.sum uses, for a module's zip and for a go.mod. */
#pragma once

#include "lib/package/checksum.h"

MUST_CHECK int go_digest_zip(int file, struct checksums *sums);
MUST_CHECK int go_digest_mod(int file, struct checksums *sums);
