unit_tests += {
  'postern-control': files(
    'compile_queue_test.c',
  ),
}
