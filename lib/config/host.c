#include "lib/config/host.h"

#include <fcntl.h>

#include "lib/base/file.h"
#include "lib/config/apt_sources.h"
#include "lib/config/clients.h"
#include "lib/config/dns.h"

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
