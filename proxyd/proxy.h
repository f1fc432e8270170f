/*
 * proxyd owns every guest TCP connection but DNS. A connection is a flow, which passes through
 * stages, each of which takes over the events of its streams:
 *
 *   greeting  reads the client's first bytes, and route.c judges the name that they show
 *   dial      resolves that name, checks each address, records the contact and connects
 *   tunnel    moves opaque bytes
 *   web       reads HTTP requests, and has each answered by forward.c, package.c or refusal.c
 */
#pragma once

#include "lib/dns/ledger.h"
#include "lib/net/socket.h"
#include "lib/worker/resolver.h"
#include "lib/worker/roster.h"
#include "proxyd/pipes.h"

struct proxy {
    struct worker worker;
    struct roster roster;
    struct resolver resolver;
    struct pipes pipes;
    size_t descriptor_limit;

    struct list flows;
    size_t flow_count;
    struct timer sweep;

    struct table package_requests;
    uint64_t package_serial;
};

struct sandbox {
    struct member member;
    struct proxy *proxy;
    struct acceptor acceptor;
    struct ledger ledger;
    struct list flows;
    size_t flow_count, pipe_count;
};
