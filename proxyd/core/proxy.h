/*
 * proxyd owns every guest TCP connection but DNS. A connection is a flow, which passes through
 * stages, each of which takes over the events of its streams:
 *
 *   greeting    reads the client's first bytes, and route.c judges the name that they show
 *   dial        waits for any approval, resolves that name, checks each address, records the
 *               contact and connects
 *   tunnel      moves opaque bytes
 *   inspection  opens TLS, for a host whose rules or secrets call for that
 *   web         reads HTTP requests, for forward.c, package.c, page.c or refusal.c to answer
 *
 * A caller of listen.proxy meets doorman.c first, and perhaps socks.c. UDP that a rule allows is a
 * flow too, in datagrams.c.
 */
#pragma once

#include "lib/audit/window.h"
#include "lib/base/offload.h"
#include "lib/dns/ledger.h"
#include "lib/net/meter.h"
#include "lib/net/socket.h"
#include "lib/net/socket_memory.h"
#include "lib/policy/secret.h"
#include "lib/worker/resolver.h"
#include "lib/worker/roster.h"
#include "lib/worker/vault.h"
#include "proxyd/tls/certificate_cache.h"
#include "proxyd/tunnel/pipe_pool.h"
#include "proxyd/packages/verdict_cache.h"
#include "proxyd/upstream/origin_tls.h"

struct proxy {
    struct worker worker;
    struct roster roster;
    struct resolver resolver;
    struct pipes pipes;
    size_t descriptor_limit;

    struct list sandboxes;
    size_t flow_count, draining_count;
    struct timer sweep;

    int unopened_door;
    struct acceptor door;
    struct list visitors;
    size_t visitor_count;

    SSL_CTX *towards_guests; /* made on first use */
    struct leaves leaves;
    struct verifier verifier;
    struct table vault;

    struct table package_requests;
    uint64_t package_serial;
    struct precedents precedents;
    struct offload disk_reader; /* see read_ahead.h */

    struct list questions;
    uint64_t question_serial;
};

struct sandbox {
    struct member member;
    struct proxy *proxy;
    struct list in_proxy;
    struct acceptor acceptor;
    struct ledger ledger;
    struct meter meter;
    struct socket_budget sockets;
    struct judge udp_judge;
    struct list udp_ports;
    struct list flows;
    size_t flow_count, pipe_count, request_count;
    size_t window_budget;             /* see http2_client_new() */
    struct placeholder *placeholders; /* for each of its policy's secrets */
    struct list questions;
    struct window upload;
    uint64_t upload_seen; /* how much of its total is in that window, or was */
};
