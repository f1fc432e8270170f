#include "auditd/writer/maintenance.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "auditd/writer/temp_file.h"
#include "lib/audit/log/index.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"

#define PARTIAL ".partial"

enum {
    JOBS_PER_ROUND = 8 /* so that a backlog of compression does not delay pruning */
};

struct closed_segment {
    uint64_t first_seq, size, closed_us;
    bool is_compressed, is_indexed;
};

static int stat_segment(int directory, uint64_t first_seq, struct closed_segment *segment)
{
    CLEANUP(segment_close) struct segment_reader reader = SEGMENT_READER_NONE;
    CLEANUP(segment_index_close) struct segment_index index = {0};
    const int status = segment_open(&reader, directory, first_seq);
    struct stat file_stat;

    *segment = (struct closed_segment){.first_seq = first_seq};
    if (status < 0 || fstat(reader.fd, &file_stat) < 0)
        return status < 0 ? status : errno_code();
    segment->is_compressed = reader.is_compressed;
    segment->is_indexed = segment_index_open(&index, directory, &reader);
    segment->size = (uint64_t)file_stat.st_size + index.file.size;
    segment->closed_us =
        (uint64_t)file_stat.st_mtim.tv_sec * 1000000 + (uint64_t)file_stat.st_mtim.tv_nsec / 1000;
    return 0;
}

static int make_index(int directory, uint64_t first_seq)
{
    CLEANUP(segment_close) struct segment_reader reader = SEGMENT_READER_NONE;
    CLEANUP(buffer_free) struct buffer index = BUFFER_UP_TO(INDEX_SIZE_MAX);
    CLEANUP(fd_close) int indexes = directory_make(directory, INDEX_DIRECTORY, 0750);
    int status = indexes < 0 ? indexes : segment_open(&reader, directory, first_seq);

    if (status < 0 || (status = segment_index_build(&reader, &index)) < 0)
        return status;

    CLEANUP(fd_close) int fd = log_temp_file_open(indexes, PARTIAL);
    return log_temp_file_finish(indexes, fd, PARTIAL,
                                segment_index_path_for(&reader.name).text + sizeof(INDEX_DIRECTORY),
                                fd < 0 ? fd : fd_write_all(fd, buffer_slice(&index)));
}

static int write_frames(struct slice text, int fd)
{
    CLEANUP(buffer_free) struct buffer frame = BUFFER_UP_TO(2 * GIB);
    ZSTD_CCtx *compressor = ZSTD_createCCtx();
    int status =
        compressor && !ZSTD_isError(ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1))
            ? 0
            : -ENOMEM;

    for (struct slice block, end; status == 0 && text.size > 0;
         text = slice_skip(text, block.size)) {
        block = slice_cut(slice_skip(text, SEGMENT_BLOCK_SIZE - 1), '\n', &end, NULL)
                    ? slice_head(text, SEGMENT_BLOCK_SIZE + end.size)
                    : text;

        const size_t bound = ZSTD_compressBound(block.size);
        char *room = buffer_reserve(&frame, bound);
        const size_t size =
            room ? ZSTD_compress2(compressor, room, bound, block.data, block.size) : 0;
        status =
            !room || ZSTD_isError(size) ? -ENOMEM : fd_write_all(fd, (struct slice){room, size});
    }
    ZSTD_freeCCtx(compressor);
    return status;
}

static int remove_segment_file(int directory, uint64_t first_seq, bool is_compressed)
{
    const struct segment_name name = segment_name_for(first_seq, is_compressed);

    unlinkat(directory, segment_index_path_for(&name).text, 0);
    return unlinkat(directory, name.text, 0) < 0 && errno != ENOENT ? errno_code() : 0;
}

/* The compressed file keeps the plain file's mtime, which retention depends on. */
static int compress_segment(int directory, uint64_t first_seq)
{
    CLEANUP(fd_close)
    int plain = openat(directory, segment_name_for(first_seq, false).text, O_RDONLY | O_CLOEXEC);
    CLEANUP(file_unmap) struct slice text = {0};
    struct stat file_stat;

    if (plain < 0 || fstat(plain, &file_stat) < 0)
        return errno_code();

    CLEANUP(fd_close) int fd = log_temp_file_open(directory, PARTIAL);
    int status = fd < 0 ? fd : file_map(plain, &text);
    if (status == 0)
        status = write_frames(text, fd);
    if (status == 0 &&
        futimens(fd, (const struct timespec[]){file_stat.st_atim, file_stat.st_mtim}) < 0)
        status = errno_code();
    status = log_temp_file_finish(directory, fd, PARTIAL, segment_name_for(first_seq, true).text,
                                  status);
    return status < 0 ? status : remove_segment_file(directory, first_seq, false);
}

int maintenance_remove_segment(int directory, uint64_t first_seq)
{
    const int status = remove_segment_file(directory, first_seq, true);
    return status < 0 ? status : remove_segment_file(directory, first_seq, false);
}

static bool is_older_than(const struct closed_segment *segment, uint64_t age_ms)
{
    return age_ms > 0 && clock_wall_us() > segment->closed_us + age_ms * 1000;
}

/* The hash of the oldest segment's last line is the `prev` of the next segment's first line. */
static int fill_prune_candidate(int directory, const struct closed_segment *oldest, uint64_t next,
                                struct prune_candidate *to_prune)
{
    CLEANUP(segment_close) struct segment_reader reader = SEGMENT_READER_NONE;
    struct slice line;
    int status = segment_open(&reader, directory, next);

    if (status < 0 || (status = segment_next_line(&reader, &line)) <= 0)
        return status;
    if (digest_parse(line_prev(line), &to_prune->head) < 0)
        return -EBADMSG;
    to_prune->first_seq = oldest->first_seq;
    to_prune->last_seq = next - 1;
    to_prune->closed_us = oldest->closed_us;
    return 0;
}

static void keep_first_error(struct maintenance_report *report, int status, const char *verb,
                             uint64_t first_seq)
{
    if (status < 0 && !report->error.text[0])
        error_format_cause(&report->error, status, "cannot %s audit/%s", verb,
                           segment_name_for(first_seq, false).text);
}

/*
 * Returns whether it did any work. When space is short, a segment is compressed early, so that less
 * has to be pruned.
 */
static bool compress_and_index(int directory, const struct maintenance_limits *limits,
                               struct closed_segment *segment, struct maintenance_report *report)
{
    const bool is_short_of_space = limits->size_max > 0 && report->size > limits->size_max / 2;
    const bool compresses =
        !segment->is_compressed && limits->compress_after_ms > 0 &&
        (is_short_of_space || is_older_than(segment, limits->compress_after_ms));

    if (!compresses && segment->is_indexed)
        return false;

    const int compress_status = compresses ? compress_segment(directory, segment->first_seq) : 0;
    const int index_status = segment->is_indexed && compress_status < 0
                                 ? compress_status
                                 : make_index(directory, segment->first_seq);
    keep_first_error(report, compress_status, "compress", segment->first_seq);
    keep_first_error(report, index_status, "index", segment->first_seq);
    report->size -= segment->size;
    keep_first_error(report, stat_segment(directory, segment->first_seq, segment), "read",
                     segment->first_seq);
    report->size += segment->size;
    return index_status == 0;
}

/* `all` has room for every segment but the last, which is still open. */
static void maintain_segments(int directory, const struct maintenance_limits *limits,
                              const struct segment_list *segments, struct closed_segment *all,
                              struct maintenance_report *report)
{
    unsigned jobs = 0;

    for (size_t i = 0; i + 1 < segments->count; i++) {
        keep_first_error(report, stat_segment(directory, segments->first_seqs[i], &all[i]), "read",
                         all[i].first_seq);
        report->size += all[i].size;
    }
    report->to_prune.by_age = all[0].closed_us > 0 && is_older_than(&all[0], limits->retention_ms);
    for (size_t i = 0; i + 1 < segments->count && !report->to_prune.by_age && !report->has_more;
         i++) {
        jobs += compress_and_index(directory, limits, &all[i], report);
        report->has_more = jobs == JOBS_PER_ROUND;
    }
    if (report->to_prune.by_age || (limits->size_max > 0 && report->size > limits->size_max &&
                                    (!report->has_more || report->size > 2 * limits->size_max)))
        keep_first_error(
            report,
            fill_prune_candidate(directory, &all[0], segments->first_seqs[1], &report->to_prune),
            "prune", all[0].first_seq);
}

void maintenance_run(int directory, const struct maintenance_limits *limits,
                     struct maintenance_report *report)
{
    CLEANUP(segment_list_free) struct segment_list segments = {0};
    const int status = segment_list_read(directory, &segments);
    struct closed_segment *all = calloc(segments.count + 1, sizeof(*all));

    *report = (struct maintenance_report){0};
    if (status < 0 || !all)
        error_format_cause(&report->error, all ? status : -ENOMEM, "cannot list the log's files");
    if (all && segments.count >= 2)
        maintain_segments(directory, limits, &segments, all, report);
    free(all);
}
