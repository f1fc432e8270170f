#include "control/vm/launch_spec.h"

#include "tests/unit/unit.h"

/* Parses JSON that is written with single quotes. */
static json_t *json_of(const char *text)
{
    CLEANUP(free_pointer) char *copy = strdup(text);

    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_t *value = json_loads(copy, 0, NULL);

    assert_non_null(value);
    return value;
}

/* Takes `actual`. The order of members does not matter. */
static void assert_json(json_t *actual, const char *expected_text)
{
    CLEANUP(json_release) json_t *expected = json_of(expected_text);
    CLEANUP(free_pointer) char *got = json_dumps(actual, JSON_SORT_KEYS);
    CLEANUP(free_pointer) char *wanted = json_dumps(expected, JSON_SORT_KEYS);

    json_decref(actual);
    assert_string_equal(got, wanted);
}

static struct launch_spec parse(const char *text)
{
    CLEANUP(json_release) json_t *request = json_of(text);
    struct launch_spec spec = {0};

    assert_ok(launch_spec_parse(&spec, request, &(struct error){0}));
    return spec;
}

static void describe_failure(struct slice input, struct buffer *out)
{
    CLEANUP(free_pointer) char *text = strndup(input.data, input.size);
    CLEANUP(json_release) json_t *request = json_of(text);
    CLEANUP(launch_spec_release) struct launch_spec spec = {0};
    struct error error;

    buffer_add_text(out, launch_spec_parse(&spec, request, &error) < 0 ? error.text : "ok");
}

TEST(missing_and_null_options_get_their_defaults)
{
    CLEANUP(launch_spec_release) struct launch_spec spec = parse("{'pids': null, 'name': 'other'}");

    assert_int_equal(spec.isolation, ISOLATION_MICROVM);
    assert_int_equal(spec.cpu_millis, 1000);
    assert_int_equal(spec.memory, VM_DEFAULT_MEMORY);
    assert_int_equal(spec.pids, 2048);
    assert_null(spec.user);
}

TEST(a_bad_option_is_named_in_the_error)
{
    static const struct example examples[] = {
        {"{'pids': 7}", "pids must be a whole number from 8 to 1000000"},
        {"{'isolation': 'jail'}", "isolation must be microvm or process"},
        {"{'no_sudo': 1}", "no_sudo must be true or false"},
        {"{'image': '../x'}", "'../x' is not an image's name"},
        {"{'volumes': [{'path': '/a'}]}", "each volume needs a name"},
        {"{'volumes': [{'name': 'v', 'path': '/a'}], 'mounts': ['/a/b']}",
         "/a/b is in or around another mount or volume"},
        {"{'volumes': [{'name': 'v', 'path': '/a'}], 'mounts': ['/b/']}", "ok"},
    };

    assert_examples(describe_failure, examples);
}

TEST(a_stored_spec_is_written_back_as_it_was_read)
{
    static const char text[] =
        "{'request': {'image': 'default', 'cpus': 0.5, 'memory': '512MiB', 'timeout': '90m',"
        " 'volumes': [{'name': 'b', 'path': '/b/'}, {'name': 'a', 'path': '/a'}]},"
        " 'volumes': {'vol-2': true, 'vol-1': true}, 'snapshot_format': 2, 'digest': 'sha256:00',"
        " 'vmm': 'qemu', 'lifetime_ms': 5400000, 'volumes_max': 9, 'expires_us': 0}";
    CLEANUP(json_release) json_t *stored = json_of(text);
    CLEANUP(launch_spec_release) struct launch_spec spec = {0};
    struct keeper_launch_spec for_keeper;

    assert_ok(launch_spec_deserialize(&spec, stored, &(struct error){0}));
    assert_json(launch_spec_serialize(&spec), text);
    launch_spec_for_keeper(&spec, "box", &for_keeper);
    assert_int_equal(for_keeper.cpu_millis, 500);
    assert_int_equal(for_keeper.memory, 512 * MIB);
    assert_string_equal(for_keeper.volumes[0].id, "vol-2");
    assert_string_equal(for_keeper.volumes[0].path, "/b");
}

TEST(only_a_microvm_takes_the_images_user)
{
    CLEANUP(json_release)
    json_t *manifest = json_of("{'user': 'agent', 'workdir': '/w', 'digest': 'd'}");
    CLEANUP(launch_spec_release) struct launch_spec vm = parse("{'workdir': '/own'}");
    CLEANUP(launch_spec_release) struct launch_spec process = parse("{'isolation': 'process'}");

    assert_ok(launch_spec_inherit_image(&vm, "default", manifest, &(struct error){0}));
    assert_ok(launch_spec_inherit_image(&process, "default", manifest, &(struct error){0}));
    assert_string_equal(vm.user, "agent");
    assert_string_equal(vm.workdir, "/own");
    assert_string_equal(vm.digest, "d");
    assert_null(process.user);
    assert_string_equal(process.workdir, "/w");
}

TEST(a_clone_has_its_snapshots_sizes_and_merges_its_variables)
{
    CLEANUP(launch_spec_release)
    struct launch_spec source = parse("{'image': 'i', 'memory': '1GiB', 'pids': 99, 'ephemeral': "
                                      "true, 'env': {'A': '1', 'B': '1'}}");
    CLEANUP(launch_spec_release)
    struct launch_spec clone = parse("{'snapshot': 's', 'env': {'B': '2'}}");
    CLEANUP(launch_spec_release) struct launch_spec resized = parse("{'snapshot': 's', 'cpus': 2}");
    CLEANUP(json_release) json_t *snapshot = json_of("{'id': 'snap-1', 'format': 2}");
    struct error error;

    launch_spec_describe_for_snapshot(&source, snapshot);
    assert_ok(launch_spec_inherit_snapshot(&clone, snapshot, &error));
    assert_int_equal(clone.memory, 1024 * MIB);
    assert_int_equal(clone.pids, 99);
    assert_false(clone.ephemeral);
    assert_string_equal(clone.snapshot_id, "snap-1");
    assert_json(json_incref(clone.env), "{'A': '1', 'B': '2'}");
    assert_int_equal(launch_spec_inherit_snapshot(&resized, snapshot, &error), -EINVAL);
    assert_string_equal(error.text, "a clone has its snapshot's cpus; leave that out");
}

TEST(an_unset_option_is_gone_from_the_value_and_from_what_is_stored)
{
    CLEANUP(launch_spec_release) struct launch_spec spec = parse("{'ephemeral': true, 'pids': 9}");

    launch_spec_unset(&spec, "ephemeral");

    CLEANUP(json_release) json_t *stored = launch_spec_serialize(&spec);

    assert_false(spec.ephemeral);
    assert_json(json_incref(json_object_get(stored, "request")), "{'pids': 9}");
}
