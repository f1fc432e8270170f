/*
 * Archives the log's closed segments and checkpoints as objects in an S3 bucket. A batch has a line
 * for each object: either a checkpoint's own line, or the first seq of a segment.
 */
#include <inttypes.h>
#include <openssl/evp.h>

#include "auditd/exporter/http_client.h"
#include "lib/audit/log/statement.h"
#include "lib/audit/log/walk.h"
#include "lib/base/file.h"
#include "lib/formats/base64.h"

struct archive_object {
    const struct log_id *log;
    const char *name; /* relative to the log's prefix in the bucket */
    struct slice contents;
    struct digest hash;
};

static void add_checkpoint(const struct export_sink *sink, const struct line *line,
                           struct slice body, struct buffer *batch)
{
    if (line->type == RECORD_CHECKPOINT)
        sink_add_line(sink, line, body, batch);
}

static void add_segment(uint64_t first_seq, struct buffer *batch)
{
    buffer_format(batch, "%" PRIu64 "\n", first_seq);
}

static int parse_checkpoint(struct slice bytes, struct signed_statement *checkpoint)
{
    struct line line;

    return line_read(bytes, &line) < 0 || line.type != RECORD_CHECKPOINT
               ? -EINVAL
               : statement_from_line(&line, checkpoint);
}

/* Finds any checkpoint from `first_seq` on. The caller only needs the log id in it. */
static int find_checkpoint(int directory, uint64_t first_seq, struct signed_statement *checkpoint)
{
    CLEANUP(log_walk_end) struct log_walk walk;
    struct slice bytes;
    int status;

    log_walk_start(&walk, directory,
                   &(struct segment_index_query){.types = 1U << RECORD_CHECKPOINT}, first_seq - 1);
    while ((status = log_walk_next(&walk, &bytes)) > 0 || status == -EAGAIN)
        if (status > 0 && parse_checkpoint(bytes, checkpoint) == 0)
            return 0;
    return status < 0 ? status : -ENOENT;
}

/* Content-MD5 is always sent, because a bucket with Object Lock requires it. */
static int send_object(struct export_sink *sink, const struct archive_object *object,
                       bool only_if_new, struct error *error)
{
    const struct s3_bucket *bucket = &sink->secrets->bucket;
    const struct slice contents = object->contents;
    struct sink_http_client *client = sink_http_prepare(sink);
    char storage[KIB], md5_text[32];
    struct buffer url = BUFFER_IN(storage);
    uint8_t md5[16];

    buffer_format(&url, "%s/audit/", bucket->url);
    url_encode(&url, slice_of(sink->config->gateway_name), "");
    buffer_format(&url, "/%s/%s", statement_format_log_id(object->log).text, object->name);
    if (!EVP_Q_digest(NULL, "MD5", NULL, contents.data, contents.size, md5, NULL) ||
        !base64_encode(SLICE_OF_OBJECT(md5), md5_text, sizeof(md5_text)))
        md5_text[0] = '\0';
    if (!client || !buffer_text(&url) ||
        curl_easy_setopt(client->handle, CURLOPT_CUSTOMREQUEST, "PUT") ||
        !libcurl_add_line(&client->headers, "Content-Type: application/octet-stream") ||
        !libcurl_add_header(&client->headers, "Content-MD5", slice_of(md5_text)) ||
        (only_if_new && !libcurl_add_line(&client->headers, "If-None-Match: *")) ||
        !libcurl_sign_aws(client->handle, &client->headers, bucket,
                          digest_format(&object->hash).text))
        return FAIL_MEMORY(error);
    if (sink_http_send(client, buffer_text(&url), contents, error) == 0)
        return 0;
    libcurl_add_s3_error(buffer_slice(&client->response), error);
    if (client->status == 412)
        return -EEXIST;
    return client->status == 501 ? -ENOTSUP : -EIO;
}

/*
 * A log that is restored from a backup goes on to write different records under the same names. The
 * archive may be the only copy of the earlier records, so a second version goes under resent/.
 */
static int put_without_overwrite(struct export_sink *sink,
                                 const struct signed_statement *checkpoint, const char *name,
                                 struct slice contents, struct error *error)
{
    struct archive_object object = {&checkpoint->log, name, contents, digest_of(contents)};
    char other_name[160];
    const int status = send_object(sink, &object, true, error);

    if (status == -EEXIST) {
        TEXT_FORMAT(other_name, "resent/%s/%s", digest_format(&object.hash).text, name);
        object.name = other_name;
    } else if (status != -ENOTSUP) { /* -ENOTSUP: the store has no conditional writes */
        return status;
    }
    return send_object(sink, &object, false, error);
}

static int put_segment(struct export_sink *sink, uint64_t first_seq, struct error *error)
{
    CLEANUP(segment_close) struct segment_reader reader = SEGMENT_READER_NONE;
    CLEANUP(file_unmap) struct slice contents = {0};
    struct signed_statement checkpoint;
    int status = segment_open(&reader, sink->log, first_seq);

    if (status == 0)
        status = file_map(reader.fd, &contents);
    if (status == 0)
        status = find_checkpoint(sink->log, first_seq, &checkpoint);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot read audit/%s, or a checkpoint after it",
                          segment_name_for(first_seq, false).text);
    return put_without_overwrite(sink, &checkpoint, reader.name.text, contents, error);
}

static int put_checkpoint(struct export_sink *sink, struct slice line, struct error *error)
{
    struct signed_statement checkpoint;
    char name[64];

    if (parse_checkpoint(line, &checkpoint) < 0)
        return 0; /* the line is archived with its segment, where verification finds the fault */
    TEXT_FORMAT(name, "checkpoints/%020" PRIu64 ".json", checkpoint.length + 1);
    return put_without_overwrite(sink, &checkpoint, name, (struct slice){line.data, line.size + 1},
                                 error);
}

static int put_all(struct export_sink *sink, struct slice batch, struct error *error)
{
    uint64_t first_seq;
    int status = 0;

    for (struct slice line; status == 0 && slice_next(&batch, '\n', &line);)
        status = slice_to_number(line, 10, INT64_MAX, &first_seq) == 0
                     ? put_segment(sink, first_seq, error)
                     : put_checkpoint(sink, line, error);
    return status;
}

const struct export_sink_ops s3_sink = {add_checkpoint, put_all, .add_segment = add_segment};
