// The fields of resources that listings hide.
import { isMap } from "../match/condition.js";
import { parseKind, type Kind } from "./kinds.js";
import type { Path } from "../documents/problems.js";

/** What a listing shows in place of a hidden value. */
export const HIDDEN = "(hidden)";

const BOOT = ["kernel", "initrd.*", "args.*"];
const DOWNLOADS = ["image.", "files.*."].flatMap((file) => ["url", "checksums", "signature"].map((url) => file + url));
const SYSTEM = [
  ...DOWNLOADS,
  "index",
  "metadata",
  "repository",
  "key.url",
  "answers.body",
  "boot.args.*",
  "boot.firmware.*.args.*",
];

const POWER = ["url", "headers.*", "body"].map((field) => `power.*.${field}`);

/** Where people put passwords, URLs among them. `*` is each item or key. */
const SECRET_FIELDS: Record<Kind, readonly string[]> = {
  Template: ["body", "files.*.text", "files.*.base64"],
  BootProfile: ["", "firmware.*.", "arch.*.", "arch.*.firmware.*."].flatMap((place) =>
    BOOT.map((field) => place + field),
  ),
  Workflow: ["steps.*.run", "steps.*.env.*", "steps.*.url"],
  HardwareProfile: [],
  Rule: ["vars.*", ...POWER],
  Machine: ["vars.*", ...POWER],
  Claim: ["vars.*", "providers.*.spec.*"],
  Provider: ["url", "token"],
  Asset: ["url"],
  OperatingSystem: ["", "arch.*."].flatMap((place) => SYSTEM.map((field) => place + field)),
  Secret: ["value"],
  Webhook: ["url"],
  Run: [],
  Lease: [],
};

/** These are hidden from everybody, and applying HIDDEN keeps what is stored. */
const CREDENTIALS: Partial<Record<Kind, string>> = { Provider: "token", Secret: "value" };

const kindOf = (value: unknown): Kind | undefined =>
  isMap(value) && typeof value.kind === "string" ? parseKind(value.kind) : undefined;

const credentialOf = (value: unknown): string | undefined => CREDENTIALS[kindOf(value) ?? "Run"];

const credentialIn = (value: unknown): unknown => (isMap(value) ? value[credentialOf(value) ?? ""] : undefined);

/** A resource as even an admin is shown it. */
export const withoutCredentials = <T>(resource: T): T =>
  credentialIn(resource) === undefined ? resource : { ...resource, [credentialOf(resource) ?? ""]: HIDDEN };

/** The credential that is given as HIDDEN, if there is no stored value for it to keep. */
export const hiddenCredential = (given: object, stored: () => object | undefined): string | undefined =>
  credentialIn(given) === HIDDEN && credentialIn(stored()) === undefined ? credentialOf(given) : undefined;

export const withStoredCredential = <T extends object>(given: T, stored: object | undefined): T =>
  credentialIn(given) === HIDDEN ? { ...given, [credentialOf(given) ?? ""]: credentialIn(stored) ?? HIDDEN } : given;

type Change = (value: unknown, path: Path) => unknown;

function changeAt(value: unknown, [wanted, ...rest]: readonly string[], change: Change, path: Path): unknown {
  if (wanted === undefined) return value === undefined ? value : change(value, path);
  const inner = (item: unknown, key: string | number): unknown =>
    wanted === "*" || wanted === key ? changeAt(item, rest, change, [...path, key]) : item;
  if (Array.isArray(value)) return value.map(inner);
  if (!isMap(value) || (wanted !== "*" && !Object.hasOwn(value, wanted))) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, inner(item, key)]));
}

/** A copy of a resource, with its secret fields changed. Anything else comes back as it is. */
export function changeSecrets(value: unknown, change: Change): unknown {
  const kind = kindOf(value);
  return (kind ? SECRET_FIELDS[kind] : []).reduce((copy, field) => changeAt(copy, field.split("."), change, []), value);
}

/** The other fields that are given as HIDDEN. If applied, machines would get that text as a password. */
export function hiddenIn(value: unknown): Path[] {
  const paths: Path[] = [];
  changeSecrets(value, (given, path) => {
    if (given === HIDDEN && path[0] !== credentialOf(value)) paths.push(path);
    return given;
  });
  return paths;
}
