#include "supervisor/settings/fixed.h"

#include <fcntl.h>

#include "lib/base/file.h"

#define FIXED_FILES_MAX (16 * MIB)

struct member {
    size_t offset, size;
};

#define MEMBER(name)                                                                               \
    ((struct member){offsetof(struct settings, name), sizeof(((struct settings *)0)->name)})

struct comparison {
    const struct settings *running;
    struct settings *reloaded;
    struct buffer *changed;
};

/* A file that cannot be read counts as empty. */
static struct digest digest_files(const char *first, const char *second)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_SENSITIVE(FIXED_FILES_MAX);

    ignore_result(file_read(AT_FDCWD, first, &text));
    ignore_result(file_read(AT_FDCWD, second, &text));
    return buffer_size(&text) > 0 ? digest_of(buffer_slice(&text)) : (struct digest){0};
}

struct fixed_files fixed_files_digest(const struct config *config)
{
    return (struct fixed_files){digest_files(config->extra_roots, ""),
                                digest_files(config->ca_certificate, config->ca_key)};
}

/* Returns whether the reloaded value differed. */
static bool keep(const struct comparison *comparison, struct member member)
{
    const char *from = (const char *)comparison->running + member.offset;
    char *to = (char *)comparison->reloaded + member.offset;
    const bool differs = memcmp(to, from, member.size) != 0;

    memcpy(to, from, member.size);
    return differs;
}

static bool name_if(const struct comparison *comparison, bool differs, const char *key)
{
    if (differs)
        buffer_format(comparison->changed, "%s%s", buffer_size(comparison->changed) ? ", " : "",
                      key);
    return differs;
}

static bool keep_key(const struct comparison *comparison, const char *key, struct member member)
{
    return name_if(comparison, keep(comparison, member), key);
}

/*
 * While a port waits for a restart, it does not gain or lose TLS. The new config may be safe
 * without TLS only because it moves the port to loopback.
 */
static void keep_ports(const struct comparison *comparison)
{
    const struct config *before = &comparison->running->config,
                        *after = &comparison->reloaded->config;

    keep_key(comparison, "listen.dns", MEMBER(config.listen.dns));
    if (keep_key(comparison, "listen.api", MEMBER(config.listen.api)) &&
        !before->api_tls.key[0] != !after->api_tls.key[0]) {
        keep_key(comparison, "tls.api", MEMBER(config.api_tls));
        keep(comparison, MEMBER(keys.api));
    }
    if (keep_key(comparison, "listen.proxy", MEMBER(config.listen.proxy)) &&
        !before->proxy_tls.key[0] != !after->proxy_tls.key[0]) {
        keep_key(comparison, "tls.proxy", MEMBER(config.proxy_tls));
        keep(comparison, MEMBER(keys.proxy));
    }
}

void settings_keep_fixed(const struct settings *running, const struct fixed_files *at_start,
                         struct settings *reloaded, struct buffer *changed)
{
    const struct comparison comparison = {running, reloaded, changed};
    const struct fixed_files now = fixed_files_digest(&reloaded->config);

    keep_key(&comparison, "name", MEMBER(config.gateway_name));
    keep_key(&comparison, "workers", MEMBER(config.workers));
    keep_key(&comparison, "first_uid", MEMBER(config.first_uid));
    keep_key(&comparison, "network.guest_range", MEMBER(config.guests));
    keep_key(&comparison, "network.stand_in_range", MEMBER(config.stand_ins));
    keep_ports(&comparison);

    bool differs = keep(&comparison, MEMBER(config.extra_roots));
    differs |= !digest_equal(&now.extra_roots, &at_start->extra_roots);
    name_if(&comparison, differs, "tls.extra_roots");

    differs = keep(&comparison, MEMBER(config.ca_certificate));
    differs |= keep(&comparison, MEMBER(config.ca_key));
    differs |= !digest_equal(&now.ca, &at_start->ca);
    name_if(&comparison, differs, "tls.ca");
}
