lib_tests += files(
  'lasting_test.c',
)
