/*
 * The files with which a guest trusts the gateway's CA. keyd writes them, in a directory for each
 * CA, which is named for the generation of the first sandbox that is to have it. So a sandbox keeps
 * the CA that it was given, and rotating breaks none that runs.
 */
#pragma once

#include "lib/base/file.h"

#define TRUST_DIRECTORY "keys/public" /* in the state directory */
#define TRUST_CA "ca.pem"
#define TRUST_BUNDLE "bundle.pem"         /* the CA, and the host's roots */
#define TRUST_JAVA_STORE "truststore.jks" /* the same */
#define TRUST_FILE_MAX (32 * MIB)

/* Where a guest keeps them. Its system's bundle has the CA too, in a VM of Postern's. */
#define TRUST_GUEST_DIRECTORY "/etc/postern"
#define TRUST_GUEST_LOCAL_CA "/usr/local/share/ca-certificates/postern.crt"
#define TRUST_GUEST_SYSTEM_BUNDLE "/etc/ssl/certs/ca-certificates.crt"

struct trust_name {
    char text[16];
};

struct trust_name trust_name_for(uint32_t first_generation);

/* The first generation of a sandbox's CA; with UINT32_MAX, of the newest. */
MUST_CHECK int trust_find(int directory, uint32_t generation, uint32_t *first_generation);
MUST_CHECK int trust_read(int directory, uint32_t generation, const char *file,
                          struct buffer *contents);
