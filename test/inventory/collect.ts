import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const PARTS = fileURLToPath(new URL("../../../agent/parts", import.meta.url));

/** The report that the real script gives of a made-up machine. `settings` are assignments to its variables. */
export function collect(root, shell = ["sh"], settings = "") {
  const script = `. "$0/inventory.sh"; . "$0/look.sh"; ${settings}\ncollect_inventory`;
  const env = { PATH: process.env.PATH, BOOTSMITH_ROOT: root };
  return execFileSync(shell[0], [...shell.slice(1), "-uc", script, PARTS], { env, encoding: "utf8" });
}
