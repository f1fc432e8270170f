/*
 * The launch spec: the typed description of a sandbox that Postern starts.
 *
 * The table of fields in launch_spec.c drives parsing, defaults, inheritance, storing and
 * reporting. To add an option, add a member here and a row there. If the keeper needs the option,
 * also add it to lib/ipc/protocol/keeper.h and to launch_spec_for_keeper().
 */
#pragma once

#include "lib/audit/record.h"
#include "lib/formats/json.h"
#include "lib/ipc/protocol/keeper.h"

struct launch_spec {
    /* Options: the members of a request. Text and JSON point into `as_given`, or are NULL. */
    const char *image, *snapshot;
    enum isolation isolation;
    uint64_t cpu_millis, memory, disk, pids;
    uint64_t timeout_ms, idle_pause_ms; /* 0 if not given */
    bool ephemeral, no_sudo;
    json_t *env; /* `env`, `user` and `workdir` are the defaults for the sandbox's commands */
    const char *user, *workdir;
    uint32_t volume_count, mount_count;
    struct launch_volume {
        char name[SANDBOX_NAME_MAX + 1], path[GUEST_PATH_MAX];
        char id[24];   /* set when the volume is claimed */
        uint64_t size; /* also set then; 0 after a restart */
    } volumes[VOLUMES_MAX];
    char mounts[MOUNTS_MAX][GUEST_PATH_MAX];

    /* Resolved fields: what control works out from the image, the snapshot and the config. */
    char digest[80]; /* of the image; empty if the host's own programs are used */
    char snapshot_id[24];
    uint64_t snapshot_format; /* that the guest's agent supports; 0 means 1 */
    enum vmm_kind vmm;
    enum vm_accel accel;
    bool inherits_mounts; /* a clone of a snapshot that has mounts */
    uint64_t lifetime_ms; /* 0 for no limit */
    uint64_t expires_us;  /* 0 for never */
    uint64_t volumes_max; /* see control/resources/disk_quota.h */
    bool is_spare, is_from_pool;

    /* Needed only to start the keeper, and so not stored. */
    char image_directory[80];
    uint64_t volume_growth_max;

    /* Private: the options in the caller's spelling ("2GiB"), which is how they are stored. */
    json_t *as_given;
};

/* Whether a request's member of this name is a launch option. */
bool launch_spec_is_option(const char *name);

/* Appends each option's name, with a space before it. */
void launch_spec_list_options(struct buffer *names);

/*
 * Fills a zeroed spec from the options in a request, and ignores the request's other members. Fails
 * with -EINVAL or -ENOMEM. The caller releases the spec in either case.
 */
MUST_CHECK int launch_spec_parse(struct launch_spec *spec, const json_t *request,
                                 struct error *error);

/* The same, from what launch_spec_serialize() returned. */
MUST_CHECK int launch_spec_deserialize(struct launch_spec *spec, const json_t *stored,
                                       struct error *error);

/* Returns a new object for the database: the resolved fields, and the options under `request`. */
json_t *launch_spec_serialize(const struct launch_spec *spec);

/* Returns a copy, which needs its own release. */
struct launch_spec launch_spec_share(const struct launch_spec *spec);
void launch_spec_release(struct launch_spec *spec);

/* Sets the image, and takes the fields that the caller left open from the image's manifest. */
MUST_CHECK int launch_spec_inherit_image(struct launch_spec *spec, const char *name,
                                         const json_t *manifest, struct error *error);

/* The same for a snapshot's metadata. Fails with -EINVAL if the spec cannot be a clone of it. */
MUST_CHECK int launch_spec_inherit_snapshot(struct launch_spec *spec, const json_t *snapshot,
                                            struct error *error);

/* Returns an option to its default. */
void launch_spec_unset(struct launch_spec *spec, const char *key);

/* Adds the fields that the API shows to a sandbox's description. */
void launch_spec_describe(const struct launch_spec *spec, json_t *description);

/* Adds the fields that clones inherit to the metadata of a new snapshot. */
void launch_spec_describe_for_snapshot(const struct launch_spec *spec, json_t *snapshot);

/* Fills in the fixed binary layout that a keeper is started with. */
void launch_spec_for_keeper(const struct launch_spec *spec, const char *sandbox_name,
                            struct keeper_launch_spec *out);

const char *launch_isolation_name(enum isolation isolation);

/* Whether an absolute path is under /proc, /sys or /dev, which cannot be mounted over or copied. */
bool guest_path_is_special(struct slice path);
