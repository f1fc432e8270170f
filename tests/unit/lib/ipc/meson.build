lib_tests += files(
  'compatibility_test.c',
)
