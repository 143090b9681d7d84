import { html, nothing, type TemplateResult } from "lit-html";
import type { HardwareProfile } from "../../src/resources/kinds.js";
import type { MachineStatus } from "../../src/resources/status.js";
import { badge } from "../parts/text.js";

const rounded = (number: number): string => String(Number(number.toPrecision(3)));
const diskSize = (bytes: number): string =>
  bytes < 1e12 ? `${rounded(bytes / 1e9)} GB` : `${rounded(bytes / 1e12)} TB`;
const words = (...parts: unknown[]): string => parts.filter(Boolean).join(", ");

/** By the names that a profile uses, each as lines of text. */
function factsOf({ inventory = {} }: MachineStatus): Map<string, string[]> {
  const { manufacturer, model, serial, arch, cpu, memory, disks, nics, virtualization, secureBoot, tpm, bios } =
    inventory;
  const facts = {
    ...{ manufacturer, model, serial, arch },
    ...{ "cpu.model": cpu?.model, "cpu.cores": cpu?.cores, "cpu.threads": cpu?.threads },
    memory: memory && `${rounded(memory / 2 ** 30)} GiB`,
    disks: disks?.map(({ name, size, rotational, model: make }) =>
      words(name, size && diskSize(size), rotational && "rotational", make),
    ),
    nics: nics?.map(({ name, mac, speed }) => words(name, mac, speed && `${speed} Mb/s`)),
    ...{ virtualization, secureBoot, tpm, "bios.version": bios?.version },
  };
  return new Map(
    Object.entries(facts).flatMap(([name, value]) => (value === undefined ? [] : [[name, [value].flat().map(String)]])),
  );
}

/** `{ cpu: { cores } }` and `cpu.cores` are one fact. */
const flattened = (expect: object): [string, unknown][] =>
  Object.entries(expect).flatMap(([name, value]: [string, unknown]) =>
    ["cpu", "bios", "labels"].includes(name)
      ? Object.entries(value as object).map(([inner, condition]): [string, unknown] => [`${name}.${inner}`, condition])
      : [[name, value]],
  );

const asWritten = (condition: unknown): string =>
  JSON.stringify(condition)
    .replaceAll('"', "")
    .replace(/([{,:])/g, "$1 ")
    .replaceAll("}", " }");

export function hardwareSection(status: MachineStatus, profile: HardwareProfile | undefined): TemplateResult {
  const { hardware, inventory } = status;
  const facts = factsOf(status);
  const expected = new Map(flattened(profile?.expect ?? {}));
  const row = (name: string): TemplateResult => {
    const mismatches = hardware?.mismatches.filter(({ fact }) => fact === name) ?? [];
    const verdict = mismatches.length > 0 ? badge(hardware?.state ?? "", "Differs") : badge("Passed", "Fits");
    const found = facts.get(name) ?? mismatches.flatMap((mismatch) => mismatch.found ?? "unknown");
    const wanted =
      mismatches.map((mismatch) => mismatch.expected).join("; ") ||
      (expected.has(name) ? asWritten(expected.get(name)) : "");
    const judged = expected.has(name) && hardware?.state !== "Unknown";
    return html`<tr>
      <th scope="row">${name}</th>
      <td colspan=${profile && !expected.has(name) ? 2 : 1}>${found.map((line) => html`<div>${line}</div>`)}</td>
      ${expected.has(name) ? html`<td>${judged ? verdict : nothing} ${wanted}</td>` : nothing}
    </tr>`;
  };
  return html`<section class="card" aria-labelledby="hardware">
    <h2 id="hardware">Hardware ${hardware && badge(hardware.state)}</h2>
    ${inventory ? nothing : html`<p class="quiet">No inventory has been taken.</p>`}
    <table ?hidden=${!inventory && !profile}>
      <thead>
        <tr>
          <th scope="col">Fact</th>
          <th scope="col">Found</th>
          ${profile ? html`<th scope="col">Profile "${profile.name}"</th>` : nothing}
        </tr>
      </thead>
      <tbody>
        ${Array.from(new Set([...expected.keys(), ...facts.keys()]), row)}
      </tbody>
    </table>
  </section>`;
}
