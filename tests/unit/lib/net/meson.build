lib_tests += files(
  'guard_test.c',
  'name_test.c',
)
