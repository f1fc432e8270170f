pkgcache_sources += files(
  'content_hash.c',
  'contents.c',
  'documents.c',
  'nuget.c',
  'registration.c',
  'search.c',
  'service_index.c',
  'version_list.c',
  'vulnerabilities.c',
  'zip.c',
)
