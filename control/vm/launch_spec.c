#include "control/vm/launch_spec.h"

#include "control/sandbox/spec.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/files/path.h"
#include "lib/ipc/exec.h"

enum {
    DEFAULT_PIDS = 2048,
    PIDS_MIN = 8,
    PIDS_MAX = 1000000,
    CPU_MILLIS_MIN = 100,
};

int body_read_size(const json_t *request, const char *key, uint64_t least, uint64_t *size,
                   struct error *error)
{
    const json_t *value = body_get(request, key);

    if (!value)
        return 0;
    *size = json_count(request, key);
    if (json_is_string(value) && units_parse_size(json_slice(value), size, error) < 0)
        return FAIL_CONTEXT(error, -EINVAL, "%s", key);
    if (*size < least || *size > VM_SIZE_MAX)
        return FAIL(error, -EINVAL, "%s must be a size from %s to %s, such as 2GiB", key,
                    units_format_size(least).text, units_format_size(VM_SIZE_MAX).text);
    return 0;
}

int body_read_duration(const json_t *request, const char *key, uint64_t *ms, struct error *error)
{
    const json_t *value = body_get(request, key);
    const double seconds = json_number_value(value);

    if (!value)
        return 0;
    *ms = seconds > 0 && seconds < 1e9 ? (uint64_t)(seconds * 1000) : 0;
    if (json_is_string(value) && units_parse_duration(json_slice(value), ms, error) < 0)
        return FAIL_CONTEXT(error, -EINVAL, "%s", key);
    return *ms > 0 && *ms <= TIMEOUT_MAX_MS
               ? 0
               : FAIL(error, -EINVAL,
                      "%s must be more than nothing and at most 30d, such as 90s or 2h", key);
}

int body_check_boolean(const json_t *request, const char *key, struct error *error)
{
    return !body_get(request, key) || json_is_boolean(body_get(request, key))
               ? 0
               : FAIL(error, -EINVAL, "%s must be true or false", key);
}

bool guest_path_is_special(struct slice path)
{
    return path_is_within(path, SLICE("/proc")) || path_is_within(path, SLICE("/sys")) ||
           path_is_within(path, SLICE("/dev"));
}

const char *plan_isolation_name(const struct plan *plan)
{
    return plan->isolation == ISOLATION_PROCESS ? "process" : "microvm";
}

json_t *plan_describe_cpus(const struct plan *plan)
{
    return plan->cpu_millis % 1000 ? json_real(plan->cpu_millis / 1000.0)
                                   : json_integer(plan->cpu_millis / 1000);
}

static int read_limits(const json_t *request, struct plan *plan, struct error *error)
{
    const double cpus =
        body_get(request, "cpus") ? json_number_value(body_get(request, "cpus")) : 1;
    const uint64_t pids = body_get(request, "pids") ? json_count(request, "pids") : DEFAULT_PIDS;

    if (!(cpus * 1000 >= CPU_MILLIS_MIN && cpus <= VM_CPUS_MAX))
        return FAIL(error, -EINVAL, "cpus must be a number from 0.1 to %d", VM_CPUS_MAX);
    if (pids < PIDS_MIN || pids > PIDS_MAX)
        return FAIL(error, -EINVAL, "pids must be a whole number from %d to %d", PIDS_MIN,
                    PIDS_MAX);
    plan->cpu_millis = (uint32_t)(cpus * 2000 + 1) / 2;
    plan->terms.pids = (uint32_t)pids;
    plan->memory = VM_DEFAULT_MEMORY;
    plan->disk = VM_DEFAULT_DISK;
    return body_read_size(request, "memory", VM_MEMORY_MIN, &plan->memory, error) < 0
               ? -EINVAL
               : body_read_size(request, "disk", VM_DISK_MIN, &plan->disk, error);
}

static bool overlap(struct slice path, const char *other)
{
    return path_is_within(path, slice_of(other)) || path_is_within(slice_of(other), path);
}

/* One inside another could be redirected by a link that a guest left in the outer one. */
static int read_place(const json_t *value, const struct plan *plan, char out[GUEST_PATH_MAX],
                      struct error *error)
{
    struct slice path = json_slice(value);
    bool overlaps = false;

    slice_strip_suffix(&path, "/");
    if (!slice_starts_with(path, "/") || !path_is_plain(slice_skip(path, 1)) ||
        path.size >= GUEST_PATH_MAX || guest_path_is_special(path) || overlap(path, "/run/postern"))
        return FAIL(error, -EINVAL,
                    "nothing can be mounted at '%.*s'; give an absolute path, such as /data",
                    SLICE_ARGS(slice_head(json_slice(value), 200)));
    for (size_t i = 0; i < plan->volume_count; i++)
        overlaps |= overlap(path, plan->volumes[i].path);
    for (size_t i = 0; i < plan->mount_count; i++)
        overlaps |= overlap(path, plan->mounts[i]);
    text_copy(out, GUEST_PATH_MAX, path);
    return overlaps ? FAIL(error, -EINVAL, "%s is in or around another mount or volume", out) : 0;
}

static int read_places(const json_t *request, struct plan *plan, struct error *error)
{
    const json_t *volumes = body_get(request, "volumes"), *mounts = body_get(request, "mounts"),
                 *item;
    char name[SANDBOX_NAME_MAX + 1];
    size_t i;

    if ((volumes && !json_is_array(volumes)) || json_array_size(volumes) > VOLUMES_MAX)
        return FAIL(error, -EINVAL, "volumes must be an array of up to %d {\"name\", \"path\"}",
                    VOLUMES_MAX);
    if ((mounts && !json_is_array(mounts)) || json_array_size(mounts) > MOUNTS_MAX)
        return FAIL(error, -EINVAL, "mounts must be an array of up to %d paths", MOUNTS_MAX);
    json_array_foreach(volumes, i, item) {
        if (body_check_members(item, "name path", error) < 0 ||
            body_read_name(item, "name", name, error) < 0 ||
            read_place(json_object_get(item, "path"), plan, plan->volumes[i].path, error) < 0)
            return FAIL_CONTEXT(error, -EINVAL, "volumes");
        if (!name[0])
            return FAIL(error, -EINVAL, "each volume needs a name");
        plan->volume_count++;
    }
    json_array_foreach(mounts, i, item) {
        if (read_place(item, plan, plan->mounts[i], error) < 0)
            return -EINVAL;
        plan->mount_count++;
    }
    return 0;
}

static int check_defaults(const json_t *request, struct error *error)
{
    CLEANUP(buffer_free) struct buffer encoded = BUFFER_UP_TO(EXEC_ENCODED_MAX);
    CLEANUP(json_release) json_t *sample = json_copy((json_t *)request);

    json_object_set_new(sample, "command", json_pack("[s]", "true"));
    return exec_encode(sample, &encoded, error) < 0 ? -EINVAL : 0;
}

int plan_parse(const json_t *request, struct plan *plan, struct error *error)
{
    const struct slice isolation = json_slice(body_get(request, "isolation"));
    char snapshot[SANDBOX_NAME_MAX + 1];
    uint64_t lifetime_ms;

    *plan = (struct plan){.isolation = slice_is(isolation, "process") ? ISOLATION_PROCESS
                                                                      : ISOLATION_MICROVM};
    if (body_get(request, "isolation") && plan->isolation != ISOLATION_PROCESS &&
        !slice_is(isolation, "microvm"))
        return FAIL(error, -EINVAL, "isolation must be microvm or process");
    if (body_get(request, "image") && !image_name_is_valid(json_text(request, "image")))
        return FAIL(error, -EINVAL, "'%.70s' is not an image's name", json_text(request, "image"));
    plan->terms.ephemeral = json_is_true(json_object_get(request, "ephemeral"));
    return body_read_name(request, "snapshot", snapshot, error) < 0 ||
                   read_limits(request, plan, error) < 0 ||
                   body_check_boolean(request, "ephemeral", error) < 0 ||
                   body_check_boolean(request, "no_sudo", error) < 0 ||
                   body_read_duration(request, "timeout", &lifetime_ms, error) < 0 ||
                   body_read_duration(request, "idle_pause", &plan->terms.idle_ms, error) < 0 ||
                   read_places(request, plan, error) < 0 || check_defaults(request, error) < 0
               ? -EINVAL
               : 0;
}
