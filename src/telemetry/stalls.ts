import type { Firmware } from "../net/client.js";
import type { Stage } from "../resources/status.js";

/** How far a MAC has come in its latest boot, and what it was last told. */
export interface Position {
  readonly stage: Stage;
  /** Absent for a client that only wants an address. */
  readonly firmware?: Firmware | "unknown";
  /** Absent where another server gives it. */
  readonly address?: string;
  /** What it was told to load, or was sent. */
  readonly file?: string;
  /** What its kernel is to do first, if that is anything that the daemon hears of. */
  readonly awaits?: "config" | "agent";
}

const UNHEARD =
  "Probably the offer doesn't reach it (a firewall, DHCP snooping, a port that is slow to forward, or no route to its relay), or it prefers another DHCP server's: `bootsmith doctor` looks for one";

const NO_SYSTEM =
  "Probably the kernel or initrd isn't for this machine, it has too little memory for them, or they have no driver for its NIC: its console will say";

const OTHER_IPXE = new Map([
  ["snponly.efi", " (try `loader: ipxe-native`)"],
  ["ipxe.efi", " (try `loader: ipxe-snp`)"],
]);

function neverAsked({ address, file }: Position): string {
  const port = file?.startsWith("http") ? `TCP port ${new URL(file).port || 80}` : "UDP ports 69 and 4011";
  const lan =
    address === undefined ? ", the LAN's own DHCP server gave it no address or names a boot file of its own" : "";
  return `was told to load ${file || "its boot files"}, and never asked for that. Probably a firewall on this host blocks ${port}${lan}, or its firmware went on to another boot device`;
}

function neverReturned({ file = "", firmware }: Position): string {
  const cause =
    firmware === "uefi" && /ipxe|snponly/.test(file)
      ? `Secure Boot refuses iPXE (switch it off, or give the machine \`loader: grub\`), or iPXE can't use its NIC${OTHER_IPXE.get(file) ?? ""}`
      : "the loader doesn't suit the machine, or can't use its NIC";
  return `was sent ${file}, and never asked what to boot. Probably ${cause}`;
}

export const wentElsewhere = (server: string): string =>
  `took its address from another DHCP server, ${server}, and so won't load this one's boot file. Switch that server off, or serve this network with \`--proxy\``;

interface StageTimeout {
  readonly seconds: number;
  readonly cause: (position: Position) => string;
}

const TIMEOUTS = {
  proxyOffer: { seconds: 60, cause: neverAsked },
  offer: { seconds: 20, cause: ({ address = "" }) => `was offered ${address}, and never took it up. ${UNHEARD}` },
  lease: { seconds: 30, cause: neverAsked },
  loader: { seconds: 90, cause: neverReturned },
  script: {
    seconds: 180,
    cause: () =>
      "was sent its boot script, and never loaded its kernel. Probably it can't reach a kernel or initrd that is at a URL, or has too little memory for them",
  },
  agent: {
    seconds: 300,
    cause: () => `was sent its kernel, and the discovery OS never asked for its step. ${NO_SYSTEM}`,
  },
  config: { seconds: 300, cause: () => `was sent its kernel, and never fetched its config. ${NO_SYSTEM}` },
} satisfies Record<string, StageTimeout>;

/** How long the next stage may take to begin, and what it means if it doesn't. Undefined if none is expected. */
export function timeoutAt({ stage, address, file, awaits }: Position): StageTimeout | undefined {
  if (stage === "offer") return address === undefined ? TIMEOUTS.proxyOffer : TIMEOUTS.offer;
  if (stage === "lease") return file === undefined ? undefined : TIMEOUTS.lease;
  if (stage === "kernel") return awaits && TIMEOUTS[awaits];
  return stage === "loader" || stage === "script" ? TIMEOUTS[stage] : undefined;
}
