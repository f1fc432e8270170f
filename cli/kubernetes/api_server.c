#include "cli/kubernetes/api_server.h"

#include <fcntl.h>

#include "cli/kubernetes/fetch.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/formats/json.h"

#define ACCOUNT_DIRECTORY "/var/run/secrets/kubernetes.io/serviceaccount"
#define TOKEN_SIZE_MAX (64 * KIB)
#define OBJECT_SIZE_MAX (4 * MIB)

struct api_object {
    const char *group, *resource;
    const char *name_variable;
};

static const struct api_object own_pod = {"api/v1", "pods", "POD_NAME"};
static const struct api_object daemon_set = {"apis/apps/v1", "daemonsets", "DAEMON_SET"};

/* `reply` may be NULL. The token is read for each call, because kubelet replaces it. */
static int call(const struct api_object *object, struct fetch_request request, json_t **reply,
                struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer token = BUFFER_SENSITIVE(TOKEN_SIZE_MAX), text = BUFFER_UP_TO(OBJECT_SIZE_MAX);
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT"),
               *namespace = getenv("POD_NAMESPACE"), *name = getenv(object->name_variable);
    char url[1024];

    if (!host || !port || !namespace || !name)
        return FAIL(error, -EINVAL, "this runs only in a pod of the chart");

    int status = file_read(AT_FDCWD, ACCOUNT_DIRECTORY "/token", &token);
    if (status < 0)
        return FAIL_CAUSE(error, -EACCES, "cannot read " ACCOUNT_DIRECTORY "/token");

    const bool is_ipv6 = strchr(host, ':') != NULL;
    TEXT_FORMAT(url, "https://%s%s%s:%s/%s/namespaces/%s/%s/%s", is_ipv6 ? "[" : "", host,
                is_ipv6 ? "]" : "", port, object->group, namespace, object->resource, name);
    request.url = url;
    request.ca_file = ACCOUNT_DIRECTORY "/ca.crt";
    request.token = buffer_text(&token);
    status = fetch(&request, &text, error);
    if (status == 0 && reply && !(*reply = json_parse(buffer_slice(&text), NULL)))
        return FAIL(error, -EBADMSG, "%s did not give JSON", url);
    return status;
}

int api_server_label_own_pod(bool is_ready, struct error *error)
{
    char patch[80];

    TEXT_FORMAT(patch, "{\"metadata\":{\"labels\":{\"" READY_LABEL "\":\"%s\"}}}",
                is_ready ? "true" : "false");

    const struct fetch_request request = {
        .method = "PATCH", .content_type = "application/merge-patch+json", .body = patch};
    return call(&own_pod, request, NULL, error);
}

int api_server_check_daemon_set(struct error *error)
{
    CLEANUP(json_release) json_t *object = NULL;
    const int status = call(&daemon_set, (struct fetch_request){0}, &object, error);

    if (status < 0)
        return status == -ENOENT ? DAEMON_SET_GONE : status;
    return json_text(json_object_get(object, "metadata"), "deletionTimestamp")[0]
               ? DAEMON_SET_DELETING
               : DAEMON_SET_PRESENT;
}

int api_server_delete_daemon_set(struct error *error)
{
    const struct fetch_request request = {.method = "DELETE",
                                          .content_type = "application/json",
                                          .body = "{\"propagationPolicy\":\"Foreground\"}"};
    const int status = call(&daemon_set, request, NULL, error);

    return status == -ENOENT ? 0 : status;
}
