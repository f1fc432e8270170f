#include "lib/storage/database.h"

#include <limits.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "tests/unit/unit.h"

static struct database *open_database(void)
{
    static const char *const migrations[] = {"CREATE TABLE one (id INTEGER PRIMARY KEY, n)", NULL};
    static struct offload offload;
    static struct database *database;
    struct error error;
    char path[PATH_MAX];

    TEXT_FORMAT(path, "%s/test.db", unit_directory_path());
    assert_ok(offload_init(&offload, loop_new()));
    assert_ok(database_open(&database, path, migrations, &offload, &error));
    return database;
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
