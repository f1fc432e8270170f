#include "cli/workspace/guest/changes.h"

#include "cli/workspace/guest/guest_files.h"
#include "lib/files/git_path.h"

enum {
    CHANGES_MAX = 2000000
};

struct baseline_comparison {
    struct guest_changes *changes;
    struct hold_rules *hold;
    bool wants_all_objects;
    struct baseline_reader baseline;
    char unreadable[PATH_MAX]; /* the last unreadable path; nothing below it counts as deleted */
};

static int append_change(struct guest_changes *changes, struct change_list *list,
                         struct file_change change, struct error *error)
{
    changes->paths_size += change.path.size + 1;
    if (changes->files.count + changes->git_files.count == CHANGES_MAX ||
        changes->paths_size > PATH_LIST_MAX)
        return FAIL(error, -EFBIG, "the guest has changed over %d files, or %zu MiB of paths",
                    CHANGES_MAX, PATH_LIST_MAX / MIB);

    struct file_change *slot = (void *)buffer_reserve(&list->storage, sizeof(change));
    if (!slot || !(change.path.data = strndup(change.path.data, change.path.size)))
        return FAIL_MEMORY(error);
    *slot = change;
    buffer_commit(&list->storage, sizeof(change));
    list->all = (void *)list->storage.storage;
    list->count++;
    return 0;
}

static int compare_entry(struct baseline_comparison *comparison,
                         const struct manifest_record *guest, const struct baseline_entry *base,
                         struct error *error)
{
    struct guest_changes *changes = comparison->changes;
    const enum git_path_kind part = git_path_classify(guest->path);
    const enum manifest_kind kind = guest->kind == MANIFEST_OTHER ? MANIFEST_ABSENT : guest->kind;
    const bool is_unchanged = guest->kind == base->kind && guest->stamp == base->guest_stamp &&
                              guest->kind != MANIFEST_UNREADABLE;
    const struct file_change change = {guest->path,
                                       kind,
                                       guest->mode,
                                       guest->size,
                                       guest->stamp,
                                       *base,
                                       .is_changed = !is_unchanged};

    if (comparison->hold && base->kind == MANIFEST_SYMLINK && part == GIT_OUTSIDE)
        hold_add_link(comparison->hold, guest->path);
    if (part == GIT_SCRATCH || (kind == MANIFEST_ABSENT && base->kind == MANIFEST_ABSENT))
        return 0;
    if (part == GIT_OBJECT && base->host_has_copy && !comparison->wants_all_objects)
        return 0;
    if (part != GIT_OUTSIDE)
        return append_change(changes, &changes->git_files, change, error);
    if (is_unchanged)
        return 0;
    if (comparison->hold && kind != MANIFEST_ABSENT)
        hold_add_guest_path(comparison->hold, guest->path);
    return append_change(changes, &changes->files, change, error);
}

/*
 * The guest did not list the baseline's entries before `path`, so it has deleted them. NULL means
 * all the remaining entries.
 */
static int add_deletions(struct baseline_comparison *comparison, const struct slice *path,
                         struct error *error)
{
    struct baseline_reader *baseline = &comparison->baseline;
    const struct slice unreadable = slice_of(comparison->unreadable);
    int status = 0;

    while (status == 0 && baseline->has_entry && (!path || baseline_compare(baseline, *path) < 0)) {
        const struct manifest_record gone = {MANIFEST_ABSENT, .path = baseline_path(baseline)};
        if (unreadable.size == 0 || !path_is_within(gone.path, unreadable))
            status = compare_entry(comparison, &gone, &baseline->entry, error);
        if (status == 0)
            status = baseline_advance(baseline, error);
    }
    return status;
}

static int compare_listed(void *context, const struct manifest_record *record, struct error *error)
{
    struct baseline_comparison *comparison = context;
    struct change_list *files = &comparison->changes->files;
    struct file_change *last = files->count > 0 ? &files->all[files->count - 1] : NULL;

    if (last && slice_equal(last->path, path_parent(record->path)))
        last->has_children = true;

    int status = add_deletions(comparison, &record->path, error);
    if (status < 0)
        return status;
    if (record->kind == MANIFEST_UNREADABLE)
        TEXT_COPY(comparison->unreadable, record->path);
    if (baseline_compare(&comparison->baseline, record->path) > 0)
        return compare_entry(comparison, record, &BASELINE_NO_ENTRY, error);
    status = compare_entry(comparison, record, &comparison->baseline.entry, error);
    return status < 0 ? status : baseline_advance(&comparison->baseline, error);
}

int changes_find(struct guest_changes *changes, const struct workspace_session *session,
                 struct hold_rules *hold, bool wants_all_objects, struct error *error)
{
    struct baseline_comparison comparison = {changes, hold, .wants_all_objects = wants_all_objects};

    changes_release(changes);
    changes->files.storage = changes->git_files.storage =
        BUFFER_UP_TO(2 * sizeof(struct file_change) * CHANGES_MAX);

    int status = baseline_open(&comparison.baseline, &session->folder,
                               session_locate(session, "baseline").text, error);
    if (status == 0)
        status = guest_files_list(&session->remote, compare_listed, &comparison,
                                  &changes->fingerprint, error);
    if (status == 0)
        status = add_deletions(&comparison, NULL, error);
    baseline_close(&comparison.baseline);
    return status;
}

static void release_list(struct change_list *list)
{
    CHANGES_EACH(change, list)
        free((char *)change->path.data);
    buffer_free(&list->storage);
}

void changes_release(struct guest_changes *changes)
{
    release_list(&changes->files);
    release_list(&changes->git_files);
    *changes = (struct guest_changes){0};
}

/* Returns the index of the first change that does not sort before `path`. */
static size_t lower_bound(const struct change_list *list, struct slice path)
{
    size_t low = 0, high = list->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (path_compare(list->all[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct file_change *change_list_find(const struct change_list *list, struct slice path)
{
    const size_t index = lower_bound(list, path);

    return index < list->count && slice_equal(list->all[index].path, path) ? &list->all[index]
                                                                           : NULL;
}

struct change_list change_list_within(const struct change_list *list, struct slice top)
{
    const size_t first = lower_bound(list, top);
    size_t end = first;

    while (end < list->count && path_is_within(list->all[end].path, top))
        end++;
    return (struct change_list){.all = end > first ? &list->all[first] : NULL,
                                .count = end - first};
}
