lib_tests += files(
  'lockfile_test.c',
  'rules_test.c',
  'vectors_test.c',
)
