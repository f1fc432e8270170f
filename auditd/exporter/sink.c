#include "auditd/exporter/sink.h"

#include <openssl/ssl.h>
#include <poll.h>
#include <unistd.h>

#include "lib/tls/roots.h"

void sink_add_line(const struct export_sink *sink, const struct line *line, struct slice body,
                   struct buffer *batch)
{
    (void)sink;
    (void)line;
    buffer_add(batch, body);
    buffer_add_text(batch, "\n");
}

int sink_prepare_tls(struct export_sink *sink, const struct buffer *system_roots,
                     struct error *error)
{
    const struct exporter_settings *settings = sink->settings;
    SSL_CTX *tls = settings->uses_tls ? SSL_CTX_new(TLS_client_method()) : NULL;
    X509_STORE *store = tls && !settings->roots[0] ? roots_make_store(system_roots) : NULL;

    if (!settings->uses_tls)
        return 0;
    if (!tls)
        return FAIL_MEMORY(error);
    if (store)
        SSL_CTX_set_cert_store(tls, store);
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_options(tls, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_default_passwd_cb_userdata(tls, (char *)"");
    sink->tls = tls;
    if (settings->roots[0] && !SSL_CTX_load_verify_file(tls, settings->roots))
        return FAIL(error, -EINVAL, "%s is not a PEM file of certificates", settings->roots);
    if (settings->key[0] && (!SSL_CTX_use_certificate_chain_file(tls, settings->certificate) ||
                             !SSL_CTX_use_PrivateKey_file(tls, settings->key, SSL_FILETYPE_PEM) ||
                             !SSL_CTX_check_private_key(tls)))
        return FAIL(error, -EINVAL, "%s and %s are not PEM files of a certificate and its key",
                    settings->certificate, settings->key);
    return 0;
}

/* stdout is shared with the process that started the gateway, and may be non-blocking. */
static int write_to_stdout(struct export_sink *sink, struct slice batch, struct error *error)
{
    (void)sink;
    while (batch.size > 0) {
        const ssize_t written = write(STDOUT_FILENO, batch.data, batch.size);
        if (written < 0 && errno != EAGAIN)
            return FAIL_ERRNO(error, "cannot write to stdout");
        if (written < 0)
            poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, -1);
        batch = slice_skip(batch, (size_t)MAX(written, 0));
    }
    return 0;
}

const struct export_sink_ops stdout_sink = {sink_add_line, .send = write_to_stdout};
