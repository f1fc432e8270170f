#include "control/resources/volumes.h"

#include "control/base/body.h"
#include "control/resources/disk_quota.h"

static bool uses_volume(const struct launch_spec *spec, const char *id)
{
    for (size_t i = 0; i < spec->volume_count; i++)
        if (strcmp(spec->volumes[i].id, id) == 0)
            return true;
    return false;
}

struct sandbox *volumes_find_writer(struct sandbox_registry *registry, const char *id)
{
    SANDBOXES_EACH(link, registry)
        if (sandbox_of(link)->vm && uses_volume(&sandbox_of(link)->vm->spec, id))
            return sandbox_of(link);
    return NULL;
}

/* Appends the volume's metadata to `created` if the volume is new. */
static int claim_volume(struct sandbox_registry *registry, struct sandbox_spec *spec,
                        struct launch_volume *wanted, json_t *created, struct error *error)
{
    struct vm_storage *storage = registry->storage;
    const char *tenant = spec->link.identity.tenant, *name = wanted->name;
    const char *isolation = launch_isolation_name(spec->launch.isolation);
    CLEANUP(json_release)
    json_t *volume = db_storage_find(storage->db, STORAGE_VOLUME, name, tenant);

    if (!volume) {
        if (storage_check_quota(storage, STORAGE_VOLUME, tenant, error) < 0)
            return -EDQUOT;
        volume = storage_add_volume(storage, name, tenant,
                                    control_config(storage->process)->vm.volume_size);
        if (!volume)
            return FAIL(error, -EIO, "cannot store the volume '%s'", name);
        json_array_append(created, volume);
    }

    const char *id = json_text(volume, "id");
    const struct sandbox *writer = volumes_find_writer(registry, id);

    if (writer || uses_volume(&spec->launch, id))
        return FAIL(error, -ETXTBSY, "the volume '%s' has one writer at a time, and that is %s",
                    name, writer ? writer->link.identity.name : "this sandbox");
    /*
     * The host's kernel mounts a volume for process isolation, so a VM must never have written it.
     */
    if (body_get(volume, "isolation") && strcmp(json_text(volume, "isolation"), isolation) != 0)
        return FAIL(error, -ESTALE, "the volume '%s' is for %s isolation", name,
                    json_text(volume, "isolation"));
    if (json_object_set_new(volume, "isolation", json_string(isolation)) < 0 ||
        db_storage_save(storage->db, STORAGE_VOLUME, volume) < 0)
        return FAIL(error, -EIO, "cannot store the volume '%s'", name);
    TEXT_COPY(wanted->id, slice_of(id));
    wanted->size = json_count(volume, "size");
    return 0;
}

int volumes_claim(struct sandbox_registry *registry, struct sandbox_spec *spec, struct error *error)
{
    if (spec->launch.volume_count == 0)
        return 0;

    CLEANUP(json_release) json_t *created = json_array();
    const json_t *volume;
    int status = 0;
    size_t i;

    for (i = 0; status == 0 && i < spec->launch.volume_count; i++)
        status = claim_volume(registry, spec, &spec->launch.volumes[i], created, error);
    if (status == 0) {
        disk_quota_assign_to_volumes(registry, spec);
        return 0;
    }
    json_array_foreach(created, i, volume)
        ignore_result(
            storage_remove(registry->storage, STORAGE_VOLUME, json_text(volume, "id"), NULL));
    return status;
}
