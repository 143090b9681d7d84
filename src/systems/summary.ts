import type { SystemStatus } from "../resources/catalogue.js";
import { architecturesOf, systemFor, type Download, type OperatingSystem } from "../resources/operating-system.js";

type Verification = SystemStatus["verifiedBy"];

const WEAKEST_FIRST: readonly Verification[] = ["nothing", "checksum", "signature"];

function verificationOf(file: Download): Verification {
  if (file.signature ?? file.package) return "signature";
  return (file.sha256 ?? file.checksums ?? file.unpackedSha256) ? "checksum" : "nothing";
}

/** What an entry says of itself. */
export function summaryOf(os: OperatingSystem): Omit<SystemStatus, "builtIn" | "downloads"> {
  const { name, description, tested, testedWith } = os;
  const architectures = architecturesOf(os);
  const systems = architectures.flatMap((arch) => systemFor(os, arch) ?? []);
  const checks = systems
    .flatMap(({ image, files = {} }): Download[] => (image ? [image] : Object.values(files)))
    .map(verificationOf);
  const verifiedBy = WEAKEST_FIRST.find((one) => checks.includes(one)) ?? "nothing";
  const [{ image, configure, answers } = os] = systems;
  const installs = image ? "image" : answers ? "installer" : "nothing";
  return { name, description, architectures, installs, configure, verifiedBy, tested, testedWith };
}
