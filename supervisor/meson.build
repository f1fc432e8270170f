programs += {
  'postern-supervisor': {
    'main': files('main.c'),
    'sources': netsetup + files(
      'processes/children.c',
      'processes/listeners.c',
      'processes/keeper.c',
      'sandboxes/requests.c',
      'sd_notify.c',
      'state/memory_files.c',
      'sandboxes/drift.c',
      'state/reservations.c',
      'read_only.c',
      'sandboxes/reaper.c',
      'self_test.c',
      'processes/secret_holder.c',
      'settings/store.c',
      'state/directory.c',
      'processes/descriptors.c',
      'sandboxes/usage.c',
    ),
    'dependencies': [dependency('libmnl'), dependency('libnftnl')],
  },
}
