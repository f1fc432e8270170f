lib_tests += files(
  'units_test.c',
)
