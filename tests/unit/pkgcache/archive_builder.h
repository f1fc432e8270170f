/* Builds a package's archive from a short text, and examines it. For unit tests and fuzzers. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "pkgcache/index/contents.h"

#define BUILT_ARCHIVE_MAX (256 * KIB)

/* Examples write JSON with single quotes, to need no escapes. The caller frees the result. */
static inline struct buffer with_double_quotes(struct slice text)
{
    struct buffer out = BUFFER_UP_TO(text.size);

    for (; text.size > 0; text = slice_skip(text, 1))
        buffer_add(&out, text.data[0] == '\'' ? SLICE("\"") : slice_head(text, 1));
    return out;
}

static inline void add_archive_member(struct archive *writer, struct slice member)
{
    struct archive_entry *entry = archive_entry_new();
    struct slice content = SLICE("");
    char path[256];

    slice_cut(member, '=', &member, &content);
    TEXT_COPY(path, member);
    archive_entry_set_pathname(entry, path);
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, (la_int64_t)content.size);
    if (archive_write_header(writer, entry) == ARCHIVE_OK && content.size > 0)
        archive_write_data(writer, content.data, content.size);
    archive_entry_free(entry);
}

/* `members` is like "PATH=CONTENT|PATH=CONTENT". Writes "failed", or "[runs ]LICENCE". */
static inline void describe_contents(contents_function *examine,
                                     int (*set_format)(struct archive *), struct slice members,
                                     struct buffer *out)
{
    static char file[BUILT_ARCHIVE_MAX];
    CLEANUP(buffer_free) struct buffer text = with_double_quotes(members);
    struct archive *writer = archive_write_new();
    char license[LICENSE_TEXT_MAX];
    struct package_contents contents = {.license = BUFFER_IN(license)};
    size_t size = 0;

    set_format(writer);
    archive_write_open_memory(writer, file, sizeof(file), &size);
    for (struct slice rest = buffer_slice(&text), member; slice_next(&rest, '|', &member);)
        add_archive_member(writer, member);
    archive_write_free(writer);
    if (examine((struct slice){file, size}, &contents) < 0)
        buffer_add_text(out, "failed");
    else
        buffer_format(out, "%s%.*s", contents.runs_code ? "runs " : "",
                      SLICE_ARGS(buffer_slice(&contents.license)));
}
