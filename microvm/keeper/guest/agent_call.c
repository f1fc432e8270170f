#include "microvm/keeper/guest/agent_call.h"

#include <poll.h>
#include <sys/socket.h>

#include "lib/base/clock.h"

static int receive_and_discard(int agent, struct agent_checker *checker, struct buffer *in)
{
    char bytes[KIB];
    const ssize_t got = recv(agent, bytes, sizeof(bytes), MSG_DONTWAIT);
    struct agent_frame frame;
    int status;

    if (got <= 0)
        return got < 0 && errno == EAGAIN ? 0 : -EPIPE;
    buffer_add(in, (struct slice){bytes, (size_t)got});

    struct slice rest = buffer_slice(in);
    while ((status = agent_checker_next_frame(checker, &rest, &frame)) == 0)
        continue;
    buffer_consume(in, buffer_size(in) - rest.size);
    return status == -EAGAIN ? 0 : status;
}

int agent_call(int agent, struct agent_checker *checker, struct buffer *out, struct buffer *in,
               uint64_t limit_ms, struct error *error)
{
    const uint64_t deadline_ms = clock_now_ms() + limit_ms;
    int status = 0;

    agent_checker_add_ping(checker, out);
    while (status == 0 && (checker->pongs_due > 0 || buffer_size(out) > 0)) {
        const struct slice unsent = buffer_slice(out);
        struct pollfd wait = {agent, unsent.size > 0 ? POLLIN | POLLOUT : POLLIN, 0};
        const uint64_t now_ms = clock_now_ms();

        if (now_ms >= deadline_ms || poll(&wait, 1, (int)(deadline_ms - now_ms)) == 0)
            status = -ETIMEDOUT;
        else if (wait.revents & ~POLLOUT)
            status = receive_and_discard(agent, checker, in);

        const ssize_t sent = wait.revents & POLLOUT ? send(agent, unsent.data, unsent.size,
                                                           MSG_DONTWAIT | MSG_NOSIGNAL)
                                                    : 0;
        buffer_consume(out, (size_t)MAX(sent, 0));
    }
    return status < 0 ? FAIL_CAUSE(error, status, "the guest's agent did not answer") : 0;
}
