#!/bin/sh
# The guest's init. It has Ignition fill an empty root, prints that root on the console, and powers off.
# With the kernel argument lab_image=URL it is an installer too, and writes that image to its first virtio disk.
export PATH=/bin

start_system() {
  busybox mount -t proc proc /proc
  busybox --install -s /bin
  mount -t sysfs sysfs /sys
  mount -t securityfs securityfs /sys/kernel/security
  mount -t devtmpfs devtmpfs /dev
  # A kernel message in the middle of a line would spoil the report.
  dmesg -n 1
  for module in /modules/*.ko; do insmod "$module"; done
  ip link set lo up
  ip link set eth0 up
}

make_root() {
  mkdir -p /sysroot/etc/selinux /sysroot/home
  echo 'root:x:0:0::/root:/bin/sh' >/sysroot/etc/passwd
  echo 'root:x:0:' >/sysroot/etc/group
  # Debian builds Ignition to relabel what it writes, and this system has no SELinux.
  echo SELINUXTYPE=none >/sysroot/etc/selinux/config
  printf '#!/bin/sh\ncat >/dev/null\n' >/bin/setfiles
  chmod +x /bin/setfiles
}

# The platform is fixed, whatever the kernel's arguments say: the others call cloud metadata addresses.
stage() {
  ignition -platform metal -root /sysroot -log-to-stdout -stage "$1"
}

write_image() {
  [ -n "${lab_image-}" ] || return 0
  [ -b /dev/vda ] && wget -q -O /dev/vda "$lab_image" && sync
}

print_root() {
  find /sysroot -mindepth 1 | while read -r path; do
    if [ -L "$path" ]; then
      type=link content=$(readlink -n "$path" | base64 -w 0)
    elif [ -d "$path" ]; then
      type=directory content=
    else
      type=file content=$(base64 -w 0 "$path")
    fi
    echo "lab: entry $type $(stat -c '%a %u' "$path") $content ${path#/sysroot}"
  done
}

start_system
make_root
echo
echo "lab: kernel arguments $(cat /proc/cmdline)"
echo "lab: lockdown $(cat /sys/kernel/security/lockdown)"
if udhcpc -f -q -n -t 30 -i eth0 -s /bin/udhcpc-hook && stage fetch && stage files && write_image; then
  print_root
  echo 'lab: ignition applied'
else
  echo 'lab: ignition failed'
fi
# Setting the terminal waits for its output to drain, which powering off doesn't.
stty sane
poweroff -f
