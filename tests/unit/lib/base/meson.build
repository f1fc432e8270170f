lib_tests += files(
  'buffer_test.c',
  'database_test.c',
  'hash_test.c',
  'share_test.c',
  'units_test.c',
)
