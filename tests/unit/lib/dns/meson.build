lib_tests += files(
  'address_map_test.c',
)
