#include "auditd/writer/maintenance.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "lib/audit/log/index.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"

#define PARTIAL ".partial"

enum {
    JOBS_EACH_ROUND = 8 /* so that pruning gets its turn */
};

struct closed {
    uint64_t first_seq, size, closed_us;
    bool is_packed, is_indexed;
};

static int examine(int directory, uint64_t first_seq, struct closed *closed)
{
    CLEANUP(segment_close) struct segment_reader reader = SEGMENT_READER_NONE;
    CLEANUP(index_close) struct index index = {0};
    const int status = segment_open(&reader, directory, first_seq);
    struct stat facts;

    *closed = (struct closed){.first_seq = first_seq};
    if (status < 0 || fstat(reader.fd, &facts) < 0)
        return status < 0 ? status : errno_code();
    closed->is_packed = reader.is_packed;
    closed->is_indexed = index_open(&index, directory, &reader);
    closed->size = (uint64_t)facts.st_size + index.file.size;
    closed->closed_us =
        (uint64_t)facts.st_mtim.tv_sec * 1000000 + (uint64_t)facts.st_mtim.tv_nsec / 1000;
    return 0;
}

static int open_partial(int directory)
{
    const int fd = openat(directory, PARTIAL, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0640);
    return fd < 0 ? errno_code() : fd;
}

static int finish_partial(int directory, int fd, const char *name, int status)
{
    if (status == 0 && (fsync(fd) < 0 || renameat(directory, PARTIAL, directory, name) < 0 ||
                        fsync(directory) < 0))
        status = errno_code();
    if (status < 0)
        unlinkat(directory, PARTIAL, 0);
    return status;
}

static int make_index(int directory, uint64_t first_seq)
{
    CLEANUP(segment_close) struct segment_reader reader = SEGMENT_READER_NONE;
    CLEANUP(buffer_free) struct buffer index = BUFFER_UP_TO(INDEX_SIZE_MAX);
    CLEANUP(fd_close) int indexes = directory_make(directory, INDEX_DIRECTORY, 0750);
    int status = indexes < 0 ? indexes : segment_open(&reader, directory, first_seq);

    if (status < 0 || (status = index_build(&reader, &index)) < 0)
        return status;

    CLEANUP(fd_close) int fd = open_partial(indexes);
    return finish_partial(indexes, fd, index_path_for(&reader.name).text + sizeof(INDEX_DIRECTORY),
                          fd < 0 ? fd : fd_write_all(fd, buffer_slice(&index)));
}

static int write_frames(struct slice text, int fd)
{
    CLEANUP(buffer_free) struct buffer frame = BUFFER_UP_TO(2 * GIB);
    ZSTD_CCtx *packer = ZSTD_createCCtx();
    int status = packer && !ZSTD_isError(ZSTD_CCtx_setParameter(packer, ZSTD_c_checksumFlag, 1))
                     ? 0
                     : -ENOMEM;

    for (struct slice block, end; status == 0 && text.size > 0;
         text = slice_skip(text, block.size)) {
        block = slice_cut(slice_skip(text, SEGMENT_BLOCK_SIZE - 1), '\n', &end, NULL)
                    ? slice_head(text, SEGMENT_BLOCK_SIZE + end.size)
                    : text;

        const size_t most = ZSTD_compressBound(block.size);
        char *room = buffer_reserve(&frame, most);
        const size_t size = room ? ZSTD_compress2(packer, room, most, block.data, block.size) : 0;
        status =
            !room || ZSTD_isError(size) ? -ENOMEM : fd_write_all(fd, (struct slice){room, size});
    }
    ZSTD_freeCCtx(packer);
    return status;
}

static int remove_form(int directory, uint64_t first_seq, bool is_packed)
{
    const struct segment_name name = segment_name_for(first_seq, is_packed);

    unlinkat(directory, index_path_for(&name).text, 0);
    return unlinkat(directory, name.text, 0) < 0 && errno != ENOENT ? errno_code() : 0;
}

/* It keeps its time, which retention goes by. */
static int pack(int directory, uint64_t first_seq)
{
    CLEANUP(fd_close)
    int plain = openat(directory, segment_name_for(first_seq, false).text, O_RDONLY | O_CLOEXEC);
    CLEANUP(file_unmap) struct slice text = {0};
    struct stat facts;

    if (plain < 0 || fstat(plain, &facts) < 0)
        return errno_code();

    CLEANUP(fd_close) int fd = open_partial(directory);
    int status = fd < 0 ? fd : file_map(plain, &text);
    if (status == 0)
        status = write_frames(text, fd);
    if (status == 0 && futimens(fd, (const struct timespec[]){facts.st_atim, facts.st_mtim}) < 0)
        status = errno_code();
    status = finish_partial(directory, fd, segment_name_for(first_seq, true).text, status);
    return status < 0 ? status : remove_form(directory, first_seq, false);
}

int shelf_remove(int directory, uint64_t first_seq)
{
    const int status = remove_form(directory, first_seq, true);
    return status < 0 ? status : remove_form(directory, first_seq, false);
}

static bool is_older_than(const struct closed *closed, uint64_t age_ms)
{
    return age_ms > 0 && clock_wall_us() > closed->closed_us + age_ms * 1000;
}

/* The next segment's first line says how this one ends. */
static int describe_surplus(int directory, const struct closed *oldest, uint64_t next,
                            struct surplus *surplus)
{
    CLEANUP(segment_close) struct segment_reader reader = SEGMENT_READER_NONE;
    struct slice line;
    int status = segment_open(&reader, directory, next);

    if (status < 0 || (status = segment_next_line(&reader, &line)) <= 0)
        return status;
    if (digest_parse(line_prev(line), &surplus->head) < 0)
        return -EBADMSG;
    surplus->first_seq = oldest->first_seq;
    surplus->last_seq = next - 1;
    surplus->closed_us = oldest->closed_us;
    return 0;
}

static void note(struct shelf_report *report, int status, const char *verb, uint64_t first_seq)
{
    if (status < 0 && !report->trouble.text[0])
        error_format_cause(&report->trouble, status, "cannot %s audit/%s", verb,
                           segment_name_for(first_seq, false).text);
}

/* Returns whether it has done anything. Where room is short, packing comes before pruning. */
static bool improve(int directory, const struct shelf_terms *terms, struct closed *closed,
                    struct shelf_report *report)
{
    const bool is_tight = terms->size_max > 0 && report->size > terms->size_max / 2;
    const bool packs = !closed->is_packed && terms->pack_after_ms > 0 &&
                       (is_tight || is_older_than(closed, terms->pack_after_ms));

    if (!packs && closed->is_indexed)
        return false;

    const int packing = packs ? pack(directory, closed->first_seq) : 0;
    const int indexing =
        closed->is_indexed && packing < 0 ? packing : make_index(directory, closed->first_seq);
    note(report, packing, "compress", closed->first_seq);
    note(report, indexing, "index", closed->first_seq);
    report->size -= closed->size;
    note(report, examine(directory, closed->first_seq, closed), "read", closed->first_seq);
    report->size += closed->size;
    return indexing == 0;
}

/* `all` has room for each segment but the last, which is open. */
static void tidy(int directory, const struct shelf_terms *terms, const struct segments *segments,
                 struct closed *all, struct shelf_report *report)
{
    unsigned jobs = 0;

    for (size_t i = 0; i + 1 < segments->count; i++) {
        note(report, examine(directory, segments->first_seqs[i], &all[i]), "read",
             all[i].first_seq);
        report->size += all[i].size;
    }
    report->surplus.by_age = all[0].closed_us > 0 && is_older_than(&all[0], terms->retention_ms);
    for (size_t i = 0; i + 1 < segments->count && !report->surplus.by_age && !report->has_more;
         i++) {
        jobs += improve(directory, terms, &all[i], report);
        report->has_more = jobs == JOBS_EACH_ROUND;
    }
    if (report->surplus.by_age || (terms->size_max > 0 && report->size > terms->size_max &&
                                   (!report->has_more || report->size > 2 * terms->size_max)))
        note(report,
             describe_surplus(directory, &all[0], segments->first_seqs[1], &report->surplus),
             "prune", all[0].first_seq);
}

void shelf_tidy(int directory, const struct shelf_terms *terms, struct shelf_report *report)
{
    CLEANUP(segments_free) struct segments segments = {0};
    const int status = segments_list(directory, &segments);
    struct closed *all = calloc(segments.count + 1, sizeof(*all));

    *report = (struct shelf_report){0};
    if (status < 0 || !all)
        error_format_cause(&report->trouble, all ? status : -ENOMEM, "cannot list the log's files");
    if (all && segments.count >= 2)
        tidy(directory, terms, &segments, all, report);
    free(all);
}
