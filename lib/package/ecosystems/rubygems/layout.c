#include "lib/package/ecosystems/rubygems/layout.h"

/* How platforms start. */
#define PLATFORM_WORDS                                                                             \
    "x86 x86_64 x64 amd64 i386 i486 i586 i686 arm arm64 armv6 armv7 armv7l aarch64 powerpc "       \
    "powerpc64le ppc ppc64 ppc64le s390x sparc riscv64 loongarch64 wasm32 universal java jruby "   \
    "mswin32 mswin64 mingw32 darwin linux"

enum {
    LIKELIHOOD_MAX = 4
};

bool gem_parse_release(struct slice release, struct gem_full_name *gem)
{
    gem->release = gem->version = release;
    gem->platform = (struct slice){0};
    if (slice_cut(release, '-', &gem->version, &gem->platform) &&
        (gem->platform.size == 0 || ascii_is_digit(gem->platform.data[0])))
        return false;

    struct slice first_number = gem->version;
    slice_cut(first_number, '.', &first_number, NULL);
    return is_number(first_number) && package_version_is_valid(release) &&
           slice_is_alphanumeric_or(gem->version, ".") &&
           slice_is_alphanumeric_or(gem->platform, "._-");
}

/* Nearly every version has a dot, and few names have a version and a platform inside them. */
static unsigned likelihood(const struct gem_full_name *gem)
{
    struct slice first_word = gem->platform;

    slice_cut(first_word, '-', &first_word, NULL);
    if (first_word.size > 0 && !slice_is_among(first_word, PLATFORM_WORDS))
        return 0;
    return (slice_contains(gem->version, ".") ? 3U : 1U) + (first_word.size > 0);
}

size_t gem_list_readings(struct slice full_name, struct gem_full_name readings[GEM_READINGS_MAX])
{
    size_t count = 0;

    if (full_name.size >= PACKAGE_NAME_MAX + PACKAGE_VERSION_MAX)
        return 0;
    for (unsigned wanted = LIKELIHOOD_MAX + 1; wanted-- > 0;) {
        for (struct slice rest = full_name;
             count < GEM_READINGS_MAX && slice_cut(rest, '-', NULL, &rest);) {
            struct gem_full_name gem = {.name =
                                            slice_head(full_name, full_name.size - rest.size - 1)};
            if (gem_parse_release(rest, &gem) && likelihood(&gem) == wanted &&
                ecosystem_normalise(ECOSYSTEM_RUBYGEMS, gem.name).text[0])
                readings[count++] = gem;
        }
    }
    return count;
}

/* Other formats end in ".gem" too, so a file is certainly a gem only in a directory "gems". */
bool rubygems_recognise(const struct layout_request *request, struct layout_match *match)
{
    struct slice path = request->path, full_name = layout_take_last(&path);
    struct gem_full_name readings[GEM_READINGS_MAX];

    const size_t count =
        slice_strip_suffix(&full_name, ".gem") ? gem_list_readings(full_name, readings) : 0;
    if (count == 0)
        return false;
    for (size_t i = 1; i < count; i++)
        layout_add_alternative(match, readings[i].name, readings[i].version);
    match->has_too_many_alternatives |= count == GEM_READINGS_MAX;
    match->is_doubtful = !slice_is_nocase(layout_take_last(&path), "gems");
    return layout_found(match, readings[0].name, readings[0].version, "gems/%.*s.gem",
                        SLICE_ARGS(full_name));
}
