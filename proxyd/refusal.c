#include "proxyd/refusal.h"

#include "lib/base/text.h"
#include "lib/policy/advice.h"
#include "lib/tls/hello.h"

static void send_refusal(struct exchange *exchange, enum reason reason,
                         const struct authority *target, const char *detail, const char *registry)
{
    const struct reason_facts *facts = reason_describe(reason);
    struct advice advice =
        reason == REASON_REQUEST_NOT_ALLOWED
            ? advice_for_request(target, exchange->request.method, http_path(&exchange->request))
            : advice_for_denial(reason, target, registry);
    struct http_head response = {.status = facts->http_status};
    char shown[200], phrase[640], status[160], body[sizeof(phrase) + sizeof(advice) + 8];

    text_copy_printable(shown, sizeof(shown), slice_of(detail));
    TEXT_FORMAT(phrase, "Postern %s %s (%s): %s%s%s",
                facts->http_status < 500 ? "refused" : "could not serve",
                authority_format(target, 0).text, facts->code, facts->meaning, shown[0] ? ": " : "",
                shown);
    TEXT_FORMAT(status, "postern; error=%s; details=\"%s\"", facts->proxy_status, facts->code);
    TEXT_FORMAT(body, "%s%s%s\n", phrase, advice.text[0] ? "\n" : "", advice.text);

    response.phrase = slice_of(phrase);
    http_field_add(&response.fields, "Content-Type", SLICE("text/plain; charset=utf-8"));
    http_field_add(&response.fields, "Cache-Control", SLICE("no-store"));
    http_field_add(&response.fields, "Proxy-Status", slice_of(status));
    if (response.status == 407)
        http_field_add(&response.fields, "Proxy-Authenticate", SLICE(REFUSAL_CHALLENGE));
    exchange_reply(exchange, &response, slice_of(body));
}

void refusal_send(struct exchange *exchange, enum reason reason, const struct authority *target,
                  const char *detail)
{
    send_refusal(exchange, reason, target, detail, NULL);
}

void refusal_send_denial(struct exchange *exchange, const struct decision *decision,
                         const struct authority *target)
{
    send_refusal(exchange, decision->reason, target, NULL, decision->unlisted);
}

struct slice refusal_alert(enum reason reason)
{
    if (reason == REASON_BAD_HELLO)
        return TLS_ALERT_DECODE_ERROR;
    return reason_describe(reason)->http_status < 500 ? TLS_ALERT_ACCESS_DENIED
                                                      : TLS_ALERT_INTERNAL_ERROR;
}
