/*
 * The standard descriptors are shared with other processes, so they stay blocking. Each is touched
 * only when poll() says so, and never with more than a pipe is sure to take.
 */
#include "cli/exec/exec_client.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/exec/terminal.h"
#include "cli/render/output.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/ipc/exec.h"

#define OUTPUT_HELD_MAX (8 * MIB)
#define UNWRITTEN_MAX (2 * OUTPUT_HELD_MAX)

enum {
    FOLLOW_RETRY_MS = 1000
};

/* The first three have the numbers of their descriptors. */
enum source {
    SOURCE_STDIN,
    SOURCE_STDOUT,
    SOURCE_STDERR,
    SOURCE_STREAM,
    SOURCE_SIGNALS,
    SOURCE_DENIALS,
    SOURCE_ANSWER,
    SOURCE_COUNT,
};

struct relay {
    struct response stream;
    struct websocket socket;
    struct terminal terminal;
    struct questions questions;
    int signals;
    bool closed[3];
    struct buffer unwritten[3];
    uint64_t unconsumed;
    bool ended;
    int result;
    json_t *ending;
    struct error *error;
};

static void end(struct relay *relay, int result)
{
    relay->ended = true;
    relay->result = result;
}

int relay_conclude(const json_t *ending, bool explains, struct error *error)
{
    const char *outcome = json_text(ending, "outcome");
    const bool has_status = json_is_integer(json_object_get(ending, "status"));
    const bool timed_out = strcmp(outcome, "timeout") == 0;

    error_format(error, "%s (%s)", json_text(ending, "detail"), outcome);
    if (explains && json_text(ending, "detail")[0] && (has_status || timed_out))
        print_note(error->text);
    return timed_out    ? EXIT_TIMEOUT
           : has_status ? (int)(json_count(ending, "status") & 0xff)
                        : -EIO;
}

static void on_message(void *owner, bool is_text, struct slice message)
{
    struct relay *relay = owner;

    if (!is_text) {
        unsigned fd = message.size > 0 ? (uint8_t)message.data[0] : 0;
        if ((fd == STDOUT_FILENO || fd == STDERR_FILENO) && !relay->closed[fd])
            buffer_add(&relay->unwritten[fd], slice_skip(message, 1));
        return;
    }

    CLEANUP(json_release) json_t *event = json_parse(message, NULL);
    struct slice type = slice_of(json_text(event, "type"));
    if (slice_is(type, "consumed"))
        relay->unconsumed -= MIN(relay->unconsumed, json_count(event, "bytes"));
    else if (slice_is(type, "exit"))
        end(relay, relay_conclude(relay->ending = json_incref(event), false, relay->error));
}

static void close_stream(struct relay *relay, int fd)
{
    relay->closed[fd] = true;
    buffer_free(&relay->unwritten[fd]);
    exec_send_event(&relay->socket, json_pack("{ss si}", "type", "close", "stream", fd));
}

static void pass_input(struct relay *relay)
{
    char data[EXEC_DATA_MAX];
    ssize_t got =
        read(STDIN_FILENO, data, MIN(sizeof(data), EXEC_INPUT_WINDOW - relay->unconsumed));

    if (got > 0) {
        relay->unconsumed += (size_t)got;
        exec_send_data(&relay->socket, STDIN_FILENO,
                       slice_head(SLICE_OF_OBJECT(data), (size_t)got));
    } else if (got == 0 || errno != EAGAIN) {
        close_stream(relay, STDIN_FILENO);
    }
}

/* When the reader has gone, the command finds its own pipe broken. */
static void pass_output(struct relay *relay, int fd)
{
    struct pollfd writable = {fd, POLLOUT, 0};

    do {
        struct slice piece = slice_head(buffer_slice(&relay->unwritten[fd]), PIPE_BUF);
        ssize_t written = write(fd, piece.data, piece.size);
        if (written < 0 && errno != EAGAIN && errno != EPIPE && relay->result >= 0)
            end(relay, FAIL_ERRNO(relay->error, "cannot write the command's output"));
        if (written < 0 && errno != EAGAIN)
            close_stream(relay, fd);
        buffer_consume(&relay->unwritten[fd], (size_t)MAX(written, 0));
    } while (buffer_size(&relay->unwritten[fd]) > 0 && poll(&writable, 1, 0) > 0);
}

static void pass_signal(struct relay *relay)
{
    struct signalfd_siginfo signal;

    if (read(relay->signals, &signal, sizeof(signal)) != sizeof(signal))
        return;
    if (signal.ssi_signo == SIGWINCH) {
        json_t *event = terminal_size();
        json_object_set_new(event, "type", json_string("resize"));
        exec_send_event(&relay->socket, event);
    } else if (relay->ended) { /* only output is left, and nobody reads it */
        relay->result = 128 + (int)signal.ssi_signo;
        close_stream(relay, STDOUT_FILENO);
        close_stream(relay, STDERR_FILENO);
    } else {
        exec_send_event(&relay->socket,
                        json_pack("{ss si}", "type", "signal", "signal", (int)signal.ssi_signo));
    }
}

static void feed(struct relay *relay, struct slice bytes, bool is_last)
{
    if ((websocket_feed(&relay->socket, bytes) < 0 || is_last) && !relay->ended)
        end(relay, FAIL(relay->error, -EPIPE, "the sandbox was removed before the command ended"));
}

static void exchange(struct relay *relay, short ready)
{
    struct buffer *output = &relay->socket.output;
    char data[EXEC_DATA_MAX];

    if (ready & POLLOUT) {
        ssize_t sent = send(relay->stream.fd, buffer_slice(output).data, buffer_size(output),
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        buffer_consume(output, sent >= 0         ? (size_t)sent
                               : errno == EAGAIN ? 0
                                                 : buffer_size(output));
    }
    if (ready & (POLLIN | POLLHUP | POLLERR)) {
        ssize_t got = recv(relay->stream.fd, data, sizeof(data), MSG_DONTWAIT);
        if (got >= 0 || errno != EAGAIN)
            feed(relay, (struct slice){data, (size_t)MAX(got, 0)}, got <= 0);
    }
}

static bool has_output(const struct relay *relay)
{
    return buffer_size(&relay->unwritten[STDOUT_FILENO]) > 0 ||
           buffer_size(&relay->unwritten[STDERR_FILENO]) > 0;
}

/* While a question is up, the terminal is its own. */
static bool is_free(const struct relay *relay, int fd)
{
    return relay->questions.terminal < 0 || !isatty(fd);
}

/* Then it also reads on, to learn whether the command has given up. */
static bool takes_output(const struct relay *relay)
{
    return buffer_size(&relay->unwritten[STDOUT_FILENO]) +
               buffer_size(&relay->unwritten[STDERR_FILENO]) <=
           (relay->questions.terminal < 0 ? 0 : OUTPUT_HELD_MAX);
}

static struct pollfd wish(int fd, bool reads, bool writes)
{
    return (struct pollfd){reads || writes ? fd : -1,
                           (short)((reads ? POLLIN : 0) | (writes ? POLLOUT : 0)), 0};
}

static void turn(struct relay *relay, struct denials *denials)
{
    bool live = !relay->ended;
    struct pollfd sources[SOURCE_COUNT] = {
        wish(STDIN_FILENO,
             live && !relay->closed[STDIN_FILENO] && relay->unconsumed < EXEC_INPUT_WINDOW &&
                 !terminal_forbids_input() && is_free(relay, STDIN_FILENO),
             false),
        wish(STDOUT_FILENO, false,
             buffer_size(&relay->unwritten[STDOUT_FILENO]) > 0 && is_free(relay, STDOUT_FILENO)),
        wish(STDERR_FILENO, false,
             buffer_size(&relay->unwritten[STDERR_FILENO]) > 0 && is_free(relay, STDERR_FILENO)),
        wish(relay->stream.fd, live && takes_output(relay),
             live && buffer_size(&relay->socket.output) > 0),
        wish(relay->signals, true, false),
        wish(denials->stream.fd, true, false),
        wish(relay->questions.terminal, true, false),
    };

    if (poll(sources, SOURCE_COUNT, FOLLOW_RETRY_MS) <= 0)
        return;
    if (sources[SOURCE_STDIN].revents)
        pass_input(relay);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (sources[fd].revents)
            pass_output(relay, fd);
    exchange(relay, sources[SOURCE_STREAM].revents);
    if (sources[SOURCE_SIGNALS].revents)
        pass_signal(relay);
    if (sources[SOURCE_ANSWER].revents)
        questions_read(&relay->questions, denials->invocation);
    if (sources[SOURCE_DENIALS].revents)
        denials_read(denials);
    if (relay->socket.output.failed || relay->unwritten[STDOUT_FILENO].failed ||
        relay->unwritten[STDERR_FILENO].failed)
        end(relay, FAIL_MEMORY(relay->error));
}

static int open_stream(struct relay *relay, struct denials *denials, json_t *request)
{
    const char *id = json_text(denials->sandbox, "id");
    struct target target = client_sandbox_target(id, "/execs");
    CLEANUP(json_release) json_t *exec = NULL;
    char rest[64];
    int status =
        client_call(denials->invocation, &(struct request){"POST", target.text, .body = request},
                    &exec, relay->error);
    if (status < 0)
        return status;

    json_object_set(request, "id", json_object_get(exec, "id"));
    TEXT_FORMAT(rest, "/execs/%" PRIu64 "/stream", json_count(exec, "id"));
    target = client_sandbox_target(id, rest);
    status =
        client_open(denials->invocation, &(struct request){"GET", target.text, .upgrades = true},
                    &relay->stream, relay->error);
    if (status == 0 &&
        websocket_open(&relay->socket, true, 2 * EXEC_DATA_MAX, on_message, relay) < 0)
        status = FAIL_MEMORY(relay->error);
    return status;
}

/* A command that waits for its stream is forgotten in a restart, and has not run. */
static int start_command(struct relay *relay, struct denials *denials, json_t *request)
{
    const int status = open_stream(relay, denials, request);

    if (strcmp(relay->stream.code, "exec_unknown") != 0)
        return status;
    json_object_del(request, "id");
    return open_stream(relay, denials, request);
}

static int catch_signals(sigset_t *before)
{
    static const int passed[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_SIZE(passed); i++) {
        struct sigaction present;
        /* Under nohup, say, the command would not have got it either. */
        if (sigaction(passed[i], NULL, &present) == 0 && present.sa_handler != SIG_IGN)
            sigaddset(&set, passed[i]);
    }
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_BLOCK, &set, before);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void relay_until_end(struct relay *relay, struct denials *denials)
{
    uint64_t followed_ms = 0;
    sigset_t mask;

    relay->signals = catch_signals(&mask);
    terminal_make_raw(&relay->terminal);
    denials->line_end = relay->terminal.is_raw && isatty(STDERR_FILENO) ? "\r\n" : "\n";
    denials->questions = &relay->questions;
    feed(relay, buffer_slice(&relay->stream.input), false);
    while (!relay->ended || has_output(relay)) {
        if (clock_now_ms() - followed_ms >= FOLLOW_RETRY_MS) {
            denials_follow(denials);
            followed_ms = clock_now_ms();
        }
        if (relay->ended)
            questions_release(&relay->questions);
        questions_pose(&relay->questions);
        turn(relay, denials);
    }
    questions_release(&relay->questions);
    denials->questions = NULL;
    terminal_restore(&relay->terminal);
    denials->line_end = "\n";
    fd_close(&relay->signals);
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

int relay_run(struct denials *denials, json_t *request, struct error *error)
{
    struct relay relay = {
        .stream = RESPONSE_NONE,
        .questions = QUESTIONS_NONE,
        .unwritten = {[STDOUT_FILENO] = BUFFER_UP_TO(UNWRITTEN_MAX), BUFFER_UP_TO(UNWRITTEN_MAX)},
        .error = error,
    };

    json_object_set_new(request, "attach", json_true());
    terminal_offer(&relay.terminal, request);
    relay.result = start_command(&relay, denials, request);
    if (relay.result == 0)
        relay_until_end(&relay, denials);
    if (relay.ending)
        ignore_result(relay_conclude(relay.ending, true, &(struct error){0}));
    json_decref(relay.ending);
    websocket_free(&relay.socket);
    response_release(&relay.stream);
    buffer_free(&relay.unwritten[STDOUT_FILENO]);
    buffer_free(&relay.unwritten[STDERR_FILENO]);
    return relay.result;
}
