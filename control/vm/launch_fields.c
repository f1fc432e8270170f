#include "control/vm/launch_fields.h"

#include <inttypes.h>

#include "control/base/body.h"
#include "lib/files/path.h"

#define MEMBER(type, spec, field) (*(type *)(void *)((char *)(spec) + (field)->offset))

enum {
    CPU_MILLIS_MIN = 100
};

static int parse_boolean(const struct launch_field *field, const json_t *object,
                         struct launch_spec *spec, struct error *error)
{
    MEMBER(bool, spec, field) = json_is_true(json_object_get(object, field->key));
    return body_check_boolean(object, field->key, error);
}

static json_t *format_boolean(const struct launch_field *field, const struct launch_spec *spec)
{
    return json_boolean(MEMBER(const bool, spec, field));
}

const struct launch_field_type launch_boolean = {parse_boolean, format_boolean};

static int parse_count(const struct launch_field *field, const json_t *object,
                       struct launch_spec *spec, struct error *error)
{
    const uint64_t count =
        body_get(object, field->key) ? json_count(object, field->key) : field->fallback;

    if (count < field->min || (field->max > 0 && count > field->max))
        return FAIL(error, -EINVAL, "%s must be a whole number from %" PRIu64 " to %" PRIu64,
                    field->key, field->min, field->max);
    MEMBER(uint64_t, spec, field) = count;
    return 0;
}

static json_t *format_number(const struct launch_field *field, const struct launch_spec *spec)
{
    return json_integer((json_int_t)MEMBER(const uint64_t, spec, field));
}

const struct launch_field_type launch_count = {parse_count, format_number};

static int parse_size(const struct launch_field *field, const json_t *object,
                      struct launch_spec *spec, struct error *error)
{
    MEMBER(uint64_t, spec, field) = field->fallback;
    return body_read_size(object, field->key, field->min, &MEMBER(uint64_t, spec, field), error);
}

const struct launch_field_type launch_size = {parse_size, format_number};

static int parse_duration(const struct launch_field *field, const json_t *object,
                          struct launch_spec *spec, struct error *error)
{
    MEMBER(uint64_t, spec, field) = field->fallback;
    return body_read_duration(object, field->key, &MEMBER(uint64_t, spec, field), error);
}

static json_t *format_duration(const struct launch_field *field, const struct launch_spec *spec)
{
    return json_real((double)MEMBER(const uint64_t, spec, field) / 1000);
}

const struct launch_field_type launch_duration = {parse_duration, format_duration};

static int parse_text(const struct launch_field *field, const json_t *object,
                      struct launch_spec *spec, struct error *error)
{
    (void)error;
    MEMBER(const char *, spec, field) = json_string_value(json_object_get(object, field->key));
    return 0;
}

static json_t *format_text(const struct launch_field *field, const struct launch_spec *spec)
{
    return json_string(MEMBER(const char *const, spec, field));
}

const struct launch_field_type launch_text = {parse_text, format_text};

static int parse_name(const struct launch_field *field, const json_t *object,
                      struct launch_spec *spec, struct error *error)
{
    char name[SANDBOX_NAME_MAX + 1];
    const int status = body_read_name(object, field->key, name, error);

    return status < 0 ? status : parse_text(field, object, spec, error);
}

const struct launch_field_type launch_name = {parse_name, format_text};

static int parse_json(const struct launch_field *field, const json_t *object,
                      struct launch_spec *spec, struct error *error)
{
    (void)error;
    MEMBER(json_t *, spec, field) = body_get(object, field->key);
    return 0;
}

const struct launch_field_type launch_json = {parse_json, NULL};

static int parse_chars(const struct launch_field *field, const json_t *object,
                       struct launch_spec *spec, struct error *error)
{
    (void)error;
    text_copy(&MEMBER(char, spec, field), field->size, slice_of(json_text(object, field->key)));
    return 0;
}

static json_t *format_chars(const struct launch_field *field, const struct launch_spec *spec)
{
    const char *text = &MEMBER(const char, spec, field);

    return text[0] ? json_string(text) : NULL;
}

const struct launch_field_type launch_chars = {parse_chars, format_chars};

static int parse_image(const struct launch_field *field, const json_t *object,
                       struct launch_spec *spec, struct error *error)
{
    const char *name = json_text(object, field->key);

    if (body_get(object, field->key) && !image_name_is_valid(name))
        return FAIL(error, -EINVAL, "'%.70s' is not an image's name", name);
    return parse_text(field, object, spec, error);
}

const struct launch_field_type launch_image = {parse_image, format_text};

const char *launch_isolation_name(enum isolation isolation)
{
    return isolation == ISOLATION_PROCESS ? "process" : "microvm";
}

static int parse_isolation(const struct launch_field *field, const json_t *object,
                           struct launch_spec *spec, struct error *error)
{
    const json_t *value = body_get(object, field->key);

    spec->isolation =
        slice_is(json_slice(value), "process") ? ISOLATION_PROCESS : ISOLATION_MICROVM;
    if (value && !slice_is(json_slice(value), launch_isolation_name(spec->isolation)))
        return FAIL(error, -EINVAL, "isolation must be microvm or process");
    return 0;
}

static json_t *format_isolation(const struct launch_field *field, const struct launch_spec *spec)
{
    (void)field;
    return json_string(launch_isolation_name(spec->isolation));
}

const struct launch_field_type launch_isolation = {parse_isolation, format_isolation};

static int parse_cpus(const struct launch_field *field, const json_t *object,
                      struct launch_spec *spec, struct error *error)
{
    const json_t *value = body_get(object, field->key);
    const double cpus = value ? json_number_value(value) : (double)field->fallback;

    if (!(cpus * 1000 >= CPU_MILLIS_MIN && cpus <= VM_CPUS_MAX))
        return FAIL(error, -EINVAL, "cpus must be a number from 0.1 to %d", VM_CPUS_MAX);
    spec->cpu_millis = (uint64_t)(cpus * 2000 + 1) / 2; /* rounded to the nearest */
    return 0;
}

static json_t *format_cpus(const struct launch_field *field, const struct launch_spec *spec)
{
    (void)field;
    if (spec->cpu_millis % 1000 != 0)
        return json_real((double)spec->cpu_millis / 1000);
    return json_integer((json_int_t)(spec->cpu_millis / 1000));
}

const struct launch_field_type launch_cpus = {parse_cpus, format_cpus};

bool guest_path_is_special(struct slice path)
{
    return path_is_within(path, SLICE("/proc")) || path_is_within(path, SLICE("/sys")) ||
           path_is_within(path, SLICE("/dev"));
}

static bool overlap(struct slice path, const char *other)
{
    return path_is_within(path, slice_of(other)) || path_is_within(slice_of(other), path);
}

/*
 * Mount points may not nest, because a guest's symlink in the outer one could redirect the inner.
 */
static int parse_mount_point(const json_t *value, const struct launch_spec *spec,
                             char out[GUEST_PATH_MAX], struct error *error)
{
    struct slice path = json_slice(value);
    bool overlaps = false;

    slice_strip_suffix(&path, "/");
    if (!slice_starts_with(path, "/") || !path_is_plain(slice_skip(path, 1)) ||
        path.size >= GUEST_PATH_MAX || guest_path_is_special(path) || overlap(path, "/run/postern"))
        return FAIL(error, -EINVAL,
                    "nothing can be mounted at '%.*s'; give an absolute path, such as /data",
                    SLICE_ARGS(slice_head(json_slice(value), 200)));
    for (size_t i = 0; i < spec->volume_count; i++)
        overlaps |= overlap(path, spec->volumes[i].path);
    for (size_t i = 0; i < spec->mount_count; i++)
        overlaps |= overlap(path, spec->mounts[i]);
    text_copy(out, GUEST_PATH_MAX, path);
    return overlaps ? FAIL(error, -EINVAL, "%s is in or around another mount or volume", out) : 0;
}

static int parse_volumes(const struct launch_field *field, const json_t *object,
                         struct launch_spec *spec, struct error *error)
{
    const json_t *list = body_get(object, field->key), *item;
    size_t i;

    spec->volume_count = spec->mount_count = 0; /* the mounts are parsed next */
    if ((list && !json_is_array(list)) || json_array_size(list) > VOLUMES_MAX)
        return FAIL(error, -EINVAL, "volumes must be an array of up to %d {\"name\", \"path\"}",
                    VOLUMES_MAX);
    json_array_foreach(list, i, item) {
        struct launch_volume *volume = &spec->volumes[i];

        if (body_check_members(item, "name path", error) < 0 ||
            body_read_name(item, "name", volume->name, error) < 0 ||
            parse_mount_point(json_object_get(item, "path"), spec, volume->path, error) < 0)
            return FAIL_CONTEXT(error, -EINVAL, "volumes");
        if (!volume->name[0])
            return FAIL(error, -EINVAL, "each volume needs a name");
        spec->volume_count++;
    }
    return 0;
}

const struct launch_field_type launch_volumes = {parse_volumes, NULL};

static int parse_mounts(const struct launch_field *field, const json_t *object,
                        struct launch_spec *spec, struct error *error)
{
    const json_t *list = body_get(object, field->key), *item;
    size_t i;

    if ((list && !json_is_array(list)) || json_array_size(list) > MOUNTS_MAX)
        return FAIL(error, -EINVAL, "mounts must be an array of up to %d paths", MOUNTS_MAX);
    json_array_foreach(list, i, item) {
        if (parse_mount_point(item, spec, spec->mounts[i], error) < 0)
            return -EINVAL;
        spec->mount_count++;
    }
    return 0;
}

const struct launch_field_type launch_mounts = {parse_mounts, NULL};

/* The ids are the keys of an object, in the same order as the volumes. */
static int parse_volume_ids(const struct launch_field *field, const json_t *object,
                            struct launch_spec *spec, struct error *error)
{
    const char *id;
    json_t *unused;
    size_t count = 0;

    (void)error;
    json_object_foreach(json_object_get(object, field->key), id, unused)
        if (count < spec->volume_count)
            text_copy(spec->volumes[count++].id, sizeof(spec->volumes[0].id), slice_of(id));
    return 0;
}

static json_t *format_volume_ids(const struct launch_field *field, const struct launch_spec *spec)
{
    json_t *ids = json_object();

    (void)field;
    for (size_t i = 0; i < spec->volume_count; i++)
        json_object_set_new(ids, spec->volumes[i].id, json_true());
    return ids;
}

const struct launch_field_type launch_volume_ids = {parse_volume_ids, format_volume_ids};

static int parse_vmm(const struct launch_field *field, const json_t *object,
                     struct launch_spec *spec, struct error *error)
{
    (void)error;
    spec->vmm = strcmp(json_text(object, field->key), "qemu") == 0 ? VMM_QEMU : VMM_FIRECRACKER;
    return 0;
}

static json_t *format_vmm(const struct launch_field *field, const struct launch_spec *spec)
{
    (void)field;
    if (spec->isolation == ISOLATION_PROCESS)
        return json_string("bubblewrap");
    return json_string(spec->vmm == VMM_QEMU ? "qemu" : "firecracker");
}

const struct launch_field_type launch_vmm = {parse_vmm, format_vmm};

static int parse_accel(const struct launch_field *field, const json_t *object,
                       struct launch_spec *spec, struct error *error)
{
    (void)error;
    spec->accel = strcmp(json_text(object, field->key), "kvm") == 0 ? ACCEL_KVM : ACCEL_EMULATED;
    return 0;
}

/* Only a clone is tied to one kind of acceleration. Other VMs follow the config. */
static json_t *format_accel(const struct launch_field *field, const struct launch_spec *spec)
{
    (void)field;
    if (!spec->snapshot_id[0])
        return NULL;
    return json_string(spec->accel == ACCEL_KVM ? "kvm" : "emulated");
}

const struct launch_field_type launch_accel = {parse_accel, format_accel};
