lib_sources += files(
  'access.c',
  'audit.c',
  'bucket.c',
  'clients.c',
  'config.c',
  'dns.c',
  'exporters.c',
  'host.c',
  'launcher.c',
  'proxy.c',
  'registries.c',
  'values.c',
)
