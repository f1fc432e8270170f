/* Tells dnsd, which is confined, when the host's own view of names may have changed. */
#pragma once

#include <sys/stat.h>

#include "supervisor/processes/children.h"
#include "supervisor/settings/store.h"

struct name_updates {
    struct stat hosts_file; /* as it was last sent */
};

/* Call it on each tick. It follows /etc/hosts, resolv.conf and the host's addresses. */
void name_updates_poll(struct name_updates *updates, struct settings_store *settings,
                       struct child_table *children);

/* Has each dnsd rebuild its table of hosts, from the host's file and the config's dns.hosts. */
void name_updates_send_hosts(struct child_table *children);
