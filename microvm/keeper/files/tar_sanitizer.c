#include "microvm/keeper/files/tar_sanitizer.h"

#include "lib/base/text.h"
#include "lib/files/held.h"

static bool is_in_walk_order(const struct tar_sanitizer *sanitizer, const struct tar_entry *entry)
{
    const struct slice path = slice_of(entry->path), last = slice_of(sanitizer->last);

    if (path.size == 0)
        return sanitizer->entries == 0 && entry->kind == TAR_DIRECTORY;
    return path_is_plain(path) && path_compare(last, path) < 0 &&
           !(sanitizer->has_top && sanitizer->entries > 0 && path_parent(path).size == 0) &&
           path_is_within(sanitizer->last_is_directory ? last : path_parent(last),
                          path_parent(path));
}

static size_t depth_of(struct slice path)
{
    size_t depth = 0;

    for (struct slice part; slice_next(&path, '/', &part);)
        depth++;
    return depth;
}

/*
 * A directory with a "HEAD" may be a bare git repository. "HEAD" sorts before every name that is
 * dangerous in one, so a single pass is enough.
 */
static void mark_if_held(struct tar_sanitizer *sanitizer, struct tar_entry *entry)
{
    const struct slice path = slice_of(entry->path);
    char with_directory[NAME_MAX + 1 + PATH_MAX];
    struct slice directory;

    entry->comment[0] = '\0';
    if (entry->kind == TAR_DIRECTORY) {
        sanitizer->has_head[depth_of(path)] = false;
        return;
    }
    if (slice_is(path_last(path), "HEAD"))
        sanitizer->has_head[depth_of(path_parent(path))] = true;

    const char *reason = held_file_reason(path, entry->kind == TAR_SYMLINK);
    if (!reason && !sanitizer->has_top && sanitizer->directory[0] &&
        TEXT_FORMAT(with_directory, "%s/%s", sanitizer->directory, entry->path))
        reason = held_file_reason(slice_of(with_directory), entry->kind == TAR_SYMLINK);
    if (held_file_in_bare_repository(path, &directory) && sanitizer->has_head[depth_of(directory)])
        reason = HELD_BARE_REPOSITORY;
    if (reason)
        TEXT_FORMAT(entry->comment, HELD_COMMENT "%s", reason);
}

static int rewrite_entry(struct tar_sanitizer *sanitizer, struct buffer *out)
{
    struct tar_entry *entry = &sanitizer->reader.entry;
    struct tar_entry note = {.kind = TAR_NOTE};

    if (entry->kind == TAR_NOTE || !is_in_walk_order(sanitizer, entry))
        return -EBADMSG;
    sanitizer->has_top &= entry->path[0] != '\0';
    sanitizer->last_is_directory = entry->kind == TAR_DIRECTORY;
    TEXT_COPY(sanitizer->last, slice_of(entry->path));
    mark_if_held(sanitizer, entry);
    if (entry->kind == TAR_OTHER)
        TEXT_FORMAT(note.target, "left out %.1000s, which is a device, a pipe or a socket",
                    entry->path);
    else if (entry->kind == TAR_SYMLINK && !sanitizer->passes_all_links &&
             !path_link_stays_inside(slice_of(entry->path), slice_of(entry->target),
                                     sanitizer->has_top))
        TEXT_FORMAT(note.target, "left out %.1000s, a link that leads out, to %.1000s", entry->path,
                    entry->target);
    tar_write_header(note.target[0] ? &note : entry, out);
    return 0;
}

int tar_sanitizer_feed(struct tar_sanitizer *sanitizer, struct slice bytes, struct buffer *out)
{
    struct slice data;

    for (int event; (event = tar_read(&sanitizer->reader, &bytes, &data)) != TAR_NEED_INPUT;) {
        if (event < 0 || (out && event == TAR_ENTRY && rewrite_entry(sanitizer, out) < 0))
            return -EBADMSG;
        sanitizer->entries += event == TAR_ENTRY;
        if (out && event == TAR_DATA)
            buffer_add(out, data);
        if (out && event == TAR_DATA && sanitizer->reader.data_left == 0)
            tar_write_padding(sanitizer->reader.entry.size, out);
    }
    return 0;
}

int tar_sanitizer_finish(const struct tar_sanitizer *sanitizer, struct buffer *out)
{
    if (!sanitizer->reader.has_ended)
        return -EBADMSG;
    tar_write_end(out);
    return 0;
}
