#include "lib/worker/roster.h"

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
    if (--shared->users > 0)
        return;
    table_remove(&roster->policies, &shared->entry);
    file_unmap(&shared->block);
    free(shared);
}

static void remove_member(struct roster *roster, struct member *member)
{
    if (!member)
        return;
    if (roster->calls->leave)
        roster->calls->leave(roster->worker->owner, member);
    roster->slots[member->handle.slot] = NULL;
    roster->count--;
    release_policy(roster, member->shared);
    free(member);
}

static int add_member(struct roster *roster, struct message *message, struct shared_policy *shared)
{
    const struct sandbox_message *sandbox = &message->body.sandbox;
    const struct settings *settings = roster->worker->settings;
    struct member *member = calloc(1, roster->calls->member_size);

    if (!member) {
        release_policy(roster, shared);
        return -ENOMEM;
    }
    remove_member(roster, roster->slots[sandbox->handle.slot]);
    *member = (struct member){
        .handle = sandbox->handle,
        .identity = sandbox->identity,
        .judge = {shared->policy, &settings->guard, &settings->config.registries},
        .shared = shared,
    };
    roster->slots[sandbox->handle.slot] = member;
    roster->count++;

    int *listeners = message->descriptors + 1;
    int status =
        roster->calls->join ? roster->calls->join(roster->worker->owner, member, listeners) : 0;
    if (status < 0)
        remove_member(roster, member);
    return status;
}

static int put_member(struct roster *roster, struct message *message)
{
    const struct sandbox_message *sandbox = &message->body.sandbox;
    struct member *member = roster_find(roster, sandbox->handle);
    struct shared_policy *shared =
        acquire_policy(roster, &sandbox->policy, message->descriptors[0]);

    if (!shared) {
        /* It must not carry on under the policy that it had. */
        remove_member(roster, member);
        return -ENOMEM;
    }
    if (!member)
        return add_member(roster, message, shared);

    struct shared_policy *before = member->shared;
    member->stale = false;
    member->shared = shared;
    member->judge.policy = shared->policy;
    if (shared != before && roster->calls->policy_changed)
        roster->calls->policy_changed(roster->worker->owner, member);
    release_policy(roster, before);
    return 0;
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
