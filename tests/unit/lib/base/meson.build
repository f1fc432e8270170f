lib_tests += files(
  'buffer_test.c',
  'hash_test.c',
)
