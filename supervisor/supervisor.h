/* The only root process. It builds the yard, makes links and listeners, and runs the others. */
#pragma once

#include "lib/audit/recorder.h"
#include "lib/base/promises.h"
#include "lib/ipc/channel.h"
#include "netsetup/in_place/attachment.h"
#include "supervisor/sd_notify.h"

struct supervisor;

struct child {
    struct supervisor *supervisor;
    enum role role;
    uint32_t index;
    pid_t pid; /* 0 while it is not running */
    struct channel channel;
    struct timer restart;
    uint64_t started_ms, spared_until_ms;
    unsigned silent_ticks, quick_deaths;
    bool has_beaten, hung, is_outdated;
};

struct link {
    struct yard_port port;                 /* of any other kind, only its handle and listeners */
    struct in_place_attachment attachment; /* in place */
    struct watch changes;                  /* of its links and routes */
    struct supervisor *supervisor;
    bool is_lost;
    bool took_tap; /* which no earlier sandbox had left closed */
    struct link_message request;
    bool claimed;       /* by the present control */
    struct usage usage; /* when it was cut off */
    struct list doomed; /* once it is cut off, and waits for the reaper */
};

struct supervisor {
    struct event_base *loop;
    bool exit_when_idle;
    bool is_restored; /* control has brought back every sandbox */
    enum {
        PHASE_STARTING,
        PHASE_SERVING,
        PHASE_STOPPING_WORKERS,
        PHASE_STOPPING_LOG,
        PHASE_STOPPING_REST,
    } phase;
    int exit_status;
    struct manager manager;
    struct watch signals;
    struct timer tick, stop_deadline;

    /* state.c */
    int state_directory, disk_rings, images_directory, trust_directory;
    int workers_lock; /* every worker holds it too, so a new supervisor can wait for them to die */
    int api_listener, doorbell;
    struct recorder recorder;

    /* read_only.c */
    int empty_directory;

    /* memory_files.c */
    char memory_path[48];
    int memory_directory; /* negative if /dev/shm cannot be used */
    int rings_directory;  /* where the workers find them: that, or else `disk_rings` */
    pid_t tally_saver;
    uint64_t tallies_due_ms;

    /* promises.c */
    struct promises promises;
    int promises_to_write, promises_to_read;

    /* settings.c */
    struct settings settings;
    const char *config_path; /* or NULL */
    int sealed_settings, sealed_library;
    int sealed_credentials;   /* the settings, with pkgcache's credentials left in */
    struct json_t *lockfiles; /* that the library names */
    uint64_t library_signature, changing_signature;
    unsigned library_ticks;
    struct mnl_socket *address_events;
    struct watch address_watch;

    /* doors.c: what `listen` asks for, or -1 */
    int proxy_door, dns_udp_door, dns_tcp_door, api_door;

    /* children.c */
    struct child children[ROLE_COUNT][WORKERS_MAX];
    struct mnl_socket *packet_logs[WORKERS_MAX];
    int frames;

    /* links.c and patrol.c */
    struct yard yard;
    struct watch link_watch;
    struct link *links[SANDBOXES_MAX + 1];
    size_t highest_slot; /* that has ever held one */
    size_t link_count;
    uint32_t patrolled_slot;

    /* reaper.c */
    pid_t reaper;
    struct list doomed, reaping;
    bool strays_doomed;

    /* secrets.c */
    int secrets, secret_holder; /* the memfd, and the connection to the holder or -1 */
    uint64_t secret_holder_due_ms;

    /* launcher.c */
    pid_t image_builder;
    struct image_message image_build;
};

static inline struct channel *supervisor_control(struct supervisor *supervisor)
{
    return &supervisor->children[ROLE_CONTROL][0].channel;
}

static inline bool supervisor_is_read_only(const struct supervisor *supervisor)
{
    return supervisor->settings.read_only_roles != 0;
}

/* Writes an `alert` record, and tells the operator. */
void supervisor_alert(struct supervisor *supervisor, enum reason reason, const char *detail);
void supervisor_record_event(struct supervisor *supervisor, const char *event);
/* The start is over once the sandboxes are restored and every worker has got going. */
void supervisor_check_ready(struct supervisor *supervisor);
void supervisor_stop(struct supervisor *supervisor, int exit_status);
