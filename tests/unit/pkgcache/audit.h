/* Runs an audit in memory against a few advisories for npm, for unit tests and fuzzers. */
#pragma once

#include "pkgcache/index/osv.h"

static inline void add_sample_advisory(struct transform *table, const char *id, const char *name,
                                       const char *severity, const char *affected_text)
{
    json_t *affected = json_parse(slice_of(affected_text), NULL);

    json_object_set_new(affected, "package",
                        json_pack("{ss ss}", "ecosystem", "npm", "name", name));

    CLEANUP(json_release)
    json_t *record = json_pack("{ss s{ss} s[o]}", "id", id, "database_specific", "severity",
                               severity, "affected", affected);
    osv_add_record(table, feed_for(ECOSYSTEM_NPM, SLICE("")), record);
}

/* Returns the parsed report, or NULL if the audit failed. */
static inline json_t *audit_in_memory(transform_function *function, struct slice body,
                                      struct error *error)
{
    struct transform table, audit;
    json_t *report = NULL;

    transform_init(&table, NULL);
    add_sample_advisory(
        &table, "GHSA-1", "a", "MODERATE",
        "{\"ranges\": [{\"events\": [{\"introduced\": \"0\"}, {\"fixed\": \"1.2.0\"},"
        "{\"introduced\": \"2.0.0\"}, {\"fixed\": \"2.1.0\"}]}]}");
    add_sample_advisory(&table, "MAL-1", "b", "",
                        "{\"versions\": [\"1.0.0\"], \"ranges\": [{\"events\": ["
                        "{\"introduced\": \"3.0.0\"}, {\"last_affected\": \"3.1.0\"}]}]}");
    add_sample_advisory(
        &table, "GHSA-2", "c", "",
        "{\"ranges\": [{\"events\": [{\"introduced\": \"0\"}, {\"fixed\": \"2.0.0.1\"}]}]}");
    INVARIANT(catalog_finish(&table, 0) == 0);

    transform_init(&audit, function);
    audit.source.bytes = body;
    audit.advisories = buffer_slice(&table.out.text);
    if (function(&audit, error) == 0) {
        report = json_parse(buffer_slice(&audit.out.text), NULL);
        INVARIANT(report);
    }
    sink_free(&audit.out);
    sink_free(&table.out);
    return report;
}
