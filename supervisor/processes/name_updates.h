/* Polls the host's /etc/hosts for dnsd, which can open the file only at its start. */
#pragma once

#include <sys/stat.h>

#include "supervisor/processes/children.h"

struct hosts_file {
    struct stat seen; /* zeroed at first, and while there is no file */
};

/* Call it on each tick. Sends each dnsd the file if it has changed. */
void hosts_file_poll(struct hosts_file *file, struct child_table *children);
