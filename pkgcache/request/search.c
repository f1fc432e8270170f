/* Sends a guest's search to a registry. */
#include "pkgcache/request/request.h"

enum {
    SEARCH_TEXT_MAX = 128
};

static int record_search(const struct request_run *run, struct slice query)
{
    const struct fetch_context *fetch_context = &run->request->fetch_context;
    struct record record;

    if (run->request->has_recorded_search)
        return 0;
    record_begin(&record, RECORD_HTTP, &fetch_context->identity);
    record_add_number(&record, FIELD_FLOW, fetch_context->flow);
    record_add_text(&record, FIELD_EVENT, "search");
    record_add_text(&record, FIELD_REGISTRY, fetch_context->registry);
    record_add_slice(&record, FIELD_DETAIL, query);
    if (recorder_write(&run->request->cache->worker.recorder, &record) < 0)
        return request_refuse(run, REASON_LOG_FULL, NULL);
    run->request->has_recorded_search = true;
    return 0;
}

int request_admit_search(const struct request_run *run, struct cache_location *location,
                         const char *parameters)
{
    const size_t start = strlen(location->key);
    char name[32], separator[sizeof(name) + 2], value[SEARCH_TEXT_MAX];

    if (run->request->limits.restricted_ecosystems >> run->registry->ecosystem & 1)
        return request_refuse(run, REASON_PACKAGE_NOT_LISTED,
                              "there is no searching under 'only' or 'lockfiles'");
    for (struct slice rest = slice_of(parameters), word; slice_next_word(&rest, &word);) {
        TEXT_COPY(name, word);
        TEXT_FORMAT(separator, "%c%s=", location->key[start] ? '&' : '?', name);
        if (query_next_value(&(struct slice){run->query.data, run->query.size}, name, value,
                             sizeof(value)))
            location_append(location, separator, slice_of(value));
        else if (!location->key[start])
            return request_refuse(run, REASON_BAD_REQUEST,
                                  "the search text is missing or too long");
    }
    return record_search(run, slice_of(location->key + start + 1));
}

int request_serve_search(const struct request_run *run, struct cache_location location,
                         const char *parameters)
{
    const int status = request_admit_search(run, &location, parameters);

    return status < 0
               ? status
               : request_serve_document(run, &location, FRESHNESS_UNEXPIRED, "application/json");
}
