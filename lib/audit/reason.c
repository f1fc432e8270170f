#include "lib/audit/reason.h"

#define DENIED 403, "http_request_denied"
#define PROHIBITED 403, "destination_ip_prohibited"
#define MALFORMED 400, "http_request_error"
#define INTERNAL 503, "proxy_internal_error"

static const struct reason_facts reasons[REASON_COUNT] = {
    [REASON_NONE] = {"unknown", "the cause is not known", INTERNAL},
    [REASON_NOT_ALLOWED] = {"not_allowed", "no rule allows it", DENIED},
    [REASON_DENIED_BY_RULE] = {"denied_by_rule", "a deny rule covers it", DENIED},
    [REASON_PRIVATE_ADDRESS] = {"private_address", "the address is private", PROHIBITED},
    [REASON_SPECIAL_ADDRESS] = {"special_address",
                                "the address is loopback, link-local or cloud metadata",
                                PROHIBITED},
    [REASON_NAME_REQUIRED] = {"name_required", "the client showed no name in SNI or Host", DENIED},
    [REASON_NAME_MISMATCH] = {"name_mismatch",
                              "the client showed another name than the one it connected to",
                              DENIED},
    [REASON_BAD_NAME] = {"bad_name", "it is not a valid host name", MALFORMED},
    [REASON_BAD_REQUEST] = {"bad_request", "the request is malformed or ambiguous", MALFORMED},
    [REASON_BAD_HELLO] = {"bad_hello", "the TLS ClientHello is malformed", MALFORMED},
    [REASON_HEAD_TOO_LARGE] = {"head_too_large", "the request's head is too large", 431,
                               "http_request_error"},
    [REASON_PROTOCOL_NOT_ALLOWED] = {"protocol_not_allowed",
                                     "only TCP, DNS and the UDP that a rule names leave a sandbox",
                                     DENIED},
    [REASON_SPOOFED_SOURCE] = {"spoofed_source", "the source address is not the sandbox's own",
                               DENIED},
    [REASON_BAD_FRAME] = {"bad_frame", "the frame is not plain IPv4 or ARP for the gateway",
                          DENIED},
    [REASON_CONNECTION_LIMIT] = {"connection_limit", "the sandbox has too many connections open",
                                 429, "connection_limit_reached"},
    [REASON_BUSY] = {"busy", "the gateway is short of memory, descriptors or a worker", INTERNAL},
    [REASON_LOG_FULL] = {"log_full", "the audit log cannot take the record", INTERNAL},
    [REASON_POLICY_CHANGED] = {"policy_changed", "a new policy denies it", DENIED},
    [REASON_SANDBOX_GONE] = {"sandbox_gone", "the sandbox was removed", DENIED},
    [REASON_NO_SUCH_HOST] = {"no_such_host", "the name has no address", 502, "dns_error"},
    [REASON_DNS_FAILED] = {"dns_failed", "no upstream resolver answered", 502, "dns_timeout"},
    [REASON_CONNECT_REFUSED] = {"connect_refused", "the origin refused the connection", 502,
                                "connection_refused"},
    [REASON_CONNECT_FAILED] = {"connect_failed", "the origin cannot be reached", 502,
                               "destination_ip_unroutable"},
    [REASON_CONNECT_TIMEOUT] = {"connect_timeout", "the origin did not answer in time", 504,
                                "connection_timeout"},
    [REASON_BAD_RESPONSE] = {"bad_response", "the origin's response is malformed or ambiguous", 502,
                             "http_protocol_error"},
    [REASON_CONNECTION_RESET] = {"connection_reset", "one side broke the connection off", 502,
                                 "connection_terminated"},
    [REASON_IDLE_TIMEOUT] = {"idle_timeout", "the connection was silent for too long", 504,
                             "connection_read_timeout"},
    [REASON_GATEWAY_STOPPED] = {"gateway_stopped", "the gateway stopped", INTERNAL},
    [REASON_REGISTRY_NOT_ALLOWED] = {"registry_not_allowed",
                                     "the policy does not list this package registry", DENIED},
    [REASON_REGISTRY_GOVERNED] =
        {"registry_governed",
         "this registry is served by the package cache, which speaks only HTTP and HTTPS", DENIED},
    [REASON_REGISTRY_READ_ONLY] =
        {"registry_read_only",
         "a registry takes only GET and HEAD, so nothing is published or audited", DENIED},
    [REASON_REGISTRY_UNAVAILABLE] = {"registry_unavailable",
                                     "the file is not cached and the registry did not deliver it",
                                     502, "destination_unavailable"},
    [REASON_NOT_IN_REGISTRY] = {"not_in_registry", "the registry's index does not list the file",
                                404, "destination_not_found"},
    [REASON_HASH_MISMATCH] = {"hash_mismatch", "the file does not match the registry's index", 502,
                              "http_protocol_error"},
    [REASON_FILE_TOO_LARGE] = {"file_too_large",
                               "the file is larger than the policy or the cache takes", DENIED},
    [REASON_CACHE_FAILED] = {"cache_failed", "the cache cannot read or write its files", INTERNAL},
    [REASON_RULES_CHANGED] = {"rules_changed",
                              "something else changed a firewall of Postern's, which was restored",
                              INTERNAL},
    [REASON_WORKER_RESTARTED] = {"worker_restarted", "a process died or hung and was restarted",
                                 INTERNAL},
    [REASON_BAD_RECORD] = {"bad_record", "a process wrote a record that is not valid", INTERNAL},
    [REASON_TORN_RECORD] = {"torn_record", "the log ended in part of a line, which was removed",
                            INTERNAL},
    [REASON_BAD_POLICY] =
        {"bad_policy",
         "a policy does not compile, so its last good form, or else an empty one, is in force",
         INTERNAL},
    [REASON_LINK_FAILED] = {"link_failed", "the sandbox could not be joined to the yard", INTERNAL},
    [REASON_LINK_LOST] = {"link_lost", "the sandbox's namespace or link is gone", INTERNAL},
    [REASON_VM_STOPPED] = {"vm_stopped", "the virtual machine stopped", INTERNAL},
    [REASON_VM_FAILED] = {"vm_failed", "the virtual machine did not start", INTERNAL},
    [REASON_BAD_AGENT] = {"bad_agent", "the guest's agent sent a message that is not valid",
                          INTERNAL},
    [REASON_DENIED_BY_CEILING] = {"denied_by_ceiling", "the operator's ceiling does not allow it",
                                  DENIED},
    [REASON_QUARANTINED] = {"quarantined", "the sandbox is in quarantine", DENIED},
    [REASON_UPLOAD_LIMIT] = {"upload_limit", "the sandbox has sent all that its policy allows",
                             DENIED},
    [REASON_DOWNLOAD_LIMIT] = {"download_limit",
                               "the sandbox has received all that its policy allows", DENIED},
    [REASON_NAME_LIMIT] = {"name_limit",
                           "the sandbox has used all the names that its wildcards allow", DENIED},
    [REASON_NAME_RATE] = {"name_rate", "the sandbox is asking for new names too fast", 429,
                          "http_request_denied"},
    [REASON_UNKNOWN_CLIENT] = {"unknown_client",
                               "the caller has no valid token, and is in no known range", 407,
                               "http_request_denied"},
    [REASON_UPSTREAM_PROXY_FAILED] = {"upstream_proxy_failed",
                                      "the upstream proxy refused it, or cannot be reached", 502,
                                      "destination_unavailable"},
    [REASON_BAD_CONFIG] = {"bad_config",
                           "the config is not valid, so the earlier one stays in force", INTERNAL},
    [REASON_REQUEST_NOT_ALLOWED] = {"request_not_allowed", "no rule allows this method and path",
                                    DENIED},
    [REASON_AMBIGUOUS_REQUEST] =
        {"ambiguous_request",
         "an origin could read its path or method in a way that is not allowed", DENIED},
    [REASON_CA_REJECTED] = {"ca_rejected",
                            "the client broke off TLS on seeing the gateway's certificate", DENIED},
    [REASON_ORIGIN_CERTIFICATE] = {"origin_certificate", "the origin's certificate does not verify",
                                   502, "tls_certificate_error"},
    [REASON_ORIGIN_TLS_FAILED] = {"origin_tls_failed", "the TLS handshake with the origin failed",
                                  502, "tls_protocol_error"},
    [REASON_SECRET_UNAVAILABLE] =
        {"secret_unavailable",
         "the secret has no value now: it was not supplied, has expired, or was lost in a restart",
         INTERNAL},
    [REASON_RESPONSE_ENCODED] =
        {"response_encoded",
         "the origin compressed its response unasked, so a secret in it could not be hidden", 502,
         "http_response_content_coding"},
    [REASON_HTTP2_FLOOD] = {"http2_flood", "the peer sent too many HTTP/2 frames that do no work",
                            MALFORMED},
    [REASON_PACKAGE_DENIED] = {"package_denied", "a rule denies this package", DENIED},
    [REASON_PACKAGE_NOT_LISTED] = {"package_not_listed", "the policy's 'only' does not list it",
                                   DENIED},
    [REASON_NOT_IN_LOCKFILE] = {"not_in_lockfile", "no lockfile of the policy's pins it", DENIED},
    [REASON_HASH_NOT_PINNED] = {"hash_not_pinned", "the lockfile pins other hashes for it", DENIED},
    [REASON_TOO_YOUNG] = {"too_young", "it is younger than the policy's min_age", DENIED},
    [REASON_AGE_UNKNOWN] = {"age_unknown", "the registry does not say when it was published",
                            DENIED},
    [REASON_ADVISORY] = {"advisory", "an advisory covers it", DENIED},
    [REASON_ADVISORIES_STALE] = {"advisories_stale", "the advisories are missing or too old",
                                 DENIED},
    [REASON_OFFLINE] = {"offline", "the policy is offline, and this is not in the cache", DENIED},
    [REASON_TOTAL_SIZE_LIMIT] = {"total_size_limit",
                                 "it would take the sandbox past the policy's max_total_size",
                                 DENIED},
    [REASON_PACKAGE_CLAIMED] = {"package_claimed", "only another registry may supply this name",
                                DENIED},
    [REASON_REGISTRY_RESERVED] = {"registry_reserved", "this registry is for other tenants",
                                  DENIED},
    [REASON_ARTIFACT_CHANGED] = {"artifact_changed",
                                 "the registry once had other bytes under this version", DENIED},
    [REASON_TIMEOUT] = {"timeout", "its time ran out", INTERNAL},
    [REASON_KILLED] = {"killed", "it was killed on request, or its client went away", INTERNAL},
    [REASON_OUT_OF_MEMORY] = {"out_of_memory", "the sandbox ran out of memory", INTERNAL},
    [REASON_DISK_FULL] = {"disk_full", "the sandbox's disk is full", INTERNAL},
    [REASON_PROCESS_LIMIT] = {"process_limit", "the sandbox reached its limit of processes", INTERNAL},
    [REASON_GUEST_PANIC] = {"guest_panic", "the guest's kernel panicked", INTERNAL},
    [REASON_GUEST_HANG] = {"guest_hang", "the guest's agent stopped answering", INTERNAL},
    [REASON_VMM_CRASH] = {"vmm_crash", "the virtual machine's monitor crashed or was killed", INTERNAL},
};

const char *verdict_name(enum verdict verdict)
{
    return verdict == VERDICT_ALLOW        ? "allow"
           : verdict == VERDICT_WOULD_DENY ? "would_deny"
                                           : "deny";
}

const struct reason_facts *reason_describe(unsigned reason)
{
    return &reasons[reason < REASON_COUNT ? reason : REASON_NONE];
}

enum reason reason_find(struct slice code)
{
    for (unsigned reason = 0; reason < REASON_COUNT; reason++)
        if (slice_is(code, reasons[reason].code))
            return reason;
    return REASON_NONE;
}
