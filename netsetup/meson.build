# Linked into the supervisor alone.
netsetup = files(
  'enclosure.c',
    'enclosure_rules.c',
    'namespace.c',
    'netlink.c',
    'nft_rule.c',
    'tap.c',
  'nft.c',
  'resolv_conf.c',
  'rtnl.c',
  'ruleset.c',
  'wiring.c',
  'yard.c',
)
