pkgcache_sources += files('names.c', 'pypi.c', 'read.c', 'write.c')
