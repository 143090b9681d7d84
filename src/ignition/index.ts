export { compileButane } from "./butane/compile.js";
export { compileIgnition } from "./compile.js";
export type { CompiledConfig, ConfigProblem } from "./findings.js";
export { isNewerSpec, newestAcceptedSpec } from "./specs.js";
