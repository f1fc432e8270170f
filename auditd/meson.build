programs += {
  'postern-auditd': {
    'main': files('writer/main.c'),
    'sources': files(
      'writer/alerts.c',
      'writer/metrics.c',
      'writer/collector.c',
      'writer/log.c',
      'writer/retention.c',
      'writer/rewrite.c',
      'writer/signer_client.c',
      'writer/maintenance.c',
      'writer/sync.c',
      'writer/tail.c',
      'writer/temp_file.c',
    ),
  },
  'postern-reader': {
    'main': files('reader/main.c'),
    'sources': files(
      'reader/csv.c',
      'reader/filter.c',
      'reader/inventory.c',
      'reader/plot.c',
      'reader/job.c',
      'reader/query.c',
      'reader/summary.c',
      'reader/verification.c',
    ),
  },
  'postern-exporter': {
    'main': files('exporter/main.c'),
    'sources': files(
      'exporter/sink_s3.c',
      'exporter/cursor.c',
      'exporter/pipeline.c',
      'exporter/sink_http.c',
      'exporter/sink.c',
      'exporter/sink_syslog.c',
      'exporter/http_client.c',
    ),
    'dependencies': [dependency('libcurl')],
  },
}
