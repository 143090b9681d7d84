export const ARCHITECTURES = {
  x86_64: { debian: "amd64", node: "x64", gnu: "x86_64", elf: 62 },
  arm64: { debian: "arm64", node: "arm64", gnu: "aarch64", elf: 183 },
} as const;

export type Architecture = keyof typeof ARCHITECTURES;

const ARCHITECTURE_NAMES = Object.keys(ARCHITECTURES) as Architecture[];

/** What a discovery OS, or the initrd of a diskless machine, can be built for. */
export type Target = Architecture | "rpi";

export const TARGETS: readonly Target[] = [...ARCHITECTURE_NAMES, "rpi"];

/** The files by which a build is known to be there. */
export const imageFilesOf = (target: Target): string[] =>
  target === "rpi" ? ["config.txt"] : ["vmlinuz", "initrd.img"];

/** The architecture that goes by this name or ELF machine number anywhere. */
export const architectureOf = (spelling: string | number): Architecture | undefined =>
  ARCHITECTURE_NAMES.find((name) => Object.values<string | number>(ARCHITECTURES[name]).includes(spelling));
