lib_tests += files(
  'database_test.c',
)
