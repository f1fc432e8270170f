pkgcache_sources += files('cargo.c')
