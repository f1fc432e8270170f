#include "auditd/reader/query.h"

#include <inttypes.h>

#include "auditd/reader/csv.h"
#include "auditd/reader/filter.h"
#include "auditd/reader/inventory.h"
#include "auditd/reader/summary.h"
#include "lib/audit/log/ocsf.h"
#include "lib/audit/log/walk.h"
#include "lib/base/file.h"

#define STEP_OUTPUT (128 * KIB)

enum {
    STEP_MS = 10,
    WIDENING = 8,
};

/* For `last`. The log reads only forwards, so ever wider stretches are read, each before the one
 * before, until they have had enough matches. */
struct lookback {
    uint64_t *seqs; /* the latest matches of this stretch, in a ring; NULL once it is done */
    uint64_t wanted, found, width;
};

struct search {
    struct scan scan;
    struct filter filter;
    struct walk walk;
    uint64_t after_seq, last_seq; /* what is being read lies between them */
    uint64_t sent;
    struct lookback lookback;
    struct inventory inventory;
    struct summary *summary;
    bool has_heading;
};

static void release(struct scan *scan)
{
    struct search *search = CONTAINER_OF(scan, struct search, scan);

    walk_end(&search->walk);
    filter_free(&search->filter);
    inventory_free(&search->inventory);
    summary_free(search->summary);
    free(search->lookback.seqs);
    free(search);
}

static void read_between(struct search *search, uint64_t after_seq, uint64_t last_seq)
{
    const struct index_wish wish = filter_wish(&search->filter);

    walk_end(&search->walk);
    search->after_seq = after_seq;
    search->last_seq = last_seq;
    walk_start(&search->walk, search->scan.scans->directory, &wish,
               filter_has_labels(&search->filter) ? 0 : after_seq);
}

/* A query that does not follow ends with the log as it was, however fast that grows. */
static uint64_t last_seq_of(const struct query_message *query, bool may_follow)
{
    return MIN(query->before_seq - 1,
               query->follow && may_follow ? UINT64_MAX - 1 : query->log_seq);
}

static void look_back_from(struct search *search, uint64_t last_seq)
{
    struct lookback *lookback = &search->lookback;
    const uint64_t floor = MIN(search->filter.query.after_seq, last_seq);

    lookback->found = 0;
    lookback->width = filter_has_labels(&search->filter) ? last_seq : lookback->width * WIDENING;
    read_between(search, last_seq - MIN(lookback->width, last_seq - floor), last_seq);
}

static void end_stretch(struct search *search)
{
    struct lookback *lookback = &search->lookback;
    const struct query_message *query = &search->filter.query;
    const bool has_enough = lookback->found >= lookback->wanted;

    if (!has_enough && search->after_seq > query->after_seq) {
        lookback->wanted -= lookback->found;
        look_back_from(search, search->after_seq);
        return;
    }
    read_between(search,
                 has_enough ? lookback->seqs[lookback->found % lookback->wanted] - 1
                            : query->after_seq,
                 last_seq_of(query, true));
    free(lookback->seqs);
    lookback->seqs = NULL;
}

static void take(struct search *search, const struct line *line, struct buffer *out)
{
    const enum query_form form = search->filter.query.form;

    if (search->lookback.seqs) {
        search->lookback.seqs[search->lookback.found++ % search->lookback.wanted] = line->seq;
        return;
    }
    search->sent++;
    if (form == FORM_SUMMARY) {
        summary_add(search->summary, line);
    } else if (form == FORM_INVENTORY || form == FORM_SBOM) {
        inventory_add(&search->inventory, line->whole);
    } else if (form == FORM_CSV) {
        csv_write(line, out);
    } else if (form == FORM_OCSF) {
        ocsf_write(line, out);
        buffer_add_text(out, "\n");
    } else {
        if (form == FORM_EVENTS)
            buffer_format(out, "id: %" PRIu64 "\ndata: ", line->seq);
        buffer_add(out, line->whole);
        buffer_add_text(out, form == FORM_EVENTS ? "\n\n" : "\n");
    }
}

static int finish(struct search *search, struct buffer *out)
{
    const struct query_message *query = &search->filter.query;

    if (search->lookback.seqs) {
        end_stretch(search);
        return SCAN_GOES_ON;
    }
    if (query->form == FORM_SUMMARY)
        summary_write(search->summary, out);
    else if (query->form == FORM_INVENTORY || query->form == FORM_SBOM)
        inventory_write(&search->inventory, query->sandbox, query->form == FORM_SBOM, out);
    return SCAN_DONE;
}

static int step(struct scan *scan, struct buffer *out)
{
    struct search *search = CONTAINER_OF(scan, struct search, scan);
    const struct query_message *query = &search->filter.query;
    const uint64_t deadline_ms = clock_now_ms() + STEP_MS;
    struct slice bytes;
    struct line line;

    if (query->form == FORM_CSV && !search->has_heading)
        csv_write_heading(out);
    search->has_heading = true;
    while (buffer_size(out) < STEP_OUTPUT && clock_now_ms() < deadline_ms) {
        const int status = walk_next(&search->walk, &bytes);
        if (status == -EAGAIN)
            continue;
        if (status < 0)
            return status;
        if (status == 0)
            return search->last_seq > query->log_seq ? SCAN_CAUGHT_UP : finish(search, out);
        if (line_read(bytes, &line) < 0)
            continue;
        if (line.seq <= search->last_seq && filter_accepts(&search->filter, &line) &&
            line.seq > search->after_seq)
            take(search, &line, out);
        if (line.seq >= search->last_seq || (query->limit > 0 && search->sent == query->limit))
            return finish(search, out);
    }
    return SCAN_GOES_ON;
}

void search_start(struct scans *scans, const struct query_message *query, int client)
{
    static const struct scan_calls calls = {step, release};
    static const char *const types[FORM_COUNT] = {
        [FORM_LINES] = "application/jsonl",    [FORM_EVENTS] = "text/event-stream",
        [FORM_OCSF] = "application/jsonl",     [FORM_CSV] = "text/csv; charset=utf-8",
        [FORM_INVENTORY] = "application/json", [FORM_SBOM] = "application/vnd.cyclonedx+json",
        [FORM_SUMMARY] = "application/json",
    };
    struct search *search = scans_have_room(scans) ? calloc(1, sizeof(*search)) : NULL;
    const uint64_t last = MIN(query->last, (uint64_t)QUERY_LAST_MAX);

    if (!search) {
        fd_close(&client);
        return;
    }
    filter_init(&search->filter, query);
    walk_start(&search->walk, scans->directory, NULL, 0);
    search->lookback =
        (struct lookback){last ? calloc(last, sizeof(uint64_t)) : NULL, last, 0, last};
    search->summary = query->form == FORM_SUMMARY ? summary_new(&scans->settings->guard) : NULL;
    if (query->form >= FORM_COUNT || (last && !search->lookback.seqs) ||
        (query->form == FORM_SUMMARY && !search->summary)) {
        release(&search->scan);
        fd_close(&client);
        return;
    }
    scan_start(&search->scan, scans, &calls, client, query->tenant, types[query->form]);
    if (last)
        look_back_from(search, last_seq_of(query, false));
    else
        read_between(search, query->after_seq, last_seq_of(query, true));
}
