#include "keyd/certificate.h"

#include <openssl/x509v3.h>

#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "lib/ipc/message.h"

enum {
    DAY = 86400,
    CA_DAYS = 3650,
    COMMON_NAME_MAX = 64,
};

struct x509_extension_value {
    int id;
    const char *value;
};

static bool add_name(X509_NAME *subject, const char *field, const char *text)
{
    return X509_NAME_add_entry_by_txt(subject, field, MBSTRING_UTF8, (const unsigned char *)text,
                                      -1, -1, 0);
}

/* The certificate is valid from a day ago, for guests whose clocks are behind. */
static X509 *begin_certificate(EVP_PKEY *key, const char *common_name, uint64_t now_us, int days)
{
    X509 *certificate = X509_new();
    time_t now = (time_t)(now_us / 1000000);

    if (certificate && X509_set_version(certificate, X509_VERSION_3) &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), random_number() | 1ULL << 63) &&
        X509_time_adj(X509_getm_notBefore(certificate), -DAY, &now) &&
        X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, &now) &&
        add_name(X509_get_subject_name(certificate), "O", "Postern") &&
        (strlen(common_name) > COMMON_NAME_MAX ||
         add_name(X509_get_subject_name(certificate), "CN", common_name)) &&
        X509_set_pubkey(certificate, key))
        return certificate;
    X509_free(certificate);
    return NULL;
}

/* Takes ownership of `certificate`, which may be NULL. Returns it signed, or NULL. */
static X509 *sign(X509 *certificate, X509 *issuer, EVP_PKEY *issuer_key,
                  const struct x509_extension_value *extensions, size_t count)
{
    bool has_own_digest =
        EVP_PKEY_is_a(issuer_key, "ED25519") || EVP_PKEY_is_a(issuer_key, "ED448");
    bool is_valid = certificate && X509_set_issuer_name(certificate, X509_get_subject_name(issuer));
    X509V3_CTX context = {0};

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (size_t i = 0; is_valid && i < count; i++) {
        X509_EXTENSION *extension =
            X509V3_EXT_conf_nid(NULL, &context, extensions[i].id, extensions[i].value);
        is_valid = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
    }
    if (is_valid && X509_sign(certificate, issuer_key, has_own_digest ? NULL : EVP_sha256()) > 0)
        return certificate;
    X509_free(certificate);
    return NULL;
}

X509 *certificate_make_ca(EVP_PKEY *key, const char *gateway_name, uint64_t now_us)
{
    static const struct x509_extension_value extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
    };
    char host[40], name[COMMON_NAME_MAX + 1];

    text_copy_printable(host, sizeof(host), slice_of(gateway_name));
    TEXT_FORMAT(name, "Postern CA %08x %s", (unsigned)random_number(), host);

    X509 *certificate = begin_certificate(key, name, now_us, CA_DAYS);
    return sign(certificate, certificate, key, extensions, ARRAY_SIZE(extensions));
}

X509 *certificate_make_leaf(X509 *issuer, EVP_PKEY *issuer_key, const struct hostname *name,
                            const char *cluster_domain, EVP_PKEY *key, uint64_t now_us)
{
    char alternative[(1 + CLUSTER_SEARCH_COUNT) * (sizeof(",DNS:") + HOSTNAME_LENGTH_MAX)];
    struct buffer names = BUFFER_IN(alternative);
    struct hostname short_names[CLUSTER_SEARCH_COUNT];
    const size_t short_count = cluster_list_short_names(name, cluster_domain, short_names);
    const struct x509_extension_value extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_alt_name, alternative},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid,issuer"},
    };

    buffer_format(&names, "DNS:%s", name->text);
    for (size_t i = 0; i < short_count; i++)
        buffer_format(&names, ",DNS:%s", short_names[i].text);
    INVARIANT(buffer_text(&names));
    return sign(begin_certificate(key, name->text, now_us, CERTIFICATE_LIFETIME_DAYS), issuer,
                issuer_key, extensions, ARRAY_SIZE(extensions));
}
