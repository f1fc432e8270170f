lib_tests += files(
  'archive_test.c',
  'held_test.c',
  'manifest_test.c',
)
