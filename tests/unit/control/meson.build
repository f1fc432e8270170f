unit_tests += {
  'postern-control': files(
    'compile_queue_test.c',
    'launch_spec_test.c',
    'reconciler_test.c',
  ),
}
