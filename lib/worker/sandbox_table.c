#include "lib/worker/sandbox_table.h"

#include "lib/base/file.h"

_Static_assert((int)SANDBOXES_MAX <= (int)MARK_SLOT_MASK, "a mark must hold any slot");

struct shared_policy {
    struct table_entry entry;
    struct slice block;
    const struct policy *policy;
    size_t users;
};

static struct shared_policy *acquire_policy(struct sandbox_table *roster,
                                            const struct digest *digest, int fd)
{
    struct table_entry *known = table_find(&roster->policies, SLICE_OF_OBJECT(*digest));
    struct shared_policy *shared =
        known ? CONTAINER_OF(known, struct shared_policy, entry) : calloc(1, sizeof(*shared));

    if (!shared)
        return NULL;
    if (!known &&
        (file_map(fd, &shared->block) < 0 || !(shared->policy = policy_from_block(shared->block)) ||
         table_add(&roster->policies, &shared->entry, SLICE_OF_OBJECT(shared->policy->digest)) <
             0)) {
        file_unmap(&shared->block);
        free(shared);
        return NULL;
    }
    shared->users++;
    return shared;
}

static void release_policy(struct sandbox_table *roster, struct shared_policy *shared)
{
    if (!shared || --shared->users > 0)
        return;
    table_remove(&roster->policies, &shared->entry);
    file_unmap(&shared->block);
    free(shared);
}

void sandbox_table_release_policies(struct sandbox_table *roster, struct shared_policy **layers)
{
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        release_policy(roster, layers[layer]);
}

void sandbox_table_retain_policies(const struct sandbox_entry *member,
                                   struct shared_policy *layers[LAYER_COUNT])
{
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        if ((layers[layer] = member->shared[layer]))
            layers[layer]->users++;
}

static struct table *table_for(struct sandbox_table *roster, const struct sandbox_entry *member)
{
    return member->attachment.kind == LINK_CLIENT ? &roster->clients : &roster->sources;
}

static void remove_member(struct sandbox_table *roster, struct sandbox_entry *member)
{
    if (!member)
        return;
    if (roster->callbacks->leave)
        roster->callbacks->leave(roster->worker->owner, member);
    if (member->by_attachment.key.data)
        table_remove(table_for(roster, member), &member->by_attachment);
    roster->slots[member->handle.slot] = NULL;
    roster->count--;
    sandbox_table_release_policies(roster, member->shared);
    counters_unmap(&member->counters);
    free(member);
}

static int index_by_attachment(struct sandbox_table *roster, struct sandbox_entry *member)
{
    struct slice key = member->attachment.kind == LINK_CLIENT
                           ? SLICE_OF_OBJECT(member->attachment.token)
                           : SLICE_OF_OBJECT(member->attachment.range);
    struct table_entry *duplicate = table_find(table_for(roster, member), key);

    /* the config has renamed this source, and control is about to remove the old entry */
    if (duplicate)
        remove_member(roster, CONTAINER_OF(duplicate, struct sandbox_entry, by_attachment));

    int status = table_add(table_for(roster, member), &member->by_attachment, key);
    if (status < 0)
        member->by_attachment = (struct table_entry){0};
    return status;
}

static struct sandbox_entry *add_member(struct sandbox_table *roster,
                                        const struct sandbox_message *sandbox)
{
    const struct settings *settings = roster->worker->settings;
    struct sandbox_entry *member = calloc(1, roster->callbacks->entry_size);

    if (!member)
        return NULL;
    remove_member(roster, roster->slots[sandbox->handle.slot]);
    *member = (struct sandbox_entry){
        .handle = sandbox->handle,
        .identity = sandbox->identity,
        .judge = {.address_filter = &settings->guard,
                  .registries = &settings->config.registries,
                  .tenant = member->identity.tenant},
        .attachment = sandbox->attachment,
    };
    roster->count++;
    return roster->slots[sandbox->handle.slot] = member;
}

static int acquire_layers(struct sandbox_table *roster, struct sandbox_entry *member,
                          const struct message *message)
{
    const struct sandbox_message *sandbox = &message->body.sandbox;
    struct shared_policy *layers[LAYER_COUNT] = {0};

    for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
        if ((layer == LAYER_OWN || (sandbox->layers >> layer & 1)) &&
            !(layers[layer] = acquire_policy(roster, &sandbox->policies[layer],
                                             message->descriptors[LINK_POLICIES + layer]))) {
            sandbox_table_release_policies(roster, layers);
            return -ENOMEM;
        }
    }
    sandbox_table_release_policies(roster, member->shared);
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
        member->shared[layer] = layers[layer];
        member->judge.layers[layer] = layers[layer] ? layers[layer]->policy : NULL;
    }
    return 0;
}

/* Adds or updates a sandbox. A failure removes it, so that it never runs on under an old policy. */
static int put_member(struct sandbox_table *roster, struct message *message)
{
    struct sandbox_entry *member = sandbox_table_find(roster, message->body.sandbox.handle);
    void *owner = roster->worker->owner;
    bool is_new = !member;

    if (is_new && !(member = add_member(roster, &message->body.sandbox)))
        return -ENOMEM;
    member->stale = false;
    /* a pooled VM is renamed when it is claimed */
    member->identity = message->body.sandbox.identity;

    int status = acquire_layers(roster, member, message);
    if (status == 0 && roster->worker->role != ROLE_KEYD)
        status = counters_map(&member->counters, message->descriptors[LINK_COUNTERS]);
    if (status == 0 && is_new && link_is_standalone(member->attachment.kind))
        status = index_by_attachment(roster, member);
    if (status == 0 && is_new && roster->callbacks->join)
        status = roster->callbacks->join(owner, member, message->descriptors);
    if (status < 0)
        remove_member(roster, member);
    else if (roster->callbacks->update)
        roster->callbacks->update(owner, member, message->descriptors);
    return status;
}

void sandbox_table_init(struct sandbox_table *roster, struct worker *worker,
                        const struct sandbox_table_callbacks *calls)
{
    roster->worker = worker;
    roster->callbacks = calls;
}

void sandbox_table_handle_message(struct sandbox_table *roster, struct message *message)
{
    struct sandbox_message *sandbox = &message->body.sandbox;

    switch (message->type) {
    case MESSAGE_OPENED:
    case MESSAGE_SANDBOX_LIST_END:
        for (size_t slot = 0; roster->count > 0 && slot < ARRAY_SIZE(roster->slots); slot++) {
            struct sandbox_entry *member = roster->slots[slot];
            if (member && message->type == MESSAGE_OPENED)
                member->stale = true;
            else if (member && member->stale)
                remove_member(roster, member);
        }
        return;
    case MESSAGE_SANDBOX:
        INVARIANT(sandbox->handle.slot < ARRAY_SIZE(roster->slots));
        sandbox->status = put_member(roster, message);
        break;
    case MESSAGE_SANDBOX_REMOVE:
        remove_member(roster, sandbox_table_find(roster, sandbox->handle));
        break;
    default:
        return;
    }
    channel_send(worker_channel(roster->worker, ROLE_CONTROL, 0), MESSAGE_ACKNOWLEDGE, sandbox);
}

struct sandbox_entry *sandbox_table_find(const struct sandbox_table *roster, struct handle handle)
{
    struct sandbox_entry *member =
        handle.slot < ARRAY_SIZE(roster->slots) ? roster->slots[handle.slot] : NULL;
    return member && handle_equal(member->handle, handle) ? member : NULL;
}

struct sandbox_entry *sandbox_table_find_mark(const struct sandbox_table *roster, uint32_t mark)
{
    uint32_t slot = mark & MARK_SLOT_MASK;
    struct sandbox_entry *member = slot < ARRAY_SIZE(roster->slots) ? roster->slots[slot] : NULL;
    uint32_t workers = roster->worker->settings->config.workers;

    return member && handle_mark(member->handle, workers) == mark ? member : NULL;
}

struct sandbox_entry *sandbox_table_find_token(const struct sandbox_table *roster,
                                               struct slice token)
{
    struct digest digest = digest_of(token);
    struct table_entry *entry = table_find(&roster->clients, SLICE_OF_OBJECT(digest));

    return entry ? CONTAINER_OF(entry, struct sandbox_entry, by_attachment) : NULL;
}

struct sandbox_entry *sandbox_table_find_source(const struct sandbox_table *roster,
                                                const struct address *address)
{
    struct sandbox_entry *best = NULL;

    LIST_EACH(link, &roster->sources.by_use) {
        struct sandbox_entry *member =
            CONTAINER_OF(link, struct sandbox_entry, by_attachment.by_use);
        if (ip_range_contains(&member->attachment.range, address) &&
            (!best || member->attachment.range.bits > best->attachment.range.bits))
            best = member;
    }
    return best;
}
