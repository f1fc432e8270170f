/*
 * Parses and formats "host:port" authorities and HTTP URLs, for requests, redirects and the config.
 */
#pragma once

#include "lib/net/address.h"
#include "lib/net/hostname.h"

struct authority {
    struct hostname name; /* empty if the host is an IP address */
    struct address address;
    uint16_t port; /* 0 if none was given */
};

struct authority_text {
    char text[HOSTNAME_LENGTH_MAX + sizeof(":65535")];
};

/* Splits into host and port. An IPv6 host with a port needs brackets, which are removed. */
MUST_CHECK int authority_split(struct slice text, struct slice *host, struct slice *port);
MUST_CHECK int authority_parse(struct slice text, struct authority *authority);
MUST_CHECK int port_parse(struct slice text, uint16_t *port);

bool authority_same_host(const struct authority *a, const struct authority *b);

/* Omits the port if it is 0 or `default_port`. */
struct authority_text authority_format(const struct authority *authority, uint16_t default_port);

struct url {
    bool tls;
    struct authority authority; /* the port defaults to the scheme's */
    struct slice path;          /* everything after the authority; may be empty */
};

/* Accepts only http:// and https:// URLs without credentials. `url->path` points into `text`. */
MUST_CHECK int url_parse(struct slice text, struct url *url);

/*
 * Percent-decodes into a C string. Fails with -EINVAL for a bad escape or a NUL, and with
 * -ENAMETOOLONG if the result does not fit.
 */
MUST_CHECK int url_decode(struct slice text, char *out, size_t size);

struct buffer;
/* Percent-encodes everything except letters, digits, "-._~" and the characters in `kept`. */
void url_encode(struct buffer *out, struct slice text, const char *kept);
