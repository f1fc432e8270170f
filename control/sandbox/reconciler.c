#include "control/sandbox/reconciler.h"

/* Returns those of `roles` whose worker for this item is running. */
static unsigned reachable_roles(const struct reconciler *reconciler,
                                const struct reconcile_item *item, unsigned roles)
{
    const struct reconciler_ops *ops = reconciler->ops;

    for (enum role role = 0; role < ROLE_COUNT; role++)
        if ((roles & ROLE_BIT(role)) &&
            !ops->worker_is_up(reconciler->owner, role, ops->worker_index(item, role)))
            roles &= ~ROLE_BIT(role);
    return roles;
}

/* An item in the middle of a step is queued when that step ends, if it is still out of date. */
static void enqueue(struct reconciler *reconciler, struct reconcile_item *item)
{
    if (item->step == RECONCILE_IDLE && list_is_empty(&item->in_queue))
        list_append(&reconciler->queue, &item->in_queue);
}

void reconciler_add(struct reconciler *reconciler, struct reconcile_item *item)
{
    list_append(&reconciler->all, &item->in_all);
}

void reconciler_update(struct reconciler *reconciler, struct reconcile_item *item)
{
    item->outdated = RECONCILER_ROLES;
    item->has_changed = true;
    enqueue(reconciler, item);
}

void reconciler_set_goal(struct reconciler *reconciler, struct reconcile_item *item,
                         enum reconcile_goal goal)
{
    item->goal = goal;
    reconciler_update(reconciler, item);
}

/* A worker that is down stays out of date, and is notified when it has restarted. */
static void notify_workers(struct reconciler *reconciler, struct reconcile_item *item,
                           const int *listeners)
{
    item->serial = ++reconciler->last_serial;
    item->unacknowledged = reachable_roles(reconciler, item, item->outdated);
    item->outdated &= ~item->unacknowledged;
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (!(item->unacknowledged & ROLE_BIT(role)))
            continue;

        const uint32_t index = reconciler->ops->worker_index(item, role);

        reconciler->workers[role][index].unacknowledged++;
        reconciler->ops->notify_worker(item, role, index, listeners);
    }
    item->unacknowledged |= reconciler->followers;
    for (uint32_t index = 0; index < WORKERS_MAX; index++) {
        if (!(reconciler->followers & reconciler_bit(ROLE_CONTROL, index)))
            continue;
        reconciler->workers[ROLE_CONTROL][index].unacknowledged++;
        reconciler->ops->notify_worker(item, ROLE_CONTROL, index, listeners);
    }
}

/*
 * An item that is being removed is active only until the workers have acknowledged. The supervisor
 * deletes links slowly and in batches, and that wait must not hold up other items.
 */
static void start_step(struct reconciler *reconciler, struct reconcile_item *item)
{
    if (item->goal == GOAL_REMOVED) {
        item->step = RECONCILE_UNLINKING;
        reconciler->ops->remove_link(item);
        item->outdated = RECONCILER_ROLES;
        notify_workers(reconciler, item, NULL);
        reconciler->active_count += item->unacknowledged != 0;
    } else {
        item->step = RECONCILE_LINKING;
        item->has_changed = false;
        reconciler->active_count++;
        reconciler->ops->ensure_link(item);
    }
}

static void end_step_if_done(struct reconciler *reconciler, struct reconcile_item *item)
{
    if (item->unacknowledged)
        return;
    if (item->step == RECONCILE_UNLINKING) {
        if (item->is_unlinked) {
            list_remove(&item->in_all);
            reconciler->ops->on_gone(item);
        }
        return;
    }
    item->step = RECONCILE_IDLE;
    reconciler->active_count--;
    if (item->goal == GOAL_REMOVED || reachable_roles(reconciler, item, item->outdated) ||
        (item->goal == GOAL_DISK_ONLY && item->has_changed))
        enqueue(reconciler, item);
    reconciler->ops->on_idle(item);
}

static void stop_waiting_for(struct reconciler *reconciler, struct reconcile_item *item,
                             unsigned worker_bit)
{
    item->unacknowledged &= ~worker_bit;
    if (item->step == RECONCILE_UNLINKING && !item->unacknowledged)
        reconciler->active_count--;
    end_step_if_done(reconciler, item);
}

void reconciler_on_link_ready(struct reconciler *reconciler, struct reconcile_item *item,
                              const int *listeners)
{
    item->step = RECONCILE_NOTIFYING;
    /* After a change, these listeners may not suit the policy, so the item starts over. */
    if (!item->has_changed)
        notify_workers(reconciler, item, item->goal == GOAL_DISK_ONLY ? NULL : listeners);
    end_step_if_done(reconciler, item);
}

void reconciler_on_link_removed(struct reconciler *reconciler, struct reconcile_item *item)
{
    item->is_unlinked = true;
    end_step_if_done(reconciler, item);
}

bool reconciler_expects_ack(const struct reconcile_item *item, enum role role, uint32_t index,
                            uint64_t serial)
{
    return item->serial == serial && (item->unacknowledged & reconciler_bit(role, index));
}

void reconciler_on_ack(struct reconciler *reconciler, struct reconcile_item *item, enum role role,
                       uint32_t index)
{
    struct worker_ack_state *worker = &reconciler->workers[role][index];

    worker->unacknowledged--;
    worker->silent_ticks = 0;
    worker->has_acknowledged = true;
    stop_waiting_for(reconciler, item, reconciler_bit(role, index));
}

/* Followers are notified whenever any worker is, so marking proxyd as out of date reaches them. */
static void on_follower_change(struct reconciler *reconciler, unsigned bit, bool is_up)
{
    reconciler->followers = is_up ? reconciler->followers | bit : reconciler->followers & ~bit;
    LIST_EACH(link, &reconciler->all) {
        struct reconcile_item *item = CONTAINER_OF(link, struct reconcile_item, in_all);

        if (is_up) {
            item->outdated |= ROLE_BIT(ROLE_PROXYD);
            enqueue(reconciler, item);
        } else if (item->unacknowledged & bit) {
            stop_waiting_for(reconciler, item, bit);
        }
    }
}

void reconciler_on_worker_change(struct reconciler *reconciler, enum role role, uint32_t index,
                                 bool is_up)
{
    reconciler->workers[role][index] = (struct worker_ack_state){.needs_end_of_list = is_up};
    if (role == ROLE_CONTROL) {
        on_follower_change(reconciler, reconciler_bit(role, index), is_up);
        return;
    }
    LIST_EACH(link, &reconciler->all) {
        struct reconcile_item *item = CONTAINER_OF(link, struct reconcile_item, in_all);

        if (reconciler->ops->worker_index(item, role) != index)
            continue;
        item->outdated |= ROLE_BIT(role);
        if (is_up)
            enqueue(reconciler, item);
        else if (item->unacknowledged & ROLE_BIT(role))
            stop_waiting_for(reconciler, item, ROLE_BIT(role));
    }
}

void reconciler_finish_sandbox_list(struct reconciler *reconciler)
{
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        for (uint32_t index = 0; index < WORKERS_MAX; index++) {
            if (reconciler->workers[role][index].needs_end_of_list)
                reconciler->ops->send_end_of_list(reconciler->owner, role, index);
            reconciler->workers[role][index].needs_end_of_list = false;
        }
    }
    if (!reconciler->has_requested_sweep)
        reconciler->ops->request_sweep(reconciler->owner);
    reconciler->has_requested_sweep = true;
}

void reconciler_run(struct reconciler *reconciler)
{
    while (reconciler->active_count < RECONCILER_ACTIVE_MAX && !list_is_empty(&reconciler->queue))
        start_step(reconciler,
                   CONTAINER_OF(list_pop(&reconciler->queue), struct reconcile_item, in_queue));
    if (list_is_empty(&reconciler->queue) && reconciler->active_count == 0)
        reconciler_finish_sandbox_list(reconciler);
}

void reconciler_check_workers(struct reconciler *reconciler)
{
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        for (uint32_t index = 0; index < WORKERS_MAX; index++) {
            struct worker_ack_state *worker = &reconciler->workers[role][index];
            const bool is_follower = role == ROLE_CONTROL;

            if (worker->unacknowledged > 0 && (worker->has_acknowledged || is_follower) &&
                ++worker->silent_ticks >
                    (is_follower ? RECONCILER_FOLLOWER_TICKS_MAX : RECONCILER_SILENT_TICKS_MAX))
                reconciler->ops->report_stuck_worker(reconciler->owner, role, index);
        }
    }
}
