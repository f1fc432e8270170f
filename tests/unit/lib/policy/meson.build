lib_tests += files(
  'compile_test.c',
  'decide_test.c',
  'request_test.c',
)
