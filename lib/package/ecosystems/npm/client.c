/* What npm, pnpm, Yarn and Bun have in common: dependencies, package.json and settings. */
#include "lib/package/ecosystems/npm/lockfiles.h"

bool npm_cut_name(struct slice text, struct slice *name, struct slice *rest)
{
    if (!slice_cut(slice_skip(text, 1), '@', name, rest))
        return false;
    *name = slice_head(text, name->size + 1);
    return true;
}

int npm_add_dependency(struct lockfile_reader *reader, struct slice name, struct slice source,
                       struct slice integrity)
{
    struct slice protocol = {0};
    int status = 1;

    if (slice_strip_prefix(&source, "npm:"))
        npm_cut_name(source, &name, &source);
    slice_cut(source, ':', &protocol, NULL);
    if (slice_is_among(protocol, "file link workspace portal root exec") ||
        slice_starts_with(source, ".") || slice_starts_with(source, "/"))
        return 0;
    if (protocol.size > 0 || slice_contains(source, "/"))
        status = lockfile_add_url(reader, name, source);
    else if (lockfile_add_pin(reader, name, source) < 0)
        status = -EINVAL;
    return status > 0 && lockfile_add_checksums(reader, integrity) < 0 ? -EINVAL : status;
}

/* Corepack installs the package manager that `packageManager` names, as NAME@VERSION[+HASH]. */
static int read_package_json(struct lockfile_reader *reader, struct slice text)
{
    CLEANUP(json_release) json_t *root = NULL;

    if (lockfile_parse_json(reader, text, &root) < 0)
        return -EINVAL;

    const json_t *engine = json_object_get(json_object_get(root, "devEngines"), "packageManager");
    struct slice name = slice_of(json_text(engine, "name"));
    struct slice version = slice_of(json_text(engine, "version"));
    npm_cut_name(slice_of(json_text(root, "packageManager")), &name, &version);
    if (!slice_is_among(name, "npm pnpm yarn"))
        return 0;
    if (slice_contains(version, ":"))
        return lockfile_add_url(reader, name, version) < 0 ? -EINVAL : 0;
    slice_cut(version, '+', &version, NULL);
    if (lockfile_add_tool(reader, name, version) < 0)
        return -EINVAL;
    return slice_is(name, "yarn") ? lockfile_add_tool(reader, SLICE("@yarnpkg/cli-dist"), version)
                                  : 0;
}

/* npm writes "registry=URL", Yarn 1 'registry "URL"', and later Yarns "npmRegistryServer: URL". */
static void find_registry_url(struct slice text, struct buffer *url)
{
    struct slice found = package_client_find_setting(text, "registry", "REGISTRY");

    for (struct slice line; found.size == 0 && slice_next(&text, '\n', &line);) {
        if (!slice_strip_prefix(&line, "registry ") &&
            !slice_strip_prefix(&line, "npmRegistryServer:"))
            continue;
        slice_next_word(&line, &found);
        if (slice_strip_prefix(&found, "\"") || slice_strip_prefix(&found, "'"))
            found.size -= found.size > 0;
    }
    buffer_add(url, found);
}

#define MODULES "{lib/node_modules,share/nodejs,share,.}/"

static const struct client_default defaults[] = {
    {MODULES "npm/{node_modules/@npmcli/config/lib/definitions,lib/utils/config}/definitions.js",
     "('registry', {"},
    {MODULES "yarn/lib/{cli,constants}.js lib/cli.js", "YARN_REGISTRY = '"},
    {MODULES "@yarnpkg/cli-dist/bin/yarn.js", "npmRegistryServer:{"},
    {MODULES "corepack/dist/{lib/corepack.cjs,corepack.js}", "\"<2.0.0\": {"},
    {0},
};

static const struct lockfile_format lockfiles[] = {
    {"*package-lock.json", npm_read_package_lock, "package-lock.json"},
    {"*npm-shrinkwrap.json", npm_read_package_lock, NULL},
    {"*pnpm-lock.yaml", npm_read_pnpm_lock, "pnpm-lock.yaml"},
    {"*yarn.lock", npm_read_yarn_lock, "yarn.lock"},
    {"*bun.lock", npm_read_bun_lock, "bun.lock"},
    {0},
};

const struct package_client npm_client = {
    .lockfiles = lockfiles,
    .project_file = "package.json",
    .read_tools = read_package_json,
    .settings_files =
        "~/.npmrc /usr/local/etc/npmrc /usr/etc/npmrc /etc/npmrc ~/.yarnrc.yml ~/.yarnrc",
    .find_registry_url = find_registry_url,
    .defaults = defaults,
};
