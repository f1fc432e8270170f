#include "lib/config/host/apt_sources.h"

#include "tests/unit/unit.h"

#define DEBIAN_13 "ID=debian\nVERSION_CODENAME=trixie\n|"
#define UBUNTU "ID=ubuntu\nID_LIKE=debian\nVERSION_CODENAME=noble\n|"
#define FLAT_VENDOR "deb https://vendor.example/core:/stable:/v1.34/deb/ /\n"

static struct config config;

static void read_host(struct slice os_release, struct slice sources)
{
    struct error error;

    unit_write_file("etc/os-release", os_release);
    unit_write_file("etc/apt/sources.list", sources);
    unit_write_file("etc/apt/mirrors/debian.list",
                    SLICE("# first\nhttps://cloud.example/debian\tpriority:1\n"));
    unit_write_file("etc/apt/mirrors/security.list",
                    SLICE("https://cloud.example/debian-security\n"));
    assert_ok(config_parse(SLICE(""), "c.yaml", &config, &error));
    apt_sources_add_host(unit_directory(), &config);
}

static const char *find_archive(const char *suite)
{
    const struct registry *apt = registries_find(&config.registries, SLICE("apt"));

    for (size_t i = 0; apt && i < apt->root_count; i++)
        if (registry_root_has_suite(&apt->roots[i], suite))
            return apt->roots[i].url;
    return "none";
}

/* The input is "OS-RELEASE|SOURCES". Writes the image's mirror and its security archive. */
static void describe(struct slice input, struct buffer *out)
{
    struct slice os_release, sources;

    assert_true(slice_cut(input, '|', &os_release, &sources));
    read_host(os_release, sources);
    buffer_format(out, "%s %s", config.image.mirror[0] ? config.image.mirror : "none",
                  find_archive("bookworm-security"));
}

TEST(only_debians_own_archives_are_taken_for_the_image)
{
    static const struct example examples[] = {
        {UBUNTU FLAT_VENDOR "deb http://u.example/ubuntu noble main\n"
                            "deb http://u.example/ubuntu noble-updates main\n"
                            "deb http://u.example/ubuntu noble-security main\n"
                            "deb https://vendor.example/debian stable main\n",
         "none none"},
        {DEBIAN_13 FLAT_VENDOR "deb https://vendor.example/linux/debian trixie stable\n"
                               "deb http://d.example/mirror trixie main\n"
                               "deb http://d.example/mirror trixie-updates main\n"
                               "deb http://s.example/debian-security trixie-security main\n",
         "http://d.example/mirror http://s.example/debian-security"},
        {DEBIAN_13 FLAT_VENDOR "deb http://d.example/debian trixie main\n",
         "http://d.example/debian none"},
        {DEBIAN_13 "Types: deb deb-src\nURIs: mirror+file:///etc/apt/mirrors/debian.list\n"
                   "Suites: trixie trixie-updates trixie-backports\n\n"
                   "Types: deb\nURIs: mirror+file:/etc/apt/mirrors/security.list\n"
                   "Suites: trixie-security\n",
         "https://cloud.example/debian https://cloud.example/debian-security"},
        {DEBIAN_13 "deb mirror+file:/etc/apt/mirrors/missing.list trixie main\n", "none none"},
    };
    assert_examples(describe, examples);
}

TEST(images_sources_are_served_however_many_the_host_has)
{
    CLEANUP(buffer_free) struct buffer sources = BUFFER_UP_TO(MIB);

    for (int i = 0; i < 2 * REGISTRY_ROOTS_MAX; i++)
        buffer_format(&sources, "deb https://vendor%d.example/apt stable main\n", i);
    read_host(SLICE("ID=ubuntu\n"), buffer_slice(&sources));
    apt_sources_add_image(SLICE("deb http://d.example/debian bookworm main\n"
                                "deb http://d.example/debian bookworm-updates main\n"
                                "deb http://s.example/debian-security bookworm-security main\n"),
                          &config);
    assert_string_equal(find_archive("bookworm"), "http://d.example/debian");
    assert_string_equal(find_archive("bookworm-security"), "http://s.example/debian-security");
}
