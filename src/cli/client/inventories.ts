// Machines as other tools read them. One with no address is left out.
import { Document, Scalar } from "yaml";
import type { ShownMachine } from "./tables.js";

type Reachable = ShownMachine & { address: string };

function ansible(machines: readonly Reachable[]): string {
  // Ansible would run a value's {{ }} as Jinja.
  const text = (value: string): Scalar | string =>
    value.includes("{") ? Object.assign(new Scalar(value), { tag: "!unsafe", type: Scalar.QUOTE_DOUBLE }) : value;
  const hosts = new Map<string, object>();
  const children = new Map<string, { hosts: Map<string, object> }>();
  for (const { name, address, status } of machines) {
    const { system, macs, state, labels, claim } = status;
    const shown = new Map(Object.entries(labels).map(([key, value]) => [key, text(value)]));
    hosts.set(name, {
      ansible_host: address,
      ansible_user: system?.user,
      bootsmith_macs: macs,
      bootsmith_state: state,
      bootsmith_labels: shown,
    });
    const groups = [
      ...Object.entries(labels).map(([key, value]) => `label_${key}_${value}`),
      ...(claim === undefined ? [] : [`claim_${claim}`]),
      `state_${state.toLowerCase()}`,
    ];
    for (const group of groups.map((words) => words.replace(/\W/g, "_")))
      children.set(group, { hosts: (children.get(group)?.hosts ?? new Map<string, object>()).set(name, {}) });
  }
  const options = { compat: "yaml-1.1", aliasDuplicateObjects: false } as const;
  return new Document({ all: { hosts, children } }, options).toString({ lineWidth: 0 });
}

const sshConfig = (machines: readonly Reachable[]): string =>
  machines
    .map(({ name, address, status: { system } }) => {
      const user = system?.user === undefined ? "" : `  User ${system.user}\n`;
      return `Host ${name}\n  HostName ${address}\n${user}`;
    })
    .join("\n");

const hostsFile = (machines: readonly Reachable[]): string =>
  machines
    .map(({ name, hostname = name, address }) => `${address}\t${[...new Set([hostname, name])].join(" ")}\n`)
    .join("");

const FORMATS = { ansible, "ssh-config": sshConfig, hosts: hostsFile };
export type InventoryFormat = keyof typeof FORMATS;
export const INVENTORY_FORMATS = Object.keys(FORMATS);
export const isInventoryFormat = (output: string): output is InventoryFormat => output in FORMATS;

export function inventoryAs(format: InventoryFormat, machines: readonly ShownMachine[]): string {
  const reachable = machines.flatMap((machine) => {
    const address = machine.status.ip ?? machine.status.system?.address;
    return address === undefined || machine.status.simulated ? [] : { ...machine, address };
  });
  return FORMATS[format](reachable);
}
