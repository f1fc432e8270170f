/*
 * `admission`: the mutating webhook for pods in governed namespaces. It needs no gateway: it reads
 * the same config and policies, and a pod's placeholders follow from the seed that it gives the
 * pod.
 */
#include <fcntl.h>
#include <openssl/err.h>

#include "cli/kubernetes/commands.h"
#include "cli/kubernetes/mutation.h"
#include "cli/kubernetes/server.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/config/host/load.h"
#include "lib/config/kubernetes.h"
#include "lib/formats/base64.h"
#include "lib/policy/compile/compile.h"
#include "lib/policy/compile/named_policies.h"

#define REVIEW_SIZE_MAX (4 * MIB) /* the API server takes an object of up to 3 MiB */

struct webhook {
    struct config config;
    json_t *additions;
    const char *certificate, *key;
};

/* The files are read for each pod, because a ConfigMap may change at any time. */
static int compile_policy(const struct config *config, const char *name, struct policy **policy,
                          struct error *error)
{
    CLEANUP(json_release) json_t *policies = NULL, *source = json_pack("{s[s]}", "extends", name);
    const int status = named_policies_read(config, &policies, error);

    if (status < 0)
        return status;
    return policy_compile(source, &(struct policy_compile_options){.named_policies = policies},
                          policy, error);
}

static int find_policy(const struct config *config, const json_t *request, struct policy **policy,
                       struct error *error)
{
    const json_t *metadata = json_object_get(json_object_get(request, "object"), "metadata");
    const char *namespace = json_text(request, "namespace");
    struct pod_assignment assignment;
    const int status =
        kubernetes_assign(&config->kubernetes, namespace, json_object_get(metadata, "annotations"),
                          &assignment, error);

    /* The API server sends only governed pods, so this replica's config is out of date. */
    if (status == -ENOENT)
        return FAIL(error, status, "Postern is still being set up for %.63s; try again", namespace);
    return status < 0 ? status : compile_policy(config, assignment.policy, policy, error);
}

/* Gives the patch in base64, which the caller frees. */
static int review_pod(const struct webhook *webhook, const json_t *request, char **encoded,
                      struct error *error)
{
    CLEANUP(free_pointer) struct policy *policy = NULL;
    const int status = find_policy(&webhook->config, request, &policy, error);
    struct pod_mutation mutation = {webhook->additions, policy, &webhook->config.registries, ""};
    uint8_t random[POD_SEED_DIGITS / 2];

    if (status < 0)
        return status;
    arc4random_buf(random, sizeof(random));
    text_to_hex(mutation.fresh_seed, SLICE_OF_OBJECT(random));

    CLEANUP(json_release)
    json_t *patch = mutation_apply(&mutation, json_object_get(request, "object"));
    CLEANUP(free_pointer) char *text = json_dumps(patch, JSON_COMPACT);
    if (!text)
        return FAIL(error, -EINVAL, "the request has no pod, or the pod is too large");

    const size_t size = 2 * strlen(text) + 8;
    *encoded = malloc(size);
    return *encoded && base64_encode(slice_of(text), *encoded, size) ? 0 : FAIL_MEMORY(error);
}

static json_t *decide(const struct webhook *webhook, const json_t *request)
{
    CLEANUP(free_pointer) char *patch = NULL;
    const char *uid = json_text(request, "uid");
    char message[sizeof(struct error)];
    struct error error;

    if (review_pod(webhook, request, &patch, &error) == 0)
        return json_pack("{ss sb ss ss}", "uid", uid, "allowed", true, "patchType", "JSONPatch",
                         "patch", patch);
    text_copy_printable(message, sizeof(message), slice_of(error.text));
    log_line("refused a pod in %.63s: %s", json_text(request, "namespace"), message);
    return json_pack("{ss sb s{si ss}}", "uid", uid, "allowed", false, "status", "code", 403,
                     "message", message);
}

static int answer(void *webhook, struct slice path, struct slice body, struct buffer *response)
{
    if (!slice_is(path, "/pods"))
        return slice_is(path, "/healthz") ? 200 : 404;

    CLEANUP(json_release) json_t *review = json_parse(body, NULL);
    const json_t *request = json_object_get(review, "request");
    if (!json_is_object(request)) {
        buffer_add_text(response, "The body is not an AdmissionReview.\n");
        return 400;
    }

    CLEANUP(json_release)
    json_t *reply = json_pack("{ss ss so}", "apiVersion", "admission.k8s.io/v1", "kind",
                              "AdmissionReview", "response", decide(webhook, request));
    buffer_add_json_line(response, reply);
    return 200;
}

/* OpenSSL calls this in each handshake, so a renewed certificate needs no restart. */
static int load_certificate(SSL *connection, void *owner)
{
    const struct webhook *webhook = owner;

    if (SSL_use_certificate_chain_file(connection, webhook->certificate) == 1 &&
        SSL_use_PrivateKey_file(connection, webhook->key, SSL_FILETYPE_PEM) == 1)
        return 1;
    log_line("cannot load %s and %s", webhook->certificate, webhook->key);
    ERR_clear_error();
    return 0;
}

int run_admission(char **operands, struct error *error)
{
    static struct webhook webhook;
    CLEANUP(json_release) json_t *additions = json_load_file(operands[2], 0, NULL);

    if (!additions)
        return FAIL(error, -EINVAL, "cannot read %s as JSON", operands[2]);
    if (config_load(operands[1], &webhook.config, error) < 0)
        return -EINVAL;
    config_add_registries(&(struct host_clients){.is_known = true}, -1, &webhook.config);
    webhook.additions = additions;
    webhook.certificate = operands[3];
    webhook.key = operands[4];

    struct small_server server = {.port = operands[0],
                                  .tls = SSL_CTX_new(TLS_server_method()),
                                  .body_size_max = REVIEW_SIZE_MAX,
                                  .content_type = "application/json",
                                  .answer = answer,
                                  .owner = &webhook};
    if (!server.tls)
        return FAIL_MEMORY(error);
    SSL_CTX_set_min_proto_version(server.tls, TLS1_2_VERSION);
    SSL_CTX_set_cert_cb(server.tls, load_certificate, &webhook);

    const int status = small_server_run(&server, error);
    SSL_CTX_free(server.tls);
    return status;
}
