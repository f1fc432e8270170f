#include "lib/ipc/protocol/control_pkgcache.h"
