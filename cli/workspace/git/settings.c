#include "cli/workspace/git/settings.h"

#include <fnmatch.h>

#define FOR_EVERY_COPY "core.filemode core.autocrlf core.eol user.name user.email"
#define FOR_FULL_COPY                                                                              \
    "core.sparsecheckout core.sparsecheckoutcone index.sparse extensions.partialclone "            \
    "branch.*.remote branch.*.merge remote.*.url remote.*.fetch remote.*.promisor "                \
    "remote.*.partialclonefilter submodule.*.url submodule.*.active submodule.active"

int settings_read(const struct git_context *git, struct buffer *settings, struct error *error)
{
    return git_run(git, GIT("config", "--list", "--show-origin", "-z"), settings, error);
}

int settings_read_file(const struct host_folder *folder, const char *file, struct buffer *settings,
                       struct error *error)
{
    struct git_context git = git_in_directory(folder, "/");

    git.ignores_user_config = true;
    return git_run(&git,
                   GIT("config", "--file", file, "--no-includes", "--list", "--show-origin", "-z"),
                   settings, error);
}

bool settings_next(struct slice *rest, struct git_setting *setting)
{
    if (!slice_next(rest, '\0', &setting->origin) || !slice_next(rest, '\0', &setting->key))
        return false;
    setting->value = SLICE("true");
    slice_cut(setting->key, '\n', &setting->key, &setting->value);
    return true;
}

bool setting_is_among(const struct git_setting *setting, const char *patterns)
{
    char key[KIB], pattern[64];

    if (!TEXT_COPY(key, setting->key))
        return false;
    for (struct slice rest = slice_of(patterns), word; slice_next_word(&rest, &word);)
        if (TEXT_COPY(pattern, word) && fnmatch(pattern, key, 0) == 0)
            return true;
    return false;
}

struct slice settings_find(struct slice settings, const char *pattern)
{
    struct slice found = {0};

    for (struct git_setting setting; settings_next(&settings, &setting);)
        if (setting_is_among(&setting, pattern))
            found = setting.value;
    return found;
}

static void add_quoted(struct buffer *text, struct slice value)
{
    buffer_add_text(text, "\"");
    for (size_t i = 0; i < value.size; i++) {
        if (value.data[i] == '"' || value.data[i] == '\\' || value.data[i] == '\n')
            buffer_add_text(text, "\\");
        buffer_add_integer(text, value.data[i] == '\n' ? 'n' : (uint8_t)value.data[i], 1);
    }
    buffer_add_text(text, "\"");
}

void setting_write(const struct git_setting *setting, struct buffer *text)
{
    struct slice section = setting->key, name = setting->key, subsection = {0};

    slice_cut_last(setting->key, '.', &section, &name);
    slice_cut(section, '.', &section, &subsection);
    buffer_format(text, "[%.*s%s", SLICE_ARGS(section), subsection.size ? " " : "");
    if (subsection.size > 0)
        add_quoted(text, subsection);
    buffer_format(text, "]\n\t%.*s = ", SLICE_ARGS(name));
    add_quoted(text, setting->value);
    buffer_add_text(text, "\n");
}

void settings_write_for_guest(struct slice settings, bool is_subfolder, struct buffer *text)
{
    char url[2 * KIB];

    for (struct git_setting setting; settings_next(&settings, &setting);) {
        struct slice scheme, rest, host;
        if (!setting_is_among(&setting, FOR_EVERY_COPY) &&
            (is_subfolder || !setting_is_among(&setting, FOR_FULL_COPY)))
            continue;
        if (slice_starts_with(setting.value, "http") &&
            slice_cut(setting.value, ':', &scheme, &rest) &&
            slice_cut_last(rest, '@', NULL, &host)) {
            TEXT_FORMAT(url, "%.*s://%.*s", SLICE_ARGS(scheme), SLICE_ARGS(host));
            setting.value = slice_of(url);
        }
        setting_write(&setting, text);
    }
}

bool setting_describes_copy(const struct git_setting *setting)
{
    return setting_is_among(setting,
                            "core.repositoryformatversion core.filemode core.bare core.worktree "
                            "core.logallrefupdates core.fsync core.fsyncmethod core.checkstat "
                            "core.trustctime extensions.* lfs.repositoryformatversion");
}

bool setting_is_routine(const struct git_setting *setting)
{
    return setting_is_among(setting,
                            FOR_EVERY_COPY " " FOR_FULL_COPY " safe.directory init.defaultbranch "
                                           "pull.rebase commit.gpgsign advice.*");
}

bool setting_is_safe_for_host(const struct git_setting *setting)
{
    const struct slice value = setting->value;

    if (setting_is_among(setting, "remote.*.url"))
        return slice_starts_with(value, "https://") && slice_is_alphanumeric_or(value, "/:.-_~");
    if (setting_is_among(setting, "remote.*.fetch"))
        return slice_starts_with(value, "+refs/heads/") && slice_contains(value, ":refs/remotes/");
    return setting_is_among(setting, "branch.*.remote branch.*.merge") &&
           slice_is_alphanumeric_or(value, "/.-_") && value.size > 0 &&
           ascii_is_alphanumeric(value.data[0]);
}
