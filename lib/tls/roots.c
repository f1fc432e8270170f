#include "lib/tls/roots.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/formats/base64.h"

#define ROOTS_MAX (16 * MIB)

enum {
    PEM_LINE_BYTES = 48
};

void roots_add_pem(struct buffer *roots, struct slice pem)
{
    BIO *input = pem.size > 0 ? BIO_new_mem_buf(pem.data, (int)MIN(pem.size, ROOTS_MAX)) : NULL;
    unsigned char *data;
    char *name, *header;

    for (long size; input && PEM_read_bio(input, &name, &header, &data, &size);) {
        if (strcmp(name, PEM_STRING_X509) == 0)
            buffer_add_prefixed(roots, (struct slice){(const char *)data, (size_t)size}, 3);
        OPENSSL_free(name);
        OPENSSL_free(header);
        OPENSSL_clear_free(data, (size_t)size);
    }
    BIO_free(input);
    ERR_clear_error();
}

void roots_write_pem(struct slice roots, struct buffer *pem)
{
    char line[2 * PEM_LINE_BYTES];

    for (struct cursor all = cursor_over(roots); cursor_more(&all);) {
        buffer_add_text(pem, "-----BEGIN CERTIFICATE-----\n");
        for (struct slice rest = cursor_prefixed(&all, 3); rest.size > 0;
             rest = slice_skip(rest, PEM_LINE_BYTES))
            if (base64_encode(slice_head(rest, PEM_LINE_BYTES), line, sizeof(line)))
                buffer_format(pem, "%s\n", line);
        buffer_add_text(pem, "-----END CERTIFICATE-----\n");
    }
}

static int add_file(struct buffer *roots, const char *path)
{
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    CLEANUP(file_unmap) struct slice pem = {0};
    int status = fd < 0 ? errno_code() : file_map(fd, &pem);

    roots_add_pem(roots, pem);
    return status;
}

int roots_read(const char *extra_roots, struct buffer *roots, struct error *error)
{
    *roots = BUFFER_UP_TO(ROOTS_MAX);
    if (add_file(roots, X509_get_default_cert_file()) < 0)
        add_file(roots, "/etc/ssl/certs/ca-certificates.crt");

    size_t before = buffer_size(roots);
    int status = extra_roots[0] ? add_file(roots, extra_roots) : 0;
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot read tls.extra_roots, %s", extra_roots);
    if (roots->failed)
        return FAIL_MEMORY(error);
    if (extra_roots[0] && buffer_size(roots) == before)
        return FAIL(error, -EINVAL, "tls.extra_roots, %s, holds no certificate in PEM form",
                    extra_roots);
    return 0;
}

/*
 * Searches the raw DER before parsing. That works because a CA's name is encoded identically in its
 * own certificate and in those that it issues (RFC 5280).
 */
static int find_by_subject(X509_LOOKUP *lookup, X509_LOOKUP_TYPE type, const X509_NAME *name,
                           X509_OBJECT *found)
{
    const struct buffer *roots = X509_LOOKUP_get_method_data(lookup);
    const unsigned char *name_der;
    X509 *first = NULL;
    size_t size;

    if (type != X509_LU_X509 || !X509_NAME_get0_der(name, &name_der, &size))
        return 0;
    for (struct cursor all = cursor_over(buffer_slice(roots)); cursor_more(&all);) {
        struct slice der = cursor_prefixed(&all, 3);
        const unsigned char *next = (const unsigned char *)der.data;
        X509 *root = size > 2 && der.data && memmem(der.data, der.size, name_der, size)
                         ? d2i_X509(NULL, &next, (long)der.size)
                         : NULL;
        if (root && X509_NAME_cmp(X509_get_subject_name(root), name) == 0 &&
            X509_STORE_add_cert(X509_LOOKUP_get_store(lookup), root) && !first)
            first = root;
        else
            X509_free(root);
    }

    int status = first && X509_OBJECT_set1_X509(found, first);
    X509_free(first);
    return status;
}

X509_STORE *roots_make_store(const struct buffer *roots)
{
    static X509_LOOKUP_METHOD *method;

    if (!method && (method = X509_LOOKUP_meth_new("roots")))
        X509_LOOKUP_meth_set_get_by_subject(method, find_by_subject);

    X509_STORE *store = method ? X509_STORE_new() : NULL;
    X509_LOOKUP *lookup = store ? X509_STORE_add_lookup(store, method) : NULL;
    if (lookup && X509_LOOKUP_set_method_data(lookup, (void *)roots))
        return store;
    X509_STORE_free(store);
    return NULL;
}
