#include "microvm/image/build.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/digest.h"
#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/base/process.h"
#include "lib/base/text.h"
#include "lib/ipc/keeper.h"
#include "microvm/image/kernel.h"
#include "microvm/image/sources.h"

/* A gateway runs one builder at a time, so whatever is found here is left from a killed one. */
#define WORK ".building"
/* In WORK: what becomes the image's directory, and what bootstrap.sh makes. */
#define OUTPUT "image"
#define TREE "root"
#define KERNEL "kernel"

#define TEXT_FILE_MAX (64 * KIB)

enum {
    BLOCK_SIZE = 4096,
    INODE_SIZE = 256,
    SPARE_INODES = 1024,
    SPARE_BLOCKS = 8192,
};

struct build {
    const struct config *config;
    const char *name;
};

static int load(const char *path, struct buffer *contents, struct error *error)
{
    int status = file_read(AT_FDCWD, path, contents);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot read %s", path) : 0;
}

static int save(const char *path, const struct buffer *contents, struct error *error)
{
    int status = file_write(AT_FDCWD, path, buffer_slice(contents), 0644);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write %s", path) : 0;
}

static int check_inputs(const struct build *build, struct error *error)
{
    static const char *const tools[] = {"mmdebstrap", "mke2fs"};
    const char *keyring = build->config->image.keyring, *roots = build->config->extra_roots;
    char path[PATH_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
        if (file_find_program(tools[i], path, sizeof(path)) < 0)
            return FAIL(error, -ENOENT,
                        "%s is not installed; 'postern doctor' says what to install", tools[i]);
    if (keyring[0] != '\0' && access(keyring, R_OK) < 0)
        return FAIL_ERRNO(error, "cannot read image.keyring, %s", keyring);
    if (roots[0] != '\0' && access(roots, R_OK) < 0)
        return FAIL_ERRNO(error, "cannot read tls.extra_roots, %s", roots);
    return 0;
}

static int save_sources(const struct config *config, enum sources_reader reader, const char *path,
                        struct error *error)
{
    CLEANUP(buffer_free) struct buffer list = BUFFER_UP_TO(TEXT_FILE_MAX);
    int status = sources_format(config, reader, &list, error);

    return status < 0 ? status : save(path, &list, error);
}

static int choose_sources(const struct build *build, struct error *error)
{
    if (build->config->image.mirror[0] == '\0')
        return 0;

    int status = save_sources(build->config, SOURCES_FOR_BUILDER, "build.list", error);
    return status < 0 ? status
                      : save_sources(build->config, SOURCES_FOR_GUEST, "guest.list", error);
}

/* apt and mmdebstrap take the upstream proxy from their variables. */
static int choose_path(const struct build *build, struct error *error)
{
    const struct upstream_proxy *proxy = &build->config->upstream_proxy;
    CLEANUP(buffer_free) struct buffer url = BUFFER_UP_TO(4 * KIB);
    struct url mirror = {0};

    if (proxy->server.port == 0)
        return 0;
    ignore_result(url_parse(slice_of(build->config->image.mirror), &mirror));
    if (config_uses_proxy(build->config, &mirror.authority)) {
        buffer_add_text(&url, "http://");
        url_encode(&url, slice_of(proxy->credentials), ":");
        buffer_format(&url, "%s%s/", proxy->credentials[0] ? "@" : "",
                      authority_format(&proxy->server, 0).text);
    }
    if (!buffer_text(&url) || setenv("http_proxy", buffer_text(&url), 1) < 0 ||
        setenv("https_proxy", buffer_text(&url), 1) < 0 || unsetenv("no_proxy") < 0)
        return FAIL_MEMORY(error);
    return 0;
}

static int install_packages(const struct build *build, struct error *error)
{
    const struct config *config = build->config;
    char script[PATH_MAX];
    int status = process_find_sibling("postern-bootstrap", script, sizeof(script), error);

    if (status < 0)
        return status;
    status = process_run((const char *const[]){"sh", script, "build", config->image.suite,
                                               config->image.keyring, config->extra_roots, NULL},
                         error);
    if (status < 0)
        return FAIL(error, status,
                    "cannot install Debian %s from %s; check image.mirror, image.suite and "
                    "image.keyring in the config",
                    config->image.suite,
                    config->image.mirror[0] ? config->image.mirror : "mmdebstrap's default mirror");
    return 0;
}

static int write_sources(const struct build *build, struct error *error)
{
    CLEANUP(buffer_free) struct buffer list = BUFFER_UP_TO(TEXT_FILE_MAX), npm = list;
    int status = load(TREE "/etc/apt/sources.list", &list, error);

    (void)build;
    if (status == 0)
        status = load(IMAGE_NPM_REGISTRY, &npm, error);
    if (status == 0)
        status = save(OUTPUT "/" IMAGE_NPM_REGISTRY, &npm, error);
    return status < 0 ? status : save(OUTPUT "/" IMAGE_APT_SOURCES, &list, error);
}

static int write_kernel(const struct build *build, struct error *error)
{
    CLEANUP(buffer_free) struct buffer bzimage = BUFFER_UP_TO(KERNEL_SIZE_MAX);
    CLEANUP(buffer_free) struct buffer elf = BUFFER_UP_TO(KERNEL_SIZE_MAX);
    int status = load(KERNEL "/vmlinuz", &bzimage, error);

    (void)build;
    if (status == 0)
        status = kernel_extract(buffer_slice(&bzimage), &elf, error);
    return status < 0 ? status : save(OUTPUT "/" IMAGE_KERNEL, &elf, error);
}

static int write_modules(const struct build *build, struct error *error)
{
    CLEANUP(buffer_free) struct buffer archive = BUFFER_UP_TO(KERNEL_SIZE_MAX);
    CLEANUP(fd_close) int modules = directory_open(AT_FDCWD, KERNEL "/modules");

    (void)build;
    if (modules < 0)
        return FAIL_CAUSE(error, modules, "cannot open the kernel's modules");

    int status = kernel_pack_modules(modules, &archive, error);
    return status < 0 ? status : save(OUTPUT "/" IMAGE_MODULES, &archive, error);
}

static int measure_tree(uint64_t *inodes, uint64_t *blocks)
{
    char top[] = TREE;
    FTS *walk = fts_open((char *const[]){top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);

    if (!walk)
        return errno_code();
    for (const FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_DP || entry->fts_info == FTS_NS)
            continue;
        *inodes += 1;
        *blocks += (uint64_t)entry->fts_statp->st_size / BLOCK_SIZE + 1;
    }
    fts_close(walk);
    return 0;
}

static int write_root(const struct build *build, struct error *error)
{
    const char *path = OUTPUT "/" IMAGE_ROOT;
    uint64_t inodes = SPARE_INODES, blocks = SPARE_BLOCKS;
    char inode_count[24], size[24];
    int status = measure_tree(&inodes, &blocks);

    (void)build;
    if (status == 0)
        status = file_write(AT_FDCWD, path, (struct slice){0}, 0644);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot start the root file system");
    /* The tenth is for ext4's own tables. What it does not use stays a hole in the file. */
    blocks += blocks / 10 + inodes * INODE_SIZE / BLOCK_SIZE;
    TEXT_FORMAT(inode_count, "%ju", (uintmax_t)inodes);
    TEXT_FORMAT(size, "%juk", (uintmax_t)(blocks * BLOCK_SIZE / KIB));
    return process_run((const char *const[]){"mke2fs", "-q", "-t", "ext4", "-b", "4096", "-m", "0",
                                             "-O", "^has_journal,^resize_inode", "-N", inode_count,
                                             "-d", TREE, path, size, NULL},
                       error);
}

/* Of the files that a guest runs, one after another. */
static int take_digest(struct digest *digest, uint64_t *size, struct error *error)
{
    static const char *const paths[] = {OUTPUT "/" IMAGE_KERNEL, OUTPUT "/" IMAGE_MODULES,
                                        OUTPUT "/" IMAGE_ROOT};
    CLEANUP(hasher_free) struct hasher *hasher = hasher_new();

    if (!hasher)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        CLEANUP(fd_close) int fd = open(paths[i], O_RDONLY | O_CLOEXEC);
        CLEANUP(file_unmap) struct slice contents = {0};
        int status = fd < 0 ? errno_code() : file_map(fd, &contents);
        if (status < 0)
            return FAIL_CAUSE(error, status, "cannot read %s", paths[i]);
        hasher_add(hasher, contents);
        *size += contents.size;
    }
    *digest = hasher_finish(hasher);
    return 0;
}

static int write_manifest(const struct build *build, struct error *error)
{
    CLEANUP(buffer_free) struct buffer kernel = BUFFER_UP_TO(TEXT_FILE_MAX);
    struct digest digest;
    uint64_t size = 0;
    int status = load(KERNEL "/version", &kernel, error);

    if (status == 0)
        status = take_digest(&digest, &size, error);
    if (status < 0)
        return status;

    CLEANUP(json_release)
    json_t *manifest =
        json_pack("{si ss ss ss sI ss+ ss}", "format", IMAGE_FORMAT_VERSION, "name", build->name,
                  "created", timestamp_format(clock_wall_us()).text, "suite",
                  build->config->image.suite, "size", (json_int_t)size, "digest",
                  "sha256:", digest_format(&digest).text, "kernel", buffer_text(&kernel));
    if (!manifest || json_dump_file(manifest, OUTPUT "/" IMAGE_MANIFEST, JSON_INDENT(2)) < 0)
        return FAIL_ERRNO(error, "cannot write " IMAGE_MANIFEST);
    return 0;
}

static int sync_output(void)
{
    CLEANUP(fd_close) int output = directory_open(AT_FDCWD, OUTPUT);
    CLEANUP(listing_free) struct listing files = {0};
    int status = output < 0 ? output : directory_list(output, "", &files);

    for (size_t i = 0; status == 0 && i < files.count; i++) {
        CLEANUP(fd_close) int fd = openat(output, files.names[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0 || fsync(fd) < 0)
            status = errno_code();
    }
    return status == 0 && fsync(output) < 0 ? errno_code() : status;
}

/* An earlier image goes where the new one was, and is removed with the rest. VMs keep it open. */
static int publish(const struct build *build, struct error *error)
{
    char place[PATH_MAX];
    int status = sync_output();

    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot write the image to the disk");
    TEXT_FORMAT(place, "../%s", build->name);
    if (renameat2(AT_FDCWD, OUTPUT, AT_FDCWD, place,
                  access(place, F_OK) == 0 ? RENAME_EXCHANGE : RENAME_NOREPLACE) < 0)
        return FAIL_ERRNO(error, "cannot put the image in place");
    return 0;
}

static const struct {
    const char *progress;
    int (*run)(const struct build *build, struct error *error);
} steps[] = {
    {NULL, check_inputs},   {NULL, choose_sources},
    {NULL, choose_path},    {"installing Debian's packages", install_packages},
    {NULL, write_sources},  {"unpacking the kernel", write_kernel},
    {NULL, write_modules},  {"writing the root file system", write_root},
    {NULL, write_manifest}, {NULL, publish},
};

int image_build(const struct config *config, const char *name, struct error *error)
{
    const struct build build = {config, name};
    CLEANUP(fd_close) int images = directory_open(AT_FDCWD, ".");
    int status = images < 0 ? images : directory_remove(images, WORK);

    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot remove what an earlier build left");
    /* Closed to others, since the tree holds setuid programs. */
    if (mkdir(WORK, 0700) < 0 || chdir(WORK) < 0 || mkdir(OUTPUT, 0755) < 0)
        return FAIL_ERRNO(error, "cannot make a directory to build in");
    for (size_t i = 0; status == 0 && i < ARRAY_SIZE(steps); i++) {
        if (steps[i].progress)
            dprintf(STDOUT_FILENO, "%s\n", steps[i].progress);
        status = steps[i].run(&build, error);
    }
    ignore_result(directory_remove(images, WORK)); /* or the next build will */
    return status;
}
