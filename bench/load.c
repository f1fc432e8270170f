/*
 * Both ends of the benchmark's traffic. No TLS is spoken: a proxy that routes by SNI sees only a
 * ClientHello and then bytes, and real handshakes would leave it little of the machine.
 *
 *     bench-load origin  ADDRESS PORT SIZE       answers each connection with SIZE bytes
 *     bench-load fetch   ADDRESS PORT COUNT SIZE sends the hello on stdin, and expects those bytes
 *     bench-load resolve ADDRESS PORT COUNT NAMES  asks for n0.wild.test and so on
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/dns/query.h"
#include "lib/net/address.h"
#include "lib/net/socket.h"

enum {
    THREADS = 8,
    WAIT_SECONDS = 10,
};

struct load {
    union socket_address address;
    socklen_t address_size;
    uint64_t count, size;
    struct buffer hello;
    int listener;
    atomic_uint_fast64_t started;
};

static char block[MIB];

static void check(bool holds, const char *what)
{
    if (holds)
        return;
    log_line("%s: %s", what, strerror(errno));
    _exit(EXIT_FAILURE);
}

static int dial(const struct load *load, int type)
{
    const struct timeval patience = {.tv_sec = WAIT_SECONDS};
    int fd = socket(AF_INET, type, 0);

    check(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0 &&
              connect(fd, &load->address.any, load->address_size) == 0,
          "cannot connect");
    return fd;
}

static void *serve(void *context)
{
    const struct load *load = context;
    char hello[4 * KIB];

    for (int peer; (peer = accept(load->listener, NULL, NULL)) >= 0; close(peer)) {
        ssize_t sent = read(peer, hello, sizeof(hello)) > 0 ? 0 : -1;
        for (uint64_t left = load->count; sent >= 0 && left > 0; left -= (size_t)MAX(sent, 0))
            sent = write(peer, block, MIN(left, sizeof(block)));
    }
    return NULL;
}

static void *fetch(void *context)
{
    struct load *load = context;

    while (atomic_fetch_add(&load->started, 1) < load->count) {
        CLEANUP(fd_close) int fd = dial(load, SOCK_STREAM);
        uint64_t received = 0;
        check(fd_write_all(fd, buffer_slice(&load->hello)) == 0, "cannot send the hello");
        for (ssize_t got; (got = recv(fd, NULL, MIB, MSG_TRUNC)) > 0;)
            received += (size_t)got;
        check(received == load->size, "a reply was not whole");
    }
    return NULL;
}

static void *resolve(void *context)
{
    struct load *load = context;
    CLEANUP(fd_close) int fd = dial(load, SOCK_DGRAM);

    for (uint64_t number; (number = atomic_fetch_add(&load->started, 1)) < load->count;) {
        char text[64], message[512];
        struct buffer query = BUFFER_IN(message);
        struct name name;
        TEXT_FORMAT(text, "n%u.wild.test", (unsigned)(number % load->size));
        check(name_parse(slice_of(text), &name) == 0, "a bad name");
        dns_query_write(&name, DNS_TYPE_A, (uint16_t)number, &query);
        check(fd_write_all(fd, buffer_slice(&query)) == 0, "cannot ask");
        check(read(fd, message, sizeof(message)) > 12 && message[7] > 0, "no answer came");
    }
    return NULL;
}

static void listen_as_origin(struct load *load)
{
    load->listener = socket(AF_INET, SOCK_STREAM, 0);
    check(socket_set_option(load->listener, SOL_SOCKET, SO_REUSEADDR, 1) == 0 &&
              bind(load->listener, &load->address.any, load->address_size) == 0 &&
              listen(load->listener, SOMAXCONN) == 0,
          "cannot listen");
}

static uint64_t number_from(const char *text)
{
    uint64_t number = 0;

    check(slice_to_number(slice_of(text), 10, UINT64_MAX, &number) == 0, "a bad number");
    return number;
}

int main(int argc, char **argv)
{
    static struct load load;
    pthread_t threads[THREADS];
    struct address address;

    check(argc >= 5 && address_parse(slice_of(argv[2]), &address) == 0, "see the top of load.c");
    signal(SIGPIPE, SIG_IGN);
    load.address_size = address_to_socket(&address, (uint16_t)number_from(argv[3]), &load.address);
    load.count = number_from(argv[4]);
    load.size = argc > 5 ? number_from(argv[5]) : 1;
    load.hello = BUFFER_UP_TO(64 * KIB);

    void *(*work)(void *) = strcmp(argv[1], "origin") == 0  ? serve
                            : strcmp(argv[1], "fetch") == 0 ? fetch
                                                            : resolve;
    if (work == serve)
        listen_as_origin(&load);
    if (work == fetch)
        check(fd_read_all(STDIN_FILENO, &load.hello) == 0, "cannot read the hello");
    for (size_t i = 0; i < THREADS; i++)
        check(pthread_create(&threads[i], NULL, work, &load) == 0, "cannot start a thread");
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return EXIT_SUCCESS;
}
