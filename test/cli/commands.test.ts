import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import t from "tap";
import { INSTALL_ALL, serve } from "../support/daemon.js";
import { ipxe } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { runInProcess } from "./in-process.js";
import { launch } from "./process.js";

const MAC = "52:54:00:12:34:56";
const NAME = "52-54-00-12-34-56";

/** Runs commands, given as one string of words, against a daemon. */
const clientOf =
  ({ config }, cwd = undefined) =>
  (words, options = {}) =>
    runInProcess([...words.split(" "), "--data", config.data], { cwd, ...options });

t.test("files are validated and applied, and what get prints applies again unchanged", async (t) => {
  const site = await serve(t);
  const cwd = folderWith(t, {
    "site/a.yaml": INSTALL_ALL,
    "m.yaml": `{ kind: Machine, name: m, macs: ${MAC}, labels: { ssd: no }, vars: { mode: 0644, n: 1, text: " a\\r\\n" } }`,
    "bad.yaml": "kind: Rule\nname: bad\nworkflow: instal\n",
  });
  const run = clientOf(site, cwd);
  const [valid, refused, dry] = await Promise.all(
    ["validate -f site m.yaml", "apply -f site -f bad.yaml", "apply --dry-run -f m.yaml"].map((words) => run(words)),
  );
  t.same(valid, { code: 0, stdout: "5 resources are valid\n", stderr: "" });
  t.same(refused, {
    code: 1,
    stdout: "",
    stderr: `bad.yaml:3: Rule "bad": workflow: Workflow "instal" doesn't exist. Did you mean "install"?\n`,
  });
  t.equal(dry.stdout, 'Machine "m" created (dry run)\n\nNo machine that is known would be provisioned.\n');
  t.match((await run("apply -f site m.yaml")).stdout, /^(\w+ "\w+" created\n){5}$/);

  const [yaml, json] = await Promise.all([run("get machines -o yaml"), run("get templates -o json")]);
  t.match(yaml.stdout, /- "52:54:00:12:34:56"\n.*ssd: "no"\n/s, "a YAML 1.1 reader gets the same");
  const input = `${yaml.stdout}---\n${json.stdout}`;
  t.same(await launch(t, ["apply", "-f", "-", "--data", site.config.data], { input }).ended, {
    code: 0,
    stdout: 'Machine "m" unchanged\nTemplate "node" unchanged\n',
    stderr: "",
  });
});

t.test("a machine is approved, fails, is retried, provisioned, reprovisioned and deleted", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL, config: { enrollment: "approve" } });
  await site.apply(`
- { kind: Workflow, name: install, overwrite: true, steps: [{ do: boot, bootProfile: linux, until: callback }] }
- { kind: BootProfile, name: linux, kernel: os/vmlinuz, ignition: node, args: "done={{ .urls.done }} fail={{ .urls.fail }}" }
`);
  const run = clientOf(site);
  await run(`simulate --mac ${MAC}`);
  t.same(await run(`approve nobody ${MAC}`), {
    code: 3,
    stdout: `${NAME}: at its next netboot it runs workflow "install" by rule "all"\n`,
    stderr: `Machine "nobody" doesn't exist\n`,
  });
  const pretend = { ...ipxe(), 61: "\0bootsmith-simulate" };
  await fetch((await site.netboot(MAC, pretend)).arg("fail"), { method: "POST", body: "no disk" });
  t.match(await run(`retry ${NAME}`), { code: 0, stdout: 'it runs workflow "install"' });
  const simulated = await run(`simulate --mac ${MAC} --firmware uefi`);
  t.match(simulated, { code: 0, stdout: /TFTP +ipxe.efi.*\/run\/TOKEN\/ignition.*POST.*Succeeded\n$/s });
  t.notMatch(simulated.stdout, /[0-9a-f]{32}/);
  t.match(
    (await run(`describe machine ${MAC}`)).stdout,
    /state: Provisioned.*Runs:.*no disk.*Rules:\n {2}all +matches.*Timeline:/s,
  );
  t.match(await run("reprovision --match firmware=uefi"), {
    code: 1,
    stderr: new RegExp(`${NAME} +Provisioned.*Nothing was changed.*--yes`, "s"),
  });
  t.equal((await site.get(`machines/${NAME}`)).status.state, "Provisioned", "with no terminal, --match needs --yes");
  t.match(await run("reprovision --match firmware=uefi --yes"), {
    code: 0,
    stdout: `${NAME}: at its next netboot it runs`,
  });
  t.same(await run(`delete machine ${NAME}`), { code: 0, stdout: `Machine "${NAME}" deleted\n`, stderr: "" });
  t.same((await site.get("machines")).items, []);
});

t.test("a mistake gets one line that says what to do", async (t) => {
  const site = await serve(t);
  const run = clientOf(site);
  const cases: [string, string, object?][] = [
    ["get machines m --match arch=arm64", "--match applies only to `get machines` without a name"],
    ["reprovision --match {}", "is neither FACT=VALUE nor a match"],
    ["get rules", "has another admin token", { BOOTSMITH_TOKEN: "wrong" }],
    ["get rules", "not as the admin API does", { BOOTSMITH_SERVER: `127.0.0.1:${site.ports.http}` }],
  ];
  const results = await Promise.all(cases.map(([words, , env]) => run(words, { env })));
  for (const [index, [, message]] of cases.entries()) {
    t.match(results[index], { code: 1, stdout: /^$/, stderr: message });
    t.match(results[index].stderr, /^.*\n$/);
  }
});

t.test("each simulated Pi is known by its model, and has its inventory taken", async (t) => {
  const files = ["bootcode.bin", "start.elf", "fixup.dat", "start4.elf", "fixup4.dat", "config.txt", "kernel8.img"];
  const assets = Object.fromEntries(files.map((name) => [`discovery/rpi/${name}`, name]));
  const site = await serve(t, { site: "{ kind: Workflow, name: default, steps: [{ do: inventory }] }", assets });
  for (const model of [3, 4, 5]) {
    const { stdout, code } = await clientOf(site)(`simulate --firmware rpi${model}`);
    t.match({ stdout, code }, { code: 0, stdout: /kernel8.img.*reports its hardware.*Succeeded\n$/s });
    const { status } = await site.get(`machines/${stdout.split(" ")[0]}`);
    t.has(status, { model: `Raspberry Pi ${model}`, inventory: { serial: `10000000${status.serial}` } });
  }
});

t.test("a simulated machine that gets nothing to boot says why, and fails", async (t) => {
  const run = clientOf(await serve(t, { site: INSTALL_ALL }));
  t.match(await run("simulate --mac b8:27:eb:00:00:01"), {
    code: 1,
    stdout: /nothing to boot: .*--firmware rpi4/,
  });
});

t.test("npm start's demo boots, checks and claims machines, stays up, and leaves nothing behind", async (t) => {
  // As npm runs it. It passes a signal on only to the shell, which must therefore have become the daemon.
  const cwd = fileURLToPath(new URL("../../..", import.meta.url));
  const { scripts } = JSON.parse(readFileSync(join(cwd, "package.json"), "utf8"));
  const demo = launch(t, [scripts.start], {
    command: ["/bin/sh", "-c"],
    cwd,
    env: { PATH: dirname(process.execPath) },
  });
  const [story] = await demo.prints(/^.*Ctrl-C/s);
  t.match(
    story,
    /keeps asking.*approve.*"default": Succeeded.*"diskless": Succeeded.*boots its disk.*Occupied.*memory is 8 GiB.*"workers" is Bound.*"install": Succeeded.*#token=/s,
  );
  const [, script, data] = /node "(.*)" --data (\S+) get runs/.exec(story);
  t.match(
    (await launch(t, ["--data", data, "get", "runs"], { command: [process.execPath, script] }).ended).stdout,
    /^NAME.*\n(.*(Succeeded|Failed|Cancelled).*\n){7}/,
    "the story's Runs have all ended, whatever has begun since",
  );
  demo.child.kill("SIGTERM");
  t.match(await demo.ended, { code: 0, stderr: /^$/ });
  t.notOk(existsSync(data));
});
