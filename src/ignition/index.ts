export { compileButane } from "./butane/compile.js";
export { LocalFault, resolveLocal, type LocalFile } from "./butane/files-dir.js";
export { compileIgnition } from "./compile.js";
export { encodeDataUrl } from "./data-url.js";
export type { CompiledConfig, ConfigProblem } from "./findings.js";
export { isNewerSpec, newestAcceptedSpec } from "./specs.js";
export { configWritesDisks } from "./writes-disks.js";
