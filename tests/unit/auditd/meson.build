unit_tests += {
  'postern-auditd': files(
    'writer/alerts_test.c',
  ),
  'postern-reader': files(
    'reader/job_test.c',
  ),
}
