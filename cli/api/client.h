/*
 * The API's client, with one connection to a request. Most requests are safe to repeat, so one that
 * a restart cuts off before its answer is sent again, for a second or for the invocation's
 * `restart_wait_ms`. A problem that is the user's fails with
 * -EINVAL, and a signal with -EINTR.
 */
#pragma once

#include "cli/base/options.h"
#include "lib/http/body.h"

struct api_request {
    const char *method, *target;
    const json_t *body;
    bool upgrades;     /* to WebSocket */
    const int *upload; /* a file to send in place of a body, which is not tried again */
    /* Or this sends the body, with client_send_chunk(). -EPIPE from it means a refusal. */
    int (*produce)(void *producer, int socket, struct error *error);
    void *producer;
    bool once; /* it is not safe to repeat */
};

struct api_response {
    int fd;
    unsigned status;
    char code[32];       /* of a problem */
    struct buffer input; /* read and not yet used */
    struct http_body framing;
    struct buffer body;
    size_t line_size;
    bool ended;
};

#define RESPONSE_NONE ((struct api_response){.fd = -1})

/* Sends the request and reads the answer's head. Release the response, whatever the result. */
MUST_CHECK int client_open(struct invocation *invocation, const struct api_request *request,
                           struct api_response *response, struct error *error);
/* For a request's `produce`. */
MUST_CHECK int client_send_chunk(int socket, struct slice bytes);
void response_release(struct api_response *response);

/* Returns 1 and a line, 0 at the end, or -EAGAIN if the socket has been made non-blocking. */
MUST_CHECK int response_next_line(struct api_response *response, struct slice *line,
                                  struct error *error);
/* The same for items that end with another byte. */
MUST_CHECK int response_next_item(struct api_response *response, char end, struct slice *item,
                                  struct error *error);
/* Whatever has come, which may be nothing, until the response has `ended`. */
MUST_CHECK int response_next_data(struct api_response *response, struct slice *piece,
                                  struct error *error);
/* NULL for an answer with no body. */
MUST_CHECK int response_read_json(struct api_response *response, json_t **value,
                                  struct error *error);

/* A whole exchange. `reply` may be NULL. */
MUST_CHECK int client_call(struct invocation *invocation, const struct api_request *request,
                           json_t **reply, struct error *error);
MUST_CHECK int client_get(struct invocation *invocation, const char *target, json_t **reply,
                          struct error *error);
MUST_CHECK int client_delete(struct invocation *invocation, const char *target,
                             struct error *error);

enum {
    TARGET_NAME_MAX = 100 /* where a name is cut, which is longer than any valid one */
};

struct api_target {
    char text[512];
};

/* With `name` escaped. */
struct api_target client_target(const char *collection, const char *name, const char *rest);

static inline struct api_target client_sandbox_target(const char *name, const char *rest)
{
    return client_target("/v1/sandboxes/", name, rest);
}

enum sandbox_removal {
    REMOVE_DEFAULT,
    REMOVE_AND_RELEASE, /* a tap or a namespace in place */
    REMOVE_FORCE,
    REMOVE_KEEPING_QUARANTINE, /* for a container, which may come back */
};

/* Succeeds too if there is no such sandbox. */
MUST_CHECK int client_remove(struct invocation *invocation, const char *name,
                             enum sandbox_removal how, struct error *error);
