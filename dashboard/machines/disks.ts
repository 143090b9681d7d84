// A machine's disks and what they hold, on its page and wherever one may be erased.
import { html, nothing, type TemplateResult } from "lit-html";
import type { MachineStatus } from "../../src/resources/status.js";
import { size, timeOf } from "../parts/text.js";

export type Disk = NonNullable<NonNullable<MachineStatus["inventory"]>["disks"]>[number];

/** In these states, something may have been written since the disks were looked at. */
const WRITTEN: Partial<Record<MachineStatus["disk"], string>> = {
  touched: "It holds part of an install.",
  probablyInstalled: "It probably has a system, which never called back.",
  installed: "It has a system.",
  leftByClaim: "It has the system that a claim left.",
};

export function describeDisk({ size: bytes, model, serial, removable, readOnly }: Disk): string {
  const parts = [
    bytes && size(bytes),
    model,
    serial && `serial ${serial}`,
    removable && "removable",
    readOnly && "read-only",
  ];
  return parts.filter(Boolean).join(", ");
}

export function contentOf({ blank, holds }: Disk, { disk }: MachineStatus): string {
  if (WRITTEN[disk]) return blank ? "was blank, and may now hold its system" : `had ${holds ?? "unknown data"}`;
  return blank ? "blank" : `holds ${holds ?? "unknown data"}`;
}

/** `target` is the disk that a system would go on. */
export function diskList(status: MachineStatus, target?: { name?: string; erased: boolean }): TemplateResult {
  const { inventory, inventoried, system, root } = status;
  const written = WRITTEN[status.disk];
  const item = (disk: Disk): TemplateResult => {
    const isTarget = target !== undefined && target.name === disk.name;
    return html`<li class=${isTarget ? `target ${target.erased ? "bad" : "busy"}` : ""}>
      <strong class="mono">${disk.name}</strong>
      <div>
        <div class="sentence">${contentOf(disk, status)}</div>
        <small>${describeDisk(disk)}</small>
        ${isTarget ? html`<div class="fate">${target.erased ? "Will be erased" : "The system goes here"}</div>` : nothing}
      </div>
    </li>`;
  };
  const seen = inventory?.disks?.length === 0 ? "It had no disk at" : "As seen at";
  return html`${written && html`<p>${system ? `It runs ${system.os} ${system.version}.` : written}</p>`}
    ${root && html`<p>It has a root on the server, with ${size(root.used)} of changes to ${root.os}.</p>`}
    <ul class="disks" ?hidden=${!inventory?.disks?.length}>
      ${inventory?.disks?.map(item)}
    </ul>
    <small>
      ${inventory?.disks && inventoried ? html`${seen} ${timeOf(inventoried)}.` : "Its disks haven't been looked at, and may hold anything."}
    </small>`;
}
