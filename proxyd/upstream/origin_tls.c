#include "proxyd/upstream/origin_tls.h"

#include <openssl/x509v3.h>

#include "lib/tls/roots.h"
#include "lib/tls/stream.h"

enum {
    SESSIONS_MAX = 256
};

struct known_session {
    struct table_entry entry;
    struct authority_text origin;
    SSL_SESSION *session;
};

static struct known_session *find(const struct verifier *verifier, const struct authority *target)
{
    struct table_entry *entry =
        table_find(&verifier->sessions, slice_of(authority_format(target, 0).text));
    return entry ? CONTAINER_OF(entry, struct known_session, entry) : NULL;
}

static void forget(struct verifier *verifier, struct known_session *known)
{
    table_remove(&verifier->sessions, &known->entry);
    SSL_SESSION_free(known->session);
    free(known);
}

/* Returns whether it has taken the session. */
static int keep_session(SSL *tls, SSL_SESSION *session)
{
    struct verifier *verifier = SSL_CTX_get_app_data(SSL_get_SSL_CTX(tls));
    const struct authority *target = SSL_get_app_data(tls);
    struct known_session *old = find(verifier, target), *known = malloc(sizeof(*known));

    if (old || verifier->sessions.count == SESSIONS_MAX)
        forget(verifier,
               old ? old
                   : CONTAINER_OF(table_oldest(&verifier->sessions), struct known_session, entry));
    if (known)
        *known = (struct known_session){.origin = authority_format(target, 0), .session = session};
    if (known && table_add(&verifier->sessions, &known->entry, slice_of(known->origin.text)) == 0)
        return 1;
    free(known);
    return 0;
}

static SSL_CTX *make_context(struct verifier *verifier)
{
    X509_STORE *store = roots_make_store(&verifier->roots);
    SSL_CTX *context = store ? tls_context_new(TLS_client_method()) : NULL;

    if (!context) {
        X509_STORE_free(store);
        return NULL;
    }
    SSL_CTX_set_cert_store(context, store);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(context),
                                    X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_CTX_set_app_data(context, verifier);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(context, keep_session);
    return context;
}

SSL *verifier_new_connection(struct verifier *verifier, const struct authority *target,
                             bool offers_http2)
{
    const struct slice protocols = offers_http2 ? SLICE("\2h2\10http/1.1") : SLICE("\10http/1.1");
    const struct known_session *known = find(verifier, target);
    SSL *tls = verifier->context || (verifier->context = make_context(verifier))
                   ? SSL_new(verifier->context)
                   : NULL;

    INVARIANT(target->name.length > 0);
    if (!tls || !SSL_set_tlsext_host_name(tls, target->name.text) ||
        !X509_VERIFY_PARAM_set1_host(SSL_get0_param(tls), target->name.text, target->name.length) ||
        SSL_set_alpn_protos(tls, (const unsigned char *)protocols.data, (unsigned)protocols.size) !=
            0 ||
        !SSL_set_app_data(tls, target) || (known && !SSL_set_session(tls, known->session))) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_connect_state(tls);
    return tls;
}
