lib_tests += files(
  'config_test.c',
)
