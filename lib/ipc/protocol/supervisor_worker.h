/* Messages between the supervisor and every worker. */
#pragma once

#include "lib/config/host/key_files.h"
#include "lib/ipc/protocol/role.h"

#define HOSTS_FILE "/etc/hosts"

#define SUPERVISOR_WORKER_MESSAGES(MESSAGE)                                                        \
    /* The first message. Descriptors: enum hello_descriptor. */                                   \
    MESSAGE(MESSAGE_HELLO, FROM_SUPERVISOR, hello)                                                 \
    /* Descriptor: a sealed struct settings. */                                                    \
    MESSAGE(MESSAGE_SETTINGS, FROM_SUPERVISOR, none)                                               \
    /* Descriptor: a channel to that peer. */                                                      \
    MESSAGE(MESSAGE_PEER, FROM_SUPERVISOR, peer)                                                   \
    /* Asks for a new channel, if that peer is still running. */                                   \
    MESSAGE(MESSAGE_PEER_LOST, FROM_WORKERS, peer)                                                 \
    /* For dnsd: the host has changed HOSTS_FILE. Descriptor: the file, if it exists. */           \
    MESSAGE(MESSAGE_HOSTS_FILE, FROM_SUPERVISOR, none)                                             \
    /* For dnsd: the host has gained or lost an address. */                                        \
    MESSAGE(MESSAGE_NETWORK_CHANGED, FROM_SUPERVISOR, none)                                        \
    MESSAGE(MESSAGE_INSTANCE, FROM_SUPERVISOR, instance)                                           \
    /* Sent in place of a heartbeat by a worker that has nothing left to drain. */                 \
    MESSAGE(MESSAGE_DRAINED, FROM_WORKERS, none)                                                   \
    MESSAGE(MESSAGE_STOP, FROM_SUPERVISOR, none)                                                   \
    MESSAGE(MESSAGE_HEARTBEAT, FROM_WORKERS, none)

/* A worker is given only those that its role needs. */
enum hello_descriptor {
    HELLO_SETTINGS,
    HELLO_HOME,
    HELLO_RING,     /* its ring of records; for auditd, the directory of all rings */
    HELLO_DOORBELL, /* the eventfd that wakes auditd */
    /*
     * dnsd: its nflog socket. control: the API's listener. keyd: the memfd of secrets. pkgcache:
     * the table of disk reservations. proxyd: the table of connection counts.
     */
    HELLO_EXTRA,
    HELLO_PACKET_SOCKET, /* dnsd: a packet socket in the yard, for DHCP */
    HELLO_SHARED,        /* control: the directory of images. The exporter: the log's directory. */
    HELLO_TRUST, /* control, proxyd, keyd and the reader: the directory of lib/tls/trust.h */
    HELLO_NAMED_POLICIES, /* control: the named policies */
    /* The sockets of the config's `listen`: for control, and for the first proxyd and dnsd. */
    HELLO_LISTEN_TCP,
    HELLO_LISTEN_UDP,
    HELLO_DESCRIPTOR_COUNT,
};

struct settings {
    struct config config;
    struct listener_keys keys;
    struct address_filter address_filter;
    char state_directory[CONFIG_PATH_MAX]; /* absolute */
    /* If the gateway was started only to read, a bit for each role that runs. Otherwise 0. */
    unsigned read_only_roles;
};

enum {
    READ_ONLY_LISTENER_FD = 3 /* the API's socket, which a read-only supervisor inherits */
};

static inline uint32_t settings_count_processes(const struct settings *settings, enum role role)
{
    if (settings->read_only_roles)
        return settings->read_only_roles >> role & 1;
    if (role_describe(role)->sharded)
        return settings->config.workers;
    return role != ROLE_EXPORTER || settings->config.exporters.count > 0;
}

/* The part that an instance of the gateway plays in a take-over. */
enum instance_stage {
    INSTANCE_SERVING,
    INSTANCE_STANDING_BY,  /* it is taking over, and leaves the listeners to the old instance */
    INSTANCE_HANDING_OVER, /* it still serves traffic, but the new instance owns the stored state */
    INSTANCE_DRAINING,
};

struct instance_message {
    uint32_t stage;  /* enum instance_stage */
    uint32_t number; /* below INSTANCES_MAX */
    uint32_t others; /* a bit for each other instance whose processes may be running */
};

struct hello_message {
    struct instance_message instance;
    uint32_t index; /* among the processes of its role */
    uint32_t exit_when_idle;
};

struct peer_message {
    uint32_t role, index;
    uint32_t pid;
};
