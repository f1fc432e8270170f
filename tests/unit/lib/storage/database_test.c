#include "lib/storage/database.h"

#include <limits.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "tests/unit/unit.h"

static struct database *open_database(void)
{
    static const char *const steps[] = {"CREATE TABLE one (id INTEGER PRIMARY KEY, n)", NULL};
    static struct offload offloads[4];
    static struct database *databases[ARRAY_SIZE(offloads)]; /* a database is never closed */
    static size_t count;
    struct error error;
    char path[PATH_MAX];

    assert_true(count < ARRAY_SIZE(offloads));
    TEXT_FORMAT(path, "%s/test.db", unit_directory_path());
    assert_ok(offload_init(&offloads[count], loop_new()));
    assert_ok(database_open(&databases[count], path, &(struct database_schema){1, steps},
                            &offloads[count], &error));
    return databases[count++];
}

/* Returns the version that the file has once it is opened, or the failure. */
static int open_with_version(unsigned version, struct error *error)
{
    static const char *const steps[] = {"CREATE TABLE one (n)", "CREATE TABLE two (n)", NULL};
    static struct database *databases[8]; /* a database is never closed */
    char path[PATH_MAX], sql[64];
    sqlite3 *connection;

    TEXT_FORMAT(path, "%s/%u.db", unit_directory_path(), version);
    TEXT_FORMAT(sql, "CREATE TABLE other (n); PRAGMA user_version = %u", version);
    assert_ok(sqlite3_open(path, &connection));
    assert_ok(sqlite3_exec(connection, sql, NULL, NULL, NULL));
    sqlite3_close(connection);

    struct database **database = &databases[version];
    const int status =
        database_open_copy(database, path, &(struct database_schema){3, steps}, error);
    if (status < 0)
        return status;
    assert_int_equal(database_run(*database, "DELETE FROM one", NULL) == 0, version == 0);
    assert_int_equal(database_run(*database, "DELETE FROM two", NULL) == 0, version < 4);

    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(*database, "PRAGMA user_version", NULL);
    assert_true(database_next(rows));
    return (int)database_integer(rows, 0);
}

TEST(only_the_missing_steps_run_and_unknown_versions_are_refused)
{
    struct error error;

    assert_int_equal(open_with_version(0, &error), 4);
    assert_int_equal(open_with_version(3, &error), 4);
    assert_int_equal(open_with_version(4, &error), 4);
    assert_int_equal(open_with_version(2, &error), -ENOTSUP);
    assert_non_null(strstr(error.text, "no release"));
    assert_int_equal(open_with_version(5, &error), -ENOTSUP);
    assert_non_null(strstr(error.text, "upgrade Postern"));
}

/* The loop does not run, so the helper thread never catches up, as under writes with no pause. */
TEST(the_journal_stays_small_under_steady_writes)
{
    struct database *database = open_database();
    struct stat journal;

    for (int i = 0; i < 25000; i++)
        assert_ok(
            database_run(database, "REPLACE INTO one VALUES (1, ?)", SQL_VALUES(SQL_INTEGER(i))));
    assert_ok(fstatat(unit_directory(), "test.db-wal", &journal, 0));
    assert_in_range(journal.st_size, 1, 64 * MIB);
}

TEST(a_program_may_have_any_number_of_statements)
{
    static char statements[200][16];
    struct database *database = open_database();

    for (size_t i = 0; i < ARRAY_SIZE(statements); i++)
        TEXT_FORMAT(statements[i], "SELECT %zu", i);
    for (size_t turn = 0; turn < 2 * ARRAY_SIZE(statements); turn++) {
        const size_t i = turn % ARRAY_SIZE(statements);
        CLEANUP(database_release)
        sqlite3_stmt *rows = database_query(database, statements[i], NULL);
        assert_true(database_next(rows));
        assert_int_equal(database_integer(rows, 0), i);
    }
}
