lib_tests += files(
  'recorder_test.c',
  'redact_test.c',
  'ring_test.c',
  'walk_test.c',
  'window_test.c',
)
