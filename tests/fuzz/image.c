/* Files from inside a guest image: its kernel, and its lists of packages. */
#include "microvm/image/kernel.h"
#include "microvm/image/package_list.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

static void fuzz_one(struct slice input)
{
    CLEANUP(buffer_free) struct buffer elf = BUFFER_UP_TO(MIB);
    struct error error = {0};

    INVARIANT(kernel_extract(input, &elf, &error) == 0
                  ? slice_starts_with(buffer_slice(&elf), "\177ELF")
                  : error.text[0]);
    scratch_put("var/lib/dpkg/status", input);
    scratch_put("lib/apk/db/installed", input);

    CLEANUP(json_release) json_t *packages = package_list_read(scratch_directory());
    CLEANUP(free_pointer) char *text = json_dumps(packages, 0);
    INVARIANT(text);
}
