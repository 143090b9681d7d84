import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { inventoryAs } from "../../src/cli/client/inventories.js";
import { siteOf } from "../../src/cli/site/identity.js";
import { pool, serveClaims } from "../support/claims.js";
import { folderWith } from "../support/folder.js";
import { commandsOn } from "../team/support.js";
import { run } from "./support/command.js";

const LABELS = { pool: "ci", "rack/row": "no", note: "{{ 6 * 7 }}" };

async function fleet(t) {
  const [one, two, unseen] = pool(3);
  const site = await serveClaims(t, [
    { ...one, ip: "127.0.0.11", labels: LABELS, hostname: "one.lab" },
    { ...two, name: "1.10", ip: "127.0.0.12", labels: { pool: "ci" } },
    unseen,
  ]);
  await site.claim("db-1", { candidates: "1.10" });
  const folder = folderWith(t);
  const saved = (name, text) => (writeFileSync(join(folder, name), text), join(folder, name));
  const printed = async (format) => (await commandsOn(site)(`get machines -o ${format}`)).stdout;
  return { site, folder, saved, printed };
}

t.test("Ansible reads the inventory, and runs no label as Jinja", async (t) => {
  const { folder, saved, printed } = await fleet(t);
  const file = saved("hosts.yml", await printed("ansible"));
  const ansible = (...words) =>
    run(["env", `HOME=${folder}`, "LC_ALL=C.UTF-8", "ANSIBLE_INVENTORY_UNPARSED_FAILED=1", ...words]);
  const listed = JSON.parse(await ansible("ansible-inventory", "-i", file, "--list"));
  t.same(Object.keys(listed._meta.hostvars), ["1.10", "m1"]);
  t.match(listed._meta.hostvars.m1, { ansible_host: "127.0.0.11", bootsmith_labels: { "rack/row": "no" } });
  t.same(
    [listed.label_pool_ci, listed.claim_db_1, listed.state_idle],
    [{ hosts: ["1.10", "m1"] }, { hosts: ["1.10"] }, { hosts: ["m1"] }],
  );
  // The debug module connects to nothing.
  t.match(
    await ansible("ansible", "m1", "-i", file, "-m", "debug", "-a", "var=bootsmith_labels.note"),
    '"{{ 6 * 7 }}"',
  );
});

t.test("ssh reads its config, and the hosts file has a line for each address", async (t) => {
  const { site, saved, printed } = await fleet(t);
  const settings = (text, host) => run(["ssh", "-G", "-F", saved("config", text), host]);
  t.match(await settings(await printed("ssh-config"), "m1"), /^hostname 127\.0\.0\.11$/m);
  const machine = await site.get("machines/m3");
  const installed = { ...machine, status: { ...machine.status, system: { user: "me", address: "127.0.0.13" } } };
  t.match(await settings(inventoryAs("ssh-config", [installed]), "m3"), /^user me\nhostname 127\.0\.0\.13$/m);
  t.equal(await printed("hosts"), "127.0.0.12\t1.10\n127.0.0.11\tone.lab m1\n");
});

t.test("a site has one name in every checkout of its repository", async (t) => {
  const urls = [
    "git@example.org:ops/lab.git",
    "https://ci:secret@example.org/ops/lab",
    "https://example.org/ops/other",
  ];
  const names = [];
  for (const url of urls) {
    const folder = folderWith(t, { "sites/a/rule.yaml": "" });
    await run(["git", "init", "--quiet", folder]);
    await run(["git", "-C", folder, "remote", "add", "origin", url]);
    names.push(siteOf([join(folder, "sites/a/")]));
  }
  t.same(names, ["example.org/ops/lab/sites/a", "example.org/ops/lab/sites/a", "example.org/ops/other/sites/a"]);
});
