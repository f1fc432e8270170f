#include "lib/files/tar.h"

#include <inttypes.h>

#include "lib/base/cursor.h"
#include "lib/base/text.h"

#define OCTAL_SIZE_MAX 077777777777ULL

struct ustar_header {
    char name[100], mode[8], owner[8], group[8], size[12], modified[12], checksum[8];
    char type, target[100], magic[6], version[2], names_and_devices[80], prefix[155], unused[12];
};

static size_t padding_for(uint64_t size)
{
    return (TAR_BLOCK - size % TAR_BLOCK) % TAR_BLOCK;
}

static unsigned checksum_of(struct ustar_header header)
{
    unsigned sum = 0;

    memset(header.checksum, ' ', sizeof(header.checksum));
    for (size_t i = 0; i < sizeof(header); i++)
        sum += ((const uint8_t *)&header)[i];
    return sum;
}

/* Parses an octal field, or a base-256 one that starts with 0x80. Returns UINT64_MAX if invalid. */
static uint64_t read_number(const char *field, size_t width)
{
    struct cursor binary = cursor_over(slice_skip((struct slice){field, width}, width - 8));
    uint64_t number = UINT64_MAX;

    if ((uint8_t)field[0] == 0x80)
        return cursor_integer(&binary, 8) & INT64_MAX;
    ignore_result(slice_to_number(slice_trim((struct slice){field, strnlen(field, width)}), 8,
                                  INT64_MAX, &number));
    return number;
}

static bool copy_path(char out[PATH_MAX], struct slice text)
{
    return text_copy(out, PATH_MAX, text) && strlen(out) == text.size;
}

/* Parses pax extended attributes, which are lines of "LENGTH KEY=VALUE". */
static bool read_attributes(struct tar_reader *reader, struct slice rest)
{
    struct tar_entry *entry = &reader->entry;
    bool is_valid = true;

    for (uint64_t size; is_valid && rest.size > 0; rest = slice_skip(rest, size)) {
        struct slice digits = {0}, key, value;
        if (!slice_cut(rest, ' ', &digits, NULL) ||
            slice_to_number(digits, 10, rest.size, &size) < 0 ||
            !slice_cut(slice_skip(slice_head(rest, size), digits.size + 1), '=', &key, &value) ||
            !slice_strip_suffix(&value, "\n"))
            return false;
        if (reader->extension_type == 'g')
            is_valid = !slice_is(key, "comment") || copy_path(entry->target, value);
        else if (slice_is(key, "path"))
            is_valid = reader->has_path = copy_path(entry->path, value);
        else if (slice_is(key, "linkpath"))
            is_valid = reader->has_target = copy_path(entry->target, value);
        else if (slice_is(key, "comment"))
            reader->has_comment = TEXT_COPY(entry->comment, value);
        else if (slice_is(key, "size"))
            is_valid = reader->has_size = slice_to_number(value, 10, INT64_MAX, &entry->size) == 0;
        else
            is_valid = !slice_starts_with(key, "GNU.sparse");
    }
    return is_valid;
}

/* Applies a GNU long name ('L') or link ('K'), or a pax header ('x', or 'g' if global). */
static int read_extension(struct tar_reader *reader)
{
    struct tar_entry *entry = &reader->entry;
    const struct slice all = {reader->block, reader->extension_size};
    const struct slice text = {all.data, strnlen(all.data, all.size)};
    const char type = reader->extension_type;

    if (type == 'g')
        *entry = (struct tar_entry){.kind = TAR_NOTE};
    if (type == 'g' && (reader->has_path || reader->has_target || reader->has_size))
        return -EBADMSG;

    bool is_valid;
    if (type == 'L')
        is_valid = reader->has_path = copy_path(entry->path, text);
    else if (type == 'K')
        is_valid = reader->has_target = copy_path(entry->target, text);
    else
        is_valid = read_attributes(reader, all);
    reader->extension_type = '\0';
    reader->padding_left = padding_for(all.size);
    if (!is_valid)
        return -EBADMSG;
    return type == 'g' ? TAR_ENTRY : TAR_NEED_INPUT;
}

static void read_names(struct tar_reader *reader, const struct ustar_header *header)
{
    struct tar_entry *entry = &reader->entry;
    const bool has_prefix = memcmp(header->magic, "ustar", 6) == 0 && header->prefix[0];

    if (!reader->has_path)
        TEXT_FORMAT(entry->path, "%.155s%s%.100s", has_prefix ? header->prefix : "",
                    has_prefix ? "/" : "", header->name);
    if (!reader->has_target)
        TEXT_COPY(entry->target, SLICE_OF_FIELD(header->target));

    struct slice path = slice_of(entry->path);
    while (slice_strip_prefix(&path, "./") || (path.size > 1 && slice_strip_suffix(&path, "/")))
        continue;
    path.size = slice_is(path, ".") ? 0 : path.size;
    memmove(entry->path, path.data, path.size);
    entry->path[path.size] = '\0';
}

static enum tar_kind kind_of_type(char type)
{
    switch (type) {
    case '0':
    case '\0':
        return TAR_FILE;
    case '5':
        return TAR_DIRECTORY;
    case '2':
        return TAR_SYMLINK;
    default:
        return TAR_OTHER;
    }
}

static int read_header(struct tar_reader *reader)
{
    static const struct ustar_header blank;
    struct tar_entry *entry = &reader->entry;
    struct ustar_header header;

    memcpy(&header, reader->block, sizeof(header));
    if ((reader->has_ended = memcmp(&header, &blank, sizeof(header)) == 0))
        return TAR_NEED_INPUT;

    const uint64_t size = read_number(header.size, sizeof(header.size));
    const uint64_t modified = read_number(header.modified, sizeof(header.modified));
    if (read_number(header.checksum, sizeof(header.checksum)) != checksum_of(header) ||
        size == UINT64_MAX)
        return -EBADMSG;
    if (header.type && strchr("xgLK", header.type)) {
        reader->extension_type = header.type;
        reader->extension_size = size;
        return size <= sizeof(reader->block) ? TAR_NEED_INPUT : -EBADMSG;
    }
    read_names(reader, &header);
    entry->kind = kind_of_type(header.type);
    entry->mode = read_number(header.mode, sizeof(header.mode)) & 0777;
    entry->modified = modified > OCTAL_SIZE_MAX ? 0 : modified;
    entry->size = reader->data_left = reader->has_size ? entry->size : size;
    reader->padding_left = padding_for(entry->size);
    if (!reader->has_comment)
        entry->comment[0] = '\0';
    reader->has_path = reader->has_target = reader->has_size = reader->has_comment = false;
    return entry->kind == TAR_FILE || entry->size == 0 ? TAR_ENTRY : -EBADMSG;
}

static struct slice take_bytes(struct slice *input, uint64_t size_max)
{
    const struct slice taken = slice_head(*input, MIN(size_max, input->size));

    *input = slice_skip(*input, taken.size);
    return taken;
}

int tar_read(struct tar_reader *reader, struct slice *input, struct slice *data)
{
    int event = TAR_NEED_INPUT;

    while (event == TAR_NEED_INPUT && input->size > 0) {
        const size_t wanted = reader->extension_type ? reader->extension_size : TAR_BLOCK;
        if (reader->has_ended) {
            take_bytes(input, UINT64_MAX);
        } else if (reader->data_left > 0) {
            *data = take_bytes(input, reader->data_left);
            reader->data_left -= data->size;
            event = TAR_DATA;
        } else if (reader->padding_left > 0) {
            reader->padding_left -= take_bytes(input, reader->padding_left).size;
        } else {
            const struct slice piece = take_bytes(input, wanted - reader->filled);
            slice_copy(piece, reader->block + reader->filled, piece.size);
            reader->filled =
                reader->filled + piece.size == wanted ? 0 : reader->filled + piece.size;
            if (reader->filled == 0)
                event = reader->extension_type ? read_extension(reader) : read_header(reader);
        }
    }
    return event;
}

static void write_block(const struct tar_entry *entry, char type, uint64_t size, struct buffer *out)
{
    struct ustar_header header = {.owner = "0000000",
                                  .group = "0000000",
                                  .type = type,
                                  .magic = "ustar",
                                  .version = {'0', '0'}};

    slice_copy(entry->path[0] ? slice_of(entry->path) : SLICE("."), header.name,
               sizeof(header.name));
    slice_copy(slice_of(type == '2' ? entry->target : ""), header.target, sizeof(header.target));
    TEXT_FORMAT(header.mode, "%07o", entry->mode & 0777);
    if (size > OCTAL_SIZE_MAX) {
        struct buffer binary = BUFFER_IN(header.size); /* GNU's form */
        buffer_add_integer(&binary, 0x80000000U, 4);
        buffer_add_integer(&binary, size, 8);
    } else {
        TEXT_FORMAT(header.size, "%011" PRIo64, size);
    }
    TEXT_FORMAT(header.modified, "%011" PRIo64, MIN(entry->modified, (uint64_t)OCTAL_SIZE_MAX));
    TEXT_FORMAT(header.checksum, "%06o", checksum_of(header));
    buffer_add(out, SLICE_OF_OBJECT(header));
}

/* A pax line's length includes its own digits. Always writing five keeps that simple. */
static void add_attribute(struct buffer *out, const char *key, const char *value)
{
    buffer_format(out, "%05zu %s=%s\n", 5 + strlen(key) + strlen(value) + 3, key, value);
}

void tar_write_header(const struct tar_entry *entry, struct buffer *out)
{
    static const char types[] = {
        [TAR_FILE] = '0', [TAR_DIRECTORY] = '5', [TAR_SYMLINK] = '2', [TAR_OTHER] = '6'};
    char storage[3 * PATH_MAX];
    struct buffer attributes = BUFFER_IN(storage);

    if (strlen(entry->path) >= sizeof(((struct ustar_header *)0)->name))
        add_attribute(&attributes, "path", entry->path);
    if (entry->kind == TAR_NOTE ||
        strlen(entry->target) >= sizeof(((struct ustar_header *)0)->target))
        add_attribute(&attributes, entry->kind == TAR_NOTE ? "comment" : "linkpath", entry->target);
    if (entry->kind != TAR_NOTE && entry->comment[0])
        add_attribute(&attributes, "comment", entry->comment);
    if (buffer_size(&attributes) > 0) {
        write_block(entry, entry->kind == TAR_NOTE ? 'g' : 'x', buffer_size(&attributes), out);
        buffer_add(out, buffer_slice(&attributes));
        tar_write_padding(buffer_size(&attributes), out);
    }
    if (entry->kind != TAR_NOTE)
        write_block(entry, types[entry->kind], entry->size, out);
}

static const char zeros[2 * TAR_BLOCK];

void tar_write_padding(uint64_t size, struct buffer *out)
{
    buffer_add(out, (struct slice){zeros, padding_for(size)});
}

void tar_write_end(struct buffer *out)
{
    buffer_add(out, SLICE_OF_OBJECT(zeros));
}
