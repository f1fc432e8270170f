lib_tests += files(
  'record_test.c',
  'recorder_test.c',
  'redact_test.c',
  'ring_test.c',
  'log/walk_test.c',
  'window_test.c',
)
