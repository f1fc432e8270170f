/* Debian archives, as apt uses them. */
#include "lib/package/ecosystems/apt/version.h"
#include "lib/package/layout.h"

/* pool/.../NAME_VERSION_ARCHITECTURE.deb. The file's name leaves out the version's epoch. */
static bool recognise(const struct layout_request *request, struct layout_match *match)
{
    struct slice directory = request->path, file = layout_take_last(&directory), name, version;

    if (!(slice_strip_suffix(&file, ".deb") || slice_strip_suffix(&file, ".udeb")) ||
        !slice_cut(file, '_', &name, &version) || !slice_cut(version, '_', &version, NULL))
        return false;
    while (directory.size > 0)
        if (slice_is(layout_take_last(&directory), "pool"))
            return layout_found(
                match, name, version, "%.*s",
                SLICE_ARGS(slice_skip(request->path, directory.size + (directory.size > 0))));
    return false;
}

const struct ecosystem_descriptor apt_ecosystem = {
    .name = "apt",
    .name_punctuation = ".+-_",
    .ignores_case = true,
    .compare = debian_compare,
    .range_may_be_parenthesised = true,
    .states_no_license = true,
    .purl_type = "deb",
    .purl_is_lower_case = true,
    .purl_default_vendor = "debian",
    .recognise = recognise,
    .usual_path = "/debian",
    .unescaped_in_path = "/",
    .has_many_roots = true,
    .is_named_by_default_image = true,
    .osv_feeds = {"Debian", "Ubuntu"},
};
