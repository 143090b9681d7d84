import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { createSocket } from "node:dgram";
import { join } from "node:path";
import { Ajv } from "ajv";
import t from "tap";
import { parse, parseAllDocuments } from "yaml";
import { EXAMPLES } from "../../src/cli/commands/examples.js";
import { program } from "../../src/cli/program.js";
import { runOn } from "../backup/commands.js";
import { projectRoot } from "../lab/support/paths.js";
import { INSTALL_ALL, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { runInProcess } from "./in-process.js";
import { launch } from "./process.js";
import { faultOf } from "./syntax.js";

const [A, B] = [1, 2].map(nthMac);

t.test("every command's help has examples, which are real commands", async (t) => {
  const all = (command) => [command, ...command.commands.flatMap(all)];
  t.same(
    all(program)
      .map((command) => command.name())
      .sort(),
    Object.keys(EXAMPLES).sort(),
  );
  t.same(
    Object.values(EXAMPLES)
      .flat()
      .flatMap((example) => faultOf(example) ?? []),
    [],
  );
  t.match(await runInProcess(["discovery", "build", "--help"]), {
    code: 0,
    stdout: "Examples:\n  bootsmith discovery build",
  });
});

t.test("a slip gets a suggestion, and each kind of failure its exit code", async (t) => {
  const site = await serve(t, { site: `${INSTALL_ALL}---\n{ kind: Machine, name: nuc-1, macs: "${A}" }` });
  const cases: [string, number, string | RegExp][] = [
    ["explian x", 2, "Did you mean explain?"],
    ["get machines --avilable", 2, "Did you mean --available?"],
    ["explain", 2, "missing required argument"],
    ["get mahcines", 1, 'Did you mean "machines"?'],
    ["explain nuc1", 3, 'Did you mean "nuc-1"?'],
    ["get workflow instal", 3, 'Did you mean "install"?'],
    [`approve ${B}`, 3, /doesn't exist\n$/],
    ["retry nuc-1", 1, "hasn't failed"],
  ];
  for (const [words, code, stderr] of cases) t.match(await runOn(site, ...words.split(" ")), { code, stderr }, words);
  const json = JSON.parse((await runOn(site, "explain", "nuc-1", "-o", "json")).stdout);
  t.same(parse((await runOn(site, "explain", "nuc-1", "-o", "yaml")).stdout), json);
  await site.daemon.close();
  t.match(await runOn(site, "get", "rules", "--server", site.daemon.adminUrl), {
    code: 4,
    stderr: "no daemon answers",
  });
});

t.test("events are listed, and followed through a restart", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  await site.netboot(B);
  const follower = launch(t, ["events", "--follow", "--machine", A, "--data", site.config.data]);
  const listed = (await runOn(site, "events", "-o", "json")).stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  t.match(listed, [{ type: "applied" }, { type: "registered", mac: B }]);
  t.equal((await runOn(site, "events", "--warnings")).stdout, "");
  const { ignition } = await site.netboot(A);
  await follower.prints(/told to boot/);
  await site.restart();
  await site.http(ignition);
  const [output] = await follower.prints(/^.*Succeeded\n/s);
  t.match(output, /^[\d-]+ [\d:]+ {2}info {2}52-54-00-00-00-01 {2}registered\n/);
  t.same([output.match(/registered/g).length, output.includes("00-02")], [1, false]);
});

t.test("init writes a site that is valid and fits its schemas, and overwrites nothing", async (t) => {
  const cwd = folderWith(t);
  const read = (path) => readFileSync(join(cwd, path), "utf8");
  t.match(await runInProcess(["init", "lab"], { cwd }), { code: 0, stdout: "--config lab/bootsmith.yaml" });
  t.match(await runInProcess(["validate", "-f", "lab/site"], { cwd }), { code: 0 });
  t.ok(statSync(join(cwd, "lab/guest.sh")).mode & 0o100);
  t.match(await runInProcess(["init", "lab", "--interface", "x"], { cwd }), { code: 1, stderr: "nothing was written" });
  await runInProcess(["init", "--interface", "no: #1"], { cwd });
  t.match(parse(read("bootsmith.yaml")), { enrollment: "approve", networks: [{ interface: "no: #1", mode: "proxy" }] });

  const ajv = new Ajv({ strict: false, validateFormats: false });
  const [config, resource] = ["config", "resources"].map((name) =>
    ajv.compile(JSON.parse(read(`schemas/${name}.json`))),
  );
  t.equal((await runInProcess(["schema"])).stdout, read("schemas/resources.json"));
  t.same(
    [read("bootsmith.yaml"), read("lab/bootsmith.yaml"), "netwroks: []"].map((text) => config(parse(text))),
    [true, true, false],
  );
  const fixtures = join(projectRoot, "fixtures");
  const texts = readdirSync(fixtures, { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith("site.yaml"))
    .map((name) => readFileSync(join(fixtures, name), "utf8"));
  const short =
    "[{ kind: Machine, name: 7, macs: 52:54:00:00:00:01, hold: yes }, { kind: Claim, name: c, providers: vault }]";
  const readByCommand = "[{ kind: Secret, name: s, valueEnv: S }, { kind: Template, name: t, bodyFile: t.bu }]";
  for (const document of [...texts, short, readByCommand].flatMap((text) => parseAllDocuments(text)))
    t.ok(resource(document.toJS()), ajv.errorsText(resource.errors));
  for (const wrong of [
    "kind: Rul",
    "{ kind: Secret, name: s, value: text, valueFile: s.txt }",
    "{ kind: Rule, name: r, wrokflow: w }",
    "{ kind: Workflow, name: w, steps: [{ do: install }] }",
  ])
    t.notOk(resource(parse(wrong)), wrong);
});

t.test("doctor, with no daemon, names each thing that is missing with its remedy", async (t) => {
  const taken = createSocket("udp4");
  await once(taken.bind(0, "127.0.0.1"), "listening");
  t.teardown(() => taken.close());
  const config = (dhcp) =>
    JSON.stringify({
      networks: [{ interface: "lo" }],
      ports: { dhcp, pxe: 0, tftp: 0, http: 0 },
      admin: { listen: "127.0.0.1:0" },
    });
  const cwd = folderWith(t, {
    "good.json": config(0),
    "taken.json": config(taken.address().port),
    "install.yaml": `
- { kind: BootProfile, name: linux, kernel: os/vmlinuz, initrd: [os/initrd.img] }
- { kind: Workflow, name: install, overwrite: true, steps: [{ do: boot, bootProfile: linux }] }`,
    "more.yaml": `
- { kind: BootProfile, name: arm, kernel: lost/Image }
- { kind: HardwareProfile, name: big, expect: { memory: 16GiB } }
- { kind: Rule, name: typo, workflow: instal }`,
    ...Object.fromEntries(
      ["undionly.kpxe", "ipxe.efi", "os/vmlinuz", "os/initrd.img"].map((name) => [`assets/${name}`, name]),
    ),
  });
  const doctor = (words) => runInProcess(["doctor", ...words.split(" ")], { cwd });
  const good = await doctor("--config good.json --apply install.yaml");
  t.match(good, {
    code: 0,
    stdout: /^ok +interface +lo is up.*ok +ports.*ok +data.*ok +loaders.*ok +assets.*note +discovery/s,
  });
  const bad = await doctor("--config taken.json --apply install.yaml more.yaml -o json");
  t.equal(bad.code, 1);
  t.match(
    JSON.parse(bad.stdout).items.filter(({ result }) => result === "problem"),
    [
      { check: "ports", message: /the port is in use. Find its owner with `ss/ },
      { check: "resources", message: /more.yaml:4: .*Did you mean "install"/ },
      { check: "assets", message: /lost\/Image, which BootProfile "arm" needs.*Put it there/ },
      { check: "discovery", message: /HardwareProfile "big" needs.*bootsmith discovery build/ },
    ],
  );
  t.match(await doctor("--config good.json --interface nowhere0"), {
    code: 1,
    stdout: /no interface nowhere0. Use one of/,
  });
  t.notOk(readdirSync(cwd).includes("data"));
});
