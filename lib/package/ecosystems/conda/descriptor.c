/* conda channels. OSV has no feed for them. */
#include "lib/package/ecosystems/conda/version.h"
#include "lib/package/layout.h"

static bool is_platform(struct slice directory)
{
    struct slice system = {0}, machine = {0};

    slice_cut(directory, '-', &system, &machine);
    return slice_is(directory, "noarch") ||
           (slice_is_among(system, "linux osx win freebsd zos emscripten wasi") &&
            slice_is_among(machine, "32 64 aarch64 arm64 armv6l armv7l loongarch64 ppc64 ppc64le "
                                    "riscv32 riscv64 s390x wasm32 z"));
}

/* CHANNEL/PLATFORM/NAME-VERSION-BUILD, and .conda or .tar.bz2 */
static bool recognise(const struct layout_request *request, struct layout_match *match)
{
    struct slice path = request->path, name, version;
    const struct slice file = layout_take_last(&path), platform = layout_take_last(&path),
                       channel = layout_take_last(&path);
    struct slice stem = file;

    return (slice_strip_suffix(&stem, ".conda") ||
            (slice_strip_suffix(&stem, ".tar.bz2") && is_platform(platform))) &&
           slice_cut_last(stem, '-', &stem, NULL) && slice_cut_last(stem, '-', &name, &version) &&
           layout_found(match, name, version, "%.*s/%.*s/%.*s", SLICE_ARGS(channel),
                        SLICE_ARGS(platform), SLICE_ARGS(file));
}

const struct ecosystem_descriptor conda_ecosystem = {
    .name = "conda",
    .name_punctuation = "._-+",
    .ignores_case = true,
    .compare = conda_compare,
    .single_equals_is_prefix = true,
    .purl_type = "conda",
    .recognise = recognise,
    .usual_path = "",
    .unescaped_in_path = "/@!",
    .ca_bundle_variables = "CONDA_SSL_VERIFY MAMBA_SSL_VERIFY",
};
