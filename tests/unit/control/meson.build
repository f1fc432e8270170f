unit_tests += {
  'postern-control': files(
    'backlog_test.c',
  ),
}
