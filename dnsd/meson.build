programs += {
  'postern-dnsd': {
    'main': files('main.c'),
    'sources': files(
      'dhcp.c',
      'drops.c',
      'guest_query.c',
      'local_names.c',
      'packet.c',
      'query_record.c',
      'search_attempts.c',
      'search_domains.c',
      'tcp.c',
      'udp.c',
      'upstream/answer.c',
      'upstream/cache.c',
      'upstream/hosts.c',
      'upstream/lookup.c',
      'upstream/resolvers.c',
      'worker_query.c',
    ),
    'dependencies': [dependency('libcares'), dependency('ldns'), dependency('libmnl')],
  },
}
