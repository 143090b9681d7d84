import type { Arch } from "../net/client.js";

export interface Disk {
  /** The kernel's name, such as sda or nvme0n1. It may be another at the next boot. */
  readonly name?: string;
  /** The kernel's names for the other paths to a multipath disk. */
  readonly otherNames?: readonly string[];
  /** In bytes. */
  readonly size?: number;
  /** In bytes. Absent if it is 512. */
  readonly sectorSize?: number;
  readonly rotational?: boolean;
  readonly removable?: boolean;
  readonly readOnly?: boolean;
  readonly model?: string;
  readonly serial?: string;
  /** The best of `links`: what an installed system with udev calls this disk at every boot. */
  readonly path?: string;
  /** Its names under /dev/disk/by-id and /dev/disk/by-path. */
  readonly links?: readonly string[];
  /** Absent if the disk couldn't be read. */
  readonly blank?: boolean;
  /** What is on it, for people, such as "GPT: EFI system, NTFS". */
  readonly holds?: string;
}

export interface Nic {
  readonly name?: string;
  /** Absent if the kernel made the address up. */
  readonly mac?: string;
  /** In Mbit/s. Absent without a link. */
  readonly speed?: number;
  readonly driver?: string;
}

/** A machine's hardware. A fact that is absent is unknown. */
export interface Inventory {
  readonly arch?: Arch;
  readonly uuid?: string;
  readonly serial?: string;
  readonly manufacturer?: string;
  readonly model?: string;
  readonly cpu?: {
    readonly cores?: number;
    readonly threads?: number;
    readonly model?: string;
    readonly flags?: readonly string[];
  };
  /** Installed, in bytes. */
  readonly memory?: number;
  readonly disks?: readonly Disk[];
  readonly nics?: readonly Nic[];
  /** Each device's vendor and device id, such as 8086:100e. */
  readonly pci?: readonly string[];
  /** The PCI ids of storage controllers whose disks the kernel can't reach. Absent if there are none. */
  readonly driverless?: readonly string[];
  /** True if the discovery OS stopped waiting for devices, so that `disks` may lack one. */
  readonly probing?: boolean;
  readonly virtualization?: boolean;
  readonly secureBoot?: boolean;
  readonly tpm?: boolean;
  readonly bios?: { readonly version?: string };
}
