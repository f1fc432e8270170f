/* Drives the reconciler with fake peers, and checks what it would send. */
#include "control/sandbox/reconciler.h"

#include "tests/unit/unit.h"

enum {
    ITEM_COUNT = RECONCILER_ACTIVE_MAX + 2
};

/* Item 0 is named 'a'. Odd items belong to the second proxyd, and all others to worker 0. */
static struct reconcile_item items[ITEM_COUNT];
static struct reconciler reconciler;
static bool is_down[ROLE_COUNT][WORKERS_MAX];
static char log_storage[4 * KIB];
static struct buffer actions;
static const int listeners[1]; /* the reconciler only passes these on */

#define assert_actions(expected) (assert_buffer(&actions, expected), buffer_clear(&actions))

static void note(const char *action, const struct reconcile_item *item)
{
    buffer_format(&actions, "%s(%c) ", action, 'a' + (int)(item - items));
}

static uint32_t worker_index(const struct reconcile_item *item, enum role role)
{
    return role == ROLE_PROXYD ? (uint32_t)(item - items) % 2 : 0;
}

static bool worker_is_up(void *owner, enum role role, uint32_t index)
{
    (void)owner;
    return !is_down[role][index];
}

static void ensure_link(struct reconcile_item *item)
{
    note("link", item);
}

static void remove_link(struct reconcile_item *item)
{
    note("unlink", item);
}

static void request_sweep(void *owner)
{
    (void)owner;
    buffer_add_text(&actions, "sweep ");
}

static void report_stuck_worker(void *owner, enum role role, uint32_t index)
{
    (void)owner;
    buffer_format(&actions, "stuck(%s%u) ", role_describe(role)->name, index);
}

static void notify_worker(struct reconcile_item *item, enum role role, uint32_t index,
                          const int *sent)
{
    assert_int_equal(index, worker_index(item, role));
    buffer_format(&actions, "%s:", role_describe(role)->name);
    note(sent ? "serve" : "forget", item);
}

static void send_end_of_list(void *owner, enum role role, uint32_t index)
{
    (void)owner;
    buffer_format(&actions, "end(%s%u) ", role_describe(role)->name, index);
}

static void on_idle(struct reconcile_item *item)
{
    note(reconciler_is_in_sync(item) ? "in_sync" : "behind", item);
}

static void on_gone(struct reconcile_item *item)
{
    note("gone", item);
}

/* Starts with `count` new items, and with every worker up. */
static void start(size_t count)
{
    static const struct reconciler_ops ops = {
        worker_index,        worker_is_up,  ensure_link,      remove_link, request_sweep,
        report_stuck_worker, notify_worker, send_end_of_list, on_idle,     on_gone};

    memset(items, 0, sizeof(items));
    memset(is_down, 0, sizeof(is_down));
    reconciler = (struct reconciler){.ops = &ops};
    actions = BUFFER_IN(log_storage);
    for (size_t i = 0; i < count; i++) {
        reconciler_add(&reconciler, &items[i]);
        reconciler_update(&reconciler, &items[i]);
    }
}

static void ack(struct reconcile_item *item, enum role role)
{
    assert_true(reconciler_expects_ack(item, role, 0, item->serial));
    reconciler_on_ack(&reconciler, item, role, worker_index(item, role));
}

static void ack_all_but(struct reconcile_item *item, unsigned silent_roles)
{
    const unsigned roles = item->unacknowledged & ~silent_roles;

    for (enum role role = 0; role < ROLE_COUNT; role++)
        if (roles & ROLE_BIT(role))
            ack(item, role);
}

static void finish_both_steps(struct reconcile_item *item)
{
    reconciler_on_link_ready(&reconciler, item, listeners);
    ack_all_but(item, 0);
}

/* Starts with `count` items that are in sync, after the first sweep. */
static void start_in_sync(size_t count)
{
    start(count);
    for (size_t i = 0; i < count; i++) {
        reconciler_run(&reconciler);
        finish_both_steps(&items[i]);
    }
    reconciler_run(&reconciler);
    buffer_clear(&actions);
}

static void set_worker(enum role role, uint32_t index, bool is_up)
{
    is_down[role][index] = !is_up;
    reconciler_on_worker_change(&reconciler, role, index, is_up);
}

static size_t count_actions(const char *text)
{
    size_t count = 0;

    for (const char *at = buffer_text(&actions); (at = strstr(at, text)); at++)
        count++;
    return count;
}

TEST(a_new_sandbox_is_linked_and_then_sent_to_every_worker)
{
    start(1);
    assert_actions("");
    reconciler_run(&reconciler);
    assert_actions("link(a) ");
    reconciler_on_link_ready(&reconciler, &items[0], listeners);
    assert_int_equal(items[0].unacknowledged, RECONCILER_ROLES);
    assert_int_equal(count_actions("serve(a)"), 4);
    buffer_clear(&actions);

    ack_all_but(&items[0], ROLE_BIT(ROLE_PROXYD));
    reconciler_run(&reconciler);
    assert_actions("");
    ack(&items[0], ROLE_PROXYD);
    assert_actions("in_sync(a) ");
}

TEST(the_sweep_is_requested_once_after_every_sandbox_is_restored)
{
    start(2);
    reconciler_run(&reconciler);
    finish_both_steps(&items[0]);
    reconciler_run(&reconciler);
    assert_int_equal(count_actions("sweep"), 0);
    finish_both_steps(&items[1]);
    reconciler_run(&reconciler);
    reconciler_run(&reconciler);
    assert_int_equal(count_actions("sweep"), 1);
}

TEST(a_change_while_linking_starts_over_without_notifying)
{
    start(1);
    reconciler_run(&reconciler);
    reconciler_update(&reconciler, &items[0]);
    reconciler_run(&reconciler);
    reconciler_on_link_ready(&reconciler, &items[0], listeners);
    reconciler_run(&reconciler);
    assert_actions("link(a) behind(a) link(a) ");
}

TEST(acknowledging_an_old_policy_does_not_count_for_a_new_one)
{
    start(1);
    reconciler_run(&reconciler);
    reconciler_on_link_ready(&reconciler, &items[0], listeners);
    buffer_clear(&actions);

    const uint64_t old_serial = items[0].serial;

    reconciler_update(&reconciler, &items[0]);
    ack_all_but(&items[0], 0);
    reconciler_run(&reconciler);
    assert_actions("behind(a) link(a) ");
    reconciler_on_link_ready(&reconciler, &items[0], listeners);
    assert_false(reconciler_expects_ack(&items[0], ROLE_PROXYD, 0, old_serial));
    ack(&items[0], ROLE_PROXYD);
    assert_false(reconciler_expects_ack(&items[0], ROLE_PROXYD, 0, items[0].serial));
}

TEST(a_restarted_worker_gets_only_its_own_sandboxes_and_then_the_end_of_the_list)
{
    start_in_sync(2);
    set_worker(ROLE_PROXYD, 1, false);
    reconciler_run(&reconciler);
    assert_actions("");
    assert_true(reconciler_is_in_sync(&items[0]) && !reconciler_is_in_sync(&items[1]));

    set_worker(ROLE_PROXYD, 1, true);
    reconciler_run(&reconciler);
    finish_both_steps(&items[1]);
    reconciler_run(&reconciler);
    assert_actions("link(b) proxyd:serve(b) in_sync(b) end(proxyd1) ");
}

TEST(a_worker_that_dies_ends_the_wait_but_leaves_the_sandbox_behind)
{
    start(1);
    reconciler_run(&reconciler);
    reconciler_on_link_ready(&reconciler, &items[0], listeners);
    ack_all_but(&items[0], ROLE_BIT(ROLE_DNSD));
    buffer_clear(&actions);
    set_worker(ROLE_DNSD, 0, false);
    reconciler_run(&reconciler);
    assert_actions("behind(a) sweep ");
    assert_int_equal(reconciler.active_count, 0);
}

TEST(only_a_few_sandboxes_are_active_at_once)
{
    start(ITEM_COUNT);
    reconciler_run(&reconciler);
    assert_int_equal(count_actions("link("), RECONCILER_ACTIVE_MAX);
    finish_both_steps(&items[0]);
    buffer_clear(&actions);
    reconciler_run(&reconciler);
    assert_int_equal(count_actions("link("), 1);
}

TEST(removal_needs_both_the_supervisor_and_the_workers_in_either_order)
{
    start_in_sync(2);
    reconciler_set_goal(&reconciler, &items[0], GOAL_REMOVED);
    reconciler_set_goal(&reconciler, &items[1], GOAL_REMOVED);
    reconciler_run(&reconciler);
    assert_int_equal(count_actions("unlink("), 2);
    assert_int_equal(count_actions("forget("), 8);
    buffer_clear(&actions);

    reconciler_on_link_removed(&reconciler, &items[0]);
    ack_all_but(&items[1], 0);
    assert_actions("");
    assert_int_equal(reconciler.active_count, 1); /* waiting for the supervisor does not count */
    ack_all_but(&items[0], 0);
    reconciler_on_link_removed(&reconciler, &items[1]);
    assert_actions("gone(a) gone(b) ");
    assert_int_equal(reconciler.active_count, 0);
    assert_true(list_is_empty(&reconciler.all));
}

TEST(removal_while_linking_never_sends_the_listeners)
{
    start(1);
    reconciler_run(&reconciler);
    reconciler_set_goal(&reconciler, &items[0], GOAL_REMOVED);
    reconciler_on_link_ready(&reconciler, &items[0], listeners);
    reconciler_run(&reconciler);
    assert_int_equal(count_actions("serve("), 0);
    assert_int_equal(count_actions("unlink(a)"), 1);
}

TEST(removal_finishes_with_every_worker_down)
{
    start_in_sync(1);
    for (enum role role = 0; role < ROLE_COUNT; role++)
        if (RECONCILER_ROLES & ROLE_BIT(role))
            set_worker(role, 0, false);
    reconciler_set_goal(&reconciler, &items[0], GOAL_REMOVED);
    reconciler_run(&reconciler);
    assert_int_equal(reconciler.active_count, 0);
    reconciler_on_link_removed(&reconciler, &items[0]);
    assert_actions("unlink(a) gone(a) ");
}

TEST(workers_forget_a_sandbox_that_keeps_only_its_disk)
{
    start_in_sync(1);
    reconciler_set_goal(&reconciler, &items[0], GOAL_DISK_ONLY);
    reconciler_run(&reconciler);
    finish_both_steps(&items[0]);
    assert_int_equal(count_actions("forget(a)"), 4);
    assert_int_equal(count_actions("unlink(") + count_actions("gone("), 0);
    assert_true(reconciler_is_in_sync(&items[0]));
}

TEST(a_silent_worker_is_reported_but_not_while_it_is_starting)
{
    start(1);
    reconciler_run(&reconciler);
    reconciler_on_link_ready(&reconciler, &items[0], listeners);
    for (int tick = 0; tick < 2 * RECONCILER_SILENT_TICKS_MAX; tick++)
        reconciler_check_workers(&reconciler);
    assert_int_equal(count_actions("stuck("), 0);
    ack_all_but(&items[0], 0);

    reconciler_update(&reconciler, &items[0]);
    reconciler_run(&reconciler);
    reconciler_on_link_ready(&reconciler, &items[0], listeners);
    ack_all_but(&items[0], ROLE_BIT(ROLE_PROXYD));
    buffer_clear(&actions);
    for (int tick = 0; tick < RECONCILER_SILENT_TICKS_MAX; tick++)
        reconciler_check_workers(&reconciler);
    assert_actions("");
    reconciler_check_workers(&reconciler);
    assert_actions("stuck(proxyd0) ");
}

TEST(a_change_waits_for_a_follower_until_it_answers_or_is_lost)
{
    start_in_sync(1);
    set_worker(ROLE_CONTROL, 0, true);
    reconciler_run(&reconciler);
    finish_both_steps(&items[0]);
    assert_int_equal(count_actions("control:serve(a)"), 1);
    assert_false(reconciler_is_in_sync(&items[0]));
    ack(&items[0], ROLE_CONTROL);
    buffer_clear(&actions);
    reconciler_run(&reconciler);
    assert_actions("end(control0) ");

    reconciler_update(&reconciler, &items[0]);
    reconciler_run(&reconciler);
    finish_both_steps(&items[0]);
    buffer_clear(&actions);
    for (int tick = 0; tick <= RECONCILER_FOLLOWER_TICKS_MAX; tick++)
        reconciler_check_workers(&reconciler);
    assert_actions("stuck(control0) ");
    set_worker(ROLE_CONTROL, 0, false);
    assert_actions("in_sync(a) ");
}
