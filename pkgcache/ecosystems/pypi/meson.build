pkgcache_sources += files('examine.c', 'json_api.c', 'names.c', 'pypi.c', 'read.c', 'write.c')
