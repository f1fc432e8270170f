#include "microvm/keeper/backends/qmp.h"

#include <sys/socket.h>

#include "lib/base/file.h"
#include "tests/unit/unit.h"

#define DONE "{\"return\": {}}\n"
#define STATUS(name) "{\"return\": {\"status\": \"" name "\"}}\n"

TEST(a_save_ends_only_when_the_guest_could_run_again)
{
    static const char *const answers[] = {
        DONE DONE DONE DONE,
        "{\"event\": \"MIGRATION\", \"data\": {\"status\": \"completed\"}}\n",
        STATUS("finish-migrate"),
        STATUS("finish-migrate"),
        STATUS("postmigrate"),
    };
    struct error error;
    int ends[2];

    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    for (size_t i = 0; i < ARRAY_SIZE(answers); i++)
        assert_ok(fd_write_all(ends[1], slice_of(answers[i])));
    assert_ok(qmp_migrate(ends[0], false, -1, false, &error));
    assert_int_equal(recv(ends[0], &(char){0}, 1, MSG_DONTWAIT), -1); /* every reply was read */
    fd_close(&ends[0]);
    fd_close(&ends[1]);
}
