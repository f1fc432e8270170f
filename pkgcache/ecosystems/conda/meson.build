pkgcache_sources += files('conda.c')
