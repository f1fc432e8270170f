pkgcache_sources += files('conda.c', 'package.c')
