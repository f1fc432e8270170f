#include "lib/tls/server.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "lib/tls/stream.h"

static void free_bio(BIO **bio)
{
    BIO_free(*bio);
}

/* Adds one certificate to the context. Returns false on failure. */
typedef bool certificate_user(SSL_CTX *context, X509 *certificate);

static bool add_to_chain(SSL_CTX *context, X509 *certificate)
{
    if (!SSL_CTX_get0_certificate(context))
        return SSL_CTX_use_certificate(context, certificate);
    return SSL_CTX_add1_chain_cert(context, certificate);
}

static bool add_client_ca(SSL_CTX *context, X509 *certificate)
{
    return X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate) &&
           SSL_CTX_add_client_CA(context, certificate);
}

/* Fails for a text with no certificate, and for one that is cut short. */
static bool use_certificates(SSL_CTX *context, const char *text, certificate_user *use)
{
    CLEANUP(free_bio) BIO *input = BIO_new_mem_buf(text, -1);
    size_t count = 0;

    for (X509 *each; input && (each = PEM_read_bio_X509(input, NULL, NULL, (char[]){""}));) {
        const bool is_used = use(context, each);

        X509_free(each);
        if (!is_used)
            return false;
        count++;
    }
    if (count == 0 || ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return false;
    ERR_clear_error();
    return true;
}

static bool use_key(SSL_CTX *context, const char *text)
{
    CLEANUP(free_bio) BIO *input = BIO_new_mem_buf(text, -1);
    /* Without a passphrase, OpenSSL would ask for one on the terminal. */
    EVP_PKEY *key = input ? PEM_read_bio_PrivateKey(input, NULL, NULL, (char[]){""}) : NULL;
    const bool is_used =
        key && SSL_CTX_use_PrivateKey(context, key) && SSL_CTX_check_private_key(context);

    EVP_PKEY_free(key);
    return is_used;
}

static int fail_for_file(struct error *error, const char *problem)
{
    const char *cause = ERR_reason_error_string(ERR_peek_error());

    ERR_clear_error();
    return FAIL(error, -EINVAL, "%s (%s)", problem, cause ? cause : "no cause is known");
}

static int configure(SSL_CTX *context, const struct server_pem *pem, struct error *error)
{
    ERR_clear_error();
    if (!use_certificates(context, pem->chain, add_to_chain))
        return fail_for_file(error, "cert must be a PEM file of certificates");
    if (!use_key(context, pem->key))
        return fail_for_file(error, "key must be a PEM file of the certificate's unencrypted key");
    if (pem->client_ca[0]) {
        if (!use_certificates(context, pem->client_ca, add_client_ca))
            return fail_for_file(error, "client_ca must be a PEM file of certificates");
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
        /* Naming an intermediate CA admits its clients, and not all those of its root. */
        X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    }
    /* Resumption is off, so that a client's certificate is checked on each connection. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    return 0;
}

int tls_server_load(const struct server_pem *pem, SSL_CTX **context, struct error *error)
{
    SSL_CTX *loaded = NULL;

    if (pem->key[0]) {
        loaded = tls_context_new(TLS_server_method());

        const int status = loaded ? configure(loaded, pem, error) : FAIL_MEMORY(error);
        if (status < 0) {
            SSL_CTX_free(loaded);
            return status;
        }
    }
    SSL_CTX_free(*context);
    *context = loaded;
    return 0;
}

int tls_server_check(const struct server_pem *pem, struct error *error)
{
    SSL_CTX *context = NULL;
    const int status = tls_server_load(pem, &context, error);

    SSL_CTX_free(context);
    return status;
}
