/* What the supervisor, the image builder, control and the keepers agree on. */
#pragma once

#include "lib/package/registry.h"

/* What a keeper starts with. */
enum keeper_descriptor {
    KEEPER_FD_SETTINGS = 3, /* a sealed struct settings; the image builder has this one too */
    KEEPER_FD_IMAGES,       /* the directory; and this one */
    KEEPER_FD_REQUEST,      /* a sealed struct link_message */
    KEEPER_FD_HOME,
    KEEPER_FD_TAP,
    KEEPER_FD_LISTENER,
    KEEPER_FD_LOCK,  /* held for as long as it lives, which tells its process id */
    KEEPER_FD_TRUST, /* the directory of lib/tls/trust.h */
    KEEPER_FD_END,
};

/* In a sandbox's directory. */
#define KEEPER_SOCKET "keeper.sock"
#define KEEPER_LOCK "keeper.lock"

/* In an image's directory, which has its name only once it is whole. */
#define IMAGE_DEFAULT "default"
#define IMAGE_MANIFEST "image.json"
#define IMAGE_KERNEL "vmlinux"
#define IMAGE_MODULES "modules.cpio"
#define IMAGE_ROOT "root.ext4"
#define IMAGE_APT_SOURCES "sources.list"
#define IMAGE_NPM_REGISTRY "npm-registry" /* where its npm asks */

/* Beside the images: "kvm: " or "emulated: " and how that was found, then the host's boot id. */
#define IMAGES_ACCEL ".accel"

enum {
    IMAGE_FORMAT_VERSION = 1,
    VM_BOOT_WAIT_MS = 120000,
};

/* It never starts with a dot, so the other files in the directory of images are safe. */
static inline bool image_name_is_valid(const char *name)
{
    return registry_is_word(slice_of(name));
}
