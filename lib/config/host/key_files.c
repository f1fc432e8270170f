#include "lib/config/host/key_files.h"

#include <fcntl.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define TOKEN_KEY_FILE_MAX (16 * KIB)

enum {
    TOKEN_KEY_LENGTH_MIN = 32
};

/* Leaves `out` as it is if there is no path. */
static int read_pem(const char *path, char *out, size_t size, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_SENSITIVE(size - 1);

    if (!path[0])
        return 0;

    const int status = file_read(AT_FDCWD, path, &text);
    if (status == -EFBIG)
        return FAIL(error, status, "%s has more than %zu KiB", path, size / KIB);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot read %s", path);
    text_copy(out, size, buffer_slice(&text));
    /* An empty key would turn TLS off, and an empty client_ca would admit every client. */
    if (strlen(out) != buffer_size(&text) || !out[0])
        return FAIL(error, -EINVAL, "%s is not a PEM file", path);
    return 0;
}

int key_files_read_tls(const struct tls_files *files, const char *name, struct server_pem *pem,
                       struct error *error)
{
    memset(pem, 0, sizeof(*pem));

    int status = read_pem(files->certificate, pem->chain, sizeof(pem->chain), error);
    if (status == 0)
        status = read_pem(files->key, pem->key, sizeof(pem->key), error);
    if (status == 0)
        status = read_pem(files->client_ca, pem->client_ca, sizeof(pem->client_ca), error);
    if (status == 0)
        status = tls_server_check(pem, error);
    return status < 0 ? FAIL_CONTEXT(error, status, "cannot use %s", name) : 0;
}

static int parse_token_keys(struct slice text, struct token_keys *keys)
{
    struct slice line;

    slice_strip_prefix(&text, UTF8_BYTE_ORDER_MARK);
    while (slice_next(&text, '\n', &line)) {
        line = slice_trim(line);
        if (line.size == 0)
            continue;
        /* The limit on characters keeps a comment from being taken for a key. */
        if (line.size < TOKEN_KEY_LENGTH_MIN || !slice_is_alphanumeric_or(line, "+/=_-") ||
            keys->count == TOKEN_KEYS_MAX)
            return -EINVAL;
        keys->all[keys->count++] = digest_of(line);
    }
    return keys->count > 0 ? 0 : -EINVAL;
}

static int read_token_keys(const char *path, struct token_keys *keys, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_SENSITIVE(TOKEN_KEY_FILE_MAX);

    *keys = (struct token_keys){0};
    if (!path[0])
        return 0;

    const int status = file_read(AT_FDCWD, path, &text);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot read listen.token_key_file, %s", path);
    if (parse_token_keys(buffer_slice(&text), keys) < 0)
        return FAIL(error, -EINVAL,
                    "listen.token_key_file, %s, must hold 1 to %d keys, one on each line, of at "
                    "least %d hexadecimal or base64 digits; make one with: openssl rand -hex 32",
                    path, TOKEN_KEYS_MAX, TOKEN_KEY_LENGTH_MIN);
    return 0;
}

int key_files_read(const struct config *config, struct listener_keys *keys, struct error *error)
{
    int status = key_files_read_tls(&config->api_tls, "tls.api", &keys->api, error);

    if (status == 0)
        status = key_files_read_tls(&config->proxy_tls, "tls.proxy", &keys->proxy, error);
    if (status == 0)
        status = read_token_keys(config->token_key_file, &keys->tokens, error);
    return status;
}
