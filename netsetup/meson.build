# Linked into the supervisor alone.
netsetup = files(
  'in_place/attachment.c',
  'in_place/rules.c',
  'kernel/netlink.c',
  'kernel/nft.c',
  'kernel/nft_rule.c',
  'kernel/rtnl.c',
  'yard/namespace.c',
  'yard/port_setup.c',
  'yard/resolv_conf.c',
  'yard/ruleset.c',
  'yard/tap.c',
  'yard/yard.c',
)
