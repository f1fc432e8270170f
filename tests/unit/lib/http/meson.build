lib_tests += files(
  'client_test.c',
  'coding_test.c',
  'head_test.c',
  'lenient_test.c',
  'server_test.c',
  'websocket_test.c',
)
