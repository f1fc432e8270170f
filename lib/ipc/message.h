/*
 * Everything that one process can say to another. A message is a type, a body of fixed size and a
 * few descriptors. The receiver checks the size and the sender's role, and terminates every string,
 * before a handler sees it.
 */
#pragma once

#include "lib/audit/record.h"
#include "lib/base/digest.h"
#include "lib/config/config.h"
#include "lib/ipc/audit.h"
#include "lib/ipc/keeper.h"
#include "lib/ipc/role.h"
#include "lib/policy/decide.h"

/* A keeper outlives its gateway, so the numbers and bodies that it knows must not change. */
enum message_type {
    MESSAGE_VM_STATE, /* keeper to control */
    MESSAGE_ORDER,    /* control to keeper: sealed JSON, and what it needs (keeper/orders.h) */
    MESSAGE_ORDER_DONE,
    MESSAGE_EXEC_ENDED,
    MESSAGE_VM_LOAD,

    MESSAGE_OPENED, /* never sent: the channel to a peer is new */
    MESSAGE_CLOSED, /* never sent: the peer is gone */

    /* The supervisor and its workers. */
    MESSAGE_HELLO,     /* descriptors: enum hello_descriptor */
    MESSAGE_SETTINGS,  /* a sealed struct settings */
    MESSAGE_LIBRARY,   /* to control: the named policies, as sealed JSON */
    MESSAGE_PEER,      /* a channel */
    MESSAGE_PEER_LOST, /* asks for a new one, if that peer still runs */
    MESSAGE_STOP,
    MESSAGE_HEARTBEAT,

    /* control's requests to the supervisor, and their answers. */
    MESSAGE_LINK_ENSURE, /* to launch one: a sealed struct plan, and perhaps a snapshot's ledger */
    MESSAGE_LINK_READY,  /* descriptors: enum link_descriptor */
    MESSAGE_LINK_REMOVE,
    MESSAGE_LINK_REMOVED,
    MESSAGE_LINK_LOST,
    MESSAGE_LINK_MEASURE,
    MESSAGE_LINK_MEASURED,
    MESSAGE_RESCUE_START, /* a sealed struct plan, and the new keeper's end of a channel */
    MESSAGE_LEDGER_SAVE,  /* a file to copy it to */
    MESSAGE_SWEEP,        /* remove every link that this control has not asked for */
    MESSAGE_SWEPT,
    MESSAGE_IMAGE_BUILD, /* the builder's input and output, and its job as sealed JSON */
    MESSAGE_IMAGE_BUILT,
    MESSAGE_WORKER_STUCK,
    MESSAGE_IDLE,

    /* control and the workers that serve sandboxes. */
    MESSAGE_SANDBOX, /* descriptors: enum link_descriptor, those that the worker needs */
    MESSAGE_SANDBOX_GONE,
    MESSAGE_ACKNOWLEDGE,
    MESSAGE_ROSTER_END, /* every sandbox has been named on this channel */

    /* control and the log. */
    MESSAGE_FLUSH,
    MESSAGE_LOG_STATE, /* the answer; also unasked, when it has signed or pruned */
    MESSAGE_QUERY,     /* the client's socket */
    MESSAGE_VERIFY,    /* the same */
    MESSAGE_EXPORT_STATE,

    /* auditd and keyd. */
    MESSAGE_SEAL,
    MESSAGE_SEALED,

    /* proxyd and control. */
    MESSAGE_APPROVAL_ASK,
    MESSAGE_APPROVAL_WITHDRAW,
    MESSAGE_APPROVAL_ANSWER,

    MESSAGE_RESOLVE,
    MESSAGE_RESOLVED,

    /* proxyd and pkgcache. */
    MESSAGE_PACKAGE_ASK,
    MESSAGE_PACKAGE_CANCEL,
    MESSAGE_PACKAGE_ANSWER, /* the file, with the first answer that is not a refusal */
    MESSAGE_PRECEDENTS_FOLLOWED,
    MESSAGE_PRECEDENTS_VOID,

    /* pkgcache and others. */
    MESSAGE_CHORE,          /* from control: a socket, for pkgcache/chores/chore.h */
    MESSAGE_ADVISORIES_ASK, /* to the supervisor, for a feed's archive below advisories.source */
    MESSAGE_ADVISORIES,     /* the file, if it can be opened */

    /* keyd and its peers. */
    MESSAGE_SECRET, /* from control, a value to keep; from keyd, what it now has */
    MESSAGE_ROTATE,
    MESSAGE_DONE, /* the answer to each of those */
    MESSAGE_LEAF_ASK,
    MESSAGE_LEAF,
    MESSAGE_LEAVES_VOID, /* their CA has been withdrawn */
    MESSAGE_FILE_ASK,    /* to the supervisor, for a secret's file */
    MESSAGE_FILE,        /* the file, if it can be opened */
    MESSAGE_CA_EXPIRY,   /* of the CA that new sandboxes get, as a time in microseconds */

    MESSAGE_TYPE_COUNT,
};

enum hello_descriptor {
    HELLO_SETTINGS,
    HELLO_HOME,
    HELLO_RING, /* for auditd, the directory of all rings */
    HELLO_DOORBELL,
    /* dnsd: its nflog socket; control: the API's listener; keyd: holder.h; pkgcache: promises.h */
    HELLO_EXTRA,
    HELLO_FRAMES,  /* dnsd: a packet socket in the yard, for DHCP */
    HELLO_SHARED,  /* control: the directory of images; the exporter: the log's */
    HELLO_TRUST,   /* control, proxyd, keyd and the reader: the directory of lib/tls/trust.h */
    HELLO_LIBRARY, /* control */
    /* What the config's `listen` asks for: of control, and of the first proxyd and dnsd. */
    HELLO_LISTEN_TCP,
    HELLO_LISTEN_UDP,
    HELLO_DESCRIPTOR_COUNT,
};

enum link_descriptor {
    LINK_TCP,
    LINK_DNS_UDP,
    LINK_DNS_TCP,
    LINK_DROPS,  /* in place: an nflog socket */
    LINK_RELAYS, /* one for each UDP port, in the policy's order */
    LINK_SOCKET_COUNT = LINK_RELAYS + POLICY_UDP_PORTS_MAX,
    LINK_TALLY = LINK_SOCKET_COUNT,
    LINK_KEEPER,
    LINK_POLICIES, /* one for each layer, added by control */
    MESSAGE_DESCRIPTORS_MAX = LINK_POLICIES + LAYER_COUNT,
};

enum link_kind {
    LINK_NETNS,
    LINK_VM,
    LINK_TAP,
    LINK_IN_PLACE,
    LINK_CLIENT, /* known by its token */
    LINK_SOURCE, /* known by its range of addresses */
};

/* Whether removal opens a tap or a namespace in place, which is otherwise left closed. */
enum link_release {
    RELEASE_NEVER,
    RELEASE_IF_NEW, /* it was open before this sandbox, whose making has failed */
    RELEASE_ALWAYS,
};

static inline bool link_is_in_yard(uint32_t kind)
{
    return kind <= LINK_TAP;
}

/* It uses the config's `listen`, and so belongs to the first proxyd and dnsd. */
static inline bool link_is_advisory(uint32_t kind)
{
    return kind >= LINK_CLIENT;
}

enum vm_state {
    VM_BOOTING,
    VM_READY,
    VM_ENDED,
    VM_PAUSED,
    VM_DOZING, /* it has paused itself, and wakes when it is needed */
};

enum {
    RESOLVED_ADDRESSES_MAX = 8,
    IMAGE_NAME_MAX = 64,
    SECRET_VALUE_MAX = 8192,
    LEAF_CHAIN_MAX = 8192,
    LEAF_DAYS = 7,
    FOLLOWED_MAX = 64,
};

struct settings {
    struct config config;
    struct guard guard;
    char state_directory[CONFIG_PATH_MAX]; /* absolute */
    unsigned read_only_roles; /* a bit for each worker of supervisor/read_only.h; else 0 */
};

enum {
    READ_ONLY_LISTENER_FD = 3 /* with which the supervisor of such a gateway starts */
};

static inline uint32_t settings_count_processes(const struct settings *settings, enum role role)
{
    if (settings->read_only_roles)
        return settings->read_only_roles >> role & 1;
    return role_describe(role)->sharded
               ? settings->config.workers
               : role != ROLE_EXPORTER || settings->config.exporters.count > 0;
}

struct hello_message {
    uint32_t index;
    uint32_t exit_when_idle;
};

struct peer_message {
    uint32_t role, index;
    uint32_t pid;
};

struct link_message {
    struct handle handle;
    struct identity identity;
    uint32_t kind;   /* enum link_kind */
    uint32_t create; /* otherwise the link must be there already */
    uint32_t address;
    char netns[CONFIG_PATH_MAX];
    char device[16];  /* the tap, or what to call the link in `netns` */
    uint8_t mac[6];   /* of a tap's guest; zeros if its first frame is to tell */
    uint32_t release; /* enum link_release */
    /* What follows from the policy. */
    struct udp_ports udp;
    uint32_t names_max, quarantined;

    uint32_t isolation;    /* enum isolation */
    uint32_t wants_keeper; /* a new channel to the keeper, in place of any other */
    uint32_t is_disk_only; /* the link is cut, and only the sandbox's files are kept */
};

struct usage {
    uint64_t cpu_us, memory_peak, disk_written;
    uint64_t uploaded, downloaded;
};

struct outcome_message {
    struct handle handle;
    int32_t status; /* 0 or a negative errno */
    struct error error;
    struct usage usage; /* once it is measured or removed */
};

struct image_message {
    char name[IMAGE_NAME_MAX];
    int32_t status;
};

struct sandbox_message {
    struct handle handle;
    uint64_t serial; /* comes back in the acknowledgement */
    int32_t status;  /* of the acknowledgement */
    struct identity identity;
    struct digest policies[LAYER_COUNT]; /* of the layers that have a descriptor */
    uint32_t layers;                     /* a bit for each of those */
    struct entrance {
        uint32_t kind; /* enum link_kind */
        uint32_t address;
        struct digest token; /* also the seed of its placeholders */
        struct range range;
    } entrance;
};

struct resolve_message {
    uint32_t ipv6;
    struct identity identity; /* on whose behalf */
    char name[NAME_LENGTH_MAX + 1];
    /* The answer. */
    uint32_t reason; /* enum reason */
    uint32_t ttl_ms, count;
    struct address addresses[RESOLVED_ADDRESSES_MAX];
};

struct package_ask_message {
    uint64_t serial, flow;
    struct handle handle;
    uint8_t is_secure, is_head, wants_json;
    uint8_t hides_refusals; /* its client does not say why an index was refused */
    char range[48];         /* if it is sure to be honoured */
    char authority[sizeof(struct authority_text)];
    char path[REGISTRY_URL_MAX + PACKAGE_PATH_MAX]; /* decoded, with no query */
};

/* For whom else, and when, pkgcache would give the same answer. See proxyd/precedents.h. */
struct precedent_terms {
    uint64_t since_us, until_us; /* zeros if it sets no precedent */
    struct package_grounds grounds;
    uint8_t is_metadata;
    char registry[REGISTRY_WORD_MAX];
};

struct package_answer_message {
    uint64_t serial;
    uint32_t reason;         /* enum reason; anything but REASON_NONE ends the request */
    uint32_t is_whole;       /* otherwise more answers follow, and `size` is 0 if it is not known */
    uint32_t is_index;       /* which may change */
    uint64_t size, released; /* how much of the file may be sent so far */
    struct digest digest;
    char content_type[48];
    char last_modified[32], etag[32]; /* each may be empty */
    char purl[200];                   /* of a refusal or a precedent */
    char detail[160];                 /* of a refusal */
    struct precedent_terms terms;
};

struct followed_message {
    uint32_t count;
    struct digest files[FOLLOWED_MAX]; /* in the order of their use */
};

enum vm_start {
    START_COLD,
    START_SNAPSHOT,
};

struct vm_message {
    uint32_t state;  /* enum vm_state */
    uint32_t reason; /* enum reason, once it has ended */
    uint32_t accel;  /* enum accel */
    uint32_t start;  /* enum vm_start */
    uint32_t lacks_cgroups;
    uint32_t execs[EXECS_AT_ONCE]; /* those that run, and zeros */
    uint64_t ended_us;
    char detail[512];
};

struct load_message {
    uint32_t percents[GAUGE_COUNT]; /* of the sandbox's limits */
};

struct order_done_message {
    uint64_t serial;
    int32_t status;
    uint64_t files, size; /* of a transfer. A fingerprint comes in `size`. */
    struct error error;
};

struct exec_message {
    uint32_t exec;
    int32_t status;  /* as a shell shows it; -1 if the sandbox ended under it */
    uint32_t signal; /* or 0 */
    uint32_t reason; /* enum reason; REASON_NONE if it ended by itself */
    uint64_t ended_us;
    uint64_t sizes[2], kept[2]; /* of stdout and stderr */
    char detail[256];
};

struct secret_key {
    struct handle handle;
    struct digest binding;
};

/* Every copy of one is wiped. */
struct secret_message {
    uint64_t serial;
    struct secret_key key;
    uint64_t expires_us; /* 0 for never */
    uint32_t is_present, size;
    char value[SECRET_VALUE_MAX]; /* which control is not told again */
};

struct rotation_message {
    uint64_t serial;
    uint32_t first_generation;
    uint32_t withdraws; /* the earlier CAs go now, and not with their last sandbox */
};

struct done_message {
    uint64_t serial;
    int32_t status;
    struct error error;
};

struct leaf_message {
    struct handle handle;
    uint32_t port, size;
    char name[NAME_LENGTH_MAX + 1];
    /* proxyd's public key. In the answer, the chain, in the form of lib/tls/roots.h. */
    char der[LEAF_CHAIN_MAX];
};

struct file_message {
    char path[SECRET_PATH_MAX];
};

union message_body {
    struct secret_message secret;
    struct rotation_message rotation;
    struct done_message done;
    struct leaf_message leaf;
    struct file_message file;
    struct hello_message hello;
    struct peer_message peer;
    struct link_message link;
    struct outcome_message outcome;
    struct image_message image;
    struct sandbox_message sandbox;
    struct query_message query;
    struct flush_message flush;
    struct log_state_message log_state;
    struct export_state_message export_state;
    struct seal_message seal;
    struct approval_message approval;
    struct load_message load;
    struct resolve_message resolve;
    struct package_ask_message ask;
    struct package_answer_message answer;
    struct followed_message followed;
    struct vm_message vm;
    struct exec_message exec;
    struct order_done_message order_done;
    uint64_t serial;
};

struct message {
    enum message_type type;
    /* -1 where there is none. A handler keeps one with fd_take(), and the rest are closed. */
    int descriptors[MESSAGE_DESCRIPTORS_MAX];
    union message_body body;
};

size_t message_body_size(enum message_type type);

/* Checks a received message, and terminates its strings. */
bool message_admit(struct message *message, size_t body_size, enum role sender);
void message_release(struct message *message);
