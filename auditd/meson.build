programs += {
  'postern-auditd': {
    'main': files('main.c'),
    'sources': files(
      'alerts.c',
      'counts.c',
      'intake.c',
      'log.c',
      'retention.c',
      'rewrite.c',
      'sealer.c',
      'shelf.c',
      'sync.c',
      'tail.c',
    ),
  },
  'postern-reader': {
    'main': files('reader/main.c'),
    'sources': files(
      'reader/csv.c',
      'reader/filter.c',
      'reader/inventory.c',
      'reader/plot.c',
      'reader/scan.c',
      'reader/search.c',
      'reader/summary.c',
      'reader/verification.c',
    ),
  },
  'postern-exporter': {
    'main': files('exporter/main.c'),
    'sources': files(
      'exporter/archive.c',
      'exporter/cursor.c',
      'exporter/feed.c',
      'exporter/post.c',
      'exporter/sink.c',
      'exporter/syslog.c',
      'exporter/web.c',
    ),
    'dependencies': [dependency('libcurl')],
  },
}
