#include "proxyd/upstream/happy_eyeballs.h"

#include <netinet/tcp.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/net/socket.h"

enum {
    ATTEMPT_DELAY_MS = 250
};

void connect_race_stop(struct connect_race *race)
{
    timer_stop(&race->timer);
    list_remove(&race->socket_wait.link);
    for (size_t i = 0; i < ARRAY_SIZE(race->attempts); i++)
        watch_close(&race->attempts[i].watch);
}

static void finish(struct connect_race *race, int fd, size_t address_index)
{
    connect_race_stop(race);
    race->handler(race->owner, fd, &race->candidates.addresses[address_index]);
}

static void note_failure(struct connect_race *race, int code)
{
    if (code == -ECONNREFUSED)
        race->failure = code;
    else if (code == -EMFILE || code == -ENFILE || code == -ENOBUFS || code == -ENOMEM)
        race->failure = -ENOBUFS;
}

static void advance(void *owner);

/* Reads SO_ERROR, because another connect() would restart a connection that has failed. */
static void on_attempt_ready(void *owner, unsigned ready)
{
    struct connect_attempt *attempt = owner;
    int failure = 0;

    if (!(ready & WATCH_WRITE))
        return;
    getsockopt(attempt->watch.fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(failure)});
    if (failure == 0) {
        watch_stop(&attempt->watch);
        finish(attempt->race, attempt->watch.fd, attempt->address_index);
        return;
    }
    note_failure(attempt->race, -failure);
    watch_close(&attempt->watch);
    advance(attempt->race);
}

/* Returns an unused attempt, or else the oldest, which the caller abandons. */
static struct connect_attempt *choose_attempt(struct connect_race *race)
{
    struct connect_attempt *oldest = &race->attempts[0];

    for (size_t i = 0; i < ARRAY_SIZE(race->attempts); i++) {
        struct connect_attempt *attempt = &race->attempts[i];
        if (!watch_is_open(&attempt->watch))
            return attempt;
        if (attempt->address_index < oldest->address_index)
            oldest = attempt;
    }
    return oldest;
}

/* Starts a connection, or polls one. Fails with -EINPROGRESS until the connection is complete. */
static int try_connect(int fd, const struct address *address, uint16_t port)
{
    union socket_address peer;
    const socklen_t size = address_to_socket(address, port, &peer);

    if (connect(fd, &peer.any, size) == 0 || errno == EISCONN)
        return 0;
    return errno == EALREADY ? -EINPROGRESS : errno_code();
}

/* Fails with -EAGAIN if the socket has been asked for. on_socket_ready() then continues. */
static int open_socket(struct connect_race *race, const struct address *address)
{
    const uint32_t kind =
        (address_is_ipv4(address) ? 0 : SOCKET_KIND_IPV6) | (race->is_udp ? SOCKET_KIND_UDP : 0);

    /* A loopback address that the policy allows is the host's. */
    return race->sockets && !address_is_loopback(address)
               ? socket_pool_take(race->sockets, kind, &race->socket_wait)
               : socket_kind_open(kind);
}

/* Returns the socket if it connects at once, as it does to a local origin. */
static int start_attempt(struct connect_race *race, size_t address_index)
{
    const struct address *address = &race->candidates.addresses[address_index];
    CLEANUP(fd_close) int fd = open_socket(race, address);
    int status = MIN(fd, 0);

    if (status < 0)
        return status;
    if (!race->is_udp)
        status = socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* Delay the last ACK of the handshake, so that the first data segment carries it. */
    if (status == 0 && race->has_early_data)
        status = socket_set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 0);
    if (status == 0)
        status = try_connect(fd, address, race->port);
    if (status == -EINPROGRESS)
        status = try_connect(fd, address, race->port);
    if (status == -EAGAIN) /* from connect(), it means that no port is free */
        return -ENOBUFS;
    if (status != -EINPROGRESS)
        return status < 0 ? status : fd_take(&fd);

    struct connect_attempt *attempt = choose_attempt(race);
    watch_close(&attempt->watch);
    attempt->race = race;
    attempt->address_index = address_index;
    watch_init(&attempt->watch, race->loop, fd_take(&fd), on_attempt_ready, attempt);
    watch_charge_to(&attempt->watch, race->account);
    watch_want(&attempt->watch, WATCH_WRITE);
    return -EINPROGRESS;
}

/* Tries the next address. When none is left, waits for the open attempts until the deadline. */
static void advance(void *owner)
{
    struct connect_race *race = owner;
    const uint64_t now_ms = clock_now_ms();
    bool is_waiting = false;

    list_remove(&race->socket_wait.link);
    while (race->next_index < race->candidates.count && now_ms < race->deadline_ms) {
        const size_t address_index = race->next_index++;
        const int fd = start_attempt(race, address_index);
        if (fd >= 0) {
            finish(race, fd, address_index);
            return;
        }
        if (fd == -EINPROGRESS) {
            timer_start(&race->timer, ATTEMPT_DELAY_MS);
            return;
        }
        if (fd == -EAGAIN) {
            race->next_index--;
            is_waiting = true;
            break;
        }
        note_failure(race, fd);
    }
    /* The deadline has passed with nothing tried, so the supervisor has not sent a socket. */
    if (race->next_index == 0 && !is_waiting)
        note_failure(race, -ENOBUFS);
    for (size_t i = 0; i < ARRAY_SIZE(race->attempts); i++)
        is_waiting |= watch_is_open(&race->attempts[i].watch);
    if (is_waiting && now_ms < race->deadline_ms)
        timer_start(&race->timer, race->deadline_ms - now_ms);
    else
        finish(race, is_waiting ? -ETIMEDOUT : race->failure, 0);
}

static void on_socket_ready(void *owner, int status)
{
    struct connect_race *race = owner;

    if (status < 0) {
        note_failure(race, status);
        race->next_index++;
    }
    advance(race);
}

void connect_race_start(struct connect_race *race, uint64_t timeout_ms)
{
    race->deadline_ms = clock_now_ms() + timeout_ms;
    race->failure = -EHOSTUNREACH;
    race->socket_wait = (struct socket_wait){.handler = on_socket_ready, .owner = race};
    timer_init(&race->timer, race->loop, advance, race);
    advance(race);
}
