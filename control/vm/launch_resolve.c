#include "control/vm/launch_resolve.h"

#include "control/storage/images.h"

const char *launch_image_name(const struct launch_spec *spec)
{
    if (spec->snapshot)
        return NULL;
    if (spec->image)
        return spec->image;
    return spec->isolation == ISOLATION_PROCESS ? NULL : IMAGE_DEFAULT;
}

static int resolve_snapshot(struct launch_spec *spec, struct vm_storage *storage,
                            const char *tenant, struct error *error)
{
    CLEANUP(json_release)
    json_t *snapshot = db_storage_find(storage->db, STORAGE_SNAPSHOT, spec->snapshot, tenant);

    if (!snapshot)
        return FAIL(error, -ENOENT, "there is no snapshot '%s'%s%s", spec->snapshot,
                    tenant[0] ? " of the tenant " : "", tenant);
    if (json_count(snapshot, "format") > SNAPSHOT_FORMAT_VERSION)
        return FAIL(error, -ESTALE, "a newer Postern made the snapshot '%s'; upgrade this one",
                    spec->snapshot);
    return launch_spec_inherit_snapshot(spec, snapshot, error);
}

static int resolve_image(struct launch_spec *spec, struct vm_storage *storage, const char *name,
                         struct error *error)
{
    CLEANUP(json_release) json_t *manifest = images_read_manifest(storage->process, name);

    if (!manifest)
        return FAIL(error, -ENOENT, "there is no image '%s'", name);
    return launch_spec_inherit_image(spec, name, manifest, error);
}

int launch_resolve(struct launch_spec *spec, struct vm_storage *storage, const char *tenant,
                   struct error *error)
{
    const struct config *config = control_config(storage->process);
    const char *image = launch_image_name(spec);
    int status = 0;

    /* A snapshot overrides these three. */
    spec->snapshot_format = SNAPSHOT_FORMAT_VERSION;
    spec->vmm = config->vm.vmm;
    spec->accel = config->vm.accel;

    if (image)
        status = resolve_image(spec, storage, image, error);
    else if (spec->snapshot)
        status = resolve_snapshot(spec, storage, tenant, error);
    if (status < 0)
        return status;
    if (spec->digest[0] && !images_locate(storage->process, spec->image, spec->digest,
                                          spec->image_directory, sizeof(spec->image_directory)))
        return FAIL(error, -ESTALE, "the snapshot's image, %s, is gone", spec->digest);
    if (spec->accel == ACCEL_EMULATED && config->vm.accel == ACCEL_KVM)
        return FAIL(error, -ESTALE, "the snapshot is of an emulated VM, which vm.accel rules out");
    if (spec->isolation == ISOLATION_MICROVM && spec->vmm == VMM_FIRECRACKER &&
        spec->cpu_millis > 1000UL * FIRECRACKER_CPUS_MAX)
        return FAIL(error, -EINVAL, "Firecracker takes at most %d cpus", FIRECRACKER_CPUS_MAX);

    spec->lifetime_ms = spec->timeout_ms;
    if (spec->lifetime_ms == 0 && !spec->ephemeral)
        spec->lifetime_ms = config->vm.lifetime_ms;
    return 0;
}
