#include "proxyd/upstream/origin_tls.h"

#include <openssl/x509v3.h>

#include "lib/base/text.h"
#include "lib/policy/cluster_name.h"
#include "lib/policy/policy.h"
#include "lib/tls/roots.h"
#include "lib/tls/stream.h"

enum {
    SESSIONS_MAX = 256
};

struct cached_tls_session {
    struct table_entry entry;
    struct authority_text origin;
    SSL_SESSION *session;
};

static struct cached_tls_session *find(const struct origin_tls *origin_tls,
                                       const struct authority *target)
{
    struct table_entry *entry =
        table_find(&origin_tls->sessions, slice_of(authority_format(target, 0).text));
    return entry ? CONTAINER_OF(entry, struct cached_tls_session, entry) : NULL;
}

static void evict(struct origin_tls *origin_tls, struct cached_tls_session *cached)
{
    table_remove(&origin_tls->sessions, &cached->entry);
    SSL_SESSION_free(cached->session);
    free(cached);
}

/* Keeps only the newest session of each origin. Returns 1 if it has taken the session. */
static int on_new_session(SSL *tls, SSL_SESSION *session)
{
    struct origin_tls *origin_tls = SSL_CTX_get_app_data(SSL_get_SSL_CTX(tls));
    const char *name = X509_VERIFY_PARAM_get0_host(SSL_get0_param(tls), 0);
    const struct origin_tls_state *state = SSL_get_app_data(tls);
    struct authority target = {.port = state->port};

    if (state->asked_for_certificate) /* a resumed session would not show that */
        return 0;
    target.name.length = (uint8_t)strlen(name);
    TEXT_COPY(target.name.text, slice_of(name));

    struct cached_tls_session *replaced = find(origin_tls, &target);
    if (!replaced && origin_tls->sessions.count == SESSIONS_MAX)
        replaced =
            CONTAINER_OF(table_oldest(&origin_tls->sessions), struct cached_tls_session, entry);
    if (replaced)
        evict(origin_tls, replaced);

    struct cached_tls_session *cached = malloc(sizeof(*cached));
    if (!cached)
        return 0;
    *cached =
        (struct cached_tls_session){.origin = authority_format(&target, 0), .session = session};
    if (table_add(&origin_tls->sessions, &cached->entry, slice_of(cached->origin.text)) == 0)
        return 1;
    free(cached);
    return 0;
}

/* proxyd has no certificate to give. Many origins only ask, and go on without one. */
static int on_certificate_request(SSL *tls, void *context)
{
    struct origin_tls_state *state = SSL_get_app_data(tls);

    (void)context;
    state->asked_for_certificate = true;
    return 1;
}

static SSL_CTX *make_context(struct origin_tls *origin_tls)
{
    X509_STORE *store = roots_make_store(&origin_tls->roots);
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
    SSL_CTX_set_app_data(context, origin_tls);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(context, on_new_session);
    SSL_CTX_set_cert_cb(context, on_certificate_request, NULL);
    return context;
}

/* A service on the host's loopback knows itself as localhost. Its certificate may have either. */
static bool set_name(SSL *tls, const struct hostname *name)
{
    const bool is_host = slice_is(hostname_slice(name), NAME_OF_HOST);
    const char *server_name = is_host ? "localhost" : name->text;

    return SSL_set_tlsext_host_name(tls, server_name) &&
           X509_VERIFY_PARAM_set1_host(SSL_get0_param(tls), name->text, name->length) &&
           (!is_host || X509_VERIFY_PARAM_add1_host(SSL_get0_param(tls), "localhost", 0));
}

/* The certificate of a Kubernetes Service often has only a short name, such as web.team-a.svc. */
static bool accept_short_names(SSL *tls, const struct hostname *name, const char *cluster_domain)
{
    struct hostname short_names[CLUSTER_SEARCH_COUNT];
    const size_t count = cluster_list_short_names(name, cluster_domain, short_names);

    for (size_t i = 0; i < count; i++)
        if (!X509_VERIFY_PARAM_add1_host(SSL_get0_param(tls), short_names[i].text, 0))
            return false;
    return true;
}

SSL *origin_tls_new_session(struct origin_tls *origin_tls, const struct authority *target,
                            struct origin_tls_state *state, struct slice protocols)
{
    const struct cached_tls_session *cached = find(origin_tls, target);
    SSL *tls = origin_tls->context || (origin_tls->context = make_context(origin_tls))
                   ? SSL_new(origin_tls->context)
                   : NULL;

    INVARIANT(target->name.length > 0);
    *state = (struct origin_tls_state){.port = target->port};
    if (!tls || !set_name(tls, &target->name) ||
        !accept_short_names(tls, &target->name, origin_tls->cluster_domain->text) ||
        SSL_set_alpn_protos(tls, (const unsigned char *)protocols.data, (unsigned)protocols.size) !=
            0 ||
        !SSL_set_app_data(tls, state) || (cached && !SSL_set_session(tls, cached->session))) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_connect_state(tls);
    return tls;
}
