# shellcheck shell=sh disable=SC2154
# Mounts a diskless machine's root and starts its system. /init sources this as process 1, after the daemon's variables.
# The initrd stays in memory, since its DHCP and NBD clients must go on whatever the system does.

NEW=/mnt/root

# report VERB TEXT: until the daemon answers. False if the attempt is over.
report() {
  until problem=$(timeout 20 wget -q -O /dev/null --post-data "$2" "$attempt/$1" 2>&1); do
    case $problem in *" 40"[49]*) return 1 ;; esac
    waiting "can't tell $server: $problem"
    pause 2
  done
}

give_up() {
  say "$1. Restarting in 60 s."
  report fail "$1"
  sleep 60
  restart
}

connect_root() {
  modprobe -q nbd nbds_max=1
  [ -d /sys/module/nbd ] || give_up "the image's kernel has no nbd driver"
  printf %s "$nbd_client" >/run/nbd-client.pl
  NBD_HOST=$nbd_host NBD_PORT=$nbd_port NBD_NAME=$nbd_name perl /run/nbd-client.pl >/dev/kmsg 2>&1 &
  echo -1000 >"/proc/$!/oom_score_adj"
  tries=300
  until grep -qsvx 0 /sys/block/nbd0/size; do
    [ $((tries -= 1)) -gt 0 ] || give_up "its root didn't come from port $nbd_port: $(dmesg | grep 'bootsmith: ' | tail -n 1)"
    sleep 0.2
  done
}

mount_root() {
  mkdir -p "$NEW" /mnt/image /mnt/changes
  if [ -n "$persistent" ]; then
    mount -t ext4 -o noatime,errors=remount-ro /dev/nbd0 "$NEW"
  else
    mount -t ext4 -o ro,noload /dev/nbd0 /mnt/image && mount -t tmpfs -o mode=755 tmpfs /mnt/changes &&
      mkdir /mnt/changes/upper /mnt/changes/work &&
      mount -t overlay -o lowerdir=/mnt/image,upperdir=/mnt/changes/upper,workdir=/mnt/changes/work overlay "$NEW"
  fi
}

# place MODE PATH TEXT
place() { mkdir -p "$NEW${2%/*}" && rm -f "$NEW$2" && (umask 077 && printf '%s\n' "$3" >"$NEW$2") && chmod "$1" "$NEW$2"; }

# Once for each root. A persistent one keeps these even if the daemon comes to forget the machine.
give_identity() {
  seed=/var/lib/cloud/seed/nocloud
  [ ! -s "$NEW/etc/cloud/cloud.cfg.d/zz-bootsmith.cfg" ] || return 0
  rm -f "$NEW"/etc/ssh/ssh_host_*
  # The image's other partitions aren't here, and its root is no partition now.
  [ ! -f "$NEW/etc/fstab" ] || sed -i -E '/^[[:space:]]*((PART)?(UUID|LABEL)=|\/dev\/)/s/^/# /' "$NEW/etc/fstab"
  place 444 /etc/machine-id "$machine_id" &&
    place 600 /etc/ssh/ssh_host_ed25519_key "$host_key" &&
    place 644 /etc/ssh/ssh_host_ed25519_key.pub "$host_key_pub" &&
    place 644 /etc/ssh/sshd_config.d/10-bootsmith.conf "HostKey /etc/ssh/ssh_host_ed25519_key" &&
    place 600 $seed/user-data "$user_data" &&
    place 600 $seed/meta-data "$meta_data" &&
    place 600 $seed/vendor-data "$vendor_data" &&
    sync &&
    place 644 /etc/cloud/cloud.cfg.d/zz-bootsmith.cfg "datasource_list: [NoCloud, None]
datasource: { NoCloud: { seedfrom: 'file://$seed/', fs_label: null } }
network: { config: disabled }"
}

# A system that took the NIC down for a moment could never read the program that brings it up again.
keep_network() {
  mount -t tmpfs -o mode=755,nosuid,nodev tmpfs "$NEW/run" || return
  place 644 /run/systemd/network/00-bootsmith.network "[Match]
MACAddress=$mac
[Link]
Unmanaged=yes"
  place 644 /run/NetworkManager/conf.d/bootsmith.conf "[keyfile]
unmanaged-devices=mac:$mac"
  place 644 /run/systemd/resolved.conf.d/bootsmith.conf "[Resolve]
DNS=$(sed -n 's/^nameserver //p' /etc/resolv.conf | xargs)
Domains=$(sed -n 's/^search //p' /etc/resolv.conf)"
  [ -L "$NEW/etc/resolv.conf" ] || cat /etc/resolv.conf >"$NEW/etc/resolv.conf"
  mask systemd-networkd-wait-online NetworkManager-wait-online
}

# mask SERVICE...: for this boot.
mask() {
  mkdir -p "$NEW/run/systemd/system"
  for service; do ln -s /dev/null "$NEW/run/systemd/system/$service.service" || return; done
}

# Raspberry Pi OS would replace the host key, look for its boot partition, and make a swap file of 2 GB in this root.
# Its watchdog would reset the board whenever the daemon was away for a minute.
tame_raspberry_pi_os() {
  place 644 /run/systemd/system.conf.d/99-bootsmith.conf "[Manager]
RuntimeWatchdogSec=0"
  mask regenerate_ssh_host_keys rpi-resize rpi-eeprom-update sshswitch dphys-swapfile || return
  [ ! -d "$NEW/etc/rpi" ] || [ -e "$NEW/etc/rpi/swap.conf.d/10-bootsmith.conf" ] ||
    place 644 /etc/rpi/swap.conf.d/10-bootsmith.conf "[Main]
Mechanism=zram"
}

boot_diskless() {
  connect_root
  mount_root || give_up "its root can't be mounted: $(dmesg | tail -n 1)"
  [ -d "$NEW/etc/cloud" ] || give_up "its root has no cloud-init"
  { give_identity && keep_network && tame_raspberry_pi_os; } || give_up "its config can't be put in its root"
  sync
  # Until the daemon has heard this, a `reprovision` stands, and the next boot would erase what this one writes.
  report 'done' "$(cat "$NEW/etc/ssh/ssh_host_ed25519_key.pub")" || give_up "its Run has ended"
  say "starting the system"
  { echo 0 >/proc/sys/net/ipv6/conf/all/disable_ipv6; } 2>/dev/null
  # They would take keys from the system's console.
  # shellcheck disable=SC2086
  kill $key_watchers
  killall dd
  rm -rf /lib/modules /lib/firmware
  for folder in dev proc sys; do mount -o bind "/$folder" "$NEW/$folder"; done
  cd "$NEW" && mount -o move . / && exec chroot . /sbin/init </dev/console >/dev/console 2>&1
  give_up "its system can't be started"
}
