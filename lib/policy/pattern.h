/* One rule as a person writes it: a host pattern and its ports. */
#pragma once

#include "lib/base/error.h"
#include "lib/policy/policy.h"

enum {
    PATTERN_PORTS_MAX = 64
};

struct port_range {
    uint16_t low, high;
};

struct pattern {
    enum scope scope;
    struct name name;
    struct range range;
    size_t port_count; /* 0 where none was written */
    struct port_range ports[PATTERN_PORTS_MAX];
    bool udp;
};

/* Takes HOST[:PORTS[/udp]] or a pasted URL. An international name becomes its ASCII form. */
MUST_CHECK int pattern_parse(struct slice text, struct pattern *pattern, struct error *error);

/* Takes "443", "8000-8100", "80,443" or "*". */
MUST_CHECK int pattern_add_ports(struct pattern *pattern, struct slice text, struct error *error);

struct buffer;
void pattern_format(const struct pattern *pattern, struct buffer *out);

/* Whether every host that `inner` stands for is one that `outer` does. Ports play no part. */
bool pattern_covers(const struct pattern *outer, const struct pattern *inner);

enum breadth {
    BREADTH_ONE_OWNER,
    BREADTH_SHARED,    /* a wildcard over a suffix where anyone can get a name, like *.github.io */
    BREADTH_TOP_LEVEL, /* a wildcard over a registry's suffix, like *.com or *.co.uk */
};

enum breadth pattern_breadth(const struct pattern *pattern);
