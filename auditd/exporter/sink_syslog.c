/*
 * The syslog sink: RFC 5424 over TCP or TLS.
 *
 * Syslog has no acknowledgement, and data in the receiver's kernel is lost if the receiver stops
 * before reading it. But a receiver only closes its side without a reset once it has read up to our
 * close. So a clean close of the connection serves as the acknowledgement.
 */
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "auditd/exporter/sink.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

enum {
    FACILITY_AUDIT = 13,
    SEVERITY_WARNING = 4,
    SEVERITY_NOTICE,
    SEVERITY_INFORMATION,
    SETTLE_MS = 300, /* time for the receiver to pass on the messages that it has read */
    CLOSING_READS_MAX = 16,
};

struct syslog_connection {
    int fd;
    SSL *tls;
};

static int severity_of(const struct line *line)
{
    if (line->type == RECORD_ALERT)
        return SEVERITY_WARNING;
    return line_is_denial(line) ? SEVERITY_NOTICE : SEVERITY_INFORMATION;
}

static void add_message(const struct export_sink *sink, const struct line *line, struct slice body,
                        struct buffer *batch)
{
    const bool is_plain = line->gateway.size > 0 && slice_is_alphanumeric_or(line->gateway, ".-_:");
    char head[256];

    TEXT_FORMAT(head, "<%d>1 %.*s %.*s postern - %.*s - ", 8 * FACILITY_AUDIT + severity_of(line),
                SLICE_ARGS(slice_head(line->time, 32)),
                SLICE_ARGS(is_plain ? slice_head(line->gateway, 64) : SLICE("-")),
                SLICE_ARGS(slice_head(line->type_name, 32)));
    if (!sink->settings->newline_framing)
        buffer_format(batch, "%zu ", strlen(head) + body.size);
    buffer_add_text(batch, head);
    buffer_add(batch, body);
    buffer_add_text(batch, sink->settings->newline_framing ? "\n" : "");
}

static int disconnect(struct export_sink *sink, int status)
{
    struct syslog_connection *connection = sink->state;

    SSL_free(connection->tls);
    fd_close(&connection->fd);
    free(connection);
    sink->state = NULL;
    ERR_clear_error();
    return status;
}

static void set_timeouts(int fd, unsigned ms)
{
    const struct timeval wait = {.tv_sec = ms / 1000};

    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof(wait));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof(wait));
}

static int socket_error_code(void)
{
    if (errno == EAGAIN || errno == EINPROGRESS)
        return -ETIMEDOUT;
    return errno == 0 ? -EPIPE : errno_code();
}

static int dial(const char *host, uint16_t port, struct error *error)
{
    struct addrinfo *found;
    char service[8];
    int status = -EHOSTUNREACH;

    TEXT_FORMAT(service, "%u", port);
    const int lookup_status =
        getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (lookup_status != 0)
        return FAIL(error, status, "cannot look %s up: %s", host, gai_strerror(lookup_status));
    for (const struct addrinfo *each = found; each && status < 0; each = each->ai_next) {
        CLEANUP(fd_close) int fd = socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        set_timeouts(fd, SINK_CONNECT_TIMEOUT_MS);
        status =
            connect(fd, each->ai_addr, each->ai_addrlen) < 0 ? socket_error_code() : fd_take(&fd);
    }
    freeaddrinfo(found);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot connect to %s:%u", host, port) : status;
}

static int tls_handshake(const struct export_sink *sink, struct syslog_connection *connection,
                         const char *host, struct error *error)
{
    SSL *tls = connection->tls = SSL_new(sink->tls);

    if (!tls || !SSL_set_fd(tls, connection->fd) || !SSL_set1_host(tls, host) ||
        (sink->settings->server.name.length > 0 && !SSL_set_tlsext_host_name(tls, host)))
        return FAIL_MEMORY(error);
    if (SSL_connect(tls) == 1)
        return 0;

    const long verify_result = SSL_get_verify_result(tls);
    const char *cause = verify_result != X509_V_OK ? X509_verify_cert_error_string(verify_result)
                                                   : ERR_reason_error_string(ERR_peek_error());
    return FAIL(error, -EPROTO, "TLS with %s failed: %s", host,
                cause ? cause : "it did not answer");
}

static int connect_to_receiver(struct export_sink *sink, struct error *error)
{
    const struct authority *server = &sink->settings->server;
    const struct address_text address = address_format(&server->address);
    const char *host = server->name.length > 0 ? server->name.text : address.text;
    struct syslog_connection *connection = sink->state = calloc(1, sizeof(*connection));

    if (!connection)
        return FAIL_MEMORY(error);
    connection->fd = dial(host, server->port, error);
    if (connection->fd < 0 || (sink->tls && tls_handshake(sink, connection, host, error) < 0))
        return disconnect(sink, -EIO);
    set_timeouts(connection->fd, SINK_TIMEOUT_MS);
    return 0;
}

static int send_batch(struct export_sink *sink, struct slice batch, struct error *error)
{
    if (!sink->state && connect_to_receiver(sink, error) < 0)
        return -EIO;
    for (const struct syslog_connection *connection = sink->state; batch.size > 0;) {
        errno = 0;
        const ssize_t sent = connection->tls
                                 ? SSL_write(connection->tls, batch.data, (int)batch.size)
                                 : write(connection->fd, batch.data, batch.size);
        const int cause = socket_error_code();
        if (sent <= 0)
            return disconnect(sink, FAIL_CAUSE(error, cause, "cannot send"));
        batch = slice_skip(batch, (size_t)sent);
    }
    return 0;
}

/* Reads until the receiver closes. A receiver sends no data, but TLS may send its own messages. */
static bool ends_cleanly(const struct syslog_connection *connection)
{
    char ignored[4 * KIB];
    ssize_t got = 1;

    for (int reads = 0; got > 0 && reads < CLOSING_READS_MAX; reads++)
        got = connection->tls ? SSL_read(connection->tls, ignored, sizeof(ignored))
                              : read(connection->fd, ignored, sizeof(ignored));
    return connection->tls ? SSL_get_error(connection->tls, (int)got) == SSL_ERROR_ZERO_RETURN
                           : got == 0;
}

static int confirm(struct export_sink *sink, struct error *error)
{
    const struct syslog_connection *connection = sink->state;

    if (poll(&(struct pollfd){connection->fd, POLLRDHUP, 0}, 1, SETTLE_MS) != 0)
        return disconnect(sink, FAIL(error, -EPIPE, "the receiver closed the connection"));
    if (connection->tls)
        SSL_shutdown(connection->tls);
    else
        shutdown(connection->fd, SHUT_WR);
    return disconnect(sink,
                      ends_cleanly(connection)
                          ? 0
                          : FAIL(error, -EPIPE, "the receiver did not read all that was sent"));
}

const struct export_sink_ops syslog_sink = {add_message, send_batch, .confirm = confirm};
