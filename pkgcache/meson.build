pkgcache_sources = files(
  'admin/export.c',
  'admin/import.c',
  'admin/list.c',
  'admin/prune.c',
  'admin/task.c',
  'admin/verify.c',
  'admin/warm.c',
  'fetch/download.c',
  'fetch/failures.c',
  'fetch/feeds.c',
  'fetch/job.c',
  'http/error.c',
  'http/token.c',
  'http/transfer.c',
  'http/transfer_pool.c',
  'http/trust.c',
  'index/catalog.c',
  'index/contents.c',
  'index/cvss.c',
  'index/decompress.c',
  'index/json_walk.c',
  'index/osv.c',
  'index/source_sink.c',
  'index/view.c',
  'request/answer.c',
  'request/artifact.c',
  'request/derived.c',
  'request/document_pins.c',
  'request/documents.c',
  'request/links.c',
  'request/mirror.c',
  'request/request.c',
  'request/search.c',
  'request/views.c',
  's3/bucket.c',
  's3/get.c',
  's3/object.c',
  's3/uploader.c',
  'store/first_seen.c',
  'store/known_hashes.c',
  'store/metadata.c',
  'store/store.c',
  'store/temp_file.c',
  'verdict_cache.c',
)
pkgcache_dependencies = [
  dependency('libarchive'),
  dependency('libcurl'),
  dependency('liblzma'),
  dependency('libssl'),
  dependency('yajl'),
]

# lib/package/meson.build lists the ecosystems.
foreach ecosystem : ecosystems
  subdir('ecosystems' / ecosystem)
endforeach

programs += {
  'postern-pkgcache': {
    'main': files('main.c'),
    'sources': pkgcache_sources,
    'dependencies': pkgcache_dependencies,
  },
}
