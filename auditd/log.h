/* Appending to the hash-chained log. Lines gather in memory, and go out in one write. */
#pragma once

#include "lib/audit/segment.h"
#include "lib/base/offload.h"

struct log {
    int directory, file;
    uint64_t file_size, segment_size;
    bool mid_line; /* the last write was cut short */
    const char *gateway_name;
    struct hasher *hasher;
    uint64_t seq;          /* of the last line, written or pending */
    struct digest head;    /* its hash */
    struct buffer pending; /* the lines, or the rest of them, that are not in the file yet */

    struct offload offload;
    struct task sync;
    struct timer sync_timer;
    int syncing; /* a descriptor of the file, while the helper thread has it; otherwise -1 */
};

/* Finds where the log ends. Returns the size of a torn last line, which it has removed, or 0. */
MUST_CHECK int log_open(struct log *log, struct event_base *loop, int directory,
                        uint64_t segment_size, const char *gateway_name, struct error *error);

/* Adds a line for a record's body. Fails, having added nothing, as record_format() does. */
MUST_CHECK int log_add(struct log *log, uint64_t time_us, struct slice body, unsigned types);

/* Returns 0 once every line is in the file. After a failure it can be called again. */
MUST_CHECK int log_write(struct log *log);

/* Waits until what is written is on the disk. */
void log_sync(struct log *log);
