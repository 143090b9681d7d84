import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { Command } from "commander";
import type { Demo } from "../demo/daemon.js";
import { stopRequested } from "../signals.js";

const MAIN = fileURLToPath(new URL("../main.js", import.meta.url));

function invitation(link: string, data: string, mac: string): string {
  // A clone puts no `bootsmith` on the PATH, and in another folder npx would look for one in the registry.
  const bootsmith =
    basename(process.argv[1] ?? "") === "bootsmith" && !process.env.npm_command ? "bootsmith" : `node "${MAIN}"`;
  const commands = ["get runs", `explain ${mac}`, "events --follow", "get claims", "audit"];
  return [
    "\nThe demo goes on: machines arrive, and are claimed, switched on and installed. This link opens the dashboard:",
    `  ${link}`,
    "In another terminal, try:",
    commands.map((command) => `  ${bootsmith} --data ${data} ${command}`).join("\n"),
    "Ctrl-C stops it and deletes its data.",
  ].join("\n\n");
}

export const demoCommand = new Command("demo")
  .description("watch simulated machines boot, on loopback and without root; its data is deleted when it stops")
  .action(async () => {
    const stop = stopRequested();
    const [{ startDemo, SITE }, { BAD, tour }, { keepMoving }] = await Promise.all([
      import("../demo/daemon.js"),
      import("../demo/tour.js"),
      import("../demo/routine.js"),
    ]);
    const folder = mkdtempSync(join(tmpdir(), "bootsmith-demo-"));
    let demo: Demo | undefined;
    try {
      demo = await startDemo(folder);
      const { dhcp, tftp, http } = demo.server.ports;
      console.log(
        `Bootsmith is serving on loopback only: DHCP on port ${dhcp}, TFTP on ${tftp}, HTTP on ${http}.\nIts rules are in ${SITE}.`,
      );
      await tour(demo);
      console.log(invitation(await demo.client.signInLink(), join(folder, "data"), BAD.mac));
      await Promise.race([stop, keepMoving(demo)]);
    } finally {
      await demo?.close();
      rmSync(folder, { recursive: true, force: true });
    }
  });
