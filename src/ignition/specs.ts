/** The stable Ignition specs, oldest first. */
export const SPECS = ["3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", "3.5.0", "3.6.0"] as const;

export type Spec = (typeof SPECS)[number];

export function hasFeature(spec: Spec, since: Spec): boolean {
  return SPECS.indexOf(spec) >= SPECS.indexOf(since);
}

const VERSION = /^(\d{1,9})(?:\.(\d{1,9}))?(?:\.(\d{1,9}))?(-[\w.-]{1,32})?$/;

/** An experimental spec comes before the stable one of the same number. What is no version comes before them all. */
function rank(version: string): number[] {
  const [whole, major, minor = 0, patch = 0, suffix] = VERSION.exec(version) ?? [];
  return whole ? [Number(major), Number(minor), Number(patch), suffix ? 0 : 1] : [-1];
}

export function isNewerSpec(version: string, than: string): boolean {
  const other = rank(than);
  const difference = rank(version)
    .map((part, index) => part - (other[index] ?? 0))
    .find((step) => step !== 0);
  return difference !== undefined && difference > 0;
}

/** The newest spec that a client's Accept header says it reads; undefined if it names none (curl). */
export function newestAcceptedSpec(accept: string | undefined): string | undefined {
  let newest: string | undefined;
  for (const range of accept?.toLowerCase().split(",") ?? []) {
    const [type, ...parameters] = range.replace(/[\s"]/g, "").split(";");
    if (type !== "application/vnd.coreos.ignition+json") continue;
    if (parameters.some((parameter) => /^q=0(\.0*)?$/.test(parameter))) continue;
    const version = parameters.find((parameter) => parameter.startsWith("version="))?.slice("version=".length);
    if (version && VERSION.test(version) && isNewerSpec(version, newest ?? "")) newest = version;
  }
  return newest;
}
