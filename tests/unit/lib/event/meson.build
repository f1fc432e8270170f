lib_tests += files(
  'scheduler_test.c',
)
