import { join } from "node:path";
import t from "tap";
import { openDataFolder } from "../../src/daemon/data-folder.js";
import { serve } from "../support/daemon.js";
import { folderWith } from "../support/folder.js";

t.test("the log names the data folder, and warns when it is new", async (t) => {
  const site = await serve(t, { site: '{ kind: Machine, name: m, macs: ["02:00:00:00:00:01"] }' });
  await site.restart();
  const { data } = site.config;
  t.match(
    site.logs.filter(({ msg }) => msg.startsWith("the data folder")),
    [
      { level: 40, msg: `the data folder ${data} is new, and has 0 machines` },
      { level: 30, msg: `the data folder ${data} has 1 machine` },
    ],
  );
});

t.test("a data folder that would be public, or has no token, is refused", async (t) => {
  const folder = folderWith(t, { "blank/admin.token": "\n" });
  await t.rejects(openDataFolder(join(folder, "data"), folder), { message: "is inside the assets folder" });
  await t.rejects(serve(t, { config: { data: join(folder, "blank") } }), { message: "doesn't hold a token" });
});
