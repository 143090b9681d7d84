// The form that asks what to install. The review of the disks follows it.
import { html, nothing, type TemplateResult } from "lit-html";
import type { SystemStatus } from "../../src/resources/catalogue.js";
import type { Installing, Preparation } from "../../src/resources/install.js";
import type { OperatingSystem } from "../../src/resources/operating-system.js";
import { call, getAll } from "../frame/api.js";
import { field, textOf, type Dialog } from "../parts/dialog.js";
import { contentOf, describeDisk, type Disk } from "./disks.js";
import { pathOf, titleOf, type Named, type ShownMachine } from "./requests.js";
import { Review, type ReviewedAction } from "./review.js";

/** The latest choices are offered again. None of them is a secret. */
const REMEMBERED = ["os", "user", "sshKeys"] as const;
const remembered = (name: (typeof REMEMBERED)[number]): string =>
  localStorage.getItem(`bootsmith-install-${name}`) ?? "";

const TESTED = { booted: "Tested by booting it.", formats: "Only its files' formats are tested: it was never booted." };

type System = OperatingSystem & { status: SystemStatus };

interface Order {
  readonly os: string;
  readonly name?: string;
  readonly user?: string;
  readonly sshKeys?: string[];
  readonly disk?: string;
  readonly config?: string;
}

/** No look protects an install that erases, and the kernel may give a disk's name to another at the next boot. */
const identityOf = ({ path, serial, name, size }: Disk): string | object =>
  path ?? (serial === undefined ? { name, size } : { serial, size });

function installAction(order: Order): ReviewedAction {
  const prepared = new Map<string, Promise<Preparation>>();
  return {
    verb: `Install ${order.os} on`,
    done: `Installing ${order.os} on`,
    warning: html`This <strong>erases the disk</strong> that the system goes on, at the machine's next netboot.`,
    reassurance:
      "Nothing is erased. At its next netboot a machine's disks are looked at, and it is installed only if they are blank.",
    async inspect(machine) {
      const { stake, disk } = await call<Installing>("POST", `${pathOf(machine)}/install?dryRun=true`, order);
      if (typeof disk === "string") throw new Error(disk.replace(/ with `--disk`.*/, ""));
      const unseen = disk ? "" : `. To be erased: ${order.disk ?? "its only fixed disk"}, whatever it holds`;
      return { erases: stake !== undefined, note: stake && `it ${stake}${unseen}`, disk };
    },
    offersReboot: true,
    async act(machine, { erases, disk }, reboot) {
      const { arch, firmware } = machine.status;
      // It starts the downloads, once for each kind of machine.
      const kind = `${arch ?? ""} ${firmware ?? ""}`;
      if (!prepared.has(kind)) prepared.set(kind, call("POST", "installs/prepare", { ...order, arch, firmware }));
      await prepared.get(kind);
      await call("POST", `${pathOf(machine)}/install?reboot=${String(reboot)}`, {
        ...order,
        disk: erases && disk ? identityOf(disk) : order.disk,
        force: erases,
      });
    },
  };
}

function diskField(only: ShownMachine | undefined): TemplateResult {
  const disks = only?.status.inventory?.disks?.filter(({ readOnly }) => !readOnly);
  if (!only || !disks?.length)
    return field(
      "Disk",
      html`<input name="disk" placeholder="The only fixed disk" spellcheck="false" />`,
      "A path, such as /dev/nvme0n1.",
    );
  const fixed = disks.filter(({ removable }) => !removable);
  const usual = fixed.length === 1 ? fixed[0] : undefined;
  const option = (disk: Disk): TemplateResult =>
    html`<option value=${disk.path ?? `/dev/${disk.name ?? ""}`} ?selected=${disk === usual}>
      ${disk.name}: ${describeDisk(disk)}; ${contentOf(disk, only.status)}
    </option>`;
  return field(
    "Disk",
    html`<select name="disk" required>
      ${usual ? nothing : html`<option value="">Choose one</option>`} ${disks.map(option)}
    </select>`,
  );
}

export class InstallForm implements Dialog {
  readonly title: string;
  readonly wide = true;
  #systems: System[] | undefined;
  #chosen = remembered("os");

  /** `only` is the machine whose page this is. */
  constructor(
    private readonly machines: readonly Named[],
    private readonly only?: ShownMachine,
  ) {
    this.title = `Install a system on ${titleOf(machines)}`;
  }

  async load(): Promise<void> {
    const arch = this.only?.status.arch;
    this.#systems ??= (await getAll<System>("operatingsystems")).filter(
      ({ status }) => status.installs !== "nothing" && (!arch || status.architectures.includes(arch)),
    );
  }

  changed(form: FormData): void {
    this.#chosen = textOf(form, "os");
  }

  body(): TemplateResult {
    const { only } = this;
    const system = this.#systems?.find(({ name }) => name === this.#chosen);
    const option = ({ name }: System): TemplateResult =>
      html`<option ?selected=${name === remembered("os")}>${name}</option>`;
    const about = system && [
      system.status.description?.replace(/\.?$/, "."),
      system.status.tested && TESTED[system.status.tested],
    ];
    const hasLogin = system?.ssh !== false;
    return html`${field(
        "System",
        html`<select name="os" required>
          <option value="">${this.#systems ? "Choose one" : "Loading..."}</option>
          ${this.#systems?.map(option)}
        </select>`,
        about?.join(" ").trim(),
      )}
      ${only && !only.status.declared ? field("Name", html`<input name="name" placeholder=${only.name} autocapitalize="off" spellcheck="false" />`, "Also its hostname.") : nothing}
      ${diskField(only)}
      <fieldset ?disabled=${!hasLogin} ?hidden=${!hasLogin}>
        ${field("User", html`<input name="user" value=${remembered("user")} required autocapitalize="off" spellcheck="false" />`, "Who can log in and use sudo. There is no password.")}
        ${field(
          "Public SSH keys",
          html`<textarea
            name="sshKeys"
            class="mono"
            rows="4"
            required
            spellcheck="false"
            placeholder="ssh-ed25519 AAAA..."
            .defaultValue=${remembered("sshKeys")}
          ></textarea>`,
          html`One a line, as in <code>~/.ssh/id_ed25519.pub</code>.`,
        )}
      </fieldset>
      <details ?open=${system?.answers?.needsConfig}>
        <summary>A config of your own</summary>
        ${field("Config", html`<textarea name="config" class="mono" rows="6" spellcheck="false"></textarea>`, "A cloud-config, a Butane config or an answer file, merged over what Bootsmith makes.")}
      </details>`;
  }

  confirm(): ReturnType<Dialog["confirm"]> {
    return { label: "Review the disks" };
  }

  async run(form: FormData): Promise<Dialog> {
    const given = (name: string): string | undefined => textOf(form, name) || undefined;
    const [keys, config] = [given("sshKeys"), given("config")];
    const order = {
      ...{ os: textOf(form, "os"), name: given("name"), user: given("user"), sshKeys: keys ? [keys] : undefined },
      ...{ disk: given("disk")?.replace(/^\w+$/, "/dev/$&"), config: config && (form.get("config") as string) },
    };
    const review = new Review(this.machines, installAction(order));
    await review.load();
    if (review.obstacle !== undefined) throw new Error(review.obstacle);
    // Only now, since a private key that was pasted by mistake has been refused.
    for (const name of REMEMBERED)
      if (form.has(name)) localStorage.setItem(`bootsmith-install-${name}`, textOf(form, name));
    return review;
  }
}
