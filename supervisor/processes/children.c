#include "supervisor/processes/children.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/process.h"
#include "lib/base/text.h"
#include "supervisor/processes/descriptors.h"
#include "supervisor/processes/keeper.h"
#include "supervisor/read_only.h"
#include "supervisor/sandboxes/requests.h"

enum {
    /* Counted in the supervisor's own ticks, so that a stall of the whole machine kills nobody. */
    SILENT_TICKS_MAX = 5,
    SILENT_TICKS_BEFORE_IO_CHECK = 3,
    SPARED_AFTER_DISK_MS = 2000,
    STARTING_TICKS_MAX = 240,
    QUICK_DEATH_MS = 1000,
    RESTART_STEP_MS = 50,
    RESTART_DELAY_MAX_MS = 1000,
    CHILD_SLOTS = ROLE_COUNT * WORKERS_MAX,
};

static struct child *child_at(struct supervisor *supervisor, size_t number)
{
    return &supervisor->children[number / WORKERS_MAX][number % WORKERS_MAX];
}

const char *const *children_environment(void)
{
    static const char *kept[5];

    process_choose_variables("PATH= ASAN_OPTIONS= UBSAN_OPTIONS= " CLOCK_TEST_VARIABLE "=", kept,
                             ARRAY_SIZE(kept));
    return kept;
}

static bool talks_to(const struct child *a, const struct child *b)
{
    if (a->role == ROLE_CONTROL)
        return b->role != ROLE_CONTROL;
    if (a->role == ROLE_AUDITD)
        return b->role == ROLE_KEYD;
    if (a->role == ROLE_PROXYD)
        return b->role == ROLE_PKGCACHE || b->role == ROLE_KEYD ||
               (b->role == ROLE_DNSD && b->index == a->index);
    return a->role == ROLE_PKGCACHE && b->role == ROLE_DNSD && b->index == 0;
}

static void introduce(struct child *a, struct child *b)
{
    const struct peer_message about_a = {a->role, a->index, (uint32_t)a->pid};
    const struct peer_message about_b = {b->role, b->index, (uint32_t)b->pid};
    int ends[2];

    if (!channel_is_open(&a->channel) || !channel_is_open(&b->channel) ||
        !(talks_to(a, b) || talks_to(b, a)))
        return;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        kill(a->pid, SIGKILL); /* its restart tries again */
        return;
    }
    channel_send_with(&a->channel, MESSAGE_PEER, &about_b, &ends[0], 1);
    channel_send_with(&b->channel, MESSAGE_PEER, &about_a, &ends[1], 1);
    fd_close(&ends[0]);
    fd_close(&ends[1]);
}

/* The one that a message names, if that very process still runs. */
static struct child *find_named(struct supervisor *supervisor, const struct peer_message *peer)
{
    if (peer->role >= ROLE_COUNT || peer->index >= WORKERS_MAX)
        return NULL;

    struct child *child = &supervisor->children[peer->role][peer->index];
    return child->pid > 0 && (uint32_t)child->pid == peer->pid ? child : NULL;
}

/* Its loop may be waiting for a helper thread that is. */
static void spare_if_waiting_for_disk(struct child *child)
{
    CLEANUP(listing_free) struct listing threads = {0};
    char path[64];

    TEXT_FORMAT(path, "/proc/%d/task", child->pid);

    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, path);
    ignore_result(directory_list(directory, "", &threads));
    for (size_t i = 0; i < threads.count; i++)
        if (TEXT_FORMAT(path, "%s/stat", threads.names[i]) &&
            process_is_waiting_for_disk(directory, path))
            child->spared_until_ms = clock_now_ms() + SPARED_AFTER_DISK_MS;
}

/* Killing one that waits for the disk would free nothing, and would end its connections. */
static void kill_hung(struct child *child)
{
    if (!child)
        return;
    spare_if_waiting_for_disk(child);
    if (clock_now_ms() < child->spared_until_ms)
        return;
    child->hung = true;
    kill(child->pid, SIGKILL);
}

static void serve_request(struct child *child, struct message *message)
{
    struct supervisor *supervisor = child->supervisor;

    switch (message->type) {
    case MESSAGE_WORKER_STUCK:
        kill_hung(find_named(supervisor, &message->body.peer));
        break;
    case MESSAGE_IDLE:
        supervisor_stop(supervisor, EXIT_SUCCESS);
        break;
    case MESSAGE_FILE_ASK:
        supplies_send_secrets_file(child, &message->body.file);
        break;
    case MESSAGE_ADVISORIES_ASK:
        supplies_send_advisories(child, message->body.serial);
        break;
    case MESSAGE_IMAGE_BUILD:
        launcher_build_image(supervisor, &message->body.image, message->descriptors);
        break;
    default:
        links_handle(supervisor, message);
    }
}

static void on_message(void *owner, struct message *message)
{
    struct child *child = owner;
    struct supervisor *supervisor = child->supervisor;
    struct child *other;

    child->silent_ticks = 0;
    switch (message->type) {
    case MESSAGE_HEARTBEAT:
        child->has_beaten = true;
        supervisor_check_ready(supervisor);
        break;
    case MESSAGE_CLOSED: /* it is exiting, or the heartbeat check will see to that */
        child->has_beaten = true;
        break;
    case MESSAGE_PEER_LOST:
        /* If both ends live, both report it, and one new channel is enough. */
        other = find_named(supervisor, &message->body.peer);
        if (other && talks_to(child, other) && supervisor->phase <= PHASE_SERVING)
            introduce(child, other);
        break;
    default:
        if (supervisor_is_read_only(supervisor))
            read_only_handle(supervisor, message);
        else
            serve_request(child, message);
    }
}

static int spawn(struct child *child, struct error *error)
{
    struct supervisor *supervisor = child->supervisor;
    char name[64], path[PATH_MAX];
    int ends[2];

    TEXT_FORMAT(name, "postern-%s", role_describe(child->role)->name);
    int status = process_find_sibling(name, path, sizeof(path), error);
    if (status < 0)
        return status;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return FAIL_ERRNO(error, "cannot start %s", name);

    CLEANUP(fd_close) int far_end = ends[1];
    const struct launch launch = {
        .arguments = (const char *const[]){path, NULL},
        .environment = children_environment(),
        .descriptors = (const int[]){-1, child->role == ROLE_EXPORTER ? STDOUT_FILENO : -1,
                                     STDERR_FILENO, far_end, supervisor->workers_lock},
        .descriptor_count = 5,
        .own_session = true,
        .dies_with_parent = true,
    };
    channel_open(&child->channel, supervisor->loop, ends[0], child->role, on_message, child);
    status = supplies_send_hello(child);
    pid_t pid = status < 0 ? FAIL_CAUSE(error, status, "cannot start %s", name)
                           : process_start(&launch, error);
    if (pid < 0) {
        channel_close(&child->channel);
        return pid;
    }
    child->pid = pid;
    child->started_ms = clock_now_ms();
    child->silent_ticks = 0;
    child->has_beaten = child->hung = child->is_outdated = false;
    if (child->role == ROLE_CONTROL)
        links_forget_claims(supervisor);
    for (size_t i = 0; i < CHILD_SLOTS; i++)
        introduce(child, child_at(supervisor, i));
    return 0;
}

static void restart(void *owner)
{
    struct child *child = owner;
    struct error error;

    if (child->supervisor->phase > PHASE_SERVING || child->pid > 0 ||
        child->index >= settings_count_processes(&child->supervisor->settings, child->role) ||
        spawn(child, &error) == 0)
        return;
    log_line("%s", error.text);
    timer_start(&child->restart, RESTART_DELAY_MAX_MS);
}

int children_start(struct supervisor *supervisor, struct error *error)
{
    uint32_t workers = supervisor->settings.config.workers;
    const struct yard *yard = &supervisor->yard;

    supervisor->frames =
        yard_is_open(yard) ? yard_open_packet_socket(yard) : -1; /* without it, no DHCP */
    for (uint32_t shard = 0; shard < workers && yard_is_open(yard); shard++) {
        int status = yard_open_nflog(yard, yard->namespace, shard, &supervisor->packet_logs[shard]);
        if (status < 0)
            return FAIL_CAUSE(error, status, "cannot listen to the yard's nflog (nfnetlink_log)");
    }
    for (enum role role = ROLE_AUDITD; role <= ROLE_EXPORTER; role++) {
        for (uint32_t index = 0; index < (role_describe(role)->sharded ? workers : 1); index++) {
            struct child *child = &supervisor->children[role][index];
            *child = (struct child){.supervisor = supervisor, .role = role, .index = index};
            timer_init(&child->restart, supervisor->loop, restart, child);
            int status = index < settings_count_processes(&supervisor->settings, role)
                             ? spawn(child, error)
                             : 0;
            if (status < 0)
                return status;
        }
    }
    return 0;
}

bool children_have_started(struct supervisor *supervisor)
{
    for (size_t i = 0; i < CHILD_SLOTS; i++) {
        struct child *child = child_at(supervisor, i);
        if (child->pid > 0 && !(child->has_beaten && channel_is_open(&child->channel)))
            return false;
    }
    return true;
}

void children_check_heartbeats(struct supervisor *supervisor)
{
    for (size_t i = 0; i < CHILD_SLOTS; i++) {
        struct child *child = child_at(supervisor, i);
        if (child->pid <= 0)
            continue;
        if (++child->silent_ticks >= SILENT_TICKS_BEFORE_IO_CHECK)
            spare_if_waiting_for_disk(child);
        /* While the gateway stops, it is the deadline for that which counts. */
        if (supervisor->phase <= PHASE_SERVING &&
            child->silent_ticks > (child->has_beaten ? SILENT_TICKS_MAX : STARTING_TICKS_MAX))
            kill_hung(child);
    }
}

static void plan_restart(struct child *child, int wait_status)
{
    char detail[128];
    const char *name = role_describe(child->role)->name;

    if (child->hung)
        TEXT_FORMAT(detail, "%s %u stopped answering", name, child->index);
    else if (WIFSIGNALED(wait_status))
        TEXT_FORMAT(detail, "%s %u was ended by signal %d", name, child->index,
                    WTERMSIG(wait_status));
    else
        TEXT_FORMAT(detail, "%s %u exited with status %d", name, child->index,
                    WEXITSTATUS(wait_status));
    supervisor_alert(child->supervisor, REASON_WORKER_RESTARTED, detail);

    child->quick_deaths =
        clock_now_ms() - child->started_ms < QUICK_DEATH_MS ? child->quick_deaths + 1 : 0;
    timer_start(&child->restart,
                MIN((uint64_t)child->quick_deaths * RESTART_STEP_MS, RESTART_DELAY_MAX_MS));
}

bool children_note_exit(struct supervisor *supervisor, pid_t pid, int wait_status)
{
    for (size_t i = 0; i < CHILD_SLOTS; i++) {
        struct child *child = child_at(supervisor, i);
        if (child->pid != pid)
            continue;
        child->pid = 0;
        channel_close(&child->channel);
        /* One that gives up while the gateway starts has said why, and would only say it again. */
        if (supervisor->phase == PHASE_STARTING && WIFEXITED(wait_status))
            supervisor_stop(supervisor, EXIT_FAILURE);
        else if (child->is_outdated)
            restart(child);
        else if (supervisor->phase <= PHASE_SERVING)
            plan_restart(child, wait_status);
        return true;
    }
    return false;
}

void children_send_settings(struct supervisor *supervisor)
{
    for (size_t i = 0; i < CHILD_SLOTS; i++) {
        struct child *child = child_at(supervisor, i);
        if (channel_is_open(&child->channel) && child->role != ROLE_EXPORTER)
            supplies_send_settings(child);
    }
}

void children_renew_exporter(struct supervisor *supervisor)
{
    struct child *exporter = &supervisor->children[ROLE_EXPORTER][0];

    exporter->is_outdated = true;
    children_stop(supervisor, ROLE_BIT(ROLE_EXPORTER), false);
    restart(exporter);
}

void children_stop(struct supervisor *supervisor, unsigned roles, bool force)
{
    for (size_t i = 0; i < CHILD_SLOTS; i++) {
        struct child *child = child_at(supervisor, i);
        if (child->pid <= 0 || !(roles & ROLE_BIT(child->role)))
            continue;
        if (force)
            kill_hung(child);
        else if (channel_send(&child->channel, MESSAGE_STOP, NULL) < 0)
            kill(child->pid, SIGKILL);
    }
}

bool children_are_running(struct supervisor *supervisor, unsigned roles)
{
    for (size_t i = 0; i < CHILD_SLOTS; i++)
        if (child_at(supervisor, i)->pid > 0 && (roles & ROLE_BIT(child_at(supervisor, i)->role)))
            return true;
    return false;
}
