#include "cli/cni/plugin.h"

#include "cli/api/client.h"
#include "cli/cni/pod.h"
#include "cli/cni/request.h"
#include "cli/render/output.h"
#include "lib/ipc/protocol/yard.h"
#include "lib/net/address.h"

static bool has_label(const json_t *sandbox, const char *key, const char *value)
{
    return strcmp(json_text(json_object_get(sandbox, "labels"), key), value) == 0;
}

static bool is_attachment(const json_t *sandbox, const char *container, const char *interface)
{
    return has_label(sandbox, LABEL_CONTAINER, container) &&
           has_label(sandbox, LABEL_INTERFACE, interface);
}

/* Gives a new array of the sandboxes that belong to this CNI network. */
static int list_sandboxes(struct cni_plugin *plugin, json_t **sandboxes, struct error *error)
{
    CLEANUP(json_release) json_t *reply = NULL;
    int status = client_get(&plugin->invocation, "/v1/sandboxes", &reply, error);
    json_t *sandbox;
    size_t i;

    *sandboxes = json_array();
    json_array_foreach(json_object_get(reply, "sandboxes"), i, sandbox)
        if (has_label(sandbox, LABEL_NETWORK, json_text(plugin->config, "name")))
            json_array_append(*sandboxes, sandbox);
    return status;
}

static json_t *describe_link(const struct cni_plugin *plugin, const json_t *sandbox)
{
    const char *gateway = json_text(sandbox, "gateway"),
               *version = json_text(plugin->config, "cniVersion");
    struct address address = {0};

    ignore_result(address_parse(slice_of(json_text(sandbox, "address")), &address));

    const uint8_t mac[] = {YARD_GUEST_MAC(address_to_ipv4(&address))};
    return json_pack("{ss s[{ss so ss}] s[{ss* ss+ ss si}] s[{ss ss}] s{s[s]}}", "cniVersion",
                     version, "interfaces", "name", plugin->interface, "mac",
                     json_sprintf("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3],
                                  mac[4], mac[5]),
                     "sandbox", plugin->netns, "ips", "version", version[0] == '0' ? "4" : NULL,
                     "address", json_text(sandbox, "address"), "/32", "gateway", gateway,
                     "interface", 0, "routes", "dst", "0.0.0.0/0", "gw", gateway, "dns",
                     "nameservers", json_text(sandbox, "resolver"));
}

/* Pods in different Kubernetes namespaces may share a name. On a clash, append the container id. */
static int create_sandbox(struct cni_plugin *plugin, json_t *request, json_t **sandbox,
                          struct error *error)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    const struct api_request post = {"POST", "/v1/sandboxes", .body = request};
    int status = client_open(&plugin->invocation, &post, &response, error);

    if (strcmp(response.code, "name_taken") == 0) {
        json_object_set_new(
            request, "name",
            json_sprintf("%s-%.12s", json_text(request, "name"), plugin->container));
        status = client_open(&plugin->invocation, &post, &response, error);
    }
    return status < 0 ? status : response_read_json(&response, sandbox, error);
}

static int attach_container(struct cni_plugin *plugin, json_t **sandbox, struct error *error)
{
    CLEANUP(json_release) json_t *request = NULL;
    const int status = cni_build_request(plugin, &request, error);

    return status < 0 ? status : create_sandbox(plugin, request, sandbox, error);
}

/* kubelet puts the error into the pod's events. */
static int attach_pod(struct cni_plugin *plugin, json_t **sandbox, struct error *error)
{
    CLEANUP(json_release) json_t *request = NULL;
    int status = cni_build_pod_request(plugin, &request, error);

    if (status == 0)
        status = client_call(&plugin->invocation,
                             &(struct api_request){"POST", "/v1/sandboxes", .body = request},
                             sandbox, error);
    if (status < 0)
        return FAIL_CONTEXT(error, status, "cannot govern the pod %.*s/%.*s",
                            SLICE_ARGS(cni_argument("K8S_POD_NAMESPACE")),
                            SLICE_ARGS(cni_argument("K8S_POD_NAME")));
    return 0;
}

int cni_add(struct cni_plugin *plugin, struct error *error)
{
    CLEANUP(json_release) json_t *sandbox = NULL;
    enum cni_treatment treatment;

    if (cni_check_keys(plugin->config, error) < 0)
        return -EINVAL;

    int status = cni_choose_treatment(plugin, &treatment, error);
    if (status < 0)
        return status;
    if (treatment == TREAT_UNCHANGED) {
        plugin->result = json_incref(json_object_get(plugin->config, "prevResult"));
        return 0;
    }
    status = treatment == TREAT_AS_POD ? attach_pod(plugin, &sandbox, error)
                                       : attach_container(plugin, &sandbox, error);
    if (status < 0)
        return status;
    print_warnings(json_object_get(sandbox, "warnings"));
    plugin->result = cni_is_chained(plugin)
                         ? json_incref(json_object_get(plugin->config, "prevResult"))
                         : describe_link(plugin, sandbox);
    return plugin->result ? 0 : FAIL_MEMORY(error);
}

/* Succeeds if the gateway is down: at its next start it notices that the namespace is gone. */
int cni_delete(struct cni_plugin *plugin, struct error *error)
{
    CLEANUP(json_release) json_t *sandboxes = NULL;
    int status = list_sandboxes(plugin, &sandboxes, error);
    const json_t *sandbox;
    size_t i;

    json_array_foreach(sandboxes, i, sandbox)
        if (status == 0 && is_attachment(sandbox, plugin->container, plugin->interface))
            status = client_remove(&plugin->invocation, json_text(sandbox, "id"),
                                   REMOVE_KEEPING_QUARANTINE, error);
    return status == -ENOTCONN ? 0 : status;
}

int cni_check(struct cni_plugin *plugin, struct error *error)
{
    CLEANUP(json_release) json_t *sandboxes = NULL;
    enum cni_treatment treatment;
    int status = cni_choose_treatment(plugin, &treatment, error);
    const json_t *sandbox;
    size_t i;

    if (status < 0 || treatment == TREAT_UNCHANGED)
        return status;
    status = list_sandboxes(plugin, &sandboxes, error);
    if (status < 0)
        return status;
    json_array_foreach(sandboxes, i, sandbox)
        if (is_attachment(sandbox, plugin->container, plugin->interface) &&
            strcmp(json_text(sandbox, "state"), "running") == 0 &&
            strcmp(json_text(sandbox, "netns"), plugin->netns) == 0)
            return 0;
    plugin->code = CNI_UNKNOWN_CONTAINER;
    return FAIL(error, -ENOENT, "the gateway has no sandbox for this container");
}

int cni_collect(struct cni_plugin *plugin, struct error *error)
{
    const json_t *valid = json_object_get(plugin->config, "cni.dev/valid-attachments"), *sandbox,
                 *attachment;
    CLEANUP(json_release) json_t *sandboxes = NULL;
    size_t i, j;

    if (!json_is_array(valid) && !json_is_null(valid))
        return FAIL(error, -EINVAL, "GC needs the list cni.dev/valid-attachments");

    int status = list_sandboxes(plugin, &sandboxes, error);
    json_array_foreach(sandboxes, i, sandbox) {
        bool is_valid = false;
        json_array_foreach(valid, j, attachment)
            is_valid |= is_attachment(sandbox, json_text(attachment, "containerID"),
                                      json_text(attachment, "ifname"));

        int outcome = is_valid ? 0
                               : client_remove(&plugin->invocation, json_text(sandbox, "id"),
                                               REMOVE_KEEPING_QUARANTINE, error);
        status = MIN(status, outcome);
    }
    return status;
}

/* After a failure the runtime starts no pod at all, not even one that needs no gateway. */
int cni_report_status(struct cni_plugin *plugin, struct error *error)
{
    CLEANUP(json_release) json_t *reply = NULL;

    if (cni_governs_by_namespace(plugin))
        return 0;

    const int status = client_get(&plugin->invocation, "/v1/status", &reply, error);
    plugin->code = CNI_UNAVAILABLE;
    if (status == 0 && json_count(reply, "sandboxes") >= json_count(reply, "sandboxes_max"))
        return FAIL(error, -ENOSPC,
                    "the gateway has as many sandboxes as its limits.sandboxes allows");
    return status;
}
