import { html, nothing, type TemplateResult } from "lit-html";
import type { Explanation } from "../../src/resources/explanation.js";
import type { MachineStatus } from "../../src/resources/status.js";
import { badge, card } from "../parts/text.js";

const words = (...parts: unknown[]): string => parts.filter(Boolean).join(", ");

/** By the names that a profile uses, each as lines of text. The disks have a card of their own. */
function factsOf({ inventory = {} }: MachineStatus): [string, string[]][] {
  const { manufacturer, model, serial, uuid, arch, cpu, memory, nics, pci, virtualization, secureBoot, tpm, bios } =
    inventory;
  const facts = {
    ...{ manufacturer, model, serial, uuid, arch },
    ...{ "cpu.model": cpu?.model, "cpu.cores": cpu?.cores, "cpu.threads": cpu?.threads },
    memory: memory && `${Number((memory / 2 ** 30).toFixed(2))} GiB`,
    nics: nics?.map(({ name, mac, speed }) => words(name, mac, speed && `${speed} Mb/s`)),
    pci: pci?.length ? [...new Set(pci)].join(", ") : undefined,
    ...{ virtualization, secureBoot, tpm, "bios.version": bios?.version },
  };
  return Object.entries(facts).flatMap(([name, value]) =>
    value === undefined ? [] : [[name, [value].flat().map(String)]],
  );
}

/** The daemon words each condition, and what it found, as it does in its messages. */
export function hardwareCard(status: MachineStatus, checks: Explanation["checks"] = []): TemplateResult {
  const { hardware, inventory } = status;
  const checkRow = ({ fact, found = "unknown", expected, holds }: (typeof checks)[number]): TemplateResult => {
    const verdict = holds ? badge("Passed", "Fits") : badge(hardware?.state ?? "", "Differs");
    return html`<tr>
      <th scope="row">${fact}</th>
      <td>${found}</td>
      <td>${hardware?.state === "Unknown" ? nothing : verdict} ${expected}</td>
    </tr>`;
  };
  const factRow = ([name, lines]: [string, string[]]): TemplateResult =>
    html`<tr>
      <th scope="row">${name}</th>
      <td colspan=${hardware ? 2 : 1}>${lines.map((line) => html`<div>${line}</div>`)}</td>
    </tr>`;
  const others = factsOf(status).filter(([name]) => !checks.some(({ fact }) => fact === name));
  return card(
    "Hardware",
    html`${inventory ? nothing : html`<p class="quiet">No inventory has been taken.</p>`}
      <table class="facts" ?hidden=${!inventory && !hardware}>
        <thead ?hidden=${!hardware}>
          <tr>
            <th scope="col">Fact</th>
            <th scope="col">Found</th>
            <th scope="col">Profile "${hardware?.profile}"</th>
          </tr>
        </thead>
        <tbody>
          ${checks.map(checkRow)} ${others.map(factRow)}
        </tbody>
      </table>`,
    hardware && badge(hardware.state),
  );
}
