/* The config, and each file of the host's own tools. The first byte chooses which. */
#include <unistd.h>

#include "lib/config/host/load.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

static const char *const host_files[] = {
    "etc/resolv.conf", "etc/apt/sources.list", "etc/pip.conf",           "etc/npmrc",
    "etc/environment", "etc/conda/condarc",    "etc/maven/settings.xml", "home/.cargo/config",
};

static void check_registries(const struct registries *registries)
{
    struct url url;

    INVARIANT(registries->count <= REGISTRIES_MAX);
    for (size_t i = 0; i < registries->count; i++)
        for (size_t j = 0; j < registries->all[i].root_count; j++)
            INVARIANT(url_parse(slice_of(registries->all[i].roots[j].url), &url) == 0);
}

static void fuzz_one(struct slice input)
{
    static struct config config;
    const size_t choice = input.size > 0 ? (uint8_t)input.data[0] : 0;
    const struct slice text = slice_skip(input, 1);
    const char *file = choice < ARRAY_SIZE(host_files) ? host_files[choice] : NULL;
    struct error error = {0};
    char source[PATH_MAX];

    /* It opens the files that it names, and some of the machine's would make it wait. */
    if (slice_contains(text, "/dev") || slice_contains(text, "/proc"))
        return;
    scratch_put("file", SLICE("user:password\n"));
    TEXT_FORMAT(source, "%s/postern.yaml", scratch_path());
    if (config_parse(file ? SLICE("") : text, source, &config, &error) < 0) {
        INVARIANT(error.text[0]);
        return;
    }
    if (file) {
        scratch_put(file, text);
        config_fill_from_host(scratch_path(), "/home", &config);
        unlinkat(scratch_directory(), file, 0);
    }
    check_registries(&config.registries);
}
