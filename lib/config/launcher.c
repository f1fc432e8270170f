#include "lib/config/launcher.h"

#include "lib/base/text.h"
#include "lib/config/values.h"
#include "lib/files/path.h"

#define AT(member) .offset = offsetof(struct config, member)
#define IN_POOL(member) .offset = offsetof(struct vm_pool_settings, member)

static int read_vmm(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_choice(node, "qemu firecracker", target, error);
}

static int read_accel(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_choice(node, "auto kvm emulated", target, error);
}

static int read_size_from(const struct yaml_node *node, uint64_t minimum, uint64_t *size,
                          struct error *error)
{
    if (schema_read_size(node, size, error) < 0)
        return -EINVAL;
    if (*size >= minimum && *size <= VM_SIZE_MAX)
        return 0;
    return FAIL_AT(node, error, "'%s' is out of range; write it with a unit, like 2GiB",
                   node->text.data);
}

static int read_size(const struct yaml_node *node, void *target, struct error *error)
{
    return read_size_from(node, 4 * KIB, target, error);
}

static int read_memory(const struct yaml_node *node, void *target, struct error *error)
{
    return read_size_from(node, VM_MEMORY_MIN, target, error);
}

static int read_disk(const struct yaml_node *node, void *target, struct error *error)
{
    return read_size_from(node, VM_DISK_MIN, target, error);
}

static int read_cpus(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_number(node, 1, VM_CPUS_MAX, target, error);
}

static int read_pool_size(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_number(node, 0, POOL_SIZE_MAX, target, error);
}

static int read_pool(const struct yaml_node *node, void *target, struct error *error)
{
    static const struct schema_key keys[] = {
        {"size", read_pool_size, IN_POOL(size)}, {"image", config_read_word, IN_POOL(image)},
        {"cpus", read_cpus, IN_POOL(cpus)},      {"memory", read_memory, IN_POOL(memory)},
        {"disk", read_disk, IN_POOL(disk)},      {0},
    };
    struct config *config = target;

    if (config->vm.pool_count == POOLS_MAX)
        return FAIL_AT(node, error, "more than %d pools", POOLS_MAX);

    struct vm_pool_settings *pool = &config->vm.pools[config->vm.pool_count++];
    *pool = (struct vm_pool_settings){"default", 1, 1, VM_DEFAULT_MEMORY, VM_DEFAULT_DISK};
    return node->kind == NODE_MAP ? schema_read_map(node, keys, pool, error)
                                  : read_pool_size(node, &pool->size, error);
}

static int read_pools(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_list(node, read_pool, target, error);
}

/* Stores the path without its leading and trailing slashes. */
static int read_plain_path(const struct yaml_node *node, void *target, struct error *error)
{
    struct slice path = slice_trim(node->text);

    slice_strip_prefix(&path, "/");
    slice_strip_suffix(&path, "/");
    if ((path_is_plain(path) || slice_is(node->text, "/")) &&
        text_copy(target, GUEST_PATH_MAX, path))
        return 0;
    return FAIL_AT(node, error, "'%s' is not a plain path", node->text.data);
}

static int read_allowed_path(const struct yaml_node *node, void *target, struct error *error)
{
    struct config *config = target;

    if (config->files.path_count == ALLOWED_PATHS_MAX)
        return FAIL_AT(node, error, "more than %d paths", ALLOWED_PATHS_MAX);
    if (!slice_starts_with(node->text, "/"))
        return FAIL_AT(node, error, "give an absolute path in the sandbox, such as /workspace");
    return read_plain_path(node, config->files.paths[config->files.path_count++], error);
}

static int read_allowed_paths(const struct yaml_node *node, void *target, struct error *error)
{
    if (node->kind == NODE_LIST && !node->first)
        return FAIL_AT(node, error, "name some paths, or remove this to allow all");
    return schema_read_list(node, read_allowed_path, target, error);
}

static int read_file_count(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_number(node, 1, INT32_MAX, target, error);
}

const struct schema_key config_vm_keys[] = {
    {"accel", read_accel, AT(vm.accel)},
    {"vmm", read_vmm, AT(vm.vmm)},
    {"boot_snapshots", schema_read_boolean, AT(vm.boot_snapshots)},
    {"pool", .read = read_pools},
    {"cgroup", read_plain_path, AT(vm.cgroup)},
    {"lifetime", config_read_timeout, AT(vm.lifetime_ms)},
    {"keep_stopped", config_read_timeout, AT(vm.keep_stopped_ms)},
    {"hang_timeout", config_read_timeout, AT(vm.hang_ms)},
    {"keep_output", read_size, AT(vm.output_max)},
    {"volume_size", read_disk, AT(vm.volume_size)},
    {0},
};

const struct schema_key config_file_keys[] = {
    {"max_size", read_size, AT(files.size_max)},
    {"max_count", read_file_count, AT(files.count_max)},
    {"allowed_paths", .read = read_allowed_paths},
    {0},
};

void config_set_launcher_defaults(struct config *config)
{
    config->vm.boot_snapshots = true;
    config->vm.lifetime_ms = 86400000;
    config->vm.keep_stopped_ms = 3600000;
    config->vm.hang_ms = 60000;
    config->vm.output_max = 16 * MIB;
    config->vm.volume_size = 10 * GIB;
    TEXT_COPY(config->vm.cgroup, SLICE("postern"));
    config->files.size_max = 4 * GIB;
    config->files.count_max = 1000000;
}
