#include "pkgcache/admin/archive.h"

#include <inttypes.h>

#include "pkgcache/store/metadata.h"

#define BINARY_SIZE_MARK 0x80000000U

struct header {
    char name[100], mode[8], user[8], group[8], size[12], time[12], checksum[8], type;
    char link[100], magic[8], rest[247];
};

_Static_assert(sizeof(struct header) == ARCHIVE_BLOCK, "a header is one block");

static unsigned sum_of(struct header header)
{
    unsigned sum = 0;

    memset(header.checksum, ' ', sizeof(header.checksum));
    for (size_t i = 0; i < sizeof(header); i++)
        sum += ((const uint8_t *)&header)[i];
    return sum;
}

/* From 8 GiB up, a size is binary, as GNU tar has it. */
void archive_write_header(const struct archive_member *member, struct buffer *out)
{
    struct header header = {.mode = "0000644",
                            .user = "0",
                            .group = "0",
                            .time = "0",
                            .type = '0',
                            .magic = {'u', 's', 't', 'a', 'r', 0, '0', '0'}};
    struct buffer size = BUFFER_IN(header.size);

    TEXT_COPY(header.name, slice_of(member->name));
    if (!TEXT_FORMAT(header.size, "%011" PRIo64, member->size)) {
        buffer_add_integer(&size, BINARY_SIZE_MARK, 4);
        buffer_add_integer(&size, member->size, 8);
    }
    TEXT_FORMAT(header.checksum, "%07o", sum_of(header));
    buffer_add(out, SLICE_OF_OBJECT(header));
}

void archive_write_zeros(size_t count, struct buffer *out)
{
    static const char zeros[2 * ARCHIVE_BLOCK];
    buffer_add(out, slice_head(SLICE_OF_OBJECT(zeros), count));
}

bool archive_read_header(struct slice block, struct archive_member *member)
{
    struct header header = {0};
    struct cursor size = cursor_over(SLICE_OF_OBJECT(header.size));
    uint64_t checksum;

    slice_copy(block, &header, sizeof(header));
    TEXT_COPY(member->name, SLICE_OF_FIELD(header.name));

    const bool is_binary = cursor_u32(&size) == BINARY_SIZE_MARK;
    member->size = cursor_integer(&size, 8);
    return slice_to_number(slice_trim(SLICE_OF_FIELD(header.checksum)), 8, UINT32_MAX, &checksum) ==
               0 &&
           checksum == sum_of(header) && header.type == '0' &&
           (is_binary || slice_to_number(slice_trim(SLICE_OF_FIELD(header.size)), 8, INT64_MAX,
                                         &member->size) == 0);
}
