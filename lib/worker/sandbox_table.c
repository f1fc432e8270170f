#include "lib/worker/sandbox_table.h"

#include "lib/base/file.h"

_Static_assert((int)SANDBOXES_MAX <= (int)MARK_SLOT_MASK, "a mark must hold any slot");

struct shared_policy {
    struct table_entry entry;
    struct slice block;
    const struct policy *policy;
    size_t users;
};

static struct shared_policy *acquire_policy(struct roster *roster, const struct digest *digest,
                                            int fd)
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

static void release_policy(struct roster *roster, struct shared_policy *shared)
{
    if (!shared || --shared->users > 0)
        return;
    table_remove(&roster->policies, &shared->entry);
    file_unmap(&shared->block);
    free(shared);
}

void roster_release_layers(struct roster *roster, struct shared_policy **layers)
{
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        release_policy(roster, layers[layer]);
}

void roster_share_layers(const struct member *member, struct shared_policy *layers[LAYER_COUNT])
{
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        if ((layers[layer] = member->shared[layer]))
            layers[layer]->users++;
}

static struct table *table_for(struct roster *roster, const struct member *member)
{
    return member->entrance.kind == LINK_CLIENT ? &roster->clients : &roster->sources;
}

static void remove_member(struct roster *roster, struct member *member)
{
    if (!member)
        return;
    if (roster->calls->leave)
        roster->calls->leave(roster->worker->owner, member);
    if (member->by_entrance.key.data)
        table_remove(table_for(roster, member), &member->by_entrance);
    roster->slots[member->handle.slot] = NULL;
    roster->count--;
    roster_release_layers(roster, member->shared);
    tally_unmap(&member->tally);
    free(member);
}

static int index_by_attachment(struct roster *roster, struct member *member)
{
    struct slice key = member->entrance.kind == LINK_CLIENT
                           ? SLICE_OF_OBJECT(member->entrance.token)
                           : SLICE_OF_OBJECT(member->entrance.range);
    struct table_entry *duplicate = table_find(table_for(roster, member), key);

    /* the config has renamed this source, and control is about to remove the old entry */
    if (duplicate)
        remove_member(roster, CONTAINER_OF(duplicate, struct member, by_entrance));

    int status = table_add(table_for(roster, member), &member->by_entrance, key);
    if (status < 0)
        member->by_entrance = (struct table_entry){0};
    return status;
}

static struct member *add_member(struct roster *roster, const struct sandbox_message *sandbox)
{
    const struct settings *settings = roster->worker->settings;
    struct member *member = calloc(1, roster->calls->member_size);

    if (!member)
        return NULL;
    remove_member(roster, roster->slots[sandbox->handle.slot]);
    *member = (struct member){
        .handle = sandbox->handle,
        .identity = sandbox->identity,
        .judge = {.guard = &settings->guard,
                  .registries = &settings->config.registries,
                  .tenant = member->identity.tenant},
        .entrance = sandbox->entrance,
    };
    roster->count++;
    return roster->slots[sandbox->handle.slot] = member;
}

static int acquire_layers(struct roster *roster, struct member *member,
                          const struct message *message)
{
    const struct sandbox_message *sandbox = &message->body.sandbox;
    struct shared_policy *layers[LAYER_COUNT] = {0};

    for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
        if ((layer == LAYER_OWN || (sandbox->layers >> layer & 1)) &&
            !(layers[layer] = acquire_policy(roster, &sandbox->policies[layer],
                                             message->descriptors[LINK_POLICIES + layer]))) {
            roster_release_layers(roster, layers);
            return -ENOMEM;
        }
    }
    roster_release_layers(roster, member->shared);
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
        member->shared[layer] = layers[layer];
        member->judge.layers[layer] = layers[layer] ? layers[layer]->policy : NULL;
    }
    return 0;
}

/* Adds or updates a sandbox. A failure removes it, so that it never runs on under an old policy. */
static int put_member(struct roster *roster, struct message *message)
{
    struct member *member = roster_find(roster, message->body.sandbox.handle);
    void *owner = roster->worker->owner;
    bool is_new = !member;

    if (is_new && !(member = add_member(roster, &message->body.sandbox)))
        return -ENOMEM;
    member->stale = false;
    /* a pooled VM is renamed when it is claimed */
    member->identity = message->body.sandbox.identity;

    int status = acquire_layers(roster, member, message);
    if (status == 0 && roster->worker->role != ROLE_KEYD)
        status = tally_map(&member->tally, message->descriptors[LINK_TALLY]);
    if (status == 0 && is_new && link_is_advisory(member->entrance.kind))
        status = index_by_attachment(roster, member);
    if (status == 0 && is_new && roster->calls->join)
        status = roster->calls->join(owner, member, message->descriptors);
    if (status < 0)
        remove_member(roster, member);
    else if (roster->calls->update)
        roster->calls->update(owner, member, message->descriptors);
    return status;
}

void roster_init(struct roster *roster, struct worker *worker, const struct roster_calls *calls)
{
    roster->worker = worker;
    roster->calls = calls;
}

void roster_handle(struct roster *roster, struct message *message)
{
    struct sandbox_message *sandbox = &message->body.sandbox;

    switch (message->type) {
    case MESSAGE_OPENED:
    case MESSAGE_ROSTER_END:
        for (size_t slot = 0; roster->count > 0 && slot < ARRAY_SIZE(roster->slots); slot++) {
            struct member *member = roster->slots[slot];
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
    case MESSAGE_SANDBOX_GONE:
        remove_member(roster, roster_find(roster, sandbox->handle));
        break;
    default:
        return;
    }
    channel_send(worker_channel(roster->worker, ROLE_CONTROL, 0), MESSAGE_ACKNOWLEDGE, sandbox);
}

struct member *roster_find(const struct roster *roster, struct handle handle)
{
    struct member *member =
        handle.slot < ARRAY_SIZE(roster->slots) ? roster->slots[handle.slot] : NULL;
    return member && handle_equal(member->handle, handle) ? member : NULL;
}

struct member *roster_find_mark(const struct roster *roster, uint32_t mark)
{
    uint32_t slot = mark & MARK_SLOT_MASK;
    struct member *member = slot < ARRAY_SIZE(roster->slots) ? roster->slots[slot] : NULL;
    uint32_t workers = roster->worker->settings->config.workers;

    return member && handle_mark(member->handle, workers) == mark ? member : NULL;
}

struct member *roster_find_token(const struct roster *roster, struct slice token)
{
    struct digest digest = digest_of(token);
    struct table_entry *entry = table_find(&roster->clients, SLICE_OF_OBJECT(digest));

    return entry ? CONTAINER_OF(entry, struct member, by_entrance) : NULL;
}

struct member *roster_find_source(const struct roster *roster, const struct address *address)
{
    struct member *best = NULL;

    LIST_EACH(link, &roster->sources.by_use) {
        struct member *member = CONTAINER_OF(link, struct member, by_entrance.by_use);
        if (range_contains(&member->entrance.range, address) &&
            (!best || member->entrance.range.bits > best->entrance.range.bits))
            best = member;
    }
    return best;
}
