lib_tests += files(
  'log/walk_test.c',
  'record_test.c',
  'recorder_test.c',
  'redact_test.c',
  'ring_test.c',
  'window_test.c',
)
