pkgcache_sources += files('huggingface.c', 'revision.c', 'tree.c')
