#include "keyd/authorities.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include "keyd/certificate.h"
#include "keyd/publish.h"
#include "lib/base/clock.h"
#include "lib/base/cursor.h"
#include "lib/base/text.h"
#include "lib/tls/roots.h"
#include "lib/tls/trust.h"

/* The suffix of a file that holds a CA's key and certificate. lib/tls/trust.h gives the stem. */
#define SUFFIX ".ca"

struct certificate_authority {
    struct list link;
    uint32_t first_generation;
    EVP_PKEY *key;
    X509 *certificate;
    struct buffer chain; /* from the CA's own certificate to the root that guests trust */
};

static struct certificate_authority *authority_of(struct list *link)
{
    return CONTAINER_OF(link, struct certificate_authority, link);
}

/* Returns the last certificate of the chain, with its length prefix. */
static struct slice find_anchor(const struct certificate_authority *authority)
{
    struct slice rest = buffer_slice(&authority->chain), last = rest;

    for (struct cursor all = cursor_over(rest); cursor_more(&all);
         rest = slice_skip(rest, 3 + cursor_prefixed(&all, 3).size))
        last = rest;
    return last;
}

static void destroy(struct certificate_authority *authority)
{
    list_remove(&authority->link);
    EVP_PKEY_free(authority->key);
    X509_free(authority->certificate);
    buffer_free(&authority->chain);
    free(authority);
}

static int check_authority(const struct certificate_authority *authority, struct error *error)
{
    if (!authority->key)
        return FAIL(error, -EINVAL, "there is no key in PEM form without a passphrase");
    if (!authority->certificate)
        return FAIL(error, -EINVAL, "there is no certificate in PEM form");
    if (X509_check_private_key(authority->certificate, authority->key) != 1)
        return FAIL(error, -EINVAL, "the key is not that of the first certificate");
    if (X509_check_ca(authority->certificate) != 1)
        return FAIL(error, -EINVAL, "the certificate is not a CA's");
    return authority->chain.failed ? FAIL(error, -EINVAL, "the chain is too long") : 0;
}

static int add_authority(struct keyd *keyd, uint32_t first_generation, struct slice pem,
                         struct error *error)
{
    struct certificate_authority *authority = calloc(1, sizeof(*authority));
    BIO *input = authority ? BIO_new_mem_buf(pem.size ? pem.data : "", (int)pem.size) : NULL;

    if (!input) {
        free(authority);
        return FAIL_MEMORY(error);
    }
    authority->first_generation = first_generation;
    authority->key = PEM_read_bio_PrivateKey(input, NULL, NULL, (void *)"");
    BIO_reset(input);
    authority->certificate = PEM_read_bio_X509(input, NULL, NULL, NULL);
    BIO_free(input);
    authority->chain = BUFFER_UP_TO(CERTIFICATE_CHAIN_MAX - 2 * KIB);
    roots_add_pem(&authority->chain, pem);
    list_append(&keyd->authorities, &authority->link);

    const int status = check_authority(authority, error);
    ERR_clear_error();
    if (status < 0)
        destroy(authority);
    return status;
}

int authorities_load_configured(struct keyd *keyd, struct error *error)
{
    const struct config *config = &keyd->worker.settings->config;
    CLEANUP(buffer_free) struct buffer pem = BUFFER_SENSITIVE(PEM_MAX);
    int status = roots_read(config->extra_roots, &keyd->roots, error);

    keyd->has_configured_ca = config->ca_key[0] != '\0';
    if (status < 0 || !keyd->has_configured_ca)
        return status;
    status = file_read(AT_FDCWD, config->ca_certificate, &pem);
    buffer_add_text(&pem, "\n");
    if (status == 0 && strcmp(config->ca_certificate, config->ca_key) != 0)
        status = file_read(AT_FDCWD, config->ca_key, &pem);
    status = status < 0 ? FAIL_CAUSE(error, status, "cannot read them")
                        : add_authority(keyd, 0, buffer_slice(&pem), error);
    return status < 0 ? FAIL_CONTEXT(error, status, "tls.ca, %s and %s", config->ca_certificate,
                                     config->ca_key)
                      : 0;
}

static void generate_ca_pem(const struct keyd *keyd, struct buffer *pem)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate =
        key ? certificate_make_ca(key, keyd->worker.settings->config.gateway_name, clock_wall_us())
            : NULL;
    BIO *output = certificate ? BIO_new(BIO_s_secmem()) : NULL;
    char *text = NULL;

    pem->failed = !output || !PEM_write_bio_PrivateKey(output, key, NULL, NULL, 0, NULL, NULL) ||
                  !PEM_write_bio_X509(output, certificate);

    long size = pem->failed ? 0 : BIO_get_mem_data(output, &text);
    buffer_add(pem, (struct slice){text, (size_t)size});
    BIO_free(output);
    X509_free(certificate);
    EVP_PKEY_free(key);
}

static int generate_authority(struct keyd *keyd, uint32_t first_generation, struct error *error)
{
    CLEANUP(buffer_free) struct buffer pem = BUFFER_SENSITIVE(PEM_MAX);
    char name[32];

    generate_ca_pem(keyd, &pem);
    TEXT_FORMAT(name, "%s" SUFFIX, trust_format_directory(first_generation).text);

    int status = publish_file(keyd->worker.home, name, &pem, 0600);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot keep a new CA")
                      : add_authority(keyd, first_generation, buffer_slice(&pem), error);
}

static int load_generated(struct keyd *keyd, struct error *error)
{
    CLEANUP(listing_free) struct directory_listing files = {0};
    int status = directory_list(keyd->worker.home, SUFFIX, &files);

    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot list the directory keys");
    for (size_t i = 0; i < files.count; i++) {
        CLEANUP(buffer_free) struct buffer pem = BUFFER_SENSITIVE(PEM_MAX);
        struct slice stem = slice_of(files.names[i]);
        uint64_t first;
        if (!slice_strip_suffix(&stem, SUFFIX) || slice_to_number(stem, 10, UINT32_MAX, &first) < 0)
            continue;
        status = file_read(keyd->worker.home, files.names[i], &pem);
        status = status < 0 ? FAIL_CAUSE(error, status, "cannot read it")
                            : add_authority(keyd, (uint32_t)first, buffer_slice(&pem), error);
        if (status < 0)
            return FAIL_CONTEXT(
                error, status, "the CA in keys/%s, which a new one would replace if you deleted it",
                files.names[i]);
    }
    return list_is_empty(&keyd->authorities) ? generate_authority(keyd, 0, error) : 0;
}

/* Writes the public files of each CA in the list, and removes those of any other CA. */
static int publish_all(struct keyd *keyd, struct error *error)
{
    CLEANUP(listing_free) struct directory_listing published = {0};
    int status = 0;

    LIST_EACH(link, &keyd->authorities)
        if (status == 0)
            status = publish_authority(keyd, authority_of(link)->first_generation,
                                       find_anchor(authority_of(link)));
    if (status == 0)
        status = directory_list(keyd->worker.trust, "", &published);
    for (size_t i = 0; i < published.count; i++) {
        bool is_wanted = false;
        LIST_EACH(link, &keyd->authorities)
            is_wanted |=
                strcmp(published.names[i],
                       trust_format_directory(authority_of(link)->first_generation).text) == 0;
        if (!is_wanted)
            publish_remove_authority(keyd, published.names[i]);
    }
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write the CA's files in " TRUST_DIRECTORY)
                      : 0;
}

int authorities_open(struct keyd *keyd, struct error *error)
{
    int status = keyd->has_configured_ca ? 0 : load_generated(keyd, error);
    return status < 0 ? status : publish_all(keyd, error);
}

static void erase(struct keyd *keyd, struct certificate_authority *authority)
{
    const struct trust_directory_name name = trust_format_directory(authority->first_generation);
    char file[32];

    TEXT_FORMAT(file, "%s" SUFFIX, name.text);
    unlinkat(keyd->worker.home, file, 0);
    publish_remove_authority(keyd, name.text);
    destroy(authority);
}

int authorities_rotate(struct keyd *keyd, const struct rotation_message *request,
                       struct error *error)
{
    if (keyd->has_configured_ca)
        return FAIL(error, -EINVAL,
                    "the CA is the config's; replace the files of tls.ca, and restart the gateway");
    if (generate_authority(keyd, request->first_generation, error) < 0)
        return -EIO;

    const struct list *newest = keyd->authorities.previous;
    LIST_EACH(link, &keyd->authorities)
        if (link != newest && authority_of(link)->first_generation == request->first_generation)
            destroy(authority_of(link)); /* the new CA has replaced its files */

    int status = publish_all(keyd, error);
    LIST_EACH(link, &keyd->authorities)
        if (link != newest && (request->withdraws ||
                               authority_of(link)->first_generation > request->first_generation))
            erase(keyd, authority_of(link));
    return status;
}

uint64_t authorities_find_expiry(struct keyd *keyd)
{
    const X509 *newest = authority_of(keyd->authorities.previous)->certificate;
    struct tm expiry = {0};

    ASN1_TIME_to_tm(X509_get0_notAfter(newest), &expiry);
    return (uint64_t)MAX(timegm(&expiry), 1) * 1000000;
}

/* Returns the CA for a sandbox's generation. It must choose as trust_find() does. */
static struct certificate_authority *find_for_generation(struct keyd *keyd, uint32_t generation)
{
    struct certificate_authority *found = NULL;

    LIST_EACH(link, &keyd->authorities)
        if (!found || authority_of(link)->first_generation <= generation)
            found = authority_of(link);
    return found;
}

void authorities_prune(struct keyd *keyd)
{
    LIST_EACH(link, &keyd->authorities) {
        bool is_needed = !keyd->knows_every_sandbox || link == keyd->authorities.previous;
        for (size_t slot = 0; !is_needed && slot < ARRAY_SIZE(keyd->sandbox_table.slots); slot++)
            is_needed =
                keyd->sandbox_table.slots[slot] &&
                find_for_generation(keyd, keyd->sandbox_table.slots[slot]->handle.generation) ==
                    authority_of(link);
        if (!is_needed)
            erase(keyd, authority_of(link));
    }
}

static bool is_inspected(const struct sandbox_entry *entry, const struct authority *target)
{
    struct decision decision = decide_connection(&entry->policy_context, target);
    return decision_allows(&decision) && decision.inspects;
}

void authorities_sign(struct keyd *keyd, struct certificate_message *request)
{
    const struct sandbox_entry *entry = sandbox_table_find(&keyd->sandbox_table, request->handle);
    const struct certificate_authority *authority =
        find_for_generation(keyd, request->handle.generation);
    const char *cluster_domain = keyd->worker.settings->config.kubernetes.cluster.domain.text;
    const unsigned char *next = (const unsigned char *)request->der;
    struct authority target = {.port = (uint16_t)request->port};
    bool is_permitted = entry && hostname_parse(slice_of(request->name), &target.name) == 0 &&
                        is_inspected(entry, &target);
    EVP_PKEY *key = is_permitted
                        ? d2i_PUBKEY(NULL, &next, (long)MIN(request->size, sizeof(request->der)))
                        : NULL;
    X509 *certificate =
        key ? certificate_make_leaf(authority->certificate, authority->key, &target.name,
                                    cluster_domain, key, clock_wall_us())
            : NULL;
    struct buffer chain = BUFFER_IN(request->der);
    unsigned char *der = NULL;
    int size = certificate ? i2d_X509(certificate, &der) : 0;

    buffer_add_prefixed(&chain, (struct slice){(const char *)der, (size_t)MAX(size, 0)}, 3);
    buffer_add(&chain, slice_head(buffer_slice(&authority->chain),
                                  buffer_size(&authority->chain) - find_anchor(authority).size));
    request->size = size > 0 && !chain.failed ? (uint32_t)buffer_size(&chain) : 0;
    OPENSSL_free(der);
    X509_free(certificate);
    EVP_PKEY_free(key);
    ERR_clear_error();
}
