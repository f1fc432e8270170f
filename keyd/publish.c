#include "keyd/publish.h"

#include <fcntl.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "keyd/nss_store.h"
#include "lib/base/cursor.h"
#include "lib/base/text.h"
#include "lib/tls/roots.h"
#include "lib/tls/trust.h"

#define PARTIAL ".partial"

int publish_file(int directory, const char *name, const struct buffer *contents, mode_t mode)
{
    CLEANUP(buffer_free) struct buffer existing = BUFFER_SENSITIVE(TRUST_FILE_MAX);

    if (contents->failed)
        return -ENOMEM;
    if (file_read(directory, name, &existing) == 0 &&
        slice_equal(buffer_slice(&existing), buffer_slice(contents)))
        return 0;

    CLEANUP(fd_close)
    int fd =
        openat(directory, PARTIAL, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    int status = fd < 0 ? errno_code() : fd_write_all(fd, buffer_slice(contents));
    bool is_private = !(mode & S_IROTH); /* a public file needs no fsync: each start rewrites it */
    if (status == 0 &&
        (fchmod(fd, mode) < 0 || (is_private && fsync(fd) < 0) ||
         renameat(directory, PARTIAL, directory, name) < 0 || (is_private && fsync(directory) < 0)))
        return errno_code();
    return status;
}

/*
 * Writes a Java key store (JKS, version 2). Its final digest is keyed with "changeit", the default
 * password of Java's trust stores.
 */
static void write_java_store(struct slice roots, struct buffer *out)
{
    enum {
        TRUSTED_CERTIFICATE = 2
    };
    unsigned char digest[SHA_DIGEST_LENGTH];
    char alias[24];
    size_t count = 0;

    for (struct cursor all = cursor_over(roots); cursor_more(&all); cursor_prefixed(&all, 3))
        count++;
    for (const char *letter = "changeit"; *letter; letter++)
        buffer_add_integer(out, (uint8_t)*letter, 2);
    buffer_add_text(out, "Mighty Aphrodite");

    const size_t key_size = buffer_size(out);
    buffer_add_integer(out, 0xfeedfeed00000002, 8);
    buffer_add_integer(out, count, 4);
    for (struct cursor all = cursor_over(roots); cursor_more(&all);) {
        TEXT_FORMAT(alias, "root-%zu", count--);
        buffer_add_integer(out, TRUSTED_CERTIFICATE, 4);
        buffer_add_prefixed(out, slice_of(alias), 2);
        buffer_add_integer(out, 0, 8); /* the entry's creation time */
        buffer_add_prefixed(out, SLICE("X.509"), 2);
        buffer_add_prefixed(out, cursor_prefixed(&all, 3), 4);
    }
    if (out->failed)
        return;
    out->failed = !SHA1((const unsigned char *)buffer_slice(out).data, buffer_size(out), digest);
    buffer_consume(out, key_size);
    buffer_add(out, SLICE_OF_OBJECT(digest));
}

static int write_files(int directory, struct slice anchor, struct slice roots)
{
    CLEANUP(buffer_free)
    struct buffer all = BUFFER_UP_TO(TRUST_FILE_MAX), text = BUFFER_UP_TO(TRUST_FILE_MAX);
    struct cursor anchors = cursor_over(anchor);

    roots_write_pem(anchor, &text);

    int status = publish_file(directory, TRUST_CA, &text, 0644);
    roots_write_pem(roots, &text);
    if (status == 0)
        status = publish_file(directory, TRUST_BUNDLE, &text, 0644);
    buffer_clear(&text);
    nss_store_write(cursor_prefixed(&anchors, 3), &text);
    if (status == 0)
        status = publish_file(directory, TRUST_NSS_STORE, &text, 0644);
    buffer_add(&all, anchor);
    buffer_add(&all, roots);
    buffer_clear(&text);
    write_java_store(buffer_slice(&all), &text);
    text.failed |= all.failed;
    return status < 0 ? status : publish_file(directory, TRUST_JAVA_STORE, &text, 0644);
}

/* A new directory is filled under a temporary name, so that readers never see it incomplete. */
int publish_authority(const struct keyd *keyd, uint32_t first_generation, struct slice anchor)
{
    const struct trust_directory_name name = trust_format_directory(first_generation);
    bool is_new = faccessat(keyd->worker.trust, name.text, F_OK, 0) < 0;
    CLEANUP(fd_close)
    int directory = directory_make(keyd->worker.trust, is_new ? PARTIAL : name.text, 0755);
    int status =
        directory < 0 ? directory : write_files(directory, anchor, buffer_slice(&keyd->roots));

    if (status == 0 && is_new &&
        (fchmod(directory, 0755) < 0 ||
         renameat(keyd->worker.trust, PARTIAL, keyd->worker.trust, name.text) < 0))
        return errno_code();
    return status;
}

void publish_remove_authority(const struct keyd *keyd, const char *name)
{
    static const char *const files[] = {TRUST_CA, TRUST_BUNDLE, TRUST_JAVA_STORE, TRUST_NSS_STORE,
                                        PARTIAL};
    CLEANUP(fd_close) int directory = directory_open(keyd->worker.trust, name);

    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        unlinkat(directory, files[i], 0);
    unlinkat(keyd->worker.trust, name, AT_REMOVEDIR);
}
