/* Reads a user's text file, in whichever encoding an editor saved it. Declared in yaml.h. */
#include "lib/formats/yaml.h"

#include <fcntl.h>
#include <iconv.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

static int convert_utf16(struct slice raw, struct buffer *text)
{
    size_t space_size = 2 * raw.size, left = space_size;
    char *space = buffer_reserve(text, space_size), *from = (char *)raw.data;
    if (!space)
        return -EFBIG;

    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return errno_code();
    int status = iconv(converter, &from, &raw.size, &space, &left) == (size_t)-1 ? -EILSEQ : 0;
    iconv_close(converter);
    buffer_commit(text, space_size - left);
    return status;
}

static int check_encoding(const char *path, struct slice text, struct error *error)
{
    struct slice line;

    for (unsigned number = 1; slice_next(&text, '\n', &line); number++)
        if (!utf8_is_valid(line) || slice_cut(line, '\0', NULL, NULL))
            return FAIL(error, -EILSEQ, "%s:%u:1: this line is not UTF-8; save the file as UTF-8",
                        path, number);
    return 0;
}

/* Converts no-break spaces, which come from pasting web pages, to spaces, and CR or CRLF to LF. */
static void add_normalized(struct slice bytes, struct buffer *text)
{
    while (bytes.size > 0) {
        if (slice_strip_prefix(&bytes, "\xc2\xa0")) {
            buffer_add_text(text, " ");
        } else if (slice_strip_prefix(&bytes, "\r\n") || slice_strip_prefix(&bytes, "\r")) {
            buffer_add_text(text, "\n");
        } else {
            buffer_add(text, slice_head(bytes, 1));
            bytes = slice_skip(bytes, 1);
        }
    }
}

int yaml_read_file(const char *path, struct buffer *text, struct error *error)
{
    return yaml_read_file_up_to(path, YAML_SIZE_MAX, text, error);
}

int yaml_read_file_up_to(const char *path, size_t maximum, struct buffer *text, struct error *error)
{
    CLEANUP(buffer_free) struct buffer raw = BUFFER_UP_TO(maximum);
    int status = file_read(AT_FDCWD, path, &raw);
    struct slice bytes = buffer_slice(&raw);

    *text = BUFFER_UP_TO(2 * maximum + 1);
    if (status == 0 &&
        (slice_starts_with(bytes, "\xff\xfe") || slice_starts_with(bytes, "\xfe\xff"))) {
        status = convert_utf16(bytes, text);
    } else if (status == 0) {
        slice_strip_prefix(&bytes, UTF8_BYTE_ORDER_MARK);
        add_normalized(bytes, text);
    }
    if (status == -EFBIG)
        return FAIL(error, status, "%s is larger than %zu MiB", path, maximum / MIB);
    if (status < 0 || text->failed)
        return FAIL_CAUSE(error, status < 0 ? status : -ENOMEM, "cannot read %s", path);
    return check_encoding(path, buffer_slice(text), error);
}
