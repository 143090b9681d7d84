// Patterns for the start of a module's path below kernel/, without its extension. `$` ends a whole name.
const WANTED = [
  // Storage
  "drivers/(ata|block|message/fusion|mmc|nvdimm|nvme/host|scsi|ufs)/",
  "drivers/acpi/nfit/",
  "drivers/misc/cardreader/",
  // A card reader with the class of a storage controller, which would count as one without a driver.
  "drivers/misc/tifm_",
  // Wired network
  "drivers/net/(ethernet|hyperv|mdio|pcs|phy|usb|vmxnet3)/",
  "drivers/net/(virtio_net|xen-netfront)$",
  // USB
  "drivers/usb/(cdns3|chipidea|common|core|dwc2|dwc3|host|phy|storage)/",
  "drivers/usb/misc/onboard",
  // Keyboards, to end a wait. hid-generic leaves the keyboards of these makers to their own drivers.
  "drivers/hid/(usbhid/usbhid|hid-(apple|cherry|chicony|generic|lenovo|logitech(-dj|-hidpp)?|microsoft))$",
  "drivers/input/(keyboard/atkbd|serio/(hyperv-keyboard|i8042))$",
  // Hypervisors
  "drivers/(hv|virtio|xen)/",
  // What a board's controllers wait for, without depending on it by symbol
  "drivers/(bus|clk|dma|extcon|gpio|hwspinlock|interconnect|iommu|irqchip|mailbox|nvmem)/",
  "drivers/(pci|phy|pinctrl|pmdomain|regulator|reset|soc|spmi)/",
  "drivers/i2c/(busses|muxes)/",
  "drivers/mfd/(axp20x|bd9571|hi6|max77|qcom|rk8)",
  // A Raspberry Pi restarts by its watchdog.
  "drivers/watchdog/bcm2835_wdt$",
  // A guest's kernel may otherwise wait for entropy.
  "drivers/char/hw_random/virtio-rng$",
  // For the inventory: only KVM can tell that the firmware has switched virtualization off.
  "arch/x86/kvm/",
  "drivers/char/tpm/tpm_(crb|tis)$",
  // For the inventory and for scripts
  "fs/(btrfs|efivarfs|ext4|fat|isofs|xfs)/",
  "fs/nls/nls_(ascii|cp437|iso8859-1|utf8)$",
  // The kernel asks for checksums by name, at run time.
  "(crypto|lib|arch/[^/]+/crypto)/(lib)?crc",
  "crypto/(blake2b|xxhash)_generic$",
];

const UNWANTED = [
  // Storage that isn't in the machine, or isn't a disk
  "drivers/block/(aoe/|drbd/|null_blk|rnbd/|xen-blkback/|zram/|(brd|floppy|nbd|pktcdvd|rbd|ublk_drv)$)",
  "drivers/nvme/host/nvme-(fc|rdma|tcp)$",
  "drivers/scsi/(elx/|qla2xxx/tcm_|(ch|scsi_debug|st)$)",
  // iSCSI and FCoE, which find no disk without a daemon to log in
  "drivers/scsi/((be2iscsi|bnx2fc|bnx2i|csiostor|cxgbi|fcoe|libfc|qedf|qedi)/|(lib|scsi_transport_)?iscsi)",
  // The chips of Ethernet switches
  "drivers/net/ethernet/(marvell/prestera|mellanox/mlxsw|microchip/(lan966x|sparx5|vcap)|mscc|rocker)/",
  // A hypervisor's own side, and what would move the memory that the inventory counts
  "drivers/xen/(.*back|xen-acpi-processor$)",
  "drivers/(hv/hv_balloon|virtio/virtio_(balloon|input|vdpa))$",
  // Graphics, cameras and sound
  "drivers/(clk|phy|soc)/.*(camcc|csi|dispcc|dphy|dsi|gpucc|hdmi|mipi|videocc)",
  "drivers/i2c/busses/i2c-(i801|piix4|nvidia-gpu)$",
];

const [wanted, unwanted] = [WANTED, UNWANTED].map((list) => new RegExp(`^(${list.join("|")})`)) as [RegExp, RegExp];

/** Whether the discovery OS takes a module for its own sake, and not only if another needs it. */
export const isWanted = (path: string): boolean => wanted.test(path) && !unwanted.test(path);

const STORAGE =
  /^(drivers\/(ata|block|message|mmc|nvdimm|nvme|scsi|ufs|acpi|misc|usb\/storage|char\/tpm)|arch\/x86\/kvm|fs\/(fat|isofs|xfs|btrfs|nls))\//;

/** Whether a diskless machine's initrd takes a module. The root has every other driver. */
export const isWantedDiskless = (path: string): boolean =>
  /^(drivers\/block\/nbd|fs\/overlayfs\/overlay)$/.test(path) || (isWanted(path) && !STORAGE.test(path));
