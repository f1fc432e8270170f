#include <malloc.h>

#include "control/api/handlers/images.h"
#include "control/api/server/server.h"
#include "control/api/server/tcp_relay.h"
#include "control/db/db.h"
#include "control/peers/audit_client.h"
#include "control/peers/keyd_client.h"
#include "control/resources/pool.h"
#include "control/sandbox/approvals.h"
#include "control/sandbox/policy_refresh.h"
#include "control/sandbox/reconciler.h"
#include "control/storage/storage.h"
#include "control/vm/alerts.h"
#include "control/vm/vm.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"

enum {
    /* Long enough for one command of a script to follow another. */
    IDLE_TICKS_MAX = 3000 / HEARTBEAT_MS,
};

static void leave_if_idle(struct control *control)
{
    bool busy = !control_is_serving(control) || control->by_id.count > 0 ||
                control->connection_count > 0 || control->build.name[0] != '\0' ||
                control->relay_count > 0;

    control->idle_ticks = busy ? 0 : control->idle_ticks + 1;
    if (control->idle_ticks != IDLE_TICKS_MAX)
        return;
    acceptor_close(&control->acceptor);
    channel_send(control_supervisor(control), MESSAGE_IDLE, NULL);
}

static void on_tick(void *owner)
{
    struct control *control = owner;

    timer_start(&control->tick, HEARTBEAT_MS);
    server_check_deadlines(control);
    if (control_is_read_only(control))
        return;
    steps_check_workers(control);
    site_carry_on(control);
    vms_tidy(control);
    pool_tend(control);
    keys_watch(control);
    alerts_check_disk(control);
    steps_run(control);
    if (control->worker.hello.body.hello.exit_when_idle)
        leave_if_idle(control);
}

static void on_message(void *owner, struct peer *from, struct message *message)
{
    struct control *control = owner;

    if (from->role == ROLE_PROXYD)
        approvals_handle(control, from, message);
    if (from->role == ROLE_AUDITD || from->role == ROLE_READER || from->role == ROLE_EXPORTER)
        journal_handle(control, from, message);
    else if (from->role == ROLE_KEYD)
        keys_handle(control, from, message);
    else if (message->type == MESSAGE_IMAGE_BUILT)
        images_finish_build(control, message->body.image.status);
    else if (message->type == MESSAGE_SWEPT) /* callers wait until the state is true again */
        server_start(control);
    else if (message->type == MESSAGE_LIBRARY)
        site_replace_library(control, message->descriptors[0]);
    else if (message->type != MESSAGE_STOP && message->type != MESSAGE_SETTINGS)
        steps_handle(control, from, message);
    steps_run(control);
}

/* The values of secrets pass through as JSON. */
static void wipe_and_free(void *memory)
{
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

static int start(struct control *control, struct error *error)
{
    struct worker *worker = &control->worker;
    int status = worker_init(worker, ROLE_CONTROL, on_message, control, error);
    if (status < 0)
        return status;

    control->started_us = clock_wall_us();
    control->listener = fd_take(&worker->hello.descriptors[HELLO_EXTRA]);
    control->tcp_listener = fd_take(&worker->hello.descriptors[HELLO_LISTEN_TCP]);
    CLEANUP(fd_close) int library = fd_take(&worker->hello.descriptors[HELLO_LIBRARY]);
    json_set_alloc_funcs(malloc, wipe_and_free);
    json_object_seed(0); /* from /dev/urandom, while that is in reach */
    status = offload_init(&control->offload, worker->loop);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot prepare a helper thread");

    status = control_is_read_only(control) ? 0 : tcp_relays_prepare(control, error);
    if (status == 0)
        status = worker_confine(worker, RIGHT_WRITE_HOME | RIGHT_THREADS | RIGHT_PAIRS, error);
    if (status == 0)
        status = store_open(control, error);
    if (status == 0 && !control_is_read_only(control))
        status = storage_open(control, error);
    if (status == 0)
        status = site_read_library(control, library, error);
    if (status == 0)
        status = sandboxes_load(control, error);
    if (status < 0)
        return status;
    timer_init(&control->tick, worker->loop, on_tick, control);
    timer_start(&control->tick, HEARTBEAT_MS);
    site_carry_on(control);
    steps_run(control);
    return 0;
}

int main(void)
{
    static struct control control;
    struct error error;

    return worker_run(&control.worker, start(&control, &error), &error);
}
