#include "pkgcache/fetch/feeds.h"

#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "pkgcache/index/osv.h"

enum {
    POLL_MS = 1000, /* how often to check whether the archive has changed or is due */
    RETRY_MS = 60000,
};

struct feed_state {
    struct pkgcache *cache;
    unsigned feed;
    struct timer timer;
    struct fetch_job_wait wait;
    struct list waits;
    bool is_wanted, has_tried;

    struct advisory_table *table;
    uint64_t current_us;
    char table_key[KEY_MAX];   /* the store key of the table in use */
    char pending_key[KEY_MAX]; /* the store key of the table being built */
    uint64_t pending_us;
    uint64_t retry_us; /* after a failure, nothing is tried before this time */
};

struct advisory_feeds {
    struct feed_state all[FEED_COUNT];
};

void advisory_table_release(struct advisory_table **table)
{
    if (*table && --(*table)->users == 0) {
        file_unmap(&(*table)->mapping);
        free(*table);
    }
    *table = NULL;
}

/* Wakes the requests that wait for the first attempt, and schedules the next poll. */
static void end_attempt(struct feed_state *state)
{
    state->has_tried = true;
    timer_start(&state->timer, POLL_MS);
    for (struct list *link; (link = list_pop(&state->waits));) {
        struct fetch_job_wait *wait = CONTAINER_OF(link, struct fetch_job_wait, link);
        wait->done(wait, &(struct error){0});
    }
}

/* The last good table stays in use, and becomes stale. */
static void fail_attempt(struct feed_state *state, const char *why)
{
    struct record record;
    char detail[512];

    TEXT_FORMAT(detail, "cannot load the advisories for %s: %s", feed_name(state->feed), why);
    record_begin_alert(&record, NULL, REASON_ADVISORIES_STALE, detail);
    if (clock_wall_us() >= state->retry_us)
        recorder_write_best_effort(&state->cache->worker.recorder, &record);
    state->retry_us =
        clock_wall_us() + 1000 * MIN(cache_config(state->cache)->advisories.refresh_ms, RETRY_MS);
    end_attempt(state);
}

/* Switches to the pending table. Returns false if the store does not have that table yet. */
static bool switch_table(struct feed_state *state)
{
    struct cache_store *store = &state->cache->store;

    if (!state->table || strcmp(state->pending_key, state->table_key) != 0) {
        const struct store_entry *entry = store_find(store, state->pending_key);
        struct advisory_table *table = entry ? malloc(sizeof(*table)) : NULL;
        if (!table)
            return false;
        *table = (struct advisory_table){1, entry->object, {0}};
        if (store_map(store, &table->object, &table->mapping) < 0) {
            free(table);
            return false;
        }
        advisory_table_release(&state->table);
        state->table = table;
        verdict_cache_invalidate(&state->cache->verdicts);
        TEXT_COPY(state->table_key, slice_of(state->pending_key));
    }
    state->current_us = MIN(state->pending_us, clock_wall_us());
    return true;
}

static void await_job(struct feed_state *state, const struct job_spec *spec,
                      void (*done)(struct fetch_job_wait *wait, const struct error *error))
{
    int status = job_await(state->cache, spec, &(struct fetch_context){0}, &state->wait);

    state->wait.done = done;
    if (status < 0)
        fail_attempt(state, strerror(-status));
}

static void on_compiled(struct fetch_job_wait *wait, const struct error *error)
{
    struct feed_state *state = CONTAINER_OF(wait, struct feed_state, wait);

    if (error->reason == REASON_NONE && switch_table(state))
        end_attempt(state);
    else
        fail_attempt(state, error->text);
}

/* Borrows the descriptor. `version` is any text that changes whenever the archive does. */
static void load(struct feed_state *state, int archive, const char *version, uint64_t current_us)
{
    struct job_spec spec = {ENTRY_DERIVED, state->pending_key, .url = ""};
    char key[KEY_MAX];

    TEXT_FORMAT(key, "osv-" DERIVED_FORMAT " %s %s", feed_name(state->feed), version);

    const bool has_just_failed =
        strcmp(key, state->pending_key) == 0 && clock_wall_us() < state->retry_us;
    TEXT_COPY(state->pending_key, slice_of(key));
    state->pending_us = current_us;
    if (switch_table(state) || has_just_failed)
        end_attempt(state);
    else if (!(spec.transform = osv_prepare(state->feed, fd_duplicate(archive))))
        fail_attempt(state, strerror(ENOMEM));
    else
        await_job(state, &spec, on_compiled);
}

void feeds_handle(struct pkgcache *cache, struct message *message)
{
    struct feed_state *state = &cache->feeds->all[message->body.serial % FEED_COUNT];
    char version[128];
    struct stat info;

    if (fstat(message->descriptors[0], &info) < 0) {
        if (clock_wall_us() < state->retry_us)
            end_attempt(state);
        else
            fail_attempt(state, "advisories.source has no such archive");
        return;
    }
    TEXT_FORMAT(version, "%ju %jd %jd.%ld", (uintmax_t)info.st_ino, (intmax_t)info.st_size,
                (intmax_t)info.st_ctim.tv_sec, info.st_ctim.tv_nsec);
    load(state, message->descriptors[0], version, (uint64_t)MAX(info.st_mtime, 1) * 1000000);
}

static void on_downloaded(struct fetch_job_wait *wait, const struct error *error)
{
    struct feed_state *state = CONTAINER_OF(wait, struct feed_state, wait);

    if (error->reason == REASON_NONE)
        timer_start(&state->timer, 0);
    else
        fail_attempt(state, error->text);
}

/*
 * A stored archive is used first, however old, so that no request waits for a server that is down.
 */
static void poll_server(struct feed_state *state, const char *server)
{
    const uint64_t refresh_us = cache_config(state->cache)->advisories.refresh_ms * 1000;
    struct cache_store *store = &state->cache->store;
    char url[URL_MAX];

    if (slice_ends_with(slice_of(server), ".zip"))
        TEXT_COPY(url, slice_of(server));
    else
        TEXT_FORMAT(url, "%s/%s/all.zip", server, feed_name(state->feed));

    const struct store_entry *found = store_find(store, url);
    const struct store_entry entry =
        found ? *found : (struct store_entry){ENTRY_ABSENCE, .stored_us = 0};
    const bool is_stored = entry.kind == ENTRY_DOCUMENT;
    if ((!is_stored || (state->has_tried && clock_wall_us() > entry.stored_us + refresh_us)) &&
        clock_wall_us() >= state->retry_us) {
        await_job(state, &(struct job_spec){ENTRY_DOCUMENT, url, .url = url}, on_downloaded);
    } else if (is_stored) {
        CLEANUP(fd_close) int archive = store_open_object(store, &entry.object);
        load(state, archive, digest_format(&entry.object.digest).text, entry.stored_us);
    } else {
        end_attempt(state);
    }
}

static void poll_source(void *owner)
{
    struct feed_state *state = owner;
    const struct config *config = cache_config(state->cache);
    const uint64_t feed = state->feed;

    if (config->advisories.path[0])
        channel_send(worker_channel(&state->cache->worker, ROLE_SUPERVISOR, 0),
                     MESSAGE_ADVISORIES_REQUEST, &feed);
    else
        poll_server(state, config->advisories.server.url);
}

int feeds_init(struct pkgcache *cache)
{
    if (!(cache->feeds = calloc(1, sizeof(*cache->feeds))))
        return -ENOMEM;
    for (unsigned feed = 0; feed < FEED_COUNT; feed++) {
        struct feed_state *state = &cache->feeds->all[feed];
        state->cache = cache;
        state->feed = feed;
        timer_init(&state->timer, cache->worker.loop, poll_source, state);
    }
    return 0;
}

void feeds_start_loading(struct pkgcache *cache, unsigned feed)
{
    if (feed == FEED_NONE || cache->feeds->all[feed].is_wanted)
        return;
    cache->feeds->all[feed].is_wanted = true;
    timer_start(&cache->feeds->all[feed].timer, 0);
}

bool feeds_await(struct pkgcache *cache, unsigned feed, struct fetch_job_wait *wait)
{
    feeds_start_loading(cache, feed);
    if (feed == FEED_NONE || cache->feeds->all[feed].has_tried)
        return true;
    list_append(&cache->feeds->all[feed].waits, &wait->link);
    return false;
}

struct advisory_table *feeds_find(const struct pkgcache *cache, unsigned feed, uint64_t *current_us)
{
    *current_us = feed == FEED_NONE ? 0 : cache->feeds->all[feed].current_us;
    return feed == FEED_NONE ? NULL : cache->feeds->all[feed].table;
}
