#include "supervisor/processes/environment.h"

#include "lib/base/clock.h"
#include "lib/confine/process.h"

const char *const *child_environment(void)
{
    static const char *kept[5];

    process_filter_environment("PATH= ASAN_OPTIONS= UBSAN_OPTIONS= " CLOCK_TEST_VARIABLE "=", kept,
                               ARRAY_SIZE(kept));
    return kept;
}
