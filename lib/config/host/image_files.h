/* The files in an image's directory that name registries. lib/ipc/protocol/keeper.h has the rest.
 */
#pragma once

#define IMAGE_DEFAULT "default"
#define IMAGE_APT_SOURCES "sources.list"
#define IMAGE_REGISTRIES "registries"     /* what postern-discover found in it; see clients.h */
#define IMAGE_NPM_REGISTRY "npm-registry" /* an image of release 0.1.0 has this URL instead */
