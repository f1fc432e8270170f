lib_tests += files(
  'rules_test.c',
  'vectors_test.c',
)
