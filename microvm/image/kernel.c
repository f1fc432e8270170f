#include "microvm/image/kernel.h"

#include <archive.h>
#include <limits.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "microvm/protocol/agent_environment.h"
#include "microvm/protocol/cpio.h"

/* From the x86 boot protocol. */
enum {
    SECTOR_SIZE = 512,
    SETUP_SECTORS_AT = 0x1f1,
    MAGIC_AT = 0x202,
    PAYLOAD_OFFSET_AT = 0x248,
    PAYLOAD_SIZE_AT = 0x24c,
    PAYLOAD_TRAILER_SIZE = 4, /* the unpacked size */
};

enum {
    MODULES_MAX = 32,
    MODULE_NAME_MAX = 64,
};

static const char *const needed_modules[] = {
    "virtio_mmio", "virtio_blk", "virtio_console",
    "virtio_net",  "overlay",    "vmw_vsock_virtio_transport",
};

struct module_packer {
    int directory;
    struct buffer loadable, built_in; /* paths, one to a line */
    struct buffer *archive;
    char seen[MODULES_MAX][MODULE_NAME_MAX];
    size_t seen_count, packed_count;
};

static void release_reader(struct archive **reader)
{
    archive_read_free(*reader);
}

/* Input that is not compressed is copied unchanged. */
static int decompress(struct slice packed, struct buffer *plain, struct error *error)
{
    CLEANUP(release_reader) struct archive *reader = archive_read_new();
    struct archive_entry *entry;
    char block[64 * KIB];
    la_ssize_t got = -1;

    if (!reader)
        return FAIL_MEMORY(error);
    archive_read_support_filter_lz4(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_format_raw(reader);
    if (archive_read_open_memory(reader, packed.data, packed.size) == ARCHIVE_OK &&
        archive_read_next_header(reader, &entry) == ARCHIVE_OK)
        while (!plain->failed && (got = archive_read_data(reader, block, sizeof(block))) > 0)
            buffer_add(plain, (struct slice){block, (size_t)got});
    if (plain->failed)
        return FAIL(error, -EFBIG, "it is too large");
    if (got < 0)
        return FAIL(error, -EINVAL, "%.*s", SLICE_ARGS(slice_of(archive_error_string(reader))));
    return 0;
}

static size_t little_endian_at(struct slice bytes, size_t offset, size_t width)
{
    struct slice field = slice_head(slice_skip(bytes, offset), width);
    size_t value = 0;

    for (size_t i = field.size; i-- > 0;)
        value = value << 8 | (uint8_t)field.data[i];
    return value;
}

int kernel_extract(struct slice bzimage, struct buffer *elf, struct error *error)
{
    size_t setup_size = (little_endian_at(bzimage, SETUP_SECTORS_AT, 1) + 1) * SECTOR_SIZE;
    size_t offset = setup_size + little_endian_at(bzimage, PAYLOAD_OFFSET_AT, 4);
    size_t size = little_endian_at(bzimage, PAYLOAD_SIZE_AT, 4);
    struct slice payload = slice_head(slice_skip(bzimage, offset), size);

    if (!slice_starts_with(slice_skip(bzimage, MAGIC_AT), "HdrS") || payload.size != size ||
        size <= PAYLOAD_TRAILER_SIZE)
        return FAIL(error, -EINVAL, "the kernel is not a bzImage");

    int status = decompress(slice_head(payload, size - PAYLOAD_TRAILER_SIZE), elf, error);
    if (status < 0)
        return FAIL_CONTEXT(error, status, "cannot unpack the kernel");
    if (!slice_starts_with(buffer_slice(elf), "\177ELF"))
        return FAIL(error, -EINVAL, "the kernel is not compressed with LZ4, xz or zstd");
    return 0;
}

/* The path of NAME.ko in one of the kernel's lists, or an empty slice. */
static struct slice find_module(const struct buffer *list, const char *name)
{
    struct slice rest = buffer_slice(list), line;
    char suffix[MODULE_NAME_MAX + sizeof("/.ko")];

    TEXT_FORMAT(suffix, "/%s.ko", name);
    while (slice_next(&rest, '\n', &line))
        if (slice_ends_with(line, suffix))
            return line;
    return (struct slice){0};
}

static int read_module(int directory, struct slice path, struct buffer *module, struct error *error)
{
    static const char *const suffixes[] = {"", ".xz", ".zst"};
    CLEANUP(buffer_free) struct buffer packed = BUFFER_UP_TO(KERNEL_SIZE_MAX);
    char name[PATH_MAX];
    int status = -ENOENT;

    for (size_t i = 0; status == -ENOENT && i < ARRAY_SIZE(suffixes); i++) {
        TEXT_FORMAT(name, "%.*s%s", SLICE_ARGS(path), suffixes[i]);
        status = file_read(directory, name, &packed);
    }
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot read %.*s", SLICE_ARGS(path));
    status = decompress(buffer_slice(&packed), module, error);
    return status < 0 ? FAIL_CONTEXT(error, status, "cannot unpack %s", name) : 0;
}

/* Returns the comma-separated names from the module's .modinfo section. */
static struct slice dependencies_of(struct slice module)
{
    const struct slice key = SLICE("\0depends=");
    const char *found = module.size ? memmem(module.data, module.size, key.data, key.size) : NULL;
    struct slice names = {0};

    if (found)
        slice_cut(slice_skip(module, (size_t)(found - module.data) + key.size), '\0', &names, NULL);
    return names;
}

static int pack_module(struct module_packer *packer, struct slice wanted, struct error *error)
{
    for (size_t i = 0; i < packer->seen_count; i++)
        if (slice_is(wanted, packer->seen[i]))
            return 0;
    if (packer->seen_count == MODULES_MAX)
        return FAIL(error, -E2BIG, "the kernel needs more than %d modules to boot", MODULES_MAX);

    char *name = packer->seen[packer->seen_count++];
    text_copy(name, MODULE_NAME_MAX, wanted);
    if (find_module(&packer->built_in, name).size > 0)
        return 0;

    struct slice path = find_module(&packer->loadable, name), dependency;
    if (path.size == 0)
        return FAIL(error, -ENOENT, "the kernel has no module %s", name);

    CLEANUP(buffer_free) struct buffer module = BUFFER_UP_TO(KERNEL_SIZE_MAX);
    int status = read_module(packer->directory, path, &module, error);
    struct slice rest = dependencies_of(buffer_slice(&module));
    while (status == 0 && slice_next(&rest, ',', &dependency))
        status = pack_module(packer, dependency, error);

    char archive_path[2 * MODULE_NAME_MAX];
    TEXT_FORMAT(archive_path, AGENT_MODULES "/%02zu-%s.ko", packer->packed_count++, name);
    cpio_add(packer->archive, archive_path, S_IFREG | 0644, buffer_slice(&module));
    return status;
}

int kernel_pack_modules(int modules, struct buffer *archive, struct error *error)
{
    struct module_packer packer = {
        .directory = modules,
        .loadable = BUFFER_UP_TO(4 * MIB),
        .built_in = BUFFER_UP_TO(4 * MIB),
        .archive = archive,
    };
    int status = file_read(modules, "modules.order", &packer.loadable);

    if (status == 0)
        status = file_read(modules, "modules.builtin", &packer.built_in);
    if (status < 0)
        error_format_cause(error, status, "cannot read the kernel's list of modules");
    cpio_add(archive, AGENT_MODULES, S_IFDIR | 0755, (struct slice){0});
    for (size_t i = 0; status == 0 && i < ARRAY_SIZE(needed_modules); i++)
        status = pack_module(&packer, slice_of(needed_modules[i]), error);
    cpio_finish(archive);
    buffer_free(&packer.loadable);
    buffer_free(&packer.built_in);
    return status == 0 && archive->failed ? FAIL_MEMORY(error) : status;
}
