/* The members of a request that describe a sandbox for Postern to start. */
#pragma once

#include "lib/base/json.h"
#include "lib/ipc/keeper.h"

#define PLAN_MEMBERS                                                                               \
    "image snapshot isolation cpus memory disk pids timeout idle_pause ephemeral no_sudo env "     \
    "user workdir volumes mounts"

/* Leaves out what only the gateway's state can tell: see launch.h. */
MUST_CHECK int plan_parse(const json_t *request, struct plan *plan, struct error *error);

/* Each leaves its result alone if the member is missing or null. */
/* Bytes, or text such as "512MiB". */
MUST_CHECK int body_read_size(const json_t *request, const char *key, uint64_t least,
                              uint64_t *size, struct error *error);
/* Seconds, or text such as "90m". */
MUST_CHECK int body_read_duration(const json_t *request, const char *key, uint64_t *ms,
                                  struct error *error);
MUST_CHECK int body_check_boolean(const json_t *request, const char *key, struct error *error);

/* Whether the kernel's own views are there, which hold no files to move. The path is absolute. */
bool guest_path_is_special(struct slice path);

const char *plan_isolation_name(const struct plan *plan);
json_t *plan_describe_cpus(const struct plan *plan);
