// Steps that name an OperatingSystem: its image for the agent to write, or its kernel with the installer's answers.
import { parse, parseAllDocuments } from "yaml";
import { isMap } from "../../match/condition.js";
import { chooseDisk } from "../../match/disk.js";
import { platformOf, type Arch } from "../../net/client.js";
import { variantFor, type BootProfile } from "../../resources/boot-profile.js";
import { cloudConfigText, isJinja, portableYaml } from "../../resources/cloud-config.js";
import type { Workflow } from "../../resources/kinds.js";
import { architecturesOf, systemFor, type OperatingSystem } from "../../resources/operating-system.js";
import { readSshKeys } from "../../resources/ssh-keys.js";
import { systemsIn, UserName, type StepOf } from "../../resources/steps.js";
import type { DiskChoice, MachineRecord, PlannedSystem, RenderedFile, RenderedStep, Target } from "../records/index.js";
import { bootMacOf, isPi } from "../records/index.js";
import type { Catalog } from "../rules/catalog.js";
import { bootFilesFolder } from "../rules/roots.js";
import { renderBoot, type Additions } from "./boot.js";
import { attemptUrl, fileUrl, type AttemptContext } from "./data.js";
import {
  disklessCloudConfig,
  firstBootCloudConfig,
  firstBootIgnition,
  mergedOver,
  type FirstBoot,
} from "./first-boot.js";
import { noCloudFiles } from "./nocloud.js";
import { FatalRenderError, RenderError, type Renderer } from "./renderer.js";
import { diskTargetOf } from "./target.js";
import { FieldRenderer } from "./task.js";
import { ANSWERS, assetUrl, INSTALL_IGNITION, NOCLOUD, STAND_IN_TOKEN } from "./urls.js";

type Files = Record<string, RenderedFile>;

export const archOf = ({ boot }: MachineRecord): Arch => boot?.arch ?? "x86_64";

/** Today's entry for each system that the workflow names, or if that has been deleted, the one that is `kept`. */
export function systemsOf(
  catalog: Catalog,
  machine: MachineRecord,
  workflow: Workflow,
  kept: readonly PlannedSystem[] = [],
): PlannedSystem[] {
  return systemsIn(workflow).flatMap(({ os: name, version }) => {
    const entry = catalog.system(name) ?? kept.find(({ os }) => os.name === name)?.os;
    const os = entry && systemFor(entry, machine.boot?.arch ?? architecturesOf(entry)[0] ?? archOf(machine));
    return os ? { os, version } : [];
  });
}

/** The step's `config`, rendered. `settings` are those of a plain cloud-config. */
interface Extra extends RenderedFile {
  readonly name: string;
  readonly settings?: Record<string, unknown>;
}

function extraOf(
  { config: name }: StepOf<"install" | "diskless">,
  data: unknown,
  renderer: Renderer,
): Extra | undefined {
  if (name === undefined) return undefined;
  const file = renderer.file(name, data);
  const isPlain = renderer.require(name).format === "cloud-config" && !isJinja(file.body);
  const settings: unknown = isPlain ? (parse(file.body, { version: "1.1" }) ?? {}) : undefined;
  if (isMap(settings) && "phone_home" in settings)
    throw new RenderError(`Template "${name}" has phone_home, which Bootsmith needs: call your own server from runcmd`);
  return { ...file, name, settings: isMap(settings) ? settings : undefined };
}

const mustBe = ({ name }: Extra, os: OperatingSystem, formats: string): never => {
  throw new RenderError(`Template "${name}" is the config of ${os.name}, so it must be ${formats}`);
};

const identityOf = (machine: MachineRecord): Pick<FirstBoot, "hostname" | "isPi"> => ({
  hostname: machine.spec.hostname ?? machine.spec.name,
  isPi: isPi(machine),
});

function loginOf(step: StepOf<"install" | "diskless">, fields: FieldRenderer): Pick<FirstBoot, "user" | "sshKeys"> {
  const sshKeys = (step.sshKeys ?? []).flatMap((source, index) => {
    const keys = readSshKeys(fields.text(`sshKeys[${index}]`, source));
    return typeof keys === "string" ? fields.refuse(`sshKeys[${index}]`, keys) : keys;
  });
  return { user: fields.checked("user", step.user ?? "", UserName), sshKeys };
}

/** A template that gives nothing leaves the choice open. */
const diskOf = ({ disk }: StepOf<"install">, fields: FieldRenderer): DiskChoice | undefined =>
  disk === undefined || (typeof disk === "string" && fields.text("disk", disk) === "") ? undefined : fields.disk(disk);

function imageConfig(os: OperatingSystem, { machine }: AttemptContext, first: FirstBoot, extra?: Extra): Files {
  if (os.configure === "ignition") {
    if (extra && extra.spec === undefined) mustBe(extra, os, "butane or ignition");
    return { [INSTALL_IGNITION]: { body: JSON.stringify(firstBootIgnition(first, extra?.body)), spec: "3.3.0" } };
  }
  return cloudInitFiles(os, machine, firstBootCloudConfig(first), extra);
}

function cloudInitFiles(os: OperatingSystem, machine: MachineRecord, ours: unknown, extra?: Extra): Files {
  if (extra?.spec !== undefined) mustBe(extra, os, "cloud-config or text");
  // Only cloud-init can read a script or Jinja, and it lays user data over vendor data.
  if (extra && !extra.settings) return noCloudFiles(machine, extra.body, cloudConfigText(ours));
  return noCloudFiles(machine, cloudConfigText(mergedOver(ours, extra?.settings ?? {})));
}

/** What a step that names a system is rendered from. */
export interface SystemInputs {
  readonly system: PlannedSystem;
  /** The discovery OS's profile. Its agent writes an image, and a diskless boot takes its kernel arguments. */
  readonly discovery: BootProfile;
  readonly context: AttemptContext;
  readonly renderer: Renderer;
  /** Names the step in an error. */
  readonly place: string;
}

export function renderDiskless(step: StepOf<"diskless">, inputs: SystemInputs): RenderedStep {
  const { discovery, context, renderer, place } = inputs;
  const { os, release } = inputs.system;
  const { server, machine } = context;
  const image = release?.image?.id ?? "IMAGE";
  // The NIC is in use when udev starts, which must leave its name alone.
  const own = [
    "net.ifnames=0",
    `bootsmith.server=${server}`,
    `bootsmith.mac=${bootMacOf(machine)}`,
    `bootsmith.attempt=${attemptUrl(context)}`,
  ];
  const platform = platformOf(machine.boot);
  const folder = bootFilesFolder(image, platform);
  const files =
    platform === "rpi"
      ? { rpi: { firmware: folder } }
      : { kernel: `${folder}/vmlinuz`, initrd: [`${folder}/initrd.img`] };
  const profile = { kind: "BootProfile" as const, name: os.name, ...files, args: [...(discovery.args ?? []), ...own] };
  return renderBoot(profile, context, renderer, (data) => {
    const login = loginOf(step, new FieldRenderer(place, data, renderer));
    const ours = disklessCloudConfig({ ...identityOf(machine), ...login }, step.persistent);
    const system = { os: os.name, version: release?.version ?? "", user: login.user };
    return { image, system, files: cloudInitFiles(os, machine, ours, extraOf(step, data, renderer)) };
  });
}

export function renderImageInstall(step: StepOf<"install">, inputs: SystemInputs): RenderedStep {
  const { system, discovery, context, renderer, place } = inputs;
  const { os, release } = system;
  return renderBoot(discovery, context, renderer, (data) => {
    const fields = new FieldRenderer(place, data, renderer);
    const login = loginOf(step, fields);
    const first = { ...identityOf(context.machine), ...login, callback: `${attemptUrl(context)}/done` };
    return {
      task: { do: "install", image: release?.image?.id ?? "", disk: diskOf(step, fields) },
      files: imageConfig(os, context, first, extraOf(step, data, renderer)),
      system: { os: os.name, version: release?.version ?? "", user: login.user },
    };
  });
}

/** An installer is told its disk by name, so that is chosen from the inventory that was just taken. */
function installerDisk(
  step: StepOf<"install">,
  context: AttemptContext,
  fields: FieldRenderer,
): { disk: string; diskName?: string; target?: Target } {
  const choice = diskOf(step, fields);
  if (!context.inventory) {
    const path = typeof choice === "string" ? choice : context.token === STAND_IN_TOKEN && "/dev/DISK";
    if (path) return { disk: path, diskName: path.replace(/^\/dev\//, "") };
    throw new RenderError("the machine has no inventory to choose a disk from: give the step a path as its `disk`");
  }
  const disk = chooseDisk(context.inventory.disks ?? [], choice);
  if (typeof disk === "string") throw new FatalRenderError(`${disk}; nothing was written`);
  return { disk: disk.path ?? `/dev/${disk.name ?? ""}`, diskName: disk.name, target: diskTargetOf(disk) };
}

function answerFiles(
  os: OperatingSystem,
  { machine }: AttemptContext,
  data: unknown,
  renderer: Renderer,
  extra: Extra | undefined,
): Files {
  const [place, { format, body = "" } = {}] = [`${os.name} answers`, os.answers];
  if (extra?.spec !== undefined) mustBe(extra, os, format === "cloud-config" ? format : "text");
  if (format === "text") return { [ANSWERS]: { body: renderer.text(place, body, data) + (extra?.body ?? "") } };
  const ours = renderer.settings(place, body, data);
  if (format === "cloud-config") {
    const { autoinstall, ...rest } = extra ? (extra.settings ?? mustBe(extra, os, "cloud-config without Jinja")) : {};
    // Beside `autoinstall`, settings would be for the installer's own system and not for the one that it writes.
    const theirs = "autoinstall" in ours ? { autoinstall: mergedOver({ "user-data": rest }, autoinstall ?? {}) } : rest;
    return noCloudFiles(machine, cloudConfigText(mergedOver(ours, theirs)));
  }
  const [first, ...others] = parseAllDocuments(extra?.body ?? "").map((document): unknown => {
    if (document.errors.length > 0 && extra)
      mustBe(extra, os, `YAML: line ${document.errors[0]?.linePos?.[0].line ?? 0} isn't`);
    return document.toJS() as unknown;
  });
  // Ours go on top: a generated config names a disk of its own, which nobody has looked at.
  return { [ANSWERS]: { body: [mergedOver(first ?? {}, ours), ...others].map(portableYaml).join("---\n") } };
}

/** The entry's kernel and initrds, at the places that its release gives them. */
function profileOf({ os, release }: PlannedSystem, { machine }: AttemptContext): BootProfile {
  const { kernel, initrd = [], args } = variantFor({ kind: "BootProfile", name: os.name, ...os.boot }, machine.boot);
  const placed = (file: string): string => file.replace(/^[^/]+/, (name) => release?.files[name] ?? name);
  const paths = initrd.flatMap((file) => (typeof file === "string" ? placed(file) : []));
  return { kind: "BootProfile", name: os.name, kernel: kernel && placed(kernel), initrd: paths, args };
}

/** Without `step`, it is a system that installs nothing. */
export function renderSystemBoot(step: StepOf<"install"> | undefined, inputs: SystemInputs): RenderedStep {
  const { system, context, renderer, place } = inputs;
  const { os, release } = system;
  const version = release?.version ?? "VERSION";
  const urls = Object.keys(os.files ?? {}).map((name) => [
    name,
    assetUrl(context.server, release?.files[name] ?? name),
  ]);
  const common = {
    version,
    files: Object.fromEntries(urls) as object,
    repository: release?.repository ?? "REPOSITORY",
  };
  return renderBoot(profileOf(system, context), context, renderer, (data): Additions => {
    data.install = common;
    if (!step) return { system: { os: os.name, version } };
    const fields = new FieldRenderer(place, data, renderer);
    const login = os.ssh === false ? undefined : loginOf(step, fields);
    const answers = fileUrl(context, os.answers?.format === "cloud-config" ? NOCLOUD : ANSWERS);
    const { target, ...disk } = installerDisk(step, context, fields);
    data.install = { ...common, ...login, ...disk, answers };
    const files = answerFiles(os, context, data, renderer, extraOf(step, data, renderer));
    return { files, target, system: { os: os.name, version, user: login?.user } };
  });
}
