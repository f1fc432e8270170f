/* One guest connection, with at most one connection to an origin at a time. */
#pragma once

#include "lib/net/stream.h"
#include "proxyd/core/proxy.h"

enum path {
    PATH_DIRECT,
    PATH_PROXY_TUNNEL,
    PATH_PROXY_REQUESTS, /* the origin's connection is to the upstream proxy itself */
};

/* One direction of a tunnel. */
struct way {
    struct pipe *pipe;
    uint32_t queued; /* in the pipe */
    bool blocked;    /* with no pipe: it waits until it can write */
    bool ended;
};

/* With libevent's share, this is all that an idle tunnel holds, and that is kept to about 1 KiB. */
struct flow {
    struct list in_sandbox;
    struct sandbox *sandbox;
    uint64_t id, deadline_ms, contact_began_ms;
    struct stream guest, origin;
    struct buffer unsent;    /* read from the guest, and still to be sent on or parsed */
    const char *protocol;    /* as records name it */
    uint16_t download_count; /* of its requests that package.c is answering */

    bool from_door;        /* it came to listen.proxy, */
    struct address client; /* from here */
    uint32_t address;      /* else the guest dialled this */
    uint16_t port;
    uint16_t udp_source_port; /* 0 for TCP */
    struct authority target;  /* what is, or is to be, dialled for it; its port is 0 until chosen */
    bool pinned; /* the target was chosen first, and what the client shows must agree */

    bool inspected; /* its TLS is opened */
    bool speaks_http;

    /* contact.c */
    bool in_contact;
    uint16_t close_room; /* that the ring keeps for it */
    struct address origin_address;
    enum path path : 8;

    /* greeting.c */
    bool ungreeted; /* the client's bytes go nowhere until the first of them have been judged */
    enum reason refusal : 16;
    struct timer *patience;

    /* dial.c: what a person has approved for it, or NULL */
    struct leave {
        struct authority target;
        uint8_t layers;
    } * leave;

    struct dial *dial;
    struct inspection *inspection;
    struct web *web;
    struct way up, down;
};

static inline struct proxy *flow_proxy(const struct flow *flow)
{
    return flow->sandbox->proxy;
}

static inline const struct judge *flow_judge(const struct flow *flow)
{
    return flow->udp_source_port ? &flow->sandbox->udp_judge : &flow->sandbox->member.judge;
}

static inline const struct config *flow_config(const struct flow *flow)
{
    return &flow_proxy(flow)->worker.settings->config;
}

/* The address and port that the guest dialled. */
static inline struct authority flow_dialled(const struct flow *flow)
{
    return (struct authority){.address = address_from_ipv4(flow->address), .port = flow->port};
}

static inline void flow_charge(const struct flow *flow, struct watch *watch)
{
    watch_charge_to(watch, (share_account)flow->sandbox->member.handle.slot);
}

void flows_init(struct proxy *proxy);

/* Counts two descriptors, as for one flow, against the sandbox and the process, or says why not. */
MUST_CHECK enum reason flows_take_room(struct sandbox *sandbox);
void flows_return_room(struct sandbox *sandbox);

/* Makes one like `model`, which says whose it is and what was asked for. A refusal is recorded. */
struct flow *flow_new(const struct flow *model);

/* One more origin for a flow, with no guest. It is in no list: whoever makes it looks after it.
 * NULL if there is no room. */
struct flow *flow_branch(const struct flow *trunk);

/* An acceptor_handler for a struct sandbox. */
void flow_accept(void *owner, int fd);

/* Frees the flow. For any reason but REASON_NONE, both connections are reset. */
void flow_end(struct flow *flow, enum reason reason);

void flows_end_all(struct sandbox *sandbox, enum reason reason);
/* Ends those that the sandbox's new policy denies. */
void flows_judge_again(struct sandbox *sandbox);
