#include "lib/config/host/load.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/config/dns.h"
#include "lib/config/host/apt_sources.h"
#include "lib/config/host/clients.h"
#include "lib/config/host/image_files.h"
#include "lib/formats/yaml.h"

#define HOST_FILE_MAX MIB

void config_fill_from_host(const char *root_path, struct config *config)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(HOST_FILE_MAX);
    CLEANUP(fd_close) int root = directory_open(AT_FDCWD, root_path);

    ignore_result(file_read(root, "etc/resolv.conf", &text));
    config_add_resolv_conf(buffer_slice(&text), &config->dns);
    apt_sources_add_host(root, config);
}

int config_load(const char *path, struct config *config, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const char *source = path ? path : CONFIG_DEFAULT_PATH;
    int status = yaml_read_file(source, &text, error);

    if (status < 0 && (path || status != -ENOENT))
        return status;
    status = config_parse(buffer_slice(&text), source, config, error);
    if (status < 0)
        return status;
    if (config->gateway_name[0] == '\0')
        gethostname(config->gateway_name, sizeof(config->gateway_name) - 1);
    config_fill_from_host("/", config);
    return 0;
}

static void add_default_image(int images, struct config *config)
{
    CLEANUP(buffer_free) struct buffer sources = BUFFER_UP_TO(HOST_FILE_MAX), findings = sources;

    if (file_read(images, IMAGE_DEFAULT "/" IMAGE_APT_SOURCES, &sources) == 0)
        apt_sources_add_image(buffer_slice(&sources), config);
    if (file_read(images, IMAGE_DEFAULT "/" IMAGE_REGISTRIES, &findings) < 0) {
        buffer_add_text(&findings, "npm default ");
        if (file_read(images, IMAGE_DEFAULT "/" IMAGE_NPM_REGISTRY, &findings) < 0)
            return;
    }
    clients_add_findings(buffer_slice(&findings), FOUND_IN_DEFAULT_IMAGE, IMAGE_DEFAULT,
                         &config->registries);
}

void config_add_image_registries(int images, struct config *config)
{
    CLEANUP(listing_free) struct directory_listing names = {0};
    char path[PATH_MAX];

    add_default_image(images, config);
    if (directory_list(images, "", &names) < 0)
        return;
    for (size_t i = 0; i < names.count; i++) {
        CLEANUP(buffer_free) struct buffer findings = BUFFER_UP_TO(HOST_FILE_MAX);
        TEXT_FORMAT(path, "%s/" IMAGE_REGISTRIES, names.names[i]);
        if (registry_name_is_valid(slice_of(names.names[i])) &&
            file_read(images, path, &findings) == 0)
            clients_add_findings(buffer_slice(&findings), FOUND_IN_OTHER_IMAGE, names.names[i],
                                 &config->registries);
    }
}

int config_discover_clients(struct host_clients *clients, struct error *error)
{
    CLEANUP(buffer_free) struct buffer findings = BUFFER_UP_TO(FINDINGS_SIZE_MAX);
    const int status =
        clients_discover("/", getenv("HOME") ? getenv("HOME") : "", &findings, error);

    if (status < 0) {
        const struct error cause = *error;
        return FAIL(error, status, "%s, so %s", cause.text,
                    clients->is_known ? "the earlier ones hold"
                                      : "the public registries are not used by default");
    }
    buffer_free(&clients->findings);
    *clients = (struct host_clients){findings, true};
    findings = (struct buffer){0};
    return 0;
}

void config_add_registries(const struct host_clients *clients, int images, struct config *config)
{
    clients_add_findings(buffer_slice(&clients->findings), FOUND_ON_HOST, NULL,
                         &config->registries);
    if (clients->is_known)
        clients_add_public_registries(&config->registries);
    clients_add_public_names(&config->registries);
    if (images >= 0)
        config_add_image_registries(images, config);
}

int config_complete_registries(int images, struct config *config, struct error *error)
{
    struct host_clients clients = {0};
    const int status = config_discover_clients(&clients, error);

    config_add_registries(&clients, images, config);
    buffer_free(&clients.findings);
    return status;
}
