/*
 * Looks up known vulnerabilities and malware in a table: a keyed file whose keys are normalised
 * package names. No I/O.
 */
#pragma once

#include "lib/package/package.h"
#include "lib/storage/keyed.h"

/* The levels of `advisories.block`. The cache stores these numbers. */
enum severity {
    SEVERITY_NONE,
    SEVERITY_LOW,
    SEVERITY_MEDIUM,
    SEVERITY_HIGH,
    SEVERITY_CRITICAL,
    SEVERITY_MALWARE,
};

#define SEVERITY_NAMES "none low medium high critical malware"

/*
 * A feed is one of OSV's archives. Its number is a slot in the descriptors' `osv_feeds`, so some
 * numbers below FEED_COUNT are unused. Feed numbers are never stored.
 */
enum {
    FEED_COUNT = ECOSYSTEM_COUNT * ECOSYSTEM_FEEDS_MAX,
    FEED_NONE = FEED_COUNT,
};

struct advisory {
    struct slice id, summary;
    enum severity severity;
    struct slice distribution; /* OSV's "ecosystem" field, such as "Debian:12" */
    /*
     * Each event is an advisory_mark, a version and a space. A range's events are in ascending
     * order.
     */
    struct slice events;
};

enum advisory_mark {
    MARK_LISTED = '=',
    MARK_RANGE = '|', /* starts a new range; has no version */
    MARK_INTRODUCED = '[',
    MARK_FIXED = ')',
    MARK_LAST_AFFECTED = ']',
};

const char *severity_name(enum severity severity);

/* Returns OSV's name for the feed, or an empty string for an unused number. */
const char *feed_name(unsigned feed);
enum ecosystem feed_ecosystem(unsigned feed);
/* Returns the feed that covers a package, or FEED_NONE. `distribution` may be empty. */
unsigned feed_for(enum ecosystem ecosystem, struct slice distribution);

void advisory_pack(const struct advisory *advisory, struct buffer *out);

/* Gives the advisories that affect one package, in turn. They point into the table. */
struct advisory_search {
    const struct package *package;
    struct package_name name;
    struct keyed_search records;
};

void advisory_search_start(struct advisory_search *search, struct slice table,
                           const struct package *package);
bool advisory_search_next(struct advisory_search *search, struct advisory *advisory);

/* Finds the most severe advisory that affects the package. The result points into the table. */
bool advisory_find(struct slice table, const struct package *package, struct advisory *worst);
