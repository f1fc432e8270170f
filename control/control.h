/* The process that serves the API, and keeps the kernel and the workers in step with SQLite. */
#pragma once

#include "control/db/sync.h"
#include "control/policy/compile_queue.h"
#include "lib/base/database.h"
#include "lib/base/json.h"
#include "lib/net/socket.h"
#include "lib/worker/worker.h"

/* How a worker that serves sandboxes keeps up with what control tells it. */
struct pupil {
    size_t unacknowledged;
    unsigned silent_ticks;
    bool has_answered, awaits_roster_end;
};

struct image_build {
    char name[IMAGE_NAME_MAX]; /* empty while there is none */
    bool has_failed;
    bool is_from_debian; /* so that another such call may join it */
    struct watch output;
    struct buffer unread;
    struct error last_line;
    struct list calls;
};

enum {
    APPROVALS_MAX = 4096
};

struct journal {
    struct flush_message asked;
    struct log_state_message state;
    struct export_state_message exports;
    struct list waiters;
};

struct control {
    struct worker worker;
    struct offload offload;
    struct store_sync store_sync;
    struct database *database;
    uint32_t fresh_address; /* every address below it has been used */
    int listener, tcp_listener;
    uint64_t started_us;
    struct timer tick;

    struct table policies;
    struct compile_queue backlog;
    bool is_compiling;
    json_t *library;
    uint64_t library_version;
    /* site.c */
    struct list ceilings;
    struct cached_policy *source_policies[SOURCES_MAX];
    bool refreshing, refresh_is_due;

    struct sandbox *slots[SANDBOXES_MAX + 1];
    struct table by_id;

    struct list queue; /* sandboxes that wait for their next step */
    size_t stepping;
    uint64_t serial;
    struct pupil pupils[ROLE_COUNT][WORKERS_MAX];
    bool sweep_asked;

    /* keys.c */
    bool has_authority, has_checked_secrets;
    uint64_t ca_expires_us, ca_check_due_ms;
    uint64_t secrets_check_due_ms;
    struct table vault;
    struct done_message key_answer; /* the latest */
    struct list key_waiters;
    uint64_t rotation; /* its serial, while one is under way */

    /* vm.c: of the order that is being concluded */
    struct order_done_message order_answer;
    json_t *order_context;

    /* alerts.c */
    uint64_t disk_alert_due_ms;

    /* pool.c */
    struct cached_policy *spare_policy;
    size_t spare_count;
    uint64_t spare_failed_ms;

    struct acceptor acceptor, tcp_acceptor;
    struct ssl_ctx_st *tls; /* for listen.api, or NULL */
    struct list relays;
    size_t relay_count;
    struct list connections;
    size_t connection_count;
    unsigned idle_ticks;
    uint64_t deadlines_checked_ms;

    struct journal journal;
    struct list approvals;
    size_t approval_count;
    struct image_build build;
};

static inline const struct config *control_config(const struct control *control)
{
    return &control->worker.settings->config;
}

/* The addresses that guests are given: all of the range but its two ends and the gateway's. */
static inline uint32_t control_first_address(const struct control *control)
{
    return config_gateway_address(control_config(control)) + 1;
}

static inline uint32_t control_last_address(const struct control *control)
{
    const struct guest_range *guests = &control_config(control)->guests;
    return guests->first + guests->size - 2;
}

static inline bool control_is_read_only(const struct control *control)
{
    return worker_is_read_only(&control->worker);
}

/* Not before the first sweep, after which the server takes the listener. */
static inline bool control_is_serving(const struct control *control)
{
    return control->listener < 0;
}

static inline struct channel *control_supervisor(struct control *control)
{
    return worker_channel(&control->worker, ROLE_SUPERVISOR, 0);
}
