#include "netsetup/kernel/sysctl.h"

#include <fcntl.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

int sysctl_apply(const struct sysctl_setting *settings, size_t count)
{
    char path[128];

    for (size_t i = 0; i < count; i++) {
        TEXT_FORMAT(path, "/proc/sys/net/%s", settings[i].path);
        int status = file_write(AT_FDCWD, path, slice_of(settings[i].value), 0);
        if (status < 0 && !(settings[i].optional && status == -ENOENT))
            return status;
    }
    return 0;
}
