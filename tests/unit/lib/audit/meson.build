lib_tests += files(
  'recorder_test.c',
  'redact_test.c',
  'ring_test.c',
  'log/walk_test.c',
  'window_test.c',
)
