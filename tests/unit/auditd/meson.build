unit_tests += {
  'postern-auditd': files(
    'writer/alerts_test.c',
  ),
}
