unit_tests += {
  'postern-supervisor': files(
    'recipients_test.c',
  ),
}
