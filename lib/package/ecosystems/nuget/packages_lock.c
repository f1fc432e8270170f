/*
 * packages.lock.json lists the packages of each target, which is a framework and perhaps a runtime.
 * It leaves out the packs that the SDK downloads for those targets, so these are admitted as build
 * tools: in the framework's own versions, and under every other rule.
 */
#include "lib/package/ecosystems/nuget/lockfiles.h"
#include "lib/package/ecosystems/nuget/version.h"

/* The SDK also needs packs for the machine that it runs on, which no target names. */
#define SANDBOX_RUNTIMES "linux-x64 linux-arm64 linux-musl-x64 linux-musl-arm64"

#define REFERENCE_PACKS                                                                            \
    "Microsoft.NETCore.App.Ref Microsoft.AspNetCore.App.Ref Microsoft.WindowsDesktop.App.Ref"

/* The text before and after the runtime, in the name of each pack. */
static const struct {
    const char *before, *after;
} runtime_packs[] = {
    {"Microsoft.NETCore.App.Host.", ""},
    {"Microsoft.NETCore.App.Runtime.", ""},
    {"Microsoft.NETCore.App.Runtime.NativeAOT.", ""},
    {"Microsoft.NETCore.App.Crossgen2.", ""},
    {"Microsoft.AspNetCore.App.Runtime.", ""},
    {"Microsoft.WindowsDesktop.App.Runtime.", ""},
    {"runtime.", ".Microsoft.DotNet.ILCompiler"},
};

static int add_runtime_packs(struct lockfile_reader *reader, struct slice runtimes,
                             struct slice range)
{
    char name[PACKAGE_NAME_MAX];

    for (struct slice runtime; slice_next_word(&runtimes, &runtime);) {
        for (size_t i = 0; i < ARRAY_SIZE(runtime_packs); i++) {
            TEXT_FORMAT(name, "%s%.*s%s", runtime_packs[i].before, SLICE_ARGS(runtime),
                        runtime_packs[i].after);
            if (lockfile_add_tool(reader, slice_of(name), range) < 0)
                return -EINVAL;
        }
    }
    return 0;
}

/* `framework` is like "net8.0", "net8.0-windows7.0" or ".NETCoreApp,Version=v3.1". */
static int add_packs(struct lockfile_reader *reader, struct slice framework, struct slice runtime)
{
    char range[PACKAGE_VERSION_MAX];

    if (slice_is_among(framework, ".NETStandard,Version=v2.1 netstandard2.1"))
        return lockfile_add_tool(reader, SLICE("NETStandard.Library.Ref"), SLICE("2.1.*"));
    if (!slice_strip_prefix(&framework, ".NETCoreApp,Version=v") &&
        !slice_strip_prefix(&framework, "netcoreapp") && !slice_strip_prefix(&framework, "net"))
        return 0;
    slice_cut(framework, '-', &framework, NULL);
    if (!slice_contains(framework, ".") || !nuget_normalise_version(framework).text[0])
        return 0;
    TEXT_FORMAT(range, "%.*s.*", SLICE_ARGS(framework));
    if (runtime.size > 0)
        return add_runtime_packs(reader, runtime, slice_of(range));
    for (struct slice rest = SLICE(REFERENCE_PACKS), name; slice_next_word(&rest, &name);)
        if (lockfile_add_tool(reader, name, slice_of(range)) < 0)
            return -EINVAL;
    return add_runtime_packs(reader, SLICE(SANDBOX_RUNTIMES), slice_of(range));
}

static int read_entry(struct lockfile_reader *reader, const char *name, const json_t *entry)
{
    const struct slice resolved = slice_of(json_text(entry, "resolved"));
    const struct nuget_version version = nuget_normalise_version(resolved);
    const json_t *hash = json_object_get(entry, "contentHash");

    reader->key = name;
    if (slice_is_nocase(slice_of(json_text(entry, "type")), "Project"))
        return 0;
    if (!version.text[0])
        return FAIL_LOCKFILE(reader, "'%.200s' has no version under 'resolved'", name);
    if (hash && !json_is_string(hash))
        return FAIL_LOCKFILE(reader, "the 'contentHash' of '%.200s' is not a string", name);
    if (lockfile_add_pin(reader, slice_of(name), slice_of(version.text)) < 0)
        return -EINVAL;
    return lockfile_add_checksum(reader, CHECKSUM_NUGET, json_slice(hash));
}

/* `key` is FRAMEWORK or FRAMEWORK/RUNTIME. In format 3 it has an alias for the framework. */
static int read_target(struct lockfile_reader *reader, uint64_t format, const char *key,
                       json_t *target)
{
    json_t *entries = format == 3 ? json_object_get(target, "dependencies") : target, *entry;
    struct slice framework = slice_of(key), runtime = {0};
    const char *name;

    reader->key = key;
    slice_cut(framework, '/', &framework, &runtime);
    if (format == 3)
        framework = slice_of(json_text(target, "framework"));
    if (!json_is_object(entries))
        return FAIL_LOCKFILE(reader, "'%.200s' does not hold packages", key);
    if (add_packs(reader, framework, runtime) < 0)
        return -EINVAL;
    json_object_foreach(entries, name, entry)
        if (read_entry(reader, name, entry) < 0)
            return -EINVAL;
    return 0;
}

int nuget_read_packages_lock(struct lockfile_reader *reader, struct slice text)
{
    CLEANUP(json_release) json_t *root = NULL;
    const char *key;
    json_t *target;

    if (lockfile_parse_json(reader, text, &root) < 0)
        return -EINVAL;

    const uint64_t format = json_count(root, "version");
    json_t *targets = format == 3 ? root : json_object_get(root, "dependencies");
    if (format < 1 || format > 3)
        return FAIL_LOCKFILE(reader, "expected a 'version' of 1, 2 or 3");
    if (!json_is_object(targets))
        return FAIL_LOCKFILE(reader, "it lacks 'dependencies'");
    json_object_del(root, "version");
    json_object_foreach(targets, key, target)
        if (read_target(reader, format, key, target) < 0)
            return -EINVAL;
    return 0;
}
