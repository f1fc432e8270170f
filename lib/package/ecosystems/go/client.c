/* go.sum, go.mod's toolchain, and the GOPROXY setting. */
#include "lib/package/client/client.h"

static int read_go_sum(struct lockfile_reader *reader, struct slice text)
{
    for (struct slice line, name, version; slice_next(&text, '\n', &line); reader->line++) {
        if (!slice_next_word(&line, &name))
            continue;
        if (!slice_next_word(&line, &version) || slice_trim(line).size == 0)
            return FAIL_LOCKFILE(reader, "expected MODULE VERSION HASH");
        if (lockfile_add_pin(reader, name, version) < 0 || lockfile_add_checksums(reader, line) < 0)
            return -EINVAL;
    }
    return 0;
}

/* Go fetches a newer toolchain as a module, which it checks itself and never adds to go.sum. */
static int read_go_mod(struct lockfile_reader *reader, struct slice text)
{
    char versions[PACKAGE_VERSION_MAX];

    for (struct slice line, directive, version; slice_next(&text, '\n', &line); reader->line++) {
        if (!slice_next_word(&line, &directive) || !slice_is_among(directive, "go toolchain") ||
            !slice_next_word(&line, &version) || slice_is(version, "default"))
            continue;
        slice_strip_prefix(&version, "go");

        struct slice minor = {0};
        slice_cut(version, '.', NULL, &minor);
        const char *patch = is_number(minor) ? ".0" : "";
        TEXT_FORMAT(versions, "v0.0.1-go%.*s%s.linux-amd64 || v0.0.1-go%.*s%s.linux-arm64",
                    SLICE_ARGS(version), patch, SLICE_ARGS(version), patch);
        if (lockfile_add_tool(reader, SLICE("golang.org/toolchain"), slice_of(versions)) < 0)
            return -EINVAL;
    }
    return 0;
}

static void find_registry_url(struct slice text, struct buffer *url)
{
    struct slice first = package_client_find_setting(text, "GOPROXY", "export GOPROXY");

    slice_cut(first, ',', &first, NULL);
    slice_cut(first, '|', &first, NULL);
    buffer_add(url, first);
}

static const struct lockfile_format lockfiles[] = {
    {"*.sum", read_go_sum, "go.sum"},
    {0},
};

const struct package_client go_client = {
    .lockfiles = lockfiles,
    .project_file = "go.mod",
    .read_tools = read_go_mod,
    .settings_files = "~/.config/go/env /etc/environment",
    .find_registry_url = find_registry_url,
};
