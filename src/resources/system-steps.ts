// Whether a step suits the OperatingSystem that it names.
import type { OperatingSystem } from "./operating-system.js";
import { architecturesOf, systemFor } from "./operating-system.js";
import type { StepOf } from "./steps.js";
import type { Template } from "./template.js";

/** The entry for its first architecture, which stands for all in what kind of system it is. */
export function sampleOf(os: OperatingSystem): OperatingSystem {
  return systemFor(os, architecturesOf(os)[0] ?? "x86_64") ?? os;
}

/** It is only booted, as a memory test is. */
export function installsNothing(os: OperatingSystem): boolean {
  const { image, answers } = sampleOf(os);
  return !image && !answers;
}

/** The formats that an `install` step's `config` may have, the usual one first. */
export function configFormatsOf(os: OperatingSystem): Template["format"][] {
  const { configure, answers } = sampleOf(os);
  if (configure) return configure === "ignition" ? ["butane", "ignition"] : ["cloud-config", "text"];
  return answers?.format === "cloud-config" ? ["cloud-config"] : ["text"];
}

export function stepFaults(
  step: StepOf<"boot" | "install" | "diskless">,
  os: OperatingSystem,
  config: Template | undefined,
): [field: string, message: string][] {
  const { name, ssh = true, answers } = sampleOf(os);
  if (step.do === "boot") return installsNothing(os) ? [] : [["os", `${name} is for a step with \`do: install\``]];
  if (installsNothing(os))
    return [["os", `${name} installs nothing: \`bootsmith run ${name}\` or \`do: boot\` starts it`]];
  if (step.do === "diskless" && sampleOf(os).configure !== "cloud-init")
    return [["os", `${name} has no image with cloud-init, which a diskless root needs`]];
  const formats = configFormatsOf(os);
  const faults: Record<string, string | false | undefined> = {
    user: ssh
      ? step.user === undefined && "is required"
      : step.user !== undefined && `can't be given: ${name} has no login`,
    sshKeys: ssh
      ? !step.sshKeys?.length && "is required: there is no password, so nobody could log in"
      : step.sshKeys && `can't be given: ${name} has no login`,
    config:
      step.config === undefined
        ? answers?.needsConfig && `is required: ${name} can't be installed without a config of yours`
        : config &&
          !formats.includes(config.format) &&
          `has format ${config.format}; for ${name} it must be ${formats.join(" or ")}`,
  };
  return Object.entries(faults).flatMap(([field, message]) => (message ? [[field, message] as [string, string]] : []));
}
