// A libvirt domain, through virsh. The schema lets no URI through that names a program.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { PowerVia } from "../../resources/power.js";
import { PowerError, type PowerControl } from "../way.js";
import { reasonIn, runProgram } from "./program.js";

const TRANSIENT = /failed to connect to the hypervisor|End of file|Cannot (recv|write) data|timed out/i;
const DENIED = /Permission denied|authentication|Host key verification/i;

const NIC = /^ {4}<interface .*?^ {4}<\/interface>/gms;
const BOOT_KIND = /^ {4}<boot dev='(\w+)'\/>\n/gm;
/** The start of the first device of each kind, which is the only one that libvirt boots. */
const FIRST_OF_KIND: Record<string, RegExp> = {
  hd: /^ {4}<disk .*device='(disk|lun)'.*\n/m,
  cdrom: /^ {4}<disk .*device='cdrom'.*\n/m,
  fd: /^ {4}<disk .*device='floppy'.*\n/m,
  network: /^ {4}<interface .*\n/m,
};

/** A boot order is either a list of kinds under <os>, or a number on each device. Only numbers can name a second NIC. */
function withNumberedOrder(xml: string): string {
  const kinds = new Set(Array.from(xml.matchAll(BOOT_KIND), ([, kind = ""]) => kind));
  return [...kinds]
    .flatMap((kind) => FIRST_OF_KIND[kind] ?? [])
    .reduce(
      (text, device, at) => text.replace(device, `$&      <boot order='${at + 1}'/>\n`),
      xml.replace(BOOT_KIND, ""),
    );
}

/** A domain's XML, as libvirt itself lays it out, with the machine's NIC first in its boot order. */
function withNetworkFirst(defined: string, macs: readonly string[]): string {
  const xml = withNumberedOrder(defined);
  const nics = xml.match(NIC) ?? [];
  const nic = macs.flatMap((mac) => nics.filter((one) => one.includes(`<mac address='${mac}'`)))[0] ?? nics[0];
  if (nic === undefined) return defined;
  const first = nic.replace(/^ {6}<boot order=.*\n/m, "").replace("\n", "\n      <boot order='0'/>\n");
  return xml
    .replace(nic, () => first)
    .replace(/^( {6}<boot order=')(\d+)/gm, (_all, start: string, order: string) => `${start}${Number(order) + 1}`);
}

interface Domain {
  readonly uuid: string;
  readonly isOff: boolean;
  readonly isPersistent: boolean;
  readonly isSaved: boolean;
}

export function openLibvirt({ uri, domain }: PowerVia<"libvirt">, macs: readonly string[]): PowerControl {
  let netboots = false;
  const refusal = (why: string): PowerError => new PowerError("refused", `${uri}: domain "${domain}" ${why}`);

  /** virsh splits only a lone argument into commands, and takes what follows `--domain=` as it stands. */
  async function virsh(args: readonly [string, string, ...string[]], signal: AbortSignal): Promise<string> {
    const connect = `--connect=${uri}${uri.includes("+ssh:") ? "?no_tty=1" : ""}`;
    const outcome = await runProgram("virsh", [connect, ...args], { peer: uri, signal });
    if (outcome.ok) return outcome.stdout;
    const isTransient = TRANSIENT.test(outcome.stderr) && !DENIED.test(outcome.stderr);
    throw new PowerError(isTransient ? "unreachable" : "refused", `${uri}: ${reasonIn(outcome)}`);
  }

  async function find(signal: AbortSignal): Promise<Domain> {
    const info = await virsh(["dominfo", `--domain=${domain}`], signal);
    const field = (name: string): string => new RegExp(`^${name}: *(.*)`, "m").exec(info)?.[1] ?? "";
    // virsh takes a number for the id of whichever domain has that just now.
    if (field("Name") !== domain && field("UUID") !== domain.toLowerCase())
      throw refusal(`is taken for the id of "${field("Name")}": give its UUID instead`);
    const [isPersistent, isSaved] = [field("Persistent") === "yes", field("Managed save") === "yes"];
    return { uuid: field("UUID"), isOff: field("State") === "shut off", isPersistent, isSaved };
  }

  /** libvirt has no order for one boot. `create` starts a domain with other XML, and leaves its definition alone. */
  async function startFromNetwork(uuid: string, signal: AbortSignal): Promise<void> {
    const xml = await virsh(["dumpxml", `--domain=${uuid}`, "--inactive", "--security-info"], signal);
    const folder = await mkdtemp(join(tmpdir(), "bootsmith-domain-"));
    try {
      await writeFile(join(folder, "domain.xml"), withNetworkFirst(xml, macs));
      await virsh(["create", `--file=${join(folder, "domain.xml")}`], signal);
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  return {
    status: async (signal) => ((await find(signal)).isOff ? "off" : "on"),
    async on(signal) {
      const { uuid, isOff, isSaved } = await find(signal);
      if (!isOff) return;
      // A later start would resume that memory over a disk that has changed.
      if (netboots && isSaved)
        throw refusal("has saved memory, so it can't netboot. `virsh managedsave-remove` discards that");
      await (netboots ? startFromNetwork(uuid, signal) : virsh(["start", `--domain=${uuid}`], signal));
      netboots = false;
    },
    async off(signal) {
      const { uuid, isOff, isPersistent } = await find(signal);
      if (!isPersistent) throw refusal("is transient, so switching it off would delete it. `virsh define` keeps it");
      if (!isOff) await virsh(["destroy", `--domain=${uuid}`], signal);
    },
    bootFromNetwork() {
      netboots = true;
      return Promise.resolve();
    },
  };
}
