unit_tests += {
  'postern-auditd': files(
    'alerts_test.c',
  ),
}
