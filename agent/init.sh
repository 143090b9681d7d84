#!/bin/sh
# /init of the discovery OS: load drivers, get an address, and run the server's agent. It must never end.

export PATH=/usr/local/sbin:/usr/local/bin:/bin HOME=/root

# Appears when a key is pressed. Only what is waiting looks for it, so a key never interrupts a step.
KEY=/run/bootsmith-key

say() { echo "bootsmith: $*"; }

# Says what is being waited for, when that changes and then twice a minute.
waiting() {
  read_clock
  if [ "$*" != "$waiting_for" ] || [ "$now" -ge "$remind_at" ]; then
    say "$* (press any key to restart)"
    waiting_for=$* remind_at=$((now + 3000))
  fi
}

# pause SECONDS: between two tries of what `waiting` has named. Restarts if a key was pressed, or patience has run out.
pause() {
  sleep "$1"
  read_clock
  if [ -e "$KEY" ]; then
    say "a key was pressed: restarting"
    restart
  elif [ -n "$give_up_at" ] && [ "$now" -ge "$give_up_at" ]; then
    say "restarting, with no agent after $patience s: $waiting_for"
    restart
  fi
}

# Sets $now, in hundredths of a second.
read_clock() {
  read -r now _ </proc/uptime
  now=$((${now%.*} * 100 + 1${now#*.} - 100))
}

mount_filesystems() {
  /bin/busybox mount -t proc proc /proc
  /bin/busybox --install -s /bin
  mount -t sysfs sysfs /sys
  mount -t devtmpfs devtmpfs /dev
  mount -t tmpfs tmpfs /tmp
  ln -s /proc/self/fd /proc/self/fd/0 /proc/self/fd/1 /proc/self/fd/2 /dev/
  mv /dev/0 /dev/stdin
  mv /dev/1 /dev/stdout
  mv /dev/2 /dev/stderr
}

# /dev/console is only the last console=, and nobody knows whether the screen or the serial port is watched.
write_to_every_console() {
  read -r consoles </sys/class/tty/console/active
  set --
  for console in $consoles; do set -- "$@" "/dev/$console"; done
  mkfifo /run/console
  tee "$@" </run/console >/dev/null 2>&1 &
  exec </dev/null >/run/console 2>&1
}

watch_keys() {
  for console in $consoles; do
    {
      # Without -ixon, Ctrl-S would stop the output, and with it whatever prints.
      stty -icanon -echo -isig -ixon min 1 time 0
      while [ "$(dd bs=256 count=1 | wc -c)" -gt 0 ]; do : >"$KEY"; done
    } <"/dev/$console" >/dev/null 2>&1 &
    key_watchers="$key_watchers $!"
  done
}

read_arguments() {
  read -r arguments </proc/cmdline
  set -f
  for argument in $arguments; do
    case $argument in
      # Busybox offers each module to the kernel still packed, and the kernel logs an error for that.
      quiet) dmesg -n 3 ;;
      bootsmith.server=*) server=${argument#*=} ;;
      bootsmith.attempt=*) attempt=${argument#*=} ;;
      bootsmith.patience=*) patience=$(echo "${argument#*=}" | grep -xE '0|[1-9][0-9]{0,6}') ;;
      bootsmith.mac=*) mac=$(echo "${argument#*=}" | tr 'A-F-' 'a-f:') ;;
    esac
  done
  set +f
}

restart() {
  sync
  # A script step may have left a disk mounted.
  grep '^/dev/' /proc/mounts | sort -rk2 | while read -r device _; do umount -r "$device"; done
  # The consoles may still be printing.
  sleep 0.2
  reboot -f
}

# A driver may bring a bus with more devices, so this goes on until none is new. Some buses have no modalias files.
load_drivers() {
  while
    read -r events </sys/kernel/uevent_seqnum
    [ "$events" != "$events_handled" ]
  do
    events_handled=$events
    drivers=$(grep -hs ^MODALIAS= /sys/bus/*/devices/*/uevent | awk '
      BEGIN { while ((getline line <"/run/aliases") > 0) seen[line] = 1 }
      { sub(/^MODALIAS=/, "") }
      !seen[$0]++ { print; print >>"/run/aliases" }' | while read -r modalias; do drivers_for "$modalias"; done)
    [ -n "$drivers" ] || break
    # shellcheck disable=SC2086
    modprobe -qab $drivers 2>/dev/null
  done
}

# Brings every link up, so that its speed is known, and starts DHCP on the NIC that netbooted, and only there.
start_network() {
  for path in /sys/class/net/*; do
    name=${path##*/}
    [ -e "$path/device" ] || continue
    read -r address <"$path/address"
    # An accelerated NIC of Hyper-V or virtio shares the MAC of the one that it serves.
    if [ -z "$nic" ] && [ "$address" = "$mac" ] && [ ! -e "$path/master" ]; then nic=$name; fi
    read -r flags <"$path/flags"
    [ $((flags & 1)) = 0 ] || continue
    ip link set "$name" up 2>/dev/null || continue
    read_clock
    links_due=$((now + 500))
  done
  if [ -n "$nic" ] && [ ! -e "/proc/${dhcp:-0}" ] && has_link "$nic"; then
    # With no vendor class, no server takes this for another netboot.
    udhcpc -f -i "$nic" -s /etc/dhcp-hook -V '' -t 5 -T 2 -A 2 -O mtu -O search -O staticroutes >/dev/null 2>&1 &
    dhcp=$!
  fi
}

has_link() { { read -r carrier <"/sys/class/net/$1/carrier" && [ "$carrier" = 1 ]; } 2>/dev/null; }

# A kernel thread that waits for hardware is in state D.
is_probing() {
  grep -qs ') D ' /proc/[0-9]*/stat || grep -qsxE 'new|connecting|resetting' /sys/class/nvme/*/state
}

is_negotiating() {
  [ "$now" -lt "$links_due" ] || return 1
  for path in /sys/class/net/*; do
    if [ -e "$path/device" ] && ! has_link "${path##*/}"; then return 0; fi
  done
  return 1
}

# A disk that came late would be missing from the inventory, and could make a match for another look unique. SATA, SCSI
# and virtio disks are there when modprobe returns. The buses below find theirs afterwards, and give no sign of an end.
settle() {
  read_clock
  deadline=$((now + 9000)) active=$now
  while [ "$now" -lt "$deadline" ]; do
    before=$events_handled
    load_drivers
    start_network
    read_clock
    if [ "$before" != "$events_handled" ] || is_probing; then active=$now; fi
    quiet=30
    for bus in /sys/bus/usb/devices/* /sys/class/mmc_host/* /sys/class/sas_host/* /sys/class/fc_host/* /sys/bus/vmbus /sys/bus/xen/devices/*; do
      if [ -e "$bus" ]; then quiet=300; fi
    done
    if [ $((now - active)) -ge "$quiet" ] && ! is_negotiating; then return; fi
    sleep 0.1
  done
  # The agent reports this file, so that the disks that did come aren't taken for all of them.
  : >/run/bootsmith-probing
  say "devices are still being probed after 90 s: the inventory may lack a disk"
}

missing_nic() {
  found=$(cat /sys/class/net/*/address | grep -v '^00:00:00:00:00:00$' | xargs)
  bare=
  for device in /sys/bus/pci/devices/*; do
    if grep -qs ^0x02 "$device/class" && [ ! -e "$device/driver" ]; then
      bare="$bare $(sed -n 's/^PCI_ID=//p' "$device/uevent")"
    fi
  done
  echo "no NIC has the MAC $mac (found: ${found:-none}): its driver or firmware is missing${bare:+. No driver took PCI$bare}"
}

# Succeeds if the network is ready, and else says what it lacks.
check_network() {
  # A USB NIC that was plugged in again may have a new name.
  if [ -n "$nic" ] && [ ! -e "/sys/class/net/$nic" ]; then
    [ -z "$dhcp" ] || kill "$dhcp"
    nic='' dhcp=''
  fi
  load_drivers
  start_network
  if [ -z "$nic" ]; then
    waiting "$(missing_nic)"
  elif ! read -r flags <"/sys/class/net/$nic/flags" || [ $((flags & 1)) = 0 ]; then
    waiting "$nic ($mac) won't come up: its firmware may be missing. $(dmesg | grep -i 'firmware.*fail' | tail -n 1)"
  elif ! has_link "$nic"; then
    waiting "waiting for a link on $nic ($mac)"
  elif [ ! -s /run/lease ]; then
    waiting "waiting for a DHCP lease on $nic ($mac)"
  else
    return 0
  fi
  return 1
}

fetch_agent() {
  read_clock
  limit=20
  # A server that never answers mustn't outlast the patience.
  [ -z "$give_up_at" ] || limit=$(((give_up_at - now) / 100))
  if ! problem=$(timeout $((limit < 2 ? 2 : limit > 20 ? 20 : limit)) wget -q -O /run/agent.sh "${server%/}/agent.sh" 2>&1); then
    waiting "can't fetch ${server%/}/agent.sh from $(cat /run/lease): ${problem:-no answer}"
    return 1
  fi
  # An empty page would run without error, which means "reboot".
  head -n 1 /run/agent.sh | grep -q '^#!' && give_up_at='' && return
  waiting "${server%/}/agent.sh is not the agent"
  return 1
}

# A diskless machine's script takes the place of this process, so it is sourced, and only if all of it has come.
start_diskless() {
  if problem=$(timeout 60 wget -q -O /run/root.sh --post-data '' "$attempt/root" 2>&1) && [ "$(tail -n 1 /run/root.sh)" = boot_diskless ]; then
    # shellcheck source=/dev/null
    . /run/root.sh
  fi
  waiting "can't get its root from $server: ${problem:-no answer}"
  case $problem in *" 40"[49]*) sleep 60 && restart ;; esac
  pause 2
}

attempt='' key_watchers='' server='' mac='' nic='' dhcp='' events_handled='' waiting_for='' remind_at=0 links_due=0 patience='' give_up_at=''

mount_filesystems
write_to_every_console
watch_keys
read_arguments
release=$(uname -r)
say "discovery OS, Linux $release"

if [ ! -d "/lib/modules/$release" ]; then
  say "this initrd.img was built for another kernel, perhaps while the machine was booting. Restarting in 10 s."
  sleep 10
  restart
fi
while [ -z "$server" ] || [ -z "$mac" ]; do
  waiting "the kernel's arguments lack bootsmith.server=URL or bootsmith.mac=MAC"
  pause 1
done

# The other NICs may be on the same LAN, where they must neither answer for this one's address nor take one themselves.
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
{ echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6; } 2>/dev/null
{ echo sync >/sys/module/scsi_mod/parameters/scan; } 2>/dev/null
ip link set lo up
if [ -d /sys/firmware/efi/efivars ]; then mount -t efivarfs efivarfs /sys/firmware/efi/efivars; fi
# With no udev, nothing else makes the devices that a script's `mount -o loop` needs.
modprobe -q loop 2>/dev/null
# shellcheck source=/dev/null
. "/lib/modules/$release/drivers.sh"
settle
rm -f "$KEY"
[ -z "$patience" ] || give_up_at=$((now + patience * 100))

while :; do
  if ! check_network; then
    pause 0.5
  elif [ -n "$attempt" ]; then
    start_diskless
  elif ! fetch_agent; then
    pause 2
  elif BOOTSMITH_MAC=$mac BOOTSMITH_KEY=$KEY sh /run/agent.sh; then
    say "restarting"
    restart
  else
    say "the agent ended with status $?. Starting it again in 5 s."
    pause 5
  fi
done
