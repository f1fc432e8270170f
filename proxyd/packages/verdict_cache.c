#include "proxyd/packages/verdict_cache.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"

enum {
    PRECEDENTS_MAX = 4096,
    DESCRIPTOR_SHARES = 16, /* of which they may take one */
    SWEEP_MS = 250,
    KEY_MAX =
        sizeof(struct package_grounds) + REGISTRY_WORD_MAX + sizeof(struct package_ask_message),
};

static struct slice write_key(struct buffer *key, const struct package_grounds *grounds,
                              const char *registry, const struct package_ask_message *ask)
{
    buffer_add(key, SLICE_OF_OBJECT(*grounds));
    buffer_add_prefixed(key, slice_of(registry), 1);
    buffer_add_prefixed(key, slice_of(ask->authority), 2);
    buffer_add_text(key, ask->path);
    INVARIANT(!key->failed);
    return buffer_slice(key);
}

static bool holds(struct table_entry *entry)
{
    const struct precedent_terms *terms =
        &CONTAINER_OF(entry, struct precedent, entry)->answer.terms;
    const uint64_t now_us = clock_wall_us();

    return terms->since_us <= now_us && now_us < terms->until_us;
}

void precedent_release(struct precedent **precedent)
{
    if (*precedent && --(*precedent)->users == 0) {
        fd_close(&(*precedent)->file);
        free(*precedent);
    }
    *precedent = NULL;
}

static void drop(struct precedents *precedents, struct table_entry *entry)
{
    if (!entry)
        return;

    struct precedent *precedent = CONTAINER_OF(entry, struct precedent, entry);
    table_remove(&precedents->all, entry);
    precedent_release(&precedent);
}

static void sweep(void *owner)
{
    struct precedents *precedents = owner;

    precedents_report(precedents);
    for (struct table_entry *oldest; (oldest = table_oldest(&precedents->all)) && !holds(oldest);)
        drop(precedents, oldest);
    if (precedents->all.count > 0)
        timer_start(&precedents->sweep, SWEEP_MS);
}

void precedents_init(struct precedents *precedents, struct worker *worker, size_t descriptor_limit)
{
    precedents->pkgcache = worker_channel(worker, ROLE_PKGCACHE, 0);
    precedents->most = MIN(descriptor_limit / DESCRIPTOR_SHARES, (size_t)PRECEDENTS_MAX);
    timer_init(&precedents->sweep, worker->loop, sweep, precedents);
}

void precedents_take(struct precedents *precedents, const struct package_ask_message *ask,
                     const struct package_answer_message *answer, int file)
{
    char storage[KEY_MAX];

    if (answer->terms.until_us == 0)
        return;

    const struct slice key =
        write_key(&BUFFER_IN(storage), &answer->terms.grounds, answer->terms.registry, ask);
    struct precedent *precedent = malloc(sizeof(*precedent) + key.size);
    if (!precedent)
        return;
    drop(precedents, table_find(&precedents->all, key));
    if (precedents->all.count >= precedents->most)
        drop(precedents, table_oldest(&precedents->all));
    *precedent = (struct precedent){.answer = *answer, .file = fd_duplicate(file), .users = 1};
    slice_copy(key, precedent->key, key.size);
    if (precedent->file < 0 || table_add(&precedents->all, &precedent->entry,
                                         (struct slice){precedent->key, key.size}) < 0)
        precedent_release(&precedent);
    timer_ensure(&precedents->sweep, SWEEP_MS);
}

void precedents_clear(struct precedents *precedents)
{
    while (precedents->all.count > 0)
        drop(precedents, table_oldest(&precedents->all));
}

struct precedent *precedents_find(struct precedents *precedents, const struct judge *judge,
                                  const char *registry, const struct package_ask_message *ask)
{
    const struct package_grounds grounds = judge_package_grounds(judge);
    char storage[KEY_MAX];
    struct table_entry *entry =
        table_find(&precedents->all, write_key(&BUFFER_IN(storage), &grounds, registry, ask));

    if (!entry || !holds(entry))
        return NULL;

    struct precedent *precedent = CONTAINER_OF(entry, struct precedent, entry);
    precedent->users++;
    return precedent;
}

void precedents_note_followed(struct precedents *precedents, const struct precedent *precedent)
{
    precedents->followed.files[precedents->followed.count++] = precedent->answer.digest;
    if (precedents->followed.count == FOLLOWED_MAX)
        precedents_report(precedents);
}

void precedents_report(struct precedents *precedents)
{
    if (precedents->followed.count > 0)
        channel_post(precedents->pkgcache, MESSAGE_PRECEDENTS_FOLLOWED, &precedents->followed);
    precedents->followed.count = 0;
}
