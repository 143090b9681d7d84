import type { Instruction } from "../fleet/netboot/boot-script.js";

export const POLL_SECONDS = 3;

/** What a boot loader can be told. */
export type Order = Exclude<Instruction, { action: "refuse" | "menu" }>;

/** Boot scripts have little or no quoting, so text for the screen keeps only what none of them interprets. */
export function echoable(text: string): string {
  return text
    .replace(/[^\w .,:/()=@[\]-]+/g, "")
    .replace(/ +/g, " ")
    .slice(0, 300);
}
