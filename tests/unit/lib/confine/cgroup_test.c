/*
 * Tests cgroup v2 against a tree of ordinary files. The system tests use the host's real cgroups.
 */
#include "lib/confine/cgroup.h"

#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "tests/unit/unit.h"

#define OWN "top/a/b/postern-sb/"

static struct cgroup_host create_fake_host(const char *controllers)
{
    char mounts[2 * KIB];

    TEXT_FORMAT(mounts, "30 23 0:26 / %s/top rw shared:4 - cgroup2 cgroup2 rw\n",
                unit_directory_path());
    unit_write_file("mountinfo", slice_of(mounts));
    unit_write_file("cgroup", SLICE("0::/system.slice/postern.service\n"));
    unit_write_file("top/cgroup.controllers", slice_of(controllers));
    return (struct cgroup_host){unit_directory_path(), "a/b"};
}

static void describe_file(struct slice name, struct buffer *out)
{
    assert_ok(file_read(unit_directory(), name.data, out));
}

TEST(limits_are_written_and_usage_is_read)
{
    static const struct example files[] = {
        {"top/cgroup.subtree_control", "+cpu +memory +pids"},
        {"top/a/b/cgroup.subtree_control", "+cpu +memory +pids"},
        {OWN "cpu.max", "50000 100000"},
        {OWN "memory.max", "1048576"},
        {OWN "memory.swap.max", "0"},
        {OWN "pids.max", "64"},
        {OWN "cgroup.procs", "0"},
    };
    const struct cgroup_host host = create_fake_host("cpuset cpu io memory pids\n");
    struct error error;
    uint64_t cpu_us, peak;

    assert_int_equal(cgroup_version(&host), 2);
    assert_ok(cgroup_create(&host, unit_directory(), "sb", &(struct cgroup_limits){500, 64, MIB},
                            &error));
    assert_ok(cgroup_enter(unit_directory(), &error));
    assert_examples(describe_file, files);

    unit_write_file(OWN "cpu.stat", SLICE("usage_usec 1500\nuser_usec 1000\n"));
    unit_write_file(OWN "memory.peak", SLICE("4096\n"));
    unit_write_file(OWN "memory.events", SLICE("max 9\noom 3\noom_kill 2\noom_group_kill 0\n"));
    unit_write_file(OWN "pids.events", SLICE("max 7\n"));
    cgroup_read_usage(unit_directory(), &cpu_us, &peak);

    const struct cgroup_files stat_files = cgroup_open_files(unit_directory());
    assert_true(cpu_us == 1500 && peak == 4096);
    assert_int_equal(cgroup_count_memory_kills(&stat_files), 2);
    assert_int_equal(cgroup_count_refused_forks(&stat_files), 7);
}

TEST(a_host_that_lacks_a_controller_is_refused)
{
    const struct cgroup_host host = create_fake_host("cpuset memory pids\n");
    struct error error;

    assert_int_equal(
        cgroup_create(&host, unit_directory(), "sb", &(struct cgroup_limits){0}, &error), -ENOTSUP);
}
