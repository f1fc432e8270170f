/*
 * A TCP connection from a client, as a state machine. Every change of state is in connection.c. The
 * stages (sniff/, tls/, tunnel/, http/ and upstream/) report to it and never start one another.
 *
 * First the connection finds out how to treat the client's first bytes:
 *
 *   ACCEPTED ─┬─ port 80 or 443 ────────────────────────────────────────────► SNIFFING
 *             ├─ other port: denied ────────────────────────────────────────► REFUSING
 *             ├─ other port: allowed ─┬─► DIALING_EARLY ─┬─ failed ─────────► REFUSING
 *             │                       │                  └─ connected ──────► (a)
 *             │                       └─ (b) ───────────────────────────────► SNIFFING
 *             ├─► SOCKS ──────────────┬─► SOCKS_DIALING ─── connected ──────► (a)
 *             │                       └─ (b) ───────────────────────────────► SNIFFING
 *             └─► HTTP ── CONNECT ────┬─► HTTP_DIALING ──► HTTP ── 200 sent ► (a)
 *                                     └─ (b), 200 sent ─────────────────────► SNIFFING
 *
 *   (a) TUNNEL_SNIFFING if the target is a name, which the client must not contradict, or is
 *       inspected. Otherwise TUNNEL.
 *   (b) The policy needs to see the client's bytes before any origin is contacted.
 *
 * Then those bytes decide the rest:
 *
 *                      HTTP request   TLS to inspect   anything else allowed   silence on 80 or 443
 *   SNIFFING           HTTP           TLS_HANDSHAKE    DIALING ─► TUNNEL       DIALING_EARLY
 *   TUNNEL_SNIFFING    HTTP           TLS_HANDSHAKE    TUNNEL
 *   REFUSING           HTTP           closed           closed
 *
 * TUNNEL_SNIFFING gives up its origin and goes back to SNIFFING if that origin starts HTTP/2.
 *
 * After TLS_HANDSHAKE comes HTTP, if the client has chosen that by ALPN. Otherwise the plaintext is
 * sniffed in the same way: in SNIFFING, or, if an origin is connected, in TUNNEL_SNIFFING once
 * DIALING_EARLY has started TLS there too.
 *
 * A connection can close in any state.
 */
#pragma once

#include "proxyd/core/keepalive.h"
#include "proxyd/http/session.h"
#include "proxyd/tls/handshake.h"
#include "proxyd/tunnel/tunnel.h"
#include "proxyd/upstream/upstream.h"

enum connection_state {
    CONNECTION_INVALID, /* the result of an event that a state does not accept */
    CONNECTION_ACCEPTED,
    CONNECTION_SOCKS,         /* reading the SOCKS request */
    CONNECTION_SOCKS_DIALING, /* connecting; the SOCKS reply will report the result */
    CONNECTION_DIALING_EARLY, /* connecting before the client speaks, as the server may be first */
    CONNECTION_REFUSING,      /* denied; reading only to refuse in the client's own protocol */
    CONNECTION_SNIFFING,      /* reading the client's first bytes, with no origin yet */
    CONNECTION_TUNNEL_SNIFFING, /* the same, while the origin's bytes are relayed to the client */
    CONNECTION_DIALING,         /* connecting to the target that sniffing found */
    CONNECTION_TUNNEL,
    CONNECTION_TLS_HANDSHAKE,
    CONNECTION_HTTP,
    CONNECTION_HTTP_DIALING, /* connecting; the response to CONNECT will report the result */
    CONNECTION_STATE_COUNT,
};

enum connection_event {
    ON_SOCKS_CLIENT,          /* the client has finished SOCKS authentication */
    ON_HTTP_CLIENT,           /* the client speaks HTTP, or is expected to */
    ON_READ_FIRST,            /* the client must speak before an origin is contacted */
    ON_DIAL_FIRST,            /* the target is allowed, and its server may speak first */
    ON_REFUSED,               /* the target was denied or unreachable before the client spoke */
    ON_CONNECT_ANSWERED,      /* the result of the dial is ready for the response to CONNECT */
    ON_CONNECTED_NEEDS_SNIFF, /* the origin is connected, and the client's bytes need sniffing */
    ON_CONNECTED,             /* the origin is connected, and the client's bytes may go to it */
    ON_SNIFFED_OPAQUE,
    ON_SNIFFED_INSPECTED,
    CONNECTION_EVENT_COUNT,
};

/* This struct and its upstream connection are all the memory of an idle tunnel: about 1 KiB. */
struct client_connection {
    struct list in_sandbox;
    struct downstream client;
    enum connection_state state;
    bool was_silent; /* on a web port, for so long that the server may be meant to speak first */
    struct keepalive_watch keepalive;
    uint32_t handshake_end_ms; /* the low bits of the clock, once inspected TLS is established */
    /* The origin of a tunnel. In HTTP, the session's pool owns the upstream connections instead. */
    struct upstream_connection *upstream;
    struct timer *sniff_timer; /* NULL unless the state has needed one */
    union {
        struct tunnel tunnel;           /* in TUNNEL and TUNNEL_SNIFFING */
        struct tls_handshake handshake; /* in TLS_HANDSHAKE */
        struct http_session *http;      /* in HTTP and HTTP_DIALING */
    };
};

/* The table of transitions. */
enum connection_state connection_next_state(enum connection_state state,
                                            enum connection_event event);

/*
 * Admits a flow and takes its socket. If there is no room it records the denial, leaves the socket
 * to the caller, and returns NULL. The caller may add to `client.pending`, and must then start it.
 */
struct client_connection *connection_new(const struct flow_info *flow, int fd);

/* Each of these, like the functions after them, may close and free the connection. */
void connection_start_transparent(struct client_connection *connection);
void connection_start_http(struct client_connection *connection);
void connection_start_socks(struct client_connection *connection);

/* Closes the connection if it has timed out. Call it every FLOW_SWEEP_MS. */
void connection_sweep(struct client_connection *connection, uint64_t now_ms);

/* Closes the connection, or aborts those of its requests, that the current policy denies. */
void connection_recheck(struct client_connection *connection);

/* Frees the connection. Resets both sides unless `reason` is REASON_NONE. */
void connection_close(struct client_connection *connection, enum reason reason);
