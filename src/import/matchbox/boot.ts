import { basename, extname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { formatProblem } from "../../documents/problems.js";
import { validate } from "../../resources/validate.js";
import { TemplateError } from "../../template/index.js";
import { unixLines } from "../../text/line-ends.js";
import { Unconvertible, type ImportResults, type Origin } from "../results.js";
import { describeNeed, fromTerraform, TERRAFORM_REFERENCE } from "../terraform.js";
import { withSourcesEdited } from "./butane.js";
import { CONFIG_KINDS, type ConfigKind, type Group, type MatchboxFolder, type Profile } from "./folder.js";
import { ignitionTemplate, type Editor } from "./ignition.js";
import { hasUrl, IDENTITY, withOurUrls, type Request } from "./urls.js";
import { asLiteral, variablesUsed, withValuesOf, withVariablesUnder } from "./variables.js";

type Slot = "ignition" | "installIgnition";

/** Nothing shows that a boot leaves the disk alone: the installer may be in a script or a config that it fetches. */
const ONCE = "runs once, since it may write a disk. If it is for diskless machines, give it `repeat: always`";

const INSTALLER = /\b(flatcar-install|coreos-installer install|coreos-install)(?=\s)/;

/** These names mean something here: a Workflow named `default` would run on every machine. */
const RESERVED = ["default", "inventory", "discovery"];

/** The config asks Matchbox for another, with labels that its own group doesn't have. */
export class SecondStage extends Error {
  constructor(readonly request: Request) {
    super();
  }
}

export interface Site {
  readonly folder: MatchboxFolder;
  readonly results: ImportResults;
  /** The host names that are known to be Matchbox's. */
  readonly hosts: ReadonlySet<string>;
  /** Why each Template that has been checked is invalid, by its fields. Empty if it is valid. */
  readonly verdicts: Map<string, string>;
}

/** Why `apply` would refuse a Template with these fields. Empty if it wouldn't. */
export const templateFaults = (fields: object, file: string): string =>
  validate([{ kind: "Template", name: "it", ...fields }], [])
    .problems.filter(({ message }) => !message.includes("doesn't exist"))
    .map(({ message, textLine }) => formatProblem({ file, line: textLine, path: [], message }))
    .join("; ");

export const customLabels = ({ selector }: Group): [string, string][] =>
  [...selector].filter(([key]) => !IDENTITY.includes(key));

/** What one group boots, as a BootProfile, its Templates and a Workflow. `second` has the config that it installs. */
export class BootConverter {
  readonly vars: Record<string, unknown>;
  readonly #slots: Partial<Record<Slot, string>> = {};
  readonly #templates = new Map<string, string | undefined>();
  /** Whether the two stages' variables clash, so that the second's need a place of their own. */
  readonly #apart: boolean;
  /** The installer that one of its configs runs. */
  #installer?: string;

  constructor(
    private readonly site: Site,
    private readonly first: Group,
    private readonly second?: Group,
  ) {
    const later = Object.entries(second?.vars ?? {});
    this.#apart = later.some(([key, value]) => key in first.vars && !isDeepStrictEqual(first.vars[key], value));
    this.vars = { ...first.vars, ...(this.#apart ? { installed: second?.vars } : second?.vars) };
  }

  /** Returns the Workflow's name. */
  convert(): string {
    const { folder, results } = this.site;
    const profile = folder.profile(this.first.profile);
    const { id, origin } = profile;
    const [kernel = "", ...kernelArgs] = profile.kernel.trim().split(/\s+/);
    const images = {
      kernel: this.#image(kernel, origin),
      initrd: profile.initrd.map((entry) => this.#image(entry, origin)),
    };
    // Bootsmith names the initrds itself.
    const words = [...kernelArgs, ...profile.args.flatMap((arg) => arg.match(/(?:"[^"]*"|\S)+/g) ?? [])].filter(
      (arg) => !arg.startsWith("initrd="),
    );
    const args = words.map((arg) => this.#argument(arg, profile));
    for (const kind of CONFIG_KINDS)
      if (profile.configs[kind] !== undefined && !this.#templates.has(`${kind} ${this.first.id}`))
        results.note(origin, `${kind}_id isn't carried over, since nothing in the profile fetches it`);
    if (this.#installer) {
      const early = this.#slots.installIgnition
        ? "runs after the second Ignition config is fetched"
        : "fetches no second Ignition config";
      const way = "Make the script POST to .urls.done after it, and give the step `until: callback`";
      results.note(origin, `${this.#installer} ${early}, so the Run ends before it has run. ${way}`);
    }
    const name = RESERVED.includes(id.toLowerCase()) ? `matchbox-${id}` : id;
    const bootProfile = results.addOrReuse("BootProfile", name, { ...images, args, ...this.#slots }, origin);
    const fields = { repeat: "once", steps: [{ do: "boot", bootProfile }] };
    const workflow = results.addOrReuse("Workflow", bootProfile, fields, origin, `It ${ONCE}.`);
    results.note(origin, `Workflow "${workflow}" ${ONCE}`);
    return workflow;
  }

  #image(entry: string, origin: Origin): string {
    const [source = "", ...more] = entry
      .replace(/(^|\s)(--name[= ]|-n )\s*\S+/, "")
      .trim()
      .split(/\s+/);
    if (!source) throw new Unconvertible("its profile has no kernel");
    if (more.length > 0 || source.includes("${"))
      throw new Unconvertible(`only iPXE itself could make sense of "${entry}"`);
    const [, host, path] = /^(?:https?:\/\/([^/]+)\/|\/)?assets\/(.*)/.exec(source) ?? [];
    if (path === undefined) return source;
    if (host === undefined || this.site.hosts.has(host)) return path;
    this.#noteUnchangedUrl(source, origin);
    return source;
  }

  #noteUnchangedUrl(url: string, origin: Origin): void {
    this.site.results.note(origin, `${url} stays as it is: change it if it is Matchbox's`);
  }

  #argument(arg: string, { origin }: Profile): string {
    if (TERRAFORM_REFERENCE.test(arg)) throw new Unconvertible(`Terraform never filled in the argument "${arg}"`);
    const slot = /\binst\.ignition_url=/.test(arg) ? "installIgnition" : "ignition";
    return this.#withOurUrls(asLiteral(arg), this.first, origin, slot).replace(
      /\$\{(?:net0\/)?mac:hexhyp\}/g,
      '{{ replace ":" "-" $.machine.mac }}',
    );
  }

  /** `slot` is what the first stage's own Ignition config is, if this is where that is fetched. */
  #withOurUrls(text: string, owner: Group, origin: Origin, slot?: Slot): string {
    return withOurUrls(text, this.site.hosts, {
      config: (request) => this.#urlOf(request, owner, slot),
      left: (url) => this.#noteUnchangedUrl(url, origin),
    });
  }

  #urlOf(request: Request, owner: Group, wanted: Slot | undefined): string {
    const { first, second } = this;
    const { kind, labels, identity, forwards } = request;
    const selects = (group: Group): boolean => customLabels(group).every(([key, value]) => labels.get(key) === value);
    const isNew = [...labels].some(([key, value]) => first.selector.get(key) !== value);
    if (isNew && !second) throw new SecondStage(request);
    const group = isNew && second && selects(second) ? second : forwards ? owner : first;
    const name = this.#template(kind, group);
    // A script may add `os=installed` later, and the disk would then get the installer's own config.
    if (name === undefined) throw new Unconvertible(`its ${kind} config holds its own URL`);
    if (kind !== "ignition") return `index $.urls.templates \`${name}\``;
    if (wanted === undefined && labels.size + identity.length === 0)
      throw new Unconvertible("a config holds an /ignition URL with no query, so which config that means is unknown");
    const slot = group === first ? (wanted ?? "ignition") : "installIgnition";
    if ((this.#slots[slot] ??= name) !== name) throw new Unconvertible("it installs two different configs");
    return `$.urls.${slot}`;
  }

  /** Undefined while that very template is being converted. */
  #template(kind: ConfigKind, group: Group): string | undefined {
    const key = `${kind} ${group.id}`;
    if (this.#templates.has(key)) return this.#templates.get(key);
    this.#templates.set(key, undefined);
    const { folder, results } = this.site;
    const given = folder.profile(group.profile).configs[kind];
    if (given === undefined)
      throw new Unconvertible(`/${kind} is fetched, and profile "${group.profile}" has no ${kind}_id`);
    const { text: saved, file } = folder.config(kind, given);
    const text = kind === "ignition" ? unixLines(saved) : saved;
    const [name, origin] = [basename(given, extname(given)), { file }];
    const editor: Editor = {
      rewrite: (template) => {
        this.#installer ??= INSTALLER.exec(template)?.[0];
        return this.#withOurUrls(template, group, origin);
      },
      keep: (path, body) =>
        results.addOrReuse("Template", `${name}-${basename(path)}`, { format: "text", body }, origin),
      note: (message) => results.note(origin, message),
      needs: (variable) => {
        if (!Object.hasOwn(group.vars, variable)) results.note(origin, describeNeed(variable));
      },
    };
    let fields: { format: string; body: string };
    if (kind === "ignition" && /\.ign(ition)?$/.test(given)) {
      fields = { format: "ignition", body: ignitionTemplate(text, file, editor) };
    } else {
      if (kind === "ignition" && !/^\s*["']?variant["']?\s*:/m.test(text))
        throw new Unconvertible(
          `${file} has no \`variant\`: a Container Linux Config must first be converted to Butane`,
        );
      const body = this.#withOurVariables(fromTerraform(text, file, kind === "ignition", editor), group, file);
      fields =
        kind === "ignition"
          ? { format: "butane", body: editor.rewrite(withSourcesEdited(body, editor)) }
          : { format: "text", body: editor.rewrite(body) };
    }
    this.#check(fields, file);
    this.#templates.set(key, results.addOrReuse("Template", name, fields, origin));
    return this.#templates.get(key);
  }

  #withOurVariables(text: string, group: Group, file: string): string {
    const base = this.#apart && group === this.second ? ".vars.installed" : ".vars";
    const lacking = (variable: string): void =>
      this.site.results.note({ file }, `${variable} has no counterpart: give it as a var`);
    // A var can't hold one of our URLs, which belong to a Run.
    const pointsAtMatchbox = (value: string): boolean =>
      hasUrl(value) || this.site.hosts.has(value.replace(/^https?:\/\//, ""));
    try {
      const template = withVariablesUnder(base, file, withValuesOf(group.vars, text, pointsAtMatchbox), lacking);
      for (const key of variablesUsed(group.vars, base, template, pointsAtMatchbox))
        this.site.results.note(
          { file },
          `the var ${key} may point at Matchbox, which is rewritten only where it is merely printed: check its other uses`,
        );
      return template;
    } catch (error) {
      throw error instanceof TemplateError ? new Unconvertible(error.message) : error;
    }
  }

  #check(fields: object, file: string): void {
    const { verdicts } = this.site;
    const key = JSON.stringify(fields);
    const verdict = verdicts.get(key) ?? templateFaults(fields, file);
    verdicts.set(key, verdict);
    if (verdict) throw new Unconvertible(verdict);
  }
}
