/* Reads git config, and decides which settings may pass between the host and a guest. */
#pragma once

#include "cli/workspace/git/git.h"

struct git_setting {
    struct slice origin; /* such as "file:.git/config" */
    struct slice key, value;
};

/* Reads all settings that apply to a repository. Iterate over them with settings_next(). */
MUST_CHECK int settings_read(const struct git_context *git, struct buffer *settings,
                             struct error *error);
/* Reads one file without following its includes, so the file may be a guest's. */
MUST_CHECK int settings_read_file(const struct host_folder *folder, const char *file,
                                  struct buffer *settings, struct error *error);
bool settings_next(struct slice *rest, struct git_setting *setting);

/* Returns the value of the last setting that matches `pattern`. Its data is NULL if none does. */
struct slice settings_find(struct slice settings, const char *pattern);

/* Whether the key matches one of the space-separated patterns. */
bool setting_is_among(const struct git_setting *setting, const char *patterns);

/* Appends the setting in the syntax of a config file. */
void setting_write(const struct git_setting *setting, struct buffer *text);

/* Appends the settings that a guest's copy needs, with credentials removed from URLs. */
void settings_write_for_guest(struct slice settings, bool is_subfolder, struct buffer *text);

/* Whether the setting is harmless to lose, such as user.name or a branch's upstream. */
bool setting_is_routine(const struct git_setting *setting);
/* Whether the setting applies only to the guest's copy, such as core.worktree. */
bool setting_describes_copy(const struct git_setting *setting);
/*
 * Whether the host may keep the setting in a repository that the guest created. Only a plain HTTPS
 * remote and a branch's upstream qualify.
 */
bool setting_is_safe_for_host(const struct git_setting *setting);
