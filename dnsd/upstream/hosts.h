/* The names that need no resolver: the config's dns.hosts, the host's /etc/hosts, and localhost. */
#pragma once

#include "dnsd/upstream/answer.h"
#include "lib/base/table.h"
#include "lib/config/config.h"

/* Zeroed, it is empty. */
struct hosts_table {
    struct table names;
};

/*
 * Replaces the table's contents. `file` is the text of /etc/hosts, whose entries count only for
 * names that the config does not have. Lines that make no sense are skipped, as the C library does.
 */
void hosts_load(struct hosts_table *hosts, const struct dns_settings *settings, struct slice file);

/*
 * Returns NULL unless the type is A or AAAA and the table has the name. The answer may be empty,
 * and is valid until the next hosts_load().
 */
const struct dns_answer *hosts_find(const struct hosts_table *hosts, const struct hostname *name,
                                    uint16_t type);
