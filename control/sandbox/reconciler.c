#include "control/sandbox/reconciler.h"

#include "control/base/waiter.h"
#include "control/vm/vm.h"
#include "lib/base/file.h"
#include "lib/worker/tally.h"

#define SERVING_ROLES                                                                              \
    (ROLE_BIT(ROLE_DNSD) | ROLE_BIT(ROLE_PROXYD) | ROLE_BIT(ROLE_PKGCACHE) | ROLE_BIT(ROLE_KEYD))

enum {
    STEPS_AT_ONCE = 16,
    SILENT_TICKS_MAX = 4,
};

static uint32_t shard_of(const struct sandbox *sandbox, enum role role)
{
    return role_describe(role)->sharded && !link_is_advisory(sandbox->link.kind)
               ? handle_shard(sandbox->link.handle, control_config(sandbox->control)->workers)
               : 0;
}

/* Those of `roles` whose worker for this sandbox is there. */
static unsigned reachable(const struct sandbox *sandbox, unsigned roles)
{
    for (enum role role = 0; role < ROLE_COUNT; role++)
        if (!channel_is_open(
                worker_channel(&sandbox->control->worker, role, shard_of(sandbox, role))))
            roles &= ~ROLE_BIT(role);
    return roles;
}

static void enqueue(struct sandbox *sandbox)
{
    if (sandbox->step == STEP_NONE && list_is_empty(&sandbox->queued))
        list_append(&sandbox->control->queue, &sandbox->queued);
}

void steps_tell(struct sandbox *sandbox)
{
    sandbox->untold = SERVING_ROLES;
    sandbox->changed = true;
    enqueue(sandbox);
}

static bool needs(enum role role, enum link_descriptor descriptor)
{
    if (descriptor >= LINK_POLICIES)
        return true;
    if (descriptor == LINK_TALLY || descriptor == LINK_KEEPER)
        return descriptor == LINK_TALLY && role != ROLE_KEYD;
    return role == (descriptor == LINK_TCP || descriptor >= LINK_RELAYS ? ROLE_PROXYD : ROLE_DNSD);
}

static void describe_layers(const struct sandbox *sandbox, struct sandbox_message *message,
                            int *descriptors)
{
    const struct cached_policy *layers[LAYER_COUNT];

    sandbox_find_layers(sandbox, layers);
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
        descriptors[LINK_POLICIES + layer] = layers[layer] ? layers[layer]->block : -1;
        if (!layers[layer])
            continue;
        message->layers |= 1U << layer;
        message->policies[layer] = layers[layer]->head.digest;
    }
}

/* With no `links` it is gone. A worker that is away stays untold, and gets its turn when it is
 * back. */
static void tell_workers(struct sandbox *sandbox, const int *links)
{
    struct control *control = sandbox->control;
    struct sandbox_message message = {
        .handle = sandbox->link.handle,
        .serial = sandbox->serial = ++control->serial,
        .identity = sandbox->link.identity,
        .entrance = {sandbox->link.kind, sandbox->link.address, sandbox_token_digest(sandbox),
                     sandbox->range},
    };
    int all[MESSAGE_DESCRIPTORS_MAX], own[MESSAGE_DESCRIPTORS_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        all[i] = links ? links[i] : -1;
    if (links)
        describe_layers(sandbox, &message, all);
    sandbox->unacknowledged = reachable(sandbox, sandbox->untold);
    sandbox->untold &= ~sandbox->unacknowledged;
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (!(sandbox->unacknowledged & ROLE_BIT(role)))
            continue;
        for (enum link_descriptor i = 0; i < MESSAGE_DESCRIPTORS_MAX; i++)
            own[i] = needs(role, i) ? all[i] : -1;
        control->pupils[role][shard_of(sandbox, role)].unacknowledged++;
        channel_send_with(worker_channel(&control->worker, role, shard_of(sandbox, role)),
                          links ? MESSAGE_SANDBOX : MESSAGE_SANDBOX_GONE, &message, own,
                          ARRAY_SIZE(own));
    }
}

/* What the supervisor must know of the policy. */
static void update_link(struct sandbox *sandbox)
{
    const struct cached_policy *layers[LAYER_COUNT];
    struct link_message *link = &sandbox->link;
    struct judge judge = {0};

    sandbox_find_layers(sandbox, layers);
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        judge.layers[layer] = layers[layer] ? &layers[layer]->head : NULL;
    link->udp = sandbox->policy->head.udp;
    link->quarantined = sandbox->policy->head.quarantined;
    link->names_max = tally_names_needed(&judge);
    link->wants_keeper = sandbox->vm && !channel_is_open(&sandbox->vm->keeper);
    sandbox->changed = false;
}

static void start_step(struct sandbox *sandbox)
{
    struct channel *supervisor = control_supervisor(sandbox->control);

    sandbox->control->stepping++;
    if (sandbox->state == SANDBOX_REMOVING) {
        sandbox->step = STEP_UNLINKING;
        channel_send(supervisor, MESSAGE_LINK_REMOVE, &sandbox->link);
        sandbox->untold = SERVING_ROLES;
        tell_workers(sandbox, NULL);
    } else {
        int given[2] = {-1, -1};

        sandbox->step = STEP_LINKING;
        update_link(sandbox);
        if (sandbox->vm && sandbox->link.create)
            vm_open_plan(sandbox, given);
        channel_send_with(supervisor, MESSAGE_LINK_ENSURE, &sandbox->link, given,
                          ARRAY_SIZE(given));
        fd_close(&given[0]);
        fd_close(&given[1]);
        sandbox->link.create = false;
    }
}

static void end_step(struct sandbox *sandbox)
{
    if (sandbox->unacknowledged)
        return;
    if (sandbox->step == STEP_UNLINKING) {
        if (sandbox->unlinked)
            sandbox_destroy(sandbox);
        return;
    }
    sandbox->step = STEP_NONE;
    sandbox->control->stepping--;
    if (sandbox->state == SANDBOX_REMOVING || reachable(sandbox, sandbox->untold) ||
        (sandbox->link.is_disk_only && sandbox->changed))
        enqueue(sandbox);
    sandbox_note_progress(sandbox);
}

/* Deleting links is slow and done in batches, so the wait for it takes up no turn. */
static void note_acknowledged(struct sandbox *sandbox, enum role role)
{
    sandbox->unacknowledged &= ~ROLE_BIT(role);
    if (sandbox->step == STEP_UNLINKING && !sandbox->unacknowledged)
        sandbox->control->stepping--;
    end_step(sandbox);
}

static void on_link_ready(struct sandbox *sandbox, struct message *message)
{
    const struct outcome_message *outcome = &message->body.outcome;
    int *descriptors = message->descriptors;

    sandbox->step = STEP_TELLING;
    if (outcome->status < 0)
        sandbox_fail(sandbox, sandbox->has_run ? REASON_LINK_LOST : REASON_LINK_FAILED,
                     outcome->status, outcome->error.text);
    if (descriptors[LINK_KEEPER] >= 0)
        vm_connect(sandbox, fd_take(&descriptors[LINK_KEEPER]));
    else if (sandbox->link.is_disk_only && !sandbox->changed &&
             !channel_is_open(&sandbox->vm->keeper))
        vm_note_keeper_gone(sandbox);
    /* After a change the sockets may not suit the policy, and it goes round again. */
    if (!sandbox->changed)
        tell_workers(sandbox, sandbox->link.is_disk_only ? NULL : descriptors);
    end_step(sandbox);
}

static void on_link_message(struct control *control, struct message *message)
{
    struct sandbox *sandbox = sandbox_find_handle(control, message->body.outcome.handle);

    if (sandbox && message->type == MESSAGE_LINK_READY && sandbox->step == STEP_LINKING) {
        on_link_ready(sandbox, message);
    } else if (sandbox && message->type == MESSAGE_LINK_LOST) {
        sandbox_fail(sandbox, REASON_LINK_LOST, -ENOLINK, NULL);
    } else if (sandbox && message->type == MESSAGE_LINK_REMOVED &&
               sandbox->step == STEP_UNLINKING) {
        sandbox->unlinked = true;
        sandbox->has_leftovers = message->body.outcome.status < 0;
        sandbox->usage = message->body.outcome.usage;
        end_step(sandbox);
    } else if (sandbox && message->type == MESSAGE_LINK_MEASURED) {
        sandbox->usage = message->body.outcome.usage;
        waiters_resume(&sandbox->usage_waiters);
    }
}

static void on_acknowledgement(struct control *control, const struct peer *from,
                               const struct sandbox_message *message)
{
    struct pupil *pupil = &control->pupils[from->role][from->index];
    struct sandbox *sandbox = sandbox_find_handle(control, message->handle);

    if (!sandbox || sandbox->serial != message->serial ||
        !(sandbox->unacknowledged & ROLE_BIT(from->role)))
        return;
    pupil->unacknowledged--;
    pupil->silent_ticks = 0;
    pupil->has_answered = true;
    if (message->status < 0) {
        struct error error;
        error_format_cause(&error, message->status, "%s cannot serve it",
                           role_describe(from->role)->name);
        sandbox_fail(sandbox, REASON_BUSY, -EAGAIN, error.text);
    }
    note_acknowledged(sandbox, from->role);
}

static void on_worker_change(struct control *control, const struct peer *worker, bool opened)
{
    control->pupils[worker->role][worker->index] = (struct pupil){.awaits_roster_end = opened};
    SANDBOXES_EACH(link, control) {
        struct sandbox *sandbox = sandbox_of(link);
        if (shard_of(sandbox, worker->role) != worker->index)
            continue;
        sandbox->untold |= ROLE_BIT(worker->role);
        if (opened)
            enqueue(sandbox);
        else if (sandbox->unacknowledged & ROLE_BIT(worker->role))
            note_acknowledged(sandbox, worker->role);
    }
}

void steps_handle(struct control *control, struct peer *from, struct message *message)
{
    if (from->role == ROLE_SUPERVISOR)
        on_link_message(control, message);
    else if (message->type == MESSAGE_ACKNOWLEDGE)
        on_acknowledgement(control, from, &message->body.sandbox);
    else if (message->type == MESSAGE_OPENED || message->type == MESSAGE_CLOSED)
        on_worker_change(control, from, message->type == MESSAGE_OPENED);
}

/* Every sandbox has been named, so whatever else the workers and the supervisor hold is stale. */
static void close_roster(struct control *control)
{
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        for (uint32_t index = 0; index < WORKERS_MAX; index++) {
            if (control->pupils[role][index].awaits_roster_end)
                channel_send(worker_channel(&control->worker, role, index), MESSAGE_ROSTER_END,
                             NULL);
            control->pupils[role][index].awaits_roster_end = false;
        }
    }
    if (!control->sweep_asked)
        channel_send(control_supervisor(control), MESSAGE_SWEEP, NULL);
    control->sweep_asked = true;
}

void steps_run(struct control *control)
{
    if (control_is_read_only(control)) { /* it serves no sandbox, and so has no step to wait for */
        if (!control->refreshing)
            close_roster(control);
        return;
    }
    /* Only at the start can a sandbox have a policy that is not compiled yet, or no CA. */
    if (!control->sweep_asked && (control->refreshing || !control->has_authority))
        return;
    while (control->stepping < STEPS_AT_ONCE && !list_is_empty(&control->queue)) {
        struct sandbox *sandbox = CONTAINER_OF(list_pop(&control->queue), struct sandbox, queued);
        start_step(sandbox);
        if (sandbox->step == STEP_UNLINKING && !sandbox->unacknowledged)
            control->stepping--;
    }
    if (list_is_empty(&control->queue) && control->stepping == 0)
        close_roster(control);
}

void steps_check_workers(struct control *control)
{
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        for (uint32_t index = 0; index < WORKERS_MAX; index++) {
            struct pupil *pupil = &control->pupils[role][index];
            const struct peer_message who = {role, index, control->worker.peers[role][index].pid};
            if (pupil->unacknowledged > 0 && pupil->has_answered &&
                ++pupil->silent_ticks > SILENT_TICKS_MAX)
                channel_send(control_supervisor(control), MESSAGE_WORKER_STUCK, &who);
        }
    }
}
