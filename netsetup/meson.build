# Linked into the supervisor alone.
netsetup = files(
  'enclosure.c',
  'enclosure_rules.c',
  'namespace.c',
  'netlink.c',
  'nft.c',
  'nft_rule.c',
  'resolv_conf.c',
  'rtnl.c',
  'ruleset.c',
  'tap.c',
  'wiring.c',
  'yard.c',
)
