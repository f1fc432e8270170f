#include "lib/config/host/load.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/config/dns.h"
#include "lib/config/host/apt_sources.h"
#include "lib/config/host/clients.h"
#include "lib/formats/yaml.h"

#define HOST_FILE_MAX MIB

void config_fill_from_host(const char *root_path, const char *home, struct config *config)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(HOST_FILE_MAX);
    CLEANUP(fd_close) int root = directory_open(AT_FDCWD, root_path);

    ignore_result(file_read(root, "etc/resolv.conf", &text));
    config_add_resolv_conf(buffer_slice(&text), &config->dns);
    apt_sources_add_host(root, config);
    clients_complete_registries(root, home && home[0] == '/' ? home : NULL, &config->registries);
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
    config_fill_from_host("/", getenv("HOME"), config);
    return 0;
}
