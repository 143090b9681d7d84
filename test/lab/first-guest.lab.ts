import { appendFileSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { stringify } from "yaml";
import { run } from "./support/command.js";
import { serveDebianArchive, WITHOUT_LOADERS } from "./support/debian-archive.js";
import { createHost } from "./support/host.js";
import { Lab } from "./support/lab.js";
import { projectRoot } from "./support/paths.js";

const guide = readFileSync(join(projectRoot, "docs/first-guest.md"), "utf8");
const [steps, afterwards] = Array.from(guide.matchAll(/^```sh\n(.*?)\n```/gms), ([, block]) =>
  block.split("\n").map((line) => line.replace(/^sudo | +#.*/g, "")),
);

t.test("the guide's four commands boot a first guest", async (t) => {
  const lab = new Lab(t);
  const host = await createHost(lab, "user");
  const clone = lab.folder("clone");
  await run(
    [
      "cp",
      "-a",
      "package.json",
      "package-lock.json",
      "scripts",
      "src",
      "dashboard",
      "dist",
      "agent",
      "ipxe",
      "starter",
      clone,
    ],
    projectRoot,
  );
  symlinkSync(join(projectRoot, "node_modules"), join(clone, "node_modules"));
  const typed = (line) => ["env", "--chdir", clone, "npm_config_update_notifier=false", "sh", "-c", `exec ${line}`];

  const [install, init, serve, guest, ...more] = steps;
  t.same(more, []);
  await run(["dpkg", "--status", ...install.replace("apt install ", "").split(" ")]);
  await host.run(typed(init));
  appendFileSync(join(clone, "lab/bootsmith.yaml"), stringify(await serveDebianArchive(host)));
  const daemon = host.start("daemon", [...WITHOUT_LOADERS, ...typed(serve)]);
  // npm would leave the daemon behind if it were killed.
  lab.defer(() => daemon.stop());
  await daemon.prints(/"msg":"ready"/);
  await host.start("guest", typed(guest)).prints(/Hello from 52-54-00-12-34-56, whose CPU is a QEMU/);

  await daemon.prints(/Run of workflow \\"default\\" Succeeded/);
  let printed = "";
  for (const line of afterwards) printed += await host.run(typed(line));
  t.match(printed, /registered.*was offered 10.203.0.100.*kernel.*inventory taken.*Succeeded.*#token=/s);
  t.notMatch(printed, "Problems:");
});
