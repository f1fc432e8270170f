pkgcache_sources += files('audit.c', 'manifest.c', 'npm.c', 'paths.c', 'read.c', 'write.c')
