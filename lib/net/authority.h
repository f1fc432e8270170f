/* "host:port" and the URLs that hold one, as in requests, the config and redirects. */
#pragma once

#include "lib/net/address.h"
#include "lib/net/name.h"

struct authority {
    struct name name; /* empty when the host is an address */
    struct address address;
    uint16_t port; /* 0 when none was written */
};

struct authority_text {
    char text[NAME_LENGTH_MAX + sizeof(":65535")];
};

/* Splits off a port. An IPv6 host needs brackets to have one; they are removed. */
MUST_CHECK int authority_split(struct slice text, struct slice *host, struct slice *port);
MUST_CHECK int authority_parse(struct slice text, struct authority *authority);
MUST_CHECK int port_parse(struct slice text, uint16_t *port);

bool authority_same_host(const struct authority *a, const struct authority *b);

/* Leaves out the port if it is 0 or `usual_port`. */
struct authority_text authority_format(const struct authority *authority, uint16_t default_port);

struct url {
    bool tls;
    struct authority authority; /* with the scheme's port filled in */
    struct slice path;          /* all that follows the authority; may be empty */
};

/* http:// and https:// alone. One that holds credentials is refused. */
MUST_CHECK int url_parse(struct slice text, struct url *url);

/* Undoes %XX into a terminated string. Refuses a broken escape, a NUL and what does not fit. */
MUST_CHECK int url_decode(struct slice text, char *out, size_t size);

struct buffer;
/* Escapes all but letters, digits, "-._~" and the characters in `kept`. */
void url_encode(struct buffer *out, struct slice text, const char *kept);
