#include "auditd/reader/filter.h"

#include "lib/base/clock.h"
#include "lib/package/selector.h"

bool filter_has_labels(const struct filter *filter)
{
    return filter->query.labels[0][0] != '\0';
}

void filter_free(struct filter *filter)
{
    json_release(&filter->labelled);
}

/* "key=value", or "key" for any value. */
static bool has_label(const json_t *labels, struct slice wanted)
{
    struct slice key = wanted, value = {0};
    bool with_value = slice_cut(wanted, '=', &key, &value);
    const json_t *found = json_object_getn(labels, key.data, key.size);

    return found && (!with_value || slice_equal(json_slice(found), value));
}

static bool matches_labels(struct filter *filter, const json_t *record)
{
    const json_t *labels = json_object_get(record, "labels");
    const char *id = json_text(record, "sandbox");
    bool all = labels != NULL;

    for (size_t i = 0; all && i < QUERY_LABELS_MAX && filter->query.labels[i][0] != '\0'; i++)
        all = has_label(labels, slice_of(filter->query.labels[i]));
    if (all && !filter->labelled)
        filter->labelled = json_object();
    if (all)
        json_object_set_new(filter->labelled, id, json_true());
    return json_object_get(filter->labelled, id) != NULL;
}

static bool matches_host(struct slice wanted, const json_t *record)
{
    struct slice host = slice_of(json_text(record, "host"));

    if (slice_strip_prefix(&wanted, "*"))
        return slice_ends_with(host, wanted.data);
    return slice_equal(wanted, host) || slice_is(wanted, json_text(record, "address"));
}

static bool matches_digest(struct slice wanted, struct slice digest)
{
    slice_strip_prefix(&wanted, "sha256:");
    return slice_strip_prefix(&digest, "sha256:") &&
           slice_equal_nocase(slice_head(digest, wanted.size), wanted);
}

static bool matches_time(const struct query_message *query, const json_t *record)
{
    uint64_t time_us;

    return timestamp_parse(slice_of(json_text(record, "time")), &time_us) == 0 &&
           time_us >= query->since_us && (query->until_us == 0 || time_us < query->until_us);
}

static bool matches_text(const char *wanted, const json_t *record, const char *key)
{
    return wanted[0] == '\0' || strcmp(wanted, json_text(record, key)) == 0;
}

static bool matches_fields(const struct query_message *query, const json_t *record)
{
    int type = record_type_find(slice_of(json_text(record, "type")));

    return matches_text(query->sandbox, record, "sandbox") &&
           matches_text(query->tenant, record, "tenant") &&
           (!query->denied || slice_ends_with(slice_of(json_text(record, "verdict")), "deny")) &&
           (query->types == 0 || (type >= 0 && (query->types >> type & 1))) &&
           (!query->host[0] || matches_host(slice_of(query->host), record)) &&
           (!query->package[0] || selector_query_matches(slice_of(query->package),
                                                         slice_of(json_text(record, "purl")))) &&
           (!query->digest[0] ||
            matches_digest(slice_of(query->digest), slice_of(json_text(record, "digest")))) &&
           (query->since_us + query->until_us == 0 || matches_time(query, record));
}

static bool asks_for_all(const struct filter *filter)
{
    const struct query_message *query = &filter->query;

    return !query->sandbox[0] && !query->tenant[0] && !query->host[0] && !query->package[0] &&
           !query->digest[0] && !query->types && !query->denied && !query->since_us &&
           !query->until_us && !filter_has_labels(filter);
}

bool filter_accepts(struct filter *filter, struct slice line, uint64_t seq)
{
    const struct query_message *query = &filter->query;
    bool labelled = filter_has_labels(filter);

    if (asks_for_all(filter))
        return seq > query->after_seq;
    /* Parsing costs far more than searching, and most lines fail one of these. */
    if (!slice_contains(line, query->sandbox) ||
        (!labelled &&
         (seq <= query->after_seq || (query->denied && !slice_contains(line, "deny\"")))))
        return false;

    CLEANUP(json_release) json_t *record = json_loadb(line.data, line.size, JSON_ALLOW_NUL, NULL);
    return record && (!labelled || matches_labels(filter, record)) && seq > query->after_seq &&
           matches_fields(query, record);
}
