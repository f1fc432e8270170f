/*
 * The gateway's current settings, and a sealed copy of them for each recipient. The settings come
 * from the config file, the host's addresses and the default image, and any of these can change.
 */
#pragma once

#include <sys/stat.h>

#include "lib/config/host/load.h"
#include "lib/event/loop.h"
#include "supervisor/settings/fixed.h"
#include "supervisor/settings/recipients.h"
#include "supervisor/state/directory.h"

/*
 * Called after each change. With a `status` of zero, `sealed` holds new copies to send out. With a
 * negative errno the copies are out of date, and the gateway must stop: a worker that does not know
 * one of the host's addresses would let guests reach it.
 */
typedef void settings_change_handler(void *owner, int status);

/* The files of a struct tls_files, as they were last read. */
struct tls_file_states {
    struct stat certificate, key, client_ca;
};

struct settings_store {
    struct settings current;
    int sealed[RECIPIENT_COUNT];

    const char *config_path; /* NULL for the default file */
    int images_directory;
    struct host_clients clients;
    struct mnl_socket *address_events;
    struct watch address_watch;
    bool addresses_have_changed; /* for the owner to read and reset */
    struct stat resolv_conf;     /* as it was last read */
    struct stat credential_files[REGISTRIES_MAX];
    struct tls_file_states api_files, proxy_files;
    struct fixed_files fixed_files;
    settings_change_handler *on_change;
    void *owner;
};

/* Reads the config into `current`. The store keeps the path, which must be absolute or NULL. */
MUST_CHECK int settings_load(struct settings_store *store, const char *config_path,
                             struct error *error);

/* Reads the keys of the config's `listen`, which a gateway that only reads does not need. */
MUST_CHECK int settings_load_keys(struct settings_store *store, struct error *error);

/*
 * Completes the settings, seals the first copies, and starts to watch the host's addresses. The
 * caller first sets `on_change` and `owner`.
 */
MUST_CHECK int settings_start(struct settings_store *store, struct event_base *loop,
                              const struct state_directory *state, struct error *error);

/*
 * Reads the config again, and lists in `waiting` the changed keys that apply only at the next
 * start. Fails, and changes nothing, if the config is not valid.
 */
MUST_CHECK int settings_reload(struct settings_store *store, struct buffer *waiting,
                               struct error *error);

/* Adds the registries that the images use. Call it when one has been built. */
void settings_read_images(struct settings_store *store);

/* Call it on each tick. A registry's token may be short-lived, and replaced in its file. */
void settings_follow_credentials(struct settings_store *store);

/* Call it on each tick. Tools that renew a certificate replace its files, and send no signal. */
void settings_follow_certificates(struct settings_store *store);

/* Call it on each tick. DHCP, a new network or a VPN may change the host's resolvers. */
void settings_follow_resolv_conf(struct settings_store *store);
