pkgcache_sources += files('npm.c', 'read.c', 'write.c')
