/* apt has no lockfile. lib/config/host/apt_sources.c reads its sources, which also give the image's
 * mirror. */
#include "lib/package/client/client.h"

const struct package_client apt_client = {0};
