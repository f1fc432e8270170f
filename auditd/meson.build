programs += {
  'postern-auditd': {
    'main': files('main.c'),
    'sources': files(
      'intake.c',
      'log.c',
    ),
  },
  'postern-reader': {
    'main': files('reader/main.c'),
    'sources': files(
      'reader/filter.c', 'reader/inventory.c',
      'reader/scan.c',
    ),
  },
}
