#include "lib/package/advisory.h"

const char *severity_name(enum severity severity)
{
    static const char *const names[] = {"none", "low", "medium", "high", "critical", "malware"};
    return names[MIN(severity, SEVERITY_MALWARE)];
}

const char *feed_name(unsigned feed)
{
    const char *name =
        ecosystem_describe(feed_ecosystem(feed))->osv_feeds[feed % ECOSYSTEM_FEEDS_MAX];
    return name ? name : "";
}

enum ecosystem feed_ecosystem(unsigned feed)
{
    return (enum ecosystem)(feed / ECOSYSTEM_FEEDS_MAX);
}

unsigned feed_for(enum ecosystem ecosystem, struct slice distribution)
{
    const char *const *names = ecosystem_describe(ecosystem)->osv_feeds;
    const unsigned first = ecosystem * ECOSYSTEM_FEEDS_MAX;

    for (unsigned i = 1; i < ECOSYSTEM_FEEDS_MAX; i++)
        if (names[i] && slice_starts_with(distribution, names[i]))
            return first + i;
    return names[0] ? first : FEED_NONE;
}

void advisory_pack(const struct advisory *advisory, struct buffer *out)
{
    buffer_add_prefixed(out, slice_head(advisory->id, 64), 1);
    buffer_add_prefixed(out, slice_head(advisory->summary, UINT8_MAX), 1);
    buffer_add_integer(out, advisory->severity, 1);
    buffer_add_prefixed(out, slice_head(advisory->distribution, 64), 1);
    buffer_add(out, advisory->events);
}

static bool affects(struct slice events, version_order *compare, struct slice version)
{
    bool affected = false;

    for (struct slice event; slice_next_word(&events, &event);) {
        const struct slice bound = slice_skip(event, 1);
        const char mark = event.data[0];
        if ((mark == MARK_RANGE && affected) ||
            (mark == MARK_LISTED && compare(version, bound) == 0))
            return true;
        if (mark == MARK_INTRODUCED)
            affected |= slice_is(bound, "0") || compare(version, bound) >= 0;
        else if (mark == MARK_FIXED)
            affected &= compare(version, bound) < 0;
        else if (mark == MARK_LAST_AFFECTED)
            affected &= compare(version, bound) <= 0;
    }
    return affected;
}

/* If either the advisory or the package names no distribution release, the advisory applies. */
static bool is_for_release(struct slice theirs, struct slice ours)
{
    struct slice part;

    if (!slice_cut(ours, ':', NULL, &ours) || !slice_cut(theirs, ':', NULL, &theirs))
        return true;
    while (slice_next(&theirs, ':', &part))
        if (slice_equal(part, ours))
            return true;
    return false;
}

void advisory_search_start(struct advisory_search *search, struct slice table,
                           const struct package *package)
{
    search->package = package;
    search->name = ecosystem_normalise(
        package->ecosystem, package->source_name.size ? package->source_name : package->name);
    search->records = keyed_search(table, slice_of(search->name.text));
}

bool advisory_search_next(struct advisory_search *search, struct advisory *advisory)
{
    const struct package *package = search->package;
    const struct slice version =
        package->source_version.size ? package->source_version : package->version;

    for (struct slice value; keyed_next_match(&search->records, &value);) {
        struct cursor cursor = cursor_over(value);
        advisory->id = cursor_prefixed(&cursor, 1);
        advisory->summary = cursor_prefixed(&cursor, 1);
        advisory->severity = cursor_u8(&cursor);
        advisory->distribution = cursor_prefixed(&cursor, 1);
        advisory->events = cursor.rest;
        if (is_for_release(advisory->distribution, package->distribution) &&
            affects(advisory->events, ecosystem_describe(package->ecosystem)->compare, version))
            return true;
    }
    return false;
}

bool advisory_find(struct slice table, const struct package *package, struct advisory *worst)
{
    struct advisory_search search;

    *worst = (struct advisory){0};
    advisory_search_start(&search, table, package);
    for (struct advisory each; advisory_search_next(&search, &each);)
        if (each.severity > worst->severity)
            *worst = each;
    return worst->severity != SEVERITY_NONE;
}
