#include "control/vm/launch_spec.h"

#include <stddef.h>

#include "control/base/body.h"
#include "control/vm/launch_fields.h"
#include "lib/ipc/exec.h"

enum launch_field_flag {
    /* Not an option: control sets the field, and stores it beside `request`. */
    RESOLVED = 1 << 0,
    /* A resolved field is stored only when it is set, unless it has this flag. */
    STORED_IF_ZERO = 1 << 1,
    /* The API always shows the value. */
    REPORTED = 1 << 2,
    /* The API shows the option in the caller's spelling, if the option was given. */
    ECHOED = 1 << 3,
    /* The default comes from the image's manifest: always, or only for a microVM. */
    FROM_IMAGE = 1 << 4,
    FROM_IMAGE_IN_VM = 1 << 5,
    /* A clone's default comes from the sandbox that the snapshot was taken of. */
    FROM_SNAPSHOT = 1 << 6,
    /* The snapshot's metadata holds the value, and a clone cannot ask for another. */
    FIXED_BY_SNAPSHOT = 1 << 7,
};

#define FIELD(name, member, kind, ...)                                                             \
    {                                                                                              \
        name, &launch_##kind, offsetof(struct launch_spec, member), .flags = __VA_ARGS__           \
    }
#define SIZE_OF(member) sizeof(((struct launch_spec *)NULL)->member)

/* Each row has the JSON key, the member, the type (see launch_fields.h) and the flags. */
static const struct launch_field fields[] = {
    FIELD("image", image, image, REPORTED | FIXED_BY_SNAPSHOT),
    FIELD("snapshot", snapshot, name, REPORTED),
    FIELD("isolation", isolation, isolation, REPORTED),
    FIELD("cpus", cpu_millis, cpus, REPORTED | FIXED_BY_SNAPSHOT, .fallback = 1),
    FIELD("memory", memory, size, REPORTED | FIXED_BY_SNAPSHOT, .fallback = VM_DEFAULT_MEMORY,
          .min = VM_MEMORY_MIN),
    FIELD("disk", disk, size, REPORTED | FIXED_BY_SNAPSHOT, .fallback = VM_DEFAULT_DISK,
          .min = VM_DISK_MIN),
    FIELD("pids", pids, count, REPORTED | FROM_SNAPSHOT, .fallback = 2048, .min = 8,
          .max = 1000000),
    FIELD("timeout", timeout_ms, duration, 0),
    FIELD("idle_pause", idle_pause_ms, duration, 0),
    FIELD("ephemeral", ephemeral, boolean, REPORTED),
    FIELD("no_sudo", no_sudo, boolean, REPORTED | FROM_SNAPSHOT),
    FIELD("env", env, json, FROM_SNAPSHOT),
    FIELD("user", user, text, ECHOED | FROM_SNAPSHOT | FROM_IMAGE_IN_VM),
    FIELD("workdir", workdir, text, ECHOED | FROM_SNAPSHOT | FROM_IMAGE),
    FIELD("volumes", volumes, volumes, ECHOED),
    FIELD("mounts", mounts, mounts, ECHOED),

    FIELD("volumes", volumes, volume_ids, RESOLVED),
    FIELD("snapshot_format", snapshot_format, count, RESOLVED),
    FIELD("digest", digest, chars, RESOLVED | REPORTED | FROM_IMAGE | FIXED_BY_SNAPSHOT,
          .size = SIZE_OF(digest)),
    FIELD("vmm", vmm, vmm, RESOLVED | REPORTED | FIXED_BY_SNAPSHOT),
    FIELD("accel", accel, accel, RESOLVED | FIXED_BY_SNAPSHOT),
    FIELD("has_mounts", inherits_mounts, boolean, RESOLVED | FIXED_BY_SNAPSHOT),
    FIELD("snapshot", snapshot_id, chars, RESOLVED, .size = SIZE_OF(snapshot_id)),
    FIELD("lifetime_ms", lifetime_ms, count, RESOLVED | STORED_IF_ZERO),
    FIELD("volumes_max", volumes_max, count, RESOLVED),
    FIELD("spare", is_spare, boolean, RESOLVED),
    FIELD("pooled", is_from_pool, boolean, RESOLVED),
    FIELD("expires_us", expires_us, count, RESOLVED | STORED_IF_ZERO),
};

#define FIELDS_END (fields + ARRAY_SIZE(fields))

static bool is_option(const struct launch_field *field)
{
    return !(field->flags & RESOLVED);
}

bool launch_spec_is_option(const char *name)
{
    for (const struct launch_field *field = fields; field < FIELDS_END; field++)
        if (is_option(field) && strcmp(field->key, name) == 0)
            return true;
    return false;
}

void launch_spec_list_options(struct buffer *names)
{
    for (const struct launch_field *field = fields; field < FIELDS_END; field++)
        if (is_option(field))
            buffer_format(names, " %s", field->key);
}

/* Validates `env`, `user` and `workdir` by encoding a sample command that uses them. */
static int check_command_defaults(const struct launch_spec *spec, struct error *error)
{
    CLEANUP(buffer_free) struct buffer encoded = BUFFER_UP_TO(EXEC_ENCODED_MAX);
    CLEANUP(json_release) json_t *sample = json_copy(spec->as_given);

    json_object_set_new(sample, "command", json_pack("[s]", "true"));
    return exec_encode(sample, &encoded, error) < 0 ? -EINVAL : 0;
}

/* Sets every option's member from `as_given`. Each change to `as_given` ends with this call. */
static int parse_options(struct launch_spec *spec, struct error *error)
{
    for (const struct launch_field *field = fields; field < FIELDS_END; field++)
        if (is_option(field) && field->type->parse(field, spec->as_given, spec, error) < 0)
            return -EINVAL;
    return check_command_defaults(spec, error);
}

/*
 * Takes the fields that have any of `flags` from `source`. An option that is already set is kept.
 */
static int inherit(struct launch_spec *spec, const json_t *source, unsigned flags,
                   struct error *error)
{
    for (const struct launch_field *field = fields; field < FIELDS_END; field++) {
        if (!(field->flags & flags))
            continue;
        if (is_option(field) && !body_get(spec->as_given, field->key))
            json_object_set(spec->as_given, field->key, json_object_get(source, field->key));
        if (!is_option(field) && field->type->parse(field, source, spec, error) < 0)
            return -EINVAL;
    }
    return 0;
}

int launch_spec_parse(struct launch_spec *spec, const json_t *request, struct error *error)
{
    spec->as_given = json_object();
    for (const struct launch_field *field = fields; field < FIELDS_END; field++) {
        const json_t *value = is_option(field) ? json_object_get(request, field->key) : NULL;

        if (value && json_object_set_new(spec->as_given, field->key, json_deep_copy(value)) < 0)
            return FAIL(error, -ENOMEM, "there is no memory for the sandbox");
    }
    return parse_options(spec, error);
}

int launch_spec_deserialize(struct launch_spec *spec, const json_t *stored, struct error *error)
{
    const int status = launch_spec_parse(spec, json_object_get(stored, "request"), error);

    return status < 0 ? status : inherit(spec, stored, RESOLVED, error);
}

static bool is_zero(const json_t *value)
{
    return json_is_false(value) || (json_is_integer(value) && json_integer_value(value) == 0);
}

json_t *launch_spec_serialize(const struct launch_spec *spec)
{
    json_t *stored = json_pack("{sO}", "request", spec->as_given);

    for (const struct launch_field *field = fields; field < FIELDS_END; field++) {
        CLEANUP(json_release)
        json_t *value = is_option(field) ? NULL : field->type->format(field, spec);

        if (value && (!is_zero(value) || (field->flags & STORED_IF_ZERO)))
            json_object_set(stored, field->key, value);
    }
    return stored;
}

struct launch_spec launch_spec_share(const struct launch_spec *spec)
{
    json_incref(spec->as_given);
    return *spec;
}

void launch_spec_release(struct launch_spec *spec)
{
    json_release(&spec->as_given);
}

int launch_spec_inherit_image(struct launch_spec *spec, const char *name, const json_t *manifest,
                              struct error *error)
{
    const unsigned flags =
        FROM_IMAGE | (spec->isolation == ISOLATION_MICROVM ? FROM_IMAGE_IN_VM : 0);

    if (!spec->image)
        json_object_set_new(spec->as_given, "image", json_string(name));
    return inherit(spec, manifest, flags, error) < 0 ? -EINVAL : parse_options(spec, error);
}

int launch_spec_inherit_snapshot(struct launch_spec *spec, const json_t *snapshot,
                                 struct error *error)
{
    const json_t *defaults = json_object_get(snapshot, "defaults");

    for (const struct launch_field *field = fields; field < FIELDS_END; field++)
        if (is_option(field) && (field->flags & FIXED_BY_SNAPSHOT) &&
            body_get(spec->as_given, field->key))
            return FAIL(error, -EINVAL, "a clone has its snapshot's %s; leave that out",
                        field->key);
    if (spec->volume_count > 0 || spec->isolation == ISOLATION_PROCESS)
        return FAIL(error, -EINVAL, "a clone is a microVM, and can have no volumes");
    if (json_is_true(json_object_get(snapshot, "has_mounts")) && spec->mount_count > 0)
        return FAIL(error, -EINVAL, "the snapshot has mounts, so its clones can have no others");

    if (inherit(spec, snapshot, FIXED_BY_SNAPSHOT, error) < 0 ||
        inherit(spec, defaults, FROM_SNAPSHOT, error) < 0)
        return -EINVAL;
    /* A clone's own variables are added to the snapshot's, and do not replace the whole set. */
    json_object_update_missing(spec->env, json_object_get(defaults, "env"));
    TEXT_COPY(spec->snapshot_id, slice_of(json_text(snapshot, "id")));
    spec->snapshot_format = json_count(snapshot, "format");
    return parse_options(spec, error);
}

void launch_spec_unset(struct launch_spec *spec, const char *key)
{
    json_object_del(spec->as_given, key);
    ignore_result(parse_options(spec, &(struct error){0})); /* the others were valid before */
}

void launch_spec_describe(const struct launch_spec *spec, json_t *description)
{
    for (const struct launch_field *field = fields; field < FIELDS_END; field++) {
        if (field->flags & REPORTED) {
            json_t *value = field->type->format(field, spec);

            json_object_set_new(description, field->key, value ? value : json_null());
        } else if (field->flags & ECHOED) {
            json_object_set(description, field->key, body_get(spec->as_given, field->key));
        }
    }
}

void launch_spec_describe_for_snapshot(const struct launch_spec *spec, json_t *snapshot)
{
    for (const struct launch_field *field = fields; field < FIELDS_END; field++)
        if (field->flags & FIXED_BY_SNAPSHOT)
            json_object_set_new(snapshot, field->key, field->type->format(field, spec));
    json_object_set_new(snapshot, "has_mounts",
                        json_boolean(spec->mount_count > 0 || spec->inherits_mounts));
    json_object_set(snapshot, "defaults", spec->as_given);
}

void launch_spec_for_keeper(const struct launch_spec *spec, const char *sandbox_name,
                            struct keeper_launch_spec *out)
{
    *out = (struct keeper_launch_spec){
        .isolation = spec->isolation,
        .vmm = spec->vmm,
        .accel = spec->accel,
        .cpu_millis = (uint32_t)spec->cpu_millis,
        .memory = spec->memory,
        .disk = spec->disk,
        .snapshot_format = (uint32_t)spec->snapshot_format,
        .volume_count = spec->volume_count,
        .mount_count = spec->mount_count,
        .volume_growth_max = spec->volume_growth_max,
        .limits = {.expires_us = spec->expires_us,
                   .idle_ms = spec->idle_pause_ms,
                   .pids = (uint32_t)spec->pids,
                   .ephemeral = spec->ephemeral},
    };
    TEXT_COPY(out->limits.name, slice_of(sandbox_name));
    TEXT_COPY(out->image, slice_of(spec->image_directory));
    TEXT_COPY(out->digest, slice_of(spec->digest));
    TEXT_COPY(out->snapshot, slice_of(spec->snapshot_id));
    for (size_t i = 0; i < spec->volume_count; i++) {
        TEXT_COPY(out->volumes[i].id, slice_of(spec->volumes[i].id));
        TEXT_COPY(out->volumes[i].path, slice_of(spec->volumes[i].path));
        out->volumes[i].size = spec->volumes[i].size;
    }
    for (size_t i = 0; i < spec->mount_count; i++)
        TEXT_COPY(out->mounts[i], slice_of(spec->mounts[i]));
}
