/*
 * The format of an exported cache. The archive is a tar file with these members, in this order. No
 * member's name is ever used as a path.
 *
 *     postern-cache      the format's version, in decimal
 *     entries/N          one entry, from store_entry_pack()
 *     files/N            that entry's file, unless the entry is an absence
 *     seen/N             first-seen times, as lines of "MICROSECONDS ID"
 *     end
 */
#pragma once

#include "lib/base/macros.h"

#define ARCHIVE_MARKER "postern-cache"
#define ARCHIVE_METADATA_MAX MIB /* the size of any member other than files/N */

enum {
    ARCHIVE_VERSION = 1
};
