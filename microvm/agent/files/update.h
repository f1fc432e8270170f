/*
 * Unpacks an archive from stdin into a directory that the guest may be changing at the same time.
 *
 * An entry with a comment is conditional. The comment is the stamp that the guest's file must still
 * have (see lib/files/manifest.h), or 0 if the file must not exist. Otherwise the entry is skipped.
 * A conditional entry of type FIFO requests a deletion.
 *
 * stdout receives a manifest of the conditional entries that were applied. Its last record holds
 * the amount by which they changed the directory's fingerprint.
 */
#pragma once

#include "lib/files/unpack.h"

MUST_CHECK int update_apply(struct unpacker *unpacker, struct error *error);
