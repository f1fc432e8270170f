#include "proxyd/tls/handshake.h"

#include <openssl/err.h>

#include "lib/base/clock.h"
#include "lib/tls/stream.h"
#include "proxyd/core/records.h"
#include "proxyd/core/refusal.h"
#include "proxyd/http/session.h"

struct inspection {
    struct leaf_wait wait;
    struct flow *flow;
    bool has_shown_certificate;
    bool is_registry;
};

/* Several package managers show only the reason phrase of a refusal, and HTTP/2 has none. */
static int choose_protocol(SSL *tls, const unsigned char **chosen, unsigned char *size,
                           const unsigned char *offered, unsigned offered_size, void *context)
{
    const struct slice spoken =
        SSL_get_app_data(tls) ? SLICE("\10http/1.1\2h2") : SLICE("\2h2\10http/1.1");

    (void)context;
    return offered_size > 0 &&
                   SSL_select_next_proto((unsigned char **)chosen, size,
                                         (const unsigned char *)spoken.data, (unsigned)spoken.size,
                                         offered, offered_size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

/* No session is resumed, so none can be carried from one sandbox or name to another. */
static SSL_CTX *find_context(struct proxy *proxy)
{
    if (!proxy->towards_guests && (proxy->towards_guests = tls_context_new(TLS_server_method()))) {
        SSL_CTX_set_alpn_select_cb(proxy->towards_guests, choose_protocol, NULL);
        SSL_CTX_set_session_cache_mode(proxy->towards_guests, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_options(proxy->towards_guests, SSL_OP_NO_TICKET);
        SSL_CTX_set_num_tickets(proxy->towards_guests, 0);
        SSL_CTX_set_mode(proxy->towards_guests, SSL_MODE_NO_AUTO_CHAIN);
        SSL_CTX_clear_options(proxy->towards_guests, SSL_OP_CLEANSE_PLAINTEXT);
    }
    return proxy->towards_guests;
}

void inspection_stop(struct flow *flow)
{
    if (flow->inspection)
        list_remove(&flow->inspection->wait.link);
    free(flow->inspection);
    flow->inspection = NULL;
}

static void fail(struct flow *flow, enum reason reason)
{
    contact_record_denial(flow, &flow->target, &(struct decision){.reason = reason}, NULL);
    if (!flow->guest.layer)
        ignore_result(stream_write(&flow->guest, refusal_alert(reason)));
    flow_end(flow, REASON_NONE);
}

/* Some clients say why with an alert, some send that in clear, and some just close. */
static void shake_hands(void *owner, unsigned ready)
{
    struct flow *flow = owner;
    const char *cause;
    const int status = tls_stream_shake_hands(&flow->guest, &cause);
    const SSL *tls = tls_stream_session(&flow->guest);

    (void)ready;
    /* A quick client has answered the certificate within the call that sent it. */
    flow->inspection->has_shown_certificate |=
        SSL_get_finished(tls, &(char){0}, 1) > 0 || SSL_get_state(tls) == TLS_ST_SW_SRVR_DONE;
    if (status == 0) {
        inspection_stop(flow);
        web_start(flow);
    } else if (status != -EAGAIN) {
        fail(flow, flow->inspection->has_shown_certificate ? REASON_CA_REJECTED : REASON_BAD_HELLO);
    }
}

static void on_leaf(struct leaf_wait *wait, const struct leaf *leaf)
{
    struct flow *flow = CONTAINER_OF(wait, struct inspection, wait)->flow;
    struct proxy *proxy = flow_proxy(flow);
    SSL *tls = leaf && find_context(proxy) ? SSL_new(proxy->towards_guests) : NULL;

    if (!tls || !SSL_use_cert_and_key(tls, leaf->certificate, proxy->leaves.key, leaf->chain, 1)) {
        SSL_free(tls);
        ERR_clear_error();
        fail(flow, REASON_BUSY);
        return;
    }
    SSL_set_accept_state(tls);
    SSL_set_app_data(tls, flow->inspection->is_registry ? flow : NULL);
    if (tls_stream_start(&flow->guest, tls, buffer_slice(&flow->unsent)) < 0) {
        fail(flow, REASON_BUSY);
        return;
    }
    buffer_free(&flow->unsent);
    stream_hand_over(&flow->guest, shake_hands, flow);
    shake_hands(flow, 0);
}

static void ignore_guest(void *flow, unsigned ready)
{
    (void)ready;
    stream_want(&((struct flow *)flow)->guest, 0);
}

void inspection_start(struct flow *flow, const struct decision *decision)
{
    struct member *member = &flow->sandbox->member;
    enum reason beyond =
        tally_admit_name(&member->tally, &member->judge, decision, &flow->target.name, false);
    struct inspection *inspection = beyond == REASON_NONE ? calloc(1, sizeof(*inspection)) : NULL;

    if (!inspection) {
        fail(flow, beyond == REASON_NONE ? REASON_BUSY : beyond);
        return;
    }
    *inspection = (struct inspection){
        .wait.handler = on_leaf, .flow = flow, .is_registry = decision->registry != NULL};
    flow->inspection = inspection;
    flow->pinned = flow->inspected = true;
    flow->deadline_ms = clock_now_ms() + flow_config(flow)->timeouts.greeting_ms;
    stream_hand_over(&flow->guest, ignore_guest, flow);

    const struct leaf *leaf =
        leaves_ask(&flow_proxy(flow)->leaves, member->handle, &flow->target, &inspection->wait);
    if (leaf)
        on_leaf(&inspection->wait, leaf);
}
