/*
 * Unpacks an archive from stdin into a directory that the guest may be working in.
 *
 * An entry that has a comment is conditional. The comment is the stamp that the guest's file must
 * still have (see lib/files/manifest.h), or 0 if there must be none. If the file has another, it
 * is left alone. A conditional entry of a pipe stands for a deletion.
 *
 * On stdout comes a manifest of the conditional entries that were applied. Its last record gives
 * what they have added to the directory's fingerprint.
 */
#pragma once

#include "lib/files/unpack.h"

MUST_CHECK int update_apply(struct unpacker *unpacker, struct error *error);
