/*
 * Reads and checks the certificates and keys that the config names for its `listen` ports. The
 * supervisor passes them on in the settings, because a confined worker cannot open a renewed file.
 */
#pragma once

#include "lib/base/digest.h"
#include "lib/config/config.h"
#include "lib/tls/server.h"

enum {
    TOKEN_KEYS_MAX = 4
};

/* The keys of listen.token_key_file. The first makes tokens, and all of them are accepted. */
struct token_keys {
    uint32_t count;
    struct digest all[TOKEN_KEYS_MAX];
};

struct listener_keys {
    struct server_pem api, proxy;
    struct token_keys tokens;
};

/* After a failure, `pem` and `keys` hold nothing of use. `name` is for errors, as in "tls.api". */
MUST_CHECK int key_files_read_tls(const struct tls_files *files, const char *name,
                                  struct server_pem *pem, struct error *error);
MUST_CHECK int key_files_read(const struct config *config, struct listener_keys *keys,
                              struct error *error);
