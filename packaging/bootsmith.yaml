# The settings of bootsmith.service. It serves nothing until you name an interface here: `ip -brief address` lists them.
# Remove the # from the start of one block, put in your own names and addresses, and run:
#
#   sudo systemctl restart bootsmith
#   sudo bootsmith doctor
#
# Every user can read this file. All settings are in /usr/share/doc/bootsmith/docs/reference/configuration.md.

# On a LAN that has a DHCP server, such as a home router, Bootsmith only tells machines what to boot.
#networks:
#  - interface: eth0
#    mode: proxy

# On a LAN that has none, Bootsmith gives out the addresses too.
#networks:
#  - interface: eth1
#    range: 10.0.0.100-10.0.0.200
#    router: 10.0.0.1
#    dns: [10.0.0.1]

# With this, a new machine runs nothing until `bootsmith approve`.
#enrollment: approve

# For commands that take --config. The service has these folders in its unit, whatever stands here.
data: /var/lib/bootsmith/data
assets: /var/lib/bootsmith/assets
