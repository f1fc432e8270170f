#include "microvm/image/debian.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/confine/process.h"
#include "lib/formats/json.h"
#include "lib/ipc/protocol/keeper.h"
#include "microvm/image/image_store.h"
#include "microvm/image/kernel.h"
#include "microvm/image/sources.h"

/* The directory in which bootstrap.sh leaves the kernel's files. */
#define KERNEL "kernel"

#define TEXT_FILE_MAX (64 * KIB)

struct debian_build {
    const struct config *config;
    json_t *manifest;
};

static int read_file(const char *path, struct buffer *contents, struct error *error)
{
    int status = file_read(AT_FDCWD, path, contents);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot read %s", path) : 0;
}

static int write_file(const char *path, const struct buffer *contents, struct error *error)
{
    int status = file_write(AT_FDCWD, path, buffer_slice(contents), 0644);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write %s", path) : 0;
}

static int check_inputs(const struct debian_build *build, struct error *error)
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

    return status < 0 ? status : write_file(path, &list, error);
}

static int write_source_lists(const struct debian_build *build, struct error *error)
{
    if (build->config->image.mirror[0] == '\0')
        return 0;

    int status = save_sources(build->config, SOURCES_FOR_BUILDER, "build.list", error);
    return status < 0 ? status
                      : save_sources(build->config, SOURCES_FOR_GUEST, "guest.list", error);
}

/* apt and mmdebstrap take the upstream proxy from the environment. */
static int set_proxy_variables(const struct debian_build *build, struct error *error)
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

static int install_packages(const struct debian_build *build, struct error *error)
{
    const struct config *config = build->config;
    char script[PATH_MAX];
    int status = process_find_own_program("postern-bootstrap", script, sizeof(script), error);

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

static int copy_apt_sources(const struct debian_build *build, struct error *error)
{
    CLEANUP(buffer_free) struct buffer list = BUFFER_UP_TO(TEXT_FILE_MAX);
    const int status = read_file(IMAGE_STORE_TREE "/etc/apt/sources.list", &list, error);

    (void)build;
    return status < 0 ? status : write_file(IMAGE_STORE_OUTPUT "/" IMAGE_APT_SOURCES, &list, error);
}

static int write_kernel(const struct debian_build *build, struct error *error)
{
    CLEANUP(buffer_free) struct buffer bzimage = BUFFER_UP_TO(KERNEL_SIZE_MAX);
    CLEANUP(buffer_free) struct buffer elf = BUFFER_UP_TO(KERNEL_SIZE_MAX);
    int status = read_file(KERNEL "/vmlinuz", &bzimage, error);

    (void)build;
    if (status == 0)
        status = kernel_extract(buffer_slice(&bzimage), &elf, error);
    return status < 0 ? status : write_file(IMAGE_STORE_OUTPUT "/" IMAGE_KERNEL, &elf, error);
}

static int write_modules(const struct debian_build *build, struct error *error)
{
    CLEANUP(buffer_free) struct buffer archive = BUFFER_UP_TO(KERNEL_SIZE_MAX);
    CLEANUP(fd_close) int modules = directory_open(AT_FDCWD, KERNEL "/modules");

    (void)build;
    if (modules < 0)
        return FAIL_CAUSE(error, modules, "cannot open the kernel's modules");

    int status = kernel_pack_modules(modules, &archive, error);
    return status < 0 ? status : write_file(IMAGE_STORE_OUTPUT "/" IMAGE_MODULES, &archive, error);
}

static int record_kernel(const struct debian_build *build, struct error *error)
{
    CLEANUP(buffer_free) struct buffer version = BUFFER_UP_TO(TEXT_FILE_MAX);
    const int status = read_file(KERNEL "/version", &version, error);

    json_object_update_new(
        build->manifest,
        json_pack("{ss ss}", "suite", build->config->image.suite, "kernel", buffer_text(&version)));
    return status;
}

static const struct {
    const char *progress;
    int (*run)(const struct debian_build *build, struct error *error);
} steps[] = {
    {NULL, check_inputs},        {NULL, write_source_lists},
    {NULL, set_proxy_variables}, {"installing Debian's packages", install_packages},
    {NULL, copy_apt_sources},    {"unpacking the kernel", write_kernel},
    {NULL, write_modules},       {NULL, record_kernel},
};

int debian_install(const struct config *config, json_t *manifest, struct error *error)
{
    const struct debian_build build = {config, manifest};
    int status = 0;

    for (size_t i = 0; status == 0 && i < ARRAY_SIZE(steps); i++) {
        if (steps[i].progress)
            dprintf(STDOUT_FILENO, "%s\n", steps[i].progress);
        status = steps[i].run(&build, error);
    }
    return status;
}
