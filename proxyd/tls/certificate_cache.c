#include "proxyd/tls/certificate_cache.h"

#include <openssl/err.h>

#include "lib/base/clock.h"
#include "lib/base/cursor.h"
#include "lib/base/text.h"

/* Long before its end, so that a guest whose clock is ahead takes it too. */
#define RENEW_AFTER_US (86400ULL * 1000000)

enum {
    LEAVES_MAX = 2048,
    /* keyd may be restarting, or not have the sandbox's newest policy yet. */
    RETRY_MS = 100,
    TRIES_MAX = 50,
};

struct leaf_key {
    struct handle handle;
    char name[NAME_LENGTH_MAX + 3];
};

struct known_leaf {
    struct table_entry entry;
    struct leaves *leaves;
    struct leaf_key key;
    struct leaf leaf;
    uint64_t made_us;

    /* While it has no certificate. */
    uint16_t port;
    unsigned tries;
    bool is_asked;
    struct timer retry;
    struct list waits;
};

static struct known_leaf *find(const struct leaves *leaves, struct handle handle, const char *name,
                               struct leaf_key *key)
{
    *key = (struct leaf_key){.handle = handle};
    TEXT_COPY(key->name, slice_of(name));

    struct table_entry *entry = table_find(&leaves->known, SLICE_OF_OBJECT(*key));
    return entry ? CONTAINER_OF(entry, struct known_leaf, entry) : NULL;
}

static void destroy(struct known_leaf *known)
{
    table_remove(&known->leaves->known, &known->entry);
    timer_stop(&known->retry);
    X509_free(known->leaf.certificate);
    sk_X509_pop_free(known->leaf.chain, X509_free);
    free(known);
}

/* No handler asks for another, so `known` stays while they run. */
static void settle(struct known_leaf *known)
{
    timer_stop(&known->retry);
    for (struct list *link; (link = list_pop(&known->waits));) {
        struct leaf_wait *wait = CONTAINER_OF(link, struct leaf_wait, link);
        wait->handler(wait, known->leaf.certificate ? &known->leaf : NULL);
    }
    if (!known->leaf.certificate)
        destroy(known);
}

static void ask(struct known_leaf *known)
{
    struct leaf_message request = {.handle = known->key.handle, .port = known->port};
    unsigned char *der = (unsigned char *)request.der;

    known->tries++;
    timer_start(&known->retry, RETRY_MS);
    if (known->is_asked)
        return;
    TEXT_COPY(request.name, slice_of(known->key.name));

    int size = i2d_PUBKEY(known->leaves->key, &der);
    request.size = (uint32_t)MAX(size, 0);
    known->is_asked = channel_send(worker_channel(known->leaves->worker, ROLE_KEYD, 0),
                                   MESSAGE_LEAF_ASK, &request) == 0;
}

static void ask_again(void *owner)
{
    struct known_leaf *known = owner;

    if (known->tries >= TRIES_MAX || list_is_empty(&known->waits))
        settle(known);
    else
        ask(known);
}

static void take_answer(struct leaves *leaves, const struct leaf_message *answer)
{
    struct leaf_key key;
    struct known_leaf *known = find(leaves, answer->handle, answer->name, &key);

    if (!known || known->leaf.certificate)
        return;
    known->is_asked = false;
    for (struct cursor all = cursor_over(slice_head(SLICE_OF_OBJECT(answer->der), answer->size));
         cursor_more(&all);) {
        struct slice der = cursor_prefixed(&all, 3);
        const unsigned char *next = (const unsigned char *)der.data;
        X509 *certificate = d2i_X509(NULL, &next, (long)der.size);
        if (!known->leaf.certificate)
            known->leaf.certificate = certificate;
        else if (!certificate ||
                 (!known->leaf.chain && !(known->leaf.chain = sk_X509_new_null())) ||
                 !sk_X509_push(known->leaf.chain, certificate))
            X509_free(certificate);
    }
    ERR_clear_error();
    known->made_us = clock_wall_us();
    if (known->leaf.certificate)
        settle(known);
}

void leaves_forget(struct leaves *leaves, const struct handle *handle)
{
    LIST_EACH(link, &leaves->known.by_use) {
        struct known_leaf *known = CONTAINER_OF(link, struct known_leaf, entry.by_use);
        if (handle && !handle_equal(known->key.handle, *handle))
            continue;
        known->is_asked = false;
        if (list_is_empty(&known->waits))
            destroy(known);
    }
}

void leaves_handle(struct leaves *leaves, const struct message *message)
{
    if (message->type == MESSAGE_LEAF)
        take_answer(leaves, &message->body.leaf);
    else if (message->type == MESSAGE_LEAVES_VOID || message->type == MESSAGE_OPENED)
        leaves_forget(leaves, NULL);
}

/* Those that are waited for stay, and the limits on connections bound them. */
static void make_room(struct leaves *leaves)
{
    LIST_EACH(link, &leaves->known.by_use) {
        if (leaves->known.count < LEAVES_MAX)
            return;
        if (list_is_empty(&CONTAINER_OF(link, struct known_leaf, entry.by_use)->waits))
            destroy(CONTAINER_OF(link, struct known_leaf, entry.by_use));
    }
}

static struct known_leaf *add(struct leaves *leaves, const struct leaf_key *key, uint16_t port)
{
    struct known_leaf *known =
        leaves->key || (leaves->key = EVP_EC_gen("P-256")) ? malloc(sizeof(*known)) : NULL;

    if (!known)
        return NULL;
    make_room(leaves);
    *known = (struct known_leaf){.leaves = leaves, .key = *key, .port = port};
    if (table_add(&leaves->known, &known->entry, SLICE_OF_OBJECT(known->key)) < 0) {
        free(known);
        return NULL;
    }
    timer_init(&known->retry, leaves->worker->loop, ask_again, known);
    ask(known);
    return known;
}

const struct leaf *leaves_ask(struct leaves *leaves, struct handle handle,
                              const struct authority *target, struct leaf_wait *wait)
{
    struct leaf_key key;
    struct known_leaf *known = find(leaves, handle, target->name.text, &key);

    if (known && known->leaf.certificate) {
        /* A clock that has been set back gives a vast age too. */
        if (clock_wall_us() - known->made_us < RENEW_AFTER_US) {
            table_touch(&leaves->known, &known->entry);
            return &known->leaf;
        }
        destroy(known);
        known = NULL;
    }
    if (known || (known = add(leaves, &key, target->port)))
        list_append(&known->waits, &wait->link);
    else
        wait->handler(wait, NULL);
    return NULL;
}
