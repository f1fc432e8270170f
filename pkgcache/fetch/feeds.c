#include "pkgcache/fetch/feeds.h"

#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "pkgcache/index/osv.h"

enum {
    LOOK_MS = 1000, /* how often to check whether the archive has changed or is due */
    RETRY_MS = 60000,
};

struct follower {
    struct pkgcache *cache;
    unsigned feed;
    struct timer timer;
    struct job_wait wait;
    struct list waits;
    bool is_wanted, has_tried;

    struct advisory_table *table;
    uint64_t current_us;
    char table_key[KEY_MAX];  /* the store key of the table in use */
    char coming_key[KEY_MAX]; /* the store key of the table being built */
    uint64_t coming_us;
    uint64_t retry_us; /* after a failure, nothing is tried before this time */
};

struct feeds {
    struct follower all[FEED_COUNT];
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
static void rest(struct follower *follower)
{
    follower->has_tried = true;
    timer_start(&follower->timer, LOOK_MS);
    for (struct list *link; (link = list_pop(&follower->waits));) {
        struct job_wait *wait = CONTAINER_OF(link, struct job_wait, link);
        wait->done(wait, &(struct error){0});
    }
}

/* The last good table stays in use, and becomes stale. */
static void fail(struct follower *follower, const char *why)
{
    struct record record;
    char detail[512];

    TEXT_FORMAT(detail, "cannot load the advisories for %s: %s", feed_name(follower->feed), why);
    record_begin_alert(&record, NULL, REASON_ADVISORIES_STALE, detail);
    if (clock_wall_us() >= follower->retry_us)
        recorder_note(&follower->cache->worker.recorder, &record);
    follower->retry_us = clock_wall_us() +
                         1000 * MIN(cache_config(follower->cache)->advisories.refresh_ms, RETRY_MS);
    rest(follower);
}

/* Switches to the pending table. Returns false if the store does not have that table yet. */
static bool adopt(struct follower *follower)
{
    struct store *store = &follower->cache->store;

    if (!follower->table || strcmp(follower->coming_key, follower->table_key) != 0) {
        const struct entry *entry = store_find(store, follower->coming_key);
        struct advisory_table *table = entry ? malloc(sizeof(*table)) : NULL;
        if (!table)
            return false;
        *table = (struct advisory_table){1, entry->object, {0}};
        if (store_map(store, &table->object, &table->mapping) < 0) {
            free(table);
            return false;
        }
        advisory_table_release(&follower->table);
        follower->table = table;
        verdict_cache_invalidate(&follower->cache->verdicts);
        TEXT_COPY(follower->table_key, slice_of(follower->coming_key));
    }
    follower->current_us = MIN(follower->coming_us, clock_wall_us());
    return true;
}

static void await(struct follower *follower, const struct order *order,
                  void (*done)(struct job_wait *wait, const struct error *error))
{
    int status = job_await(follower->cache, order, &(struct errand){0}, &follower->wait);

    follower->wait.done = done;
    if (status < 0)
        fail(follower, strerror(-status));
}

static void on_compiled(struct job_wait *wait, const struct error *error)
{
    struct follower *follower = CONTAINER_OF(wait, struct follower, wait);

    if (error->reason == REASON_NONE && adopt(follower))
        rest(follower);
    else
        fail(follower, error->text);
}

/* Borrows the descriptor. `version` is any text that changes whenever the archive does. */
static void load(struct follower *follower, int archive, const char *version, uint64_t current_us)
{
    struct order order = {ENTRY_DERIVED, follower->coming_key, .url = ""};
    char key[KEY_MAX];

    TEXT_FORMAT(key, "osv-" DERIVED_FORMAT " %s %s", feed_name(follower->feed), version);

    const bool has_just_failed =
        strcmp(key, follower->coming_key) == 0 && clock_wall_us() < follower->retry_us;
    TEXT_COPY(follower->coming_key, slice_of(key));
    follower->coming_us = current_us;
    if (adopt(follower) || has_just_failed)
        rest(follower);
    else if (!(order.derivation = osv_prepare(follower->feed, fd_duplicate(archive))))
        fail(follower, strerror(ENOMEM));
    else
        await(follower, &order, on_compiled);
}

void feeds_handle(struct pkgcache *cache, struct message *message)
{
    struct follower *follower = &cache->feeds->all[message->body.serial % FEED_COUNT];
    char version[128];
    struct stat facts;

    if (fstat(message->descriptors[0], &facts) < 0) {
        if (clock_wall_us() < follower->retry_us)
            rest(follower);
        else
            fail(follower, "advisories.source has no such archive");
        return;
    }
    TEXT_FORMAT(version, "%ju %jd %jd.%ld", (uintmax_t)facts.st_ino, (intmax_t)facts.st_size,
                (intmax_t)facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec);
    load(follower, message->descriptors[0], version, (uint64_t)MAX(facts.st_mtime, 1) * 1000000);
}

static void on_downloaded(struct job_wait *wait, const struct error *error)
{
    struct follower *follower = CONTAINER_OF(wait, struct follower, wait);

    if (error->reason == REASON_NONE)
        timer_start(&follower->timer, 0);
    else
        fail(follower, error->text);
}

/*
 * A stored archive is used first, however old, so that no request waits for a server that is down.
 */
static void look_at_server(struct follower *follower, const char *server)
{
    const uint64_t refresh_us = cache_config(follower->cache)->advisories.refresh_ms * 1000;
    struct store *store = &follower->cache->store;
    char url[URL_MAX];

    if (slice_ends_with(slice_of(server), ".zip"))
        TEXT_COPY(url, slice_of(server));
    else
        TEXT_FORMAT(url, "%s/%s/all.zip", server, feed_name(follower->feed));

    const struct entry *found = store_find(store, url);
    const struct entry entry = found ? *found : (struct entry){ENTRY_ABSENCE, .stored_us = 0};
    const bool is_stored = entry.kind == ENTRY_DOCUMENT;
    if ((!is_stored || (follower->has_tried && clock_wall_us() > entry.stored_us + refresh_us)) &&
        clock_wall_us() >= follower->retry_us) {
        await(follower, &(struct order){ENTRY_DOCUMENT, url, .url = url}, on_downloaded);
    } else if (is_stored) {
        CLEANUP(fd_close) int archive = store_read(store, &entry.object);
        load(follower, archive, digest_format(&entry.object.digest).text, entry.stored_us);
    } else {
        rest(follower);
    }
}

static void look(void *owner)
{
    struct follower *follower = owner;
    const struct config *config = cache_config(follower->cache);
    const uint64_t feed = follower->feed;

    if (config->advisories.path[0])
        channel_send(worker_channel(&follower->cache->worker, ROLE_SUPERVISOR, 0),
                     MESSAGE_ADVISORIES_ASK, &feed);
    else if (config->advisories.server.url[0])
        look_at_server(follower, config->advisories.server.url);
    else
        rest(follower);
}

int feeds_init(struct pkgcache *cache)
{
    if (!(cache->feeds = calloc(1, sizeof(*cache->feeds))))
        return -ENOMEM;
    for (unsigned feed = 0; feed < FEED_COUNT; feed++) {
        struct follower *follower = &cache->feeds->all[feed];
        follower->cache = cache;
        follower->feed = feed;
        timer_init(&follower->timer, cache->worker.loop, look, follower);
    }
    return 0;
}

void feeds_want(struct pkgcache *cache, unsigned feed)
{
    if (feed == FEED_NONE || cache->feeds->all[feed].is_wanted)
        return;
    cache->feeds->all[feed].is_wanted = true;
    timer_start(&cache->feeds->all[feed].timer, 0);
}

bool feeds_await(struct pkgcache *cache, unsigned feed, struct job_wait *wait)
{
    feeds_want(cache, feed);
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
