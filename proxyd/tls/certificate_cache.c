#include "proxyd/tls/certificate_cache.h"

#include <openssl/err.h>

#include "lib/base/clock.h"
#include "lib/base/cursor.h"
#include "lib/base/text.h"

/* Well before the certificate expires, so that a guest whose clock is ahead also accepts it. */
#define RENEW_AFTER_US (86400ULL * 1000000)

enum {
    CERTIFICATES_MAX = 2048,
    /* Retry, because keyd may be restarting, or may not have the sandbox's newest policy yet. */
    RETRY_MS = 100,
    TRIES_MAX = 50,
};

struct certificate_key {
    struct handle handle;
    char name[HOSTNAME_LENGTH_MAX + 3];
};

struct cached_certificate {
    struct table_entry in_table;
    struct certificate_cache *cache;
    struct certificate_key key;
    struct server_certificate certificate;
    uint64_t issued_us;

    /* These are used until the certificate arrives. */
    uint16_t port;
    unsigned tries;
    bool is_requested;
    struct timer retry;
    struct list waits;
};

static struct cached_certificate *find(const struct certificate_cache *cache, struct handle handle,
                                       const char *name, struct certificate_key *key)
{
    *key = (struct certificate_key){.handle = handle};
    TEXT_COPY(key->name, slice_of(name));

    struct table_entry *found = table_find(&cache->entries, SLICE_OF_OBJECT(*key));
    return found ? CONTAINER_OF(found, struct cached_certificate, in_table) : NULL;
}

static void destroy(struct cached_certificate *entry)
{
    table_remove(&entry->cache->entries, &entry->in_table);
    timer_stop(&entry->retry);
    X509_free(entry->certificate.x509);
    sk_X509_pop_free(entry->certificate.chain, X509_free);
    free(entry);
}

/* No handler asks for another certificate, so `entry` cannot be evicted while they run. */
static void resume_waits(struct cached_certificate *entry)
{
    timer_stop(&entry->retry);
    for (struct list *link; (link = list_pop(&entry->waits));) {
        struct certificate_wait *wait = CONTAINER_OF(link, struct certificate_wait, link);
        wait->handler(wait, entry->certificate.x509 ? &entry->certificate : NULL);
    }
    if (!entry->certificate.x509)
        destroy(entry);
}

static void send_request(struct cached_certificate *entry)
{
    struct certificate_message request = {.handle = entry->key.handle, .port = entry->port};
    unsigned char *der = (unsigned char *)request.der;

    entry->tries++;
    timer_start(&entry->retry, RETRY_MS);
    if (entry->is_requested)
        return;
    TEXT_COPY(request.name, slice_of(entry->key.name));

    int size = i2d_PUBKEY(entry->cache->key, &der);
    request.size = (uint32_t)MAX(size, 0);
    entry->is_requested = channel_send(worker_channel(entry->cache->worker, ROLE_KEYD, 0),
                                       MESSAGE_CERTIFICATE_REQUEST, &request) == 0;
}

static void on_retry_timer(void *owner)
{
    struct cached_certificate *entry = owner;

    if (entry->tries >= TRIES_MAX || list_is_empty(&entry->waits))
        resume_waits(entry);
    else
        send_request(entry);
}

static void handle_answer(struct certificate_cache *cache, const struct certificate_message *answer)
{
    struct certificate_key key;
    struct cached_certificate *entry = find(cache, answer->handle, answer->name, &key);

    if (!entry || entry->certificate.x509)
        return;
    entry->is_requested = false;
    for (struct cursor all = cursor_over(slice_head(SLICE_OF_OBJECT(answer->der), answer->size));
         cursor_more(&all);) {
        struct slice der = cursor_prefixed(&all, 3);
        const unsigned char *next = (const unsigned char *)der.data;
        X509 *x509 = d2i_X509(NULL, &next, (long)der.size);
        if (!entry->certificate.x509)
            entry->certificate.x509 = x509;
        else if (!x509 ||
                 (!entry->certificate.chain && !(entry->certificate.chain = sk_X509_new_null())) ||
                 !sk_X509_push(entry->certificate.chain, x509))
            X509_free(x509);
    }
    ERR_clear_error();
    entry->issued_us = clock_wall_us();
    if (entry->certificate.x509)
        resume_waits(entry);
}

void certificate_cache_invalidate(struct certificate_cache *cache, const struct handle *handle)
{
    LIST_EACH(link, &cache->entries.by_use) {
        struct cached_certificate *entry =
            CONTAINER_OF(link, struct cached_certificate, in_table.by_use);
        if (handle && !handle_equal(entry->key.handle, *handle))
            continue;
        entry->is_requested = false;
        if (list_is_empty(&entry->waits))
            destroy(entry);
    }
}

void certificate_cache_handle_message(struct certificate_cache *cache,
                                      const struct message *message)
{
    if (message->type == MESSAGE_CERTIFICATE)
        handle_answer(cache, &message->body.certificate);
    else if (message->type == MESSAGE_CERTIFICATES_INVALIDATE || message->type == MESSAGE_OPENED)
        certificate_cache_invalidate(cache, NULL);
}

/*
 * Evicts the least recently used. Entries with waiters stay, and the connection limits bound those.
 */
static void evict(struct certificate_cache *cache)
{
    LIST_EACH(link, &cache->entries.by_use) {
        if (cache->entries.count < CERTIFICATES_MAX)
            return;
        if (list_is_empty(&CONTAINER_OF(link, struct cached_certificate, in_table.by_use)->waits))
            destroy(CONTAINER_OF(link, struct cached_certificate, in_table.by_use));
    }
}

static struct cached_certificate *add(struct certificate_cache *cache,
                                      const struct certificate_key *key, uint16_t port)
{
    struct cached_certificate *entry =
        cache->key || (cache->key = EVP_EC_gen("P-256")) ? malloc(sizeof(*entry)) : NULL;

    if (!entry)
        return NULL;
    evict(cache);
    *entry = (struct cached_certificate){.cache = cache, .key = *key, .port = port};
    if (table_add(&cache->entries, &entry->in_table, SLICE_OF_OBJECT(entry->key)) < 0) {
        free(entry);
        return NULL;
    }
    timer_init(&entry->retry, cache->worker->loop, on_retry_timer, entry);
    send_request(entry);
    return entry;
}

void certificate_cache_get(struct certificate_cache *cache, struct handle handle,
                           const struct authority *target, struct certificate_wait *wait)
{
    struct certificate_key key;
    struct cached_certificate *entry = find(cache, handle, target->name.text, &key);

    if (entry && entry->certificate.x509) {
        /* If the clock has been set back, the age wraps around and the certificate is renewed. */
        if (clock_wall_us() - entry->issued_us < RENEW_AFTER_US) {
            table_touch(&cache->entries, &entry->in_table);
            wait->handler(wait, &entry->certificate);
            return;
        }
        destroy(entry);
        entry = NULL;
    }
    if (entry || (entry = add(cache, &key, target->port)))
        list_append(&entry->waits, &wait->link);
    else
        wait->handler(wait, NULL);
}
