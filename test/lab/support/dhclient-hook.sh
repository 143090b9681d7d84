#!/bin/sh
# Stands in for dhclient-script, which rewrites /etc/resolv.conf. It sets the address and prints the event.
set -e

case ${reason:?} in
  BOUND) ip address add "${new_ip_address:?}/${new_subnet_mask:?}" dev "${interface:?}" ;;
esac
echo "lab: $reason ip=${new_ip_address:-} netmask=${new_subnet_mask:-} router=${new_routers:-}" \
  "dns=${new_domain_name_servers:-} seconds=${new_dhcp_lease_time:-}"
