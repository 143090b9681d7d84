import { once } from "node:events";
import { get } from "node:http";
import { rmSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { StoreError } from "../../src/store/contract.js";
import { LmdbStore } from "../../src/store/lmdb.js";
import { writeFiles } from "../support/folder.js";
import { BASICS, eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { pxe } from "../support/dhcp-client.js";

const MAC = "52:54:00:ab:cd:ef";

t.test("an unknown machine boots to its own Ignition, and then its disk", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const first = await site.dhcp.lease(MAC, pxe());
  t.equal(await site.tftp(first.file), "undionly.kpxe");
  t.match(await site.runs(MAC), [{ workflow: "install", rule: "all", status: { state: "Pending" } }]);

  const boot = await site.netboot(MAC);
  t.equal(boot.address, first.yiaddr);
  const server = `http://127.0.0.1:${site.ports.http}`;
  t.equal(
    boot.script.replace(/[0-9a-f]{32}/g, "TOKEN").replaceAll(server, ""),
    `#!ipxe
imgfree
initrd --name initrd.img /assets/os/initrd.img
kernel /run/TOKEN/kernel/vmlinuz initrd=initrd.img console=ttyS0 ignition.firstboot ignition.platform.id=metal ignition.config.url=/run/TOKEN/ignition
boot
`,
  );
  t.equal((await site.http(boot.kernel)).text, "os/vmlinuz");
  t.strictSame(JSON.parse((await site.http(boot.ignition)).text), {
    ignition: { version: "3.3.0" },
    storage: { files: [{ path: "/etc/hostname", contents: { compression: "", source: "data:,52-54-00-ab-cd-ef" } }] },
  });
  t.match(await site.get(`machines/${MAC}`), {
    name: "52-54-00-ab-cd-ef",
    status: { state: "Provisioned", arch: "x86_64" },
  });

  t.equal((await site.dhcp.lease(MAC, pxe())).file, "");
  t.same(
    (await site.runs(MAC)).map(({ status }) => status.state),
    ["Succeeded"],
  );
});

const HOUR = 3_600_000;
const states = async (site) => (await site.runs(MAC)).map(({ status }) => status.state);
const becomes = (site, state) => eventually(async () => (await states(site)).at(-1) === state);
const post = async (url, body = "") => (await fetch(url, { method: "POST", body })).status;

/** Every machine gets one step with these fields, whose kernel is told where to call back. */
const stepping = (step, workflow = {}, profile = {}) =>
  `${BASICS}---\n${JSON.stringify([
    {
      kind: "BootProfile",
      name: "p",
      kernel: "os/vmlinuz",
      ignition: "node",
      args: ["done={{ .urls.done }}", "fail={{ .urls.fail }}"],
      ...profile,
    },
    {
      kind: "Workflow",
      name: "default",
      overwrite: true,
      steps: [{ do: "boot", bootProfile: "p", ...step }],
      ...workflow,
    },
  ])}`;

t.test(
  "until: kernel ends when the kernel was sent whole, and not for a HEAD, a range or a broken transfer",
  async (t) => {
    const site = await serve(t, {
      site: stepping({ until: "kernel" }),
      assets: { "os/vmlinuz": Buffer.alloc(2 ** 25) },
    });
    const { kernel } = await site.netboot(MAC);
    await fetch(kernel, { method: "HEAD" });
    await site.http(kernel, { headers: { range: "bytes=0-9" } });
    await eventually(() => site.events("kernel").length === 1);
    const [response] = await once(get(kernel), "response");
    response.destroy();
    await eventually(() => site.events("kernel").length === 2);
    t.same(await states(site), ["Running"]);

    t.equal((await site.netboot(MAC)).kernel, kernel, "booting again costs nothing");
    await site.http(kernel);
    await becomes(site, "Succeeded");
    t.match(await site.runs(MAC), [{ status: { steps: [{ attempts: 1 }] } }]);
  },
);

t.test("a kernel on another server counts once iPXE says that it has it", async (t) => {
  const site = await serve(t, {
    site: stepping({}, {}, { kernel: "http://127.0.0.1:1/${buildarch}/linux", ignition: undefined }),
  });
  const { kernel, script } = await site.netboot(MAC);
  t.equal(kernel, "http://127.0.0.1:1/${buildarch}/linux");
  t.same(await states(site), ["Running"]);
  await site.http(/^imgfetch --name kernel-loaded (\S+)\nimgfree kernel-loaded\nboot$/m.exec(script)[1]);
  t.same(await states(site), ["Succeeded"]);
});

t.test("until: callback sends a machine that has its config to its disk, and ends at its report", async (t) => {
  const site = await serve(t, { site: stepping({ until: "callback", retries: 3 }) });
  const boot = await site.netboot(MAC);
  await site.http(boot.ignition);
  t.equal((await site.netboot(MAC)).file, "");
  t.match((await site.http(boot.file)).text, /^exit$/m);
  t.same(await states(site), ["Running"]);

  t.equal(await post(boot.arg("done")), 200);
  t.equal(await post(boot.arg("done")), 200, "a duplicate is harmless");
  t.equal(await post(boot.arg("fail")), 409, "and a contradiction is refused");
  t.same(await states(site), ["Succeeded"]);
});

t.test("a callback that never comes fails the Run without a retry, since the disk may hold a system", async (t) => {
  const site = await serve(t, { site: stepping({ until: "callback", retries: 3, timeout: "10m" }) });
  const boot = await site.netboot(MAC);
  await site.http(boot.ignition);
  await site.restart();
  site.advance(HOUR / 4);
  await becomes(site, "Failed");
  t.match(await site.runs(MAC), [
    { status: { message: "step 1 (boot p): timed out after 10m, before it called back" } },
  ]);
  t.equal(await post(boot.arg("done")), 409);
  t.equal((await site.netboot(MAC)).file, "", "it is let boot that system");
  await site.api("DELETE", `machines/${MAC}`);
  t.equal((await site.netboot(MAC)).file, "", "nor does deleting it arm another install");
});

t.test(
  "a failure costs a retry, a late report changes nothing, and a failed machine polls until `retry`",
  async (t) => {
    const site = await serve(t, { site: stepping({ until: "callback", retries: 1 }) });
    const first = await site.netboot(MAC);
    t.equal(await post(first.arg("fail")), 200);
    const second = await site.netboot(MAC);
    t.equal(second.ignition, first.ignition, "the token survives");
    t.equal(await post(first.arg("done")), 409);
    t.equal(await post(second.arg("fail"), "no disk\n\x1b[2J${evil} || reboot #"), 200);
    t.same(await states(site), ["Failed"]);

    const { script } = await site.netboot(MAC);
    t.match(
      script,
      /^#!ipxe\nisset .*\necho [\w .,:/()[-]+no disk \[2Jevil reboot[\w -]+\n:poll\nprompt .*\nchain \S+ \S+ \S+ \|\| goto poll\n:leave\n/,
    );
    await site.post(`machines/${MAC}/retry`);
    t.match((await site.http(first.file)).text, /^kernel /m, "its next poll starts it");
    t.same(await states(site), ["Failed", "Running"]);
    t.equal((await site.http(first.ignition)).status, 404, "the new Run ends the old token");
    t.equal((await site.api("POST", `machines/${MAC}/retry`)).status, 409);
  },
);

t.test("an attempt that timed out serves nothing more, and its retry runs only while the rules want it", async (t) => {
  const site = await serve(t, { site: stepping({ until: "callback", retries: 1 }) });
  const boot = await site.netboot(MAC);
  site.advance(2 * HOUR);
  await eventually(() => site.events("step-failed").length);
  t.same([(await site.http(boot.kernel)).status, (await site.http(boot.ignition)).status], [404, 404]);
  await site.api("DELETE", "workflows/default");
  t.equal((await site.netboot(MAC)).kernel, undefined);
  t.same(await states(site), ["Cancelled"]);
});

t.test("a machine is Provisioned only once it has read what it installs from", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  await site.apply([
    { kind: "Template", name: "ks", format: "text", body: "autopart" },
    {
      kind: "BootProfile",
      name: "linux",
      kernel: "os/vmlinuz",
      args: ["key={{ .urls.templates.node }}", "inst.ks={{ .urls.templates.ks }}"],
    },
  ]);
  const { kernel, arg } = await site.netboot(MAC);
  for (const url of [kernel, arg("key")]) await site.http(url);
  t.same(await states(site), ["Running"]);
  await site.http(arg("inst.ks"));
  t.equal((await site.get(`machines/${MAC}`)).status.state, "Provisioned");
});

t.test("`retry` starts a stuck installer again once its machine has started over", async (t) => {
  const site = await serve(t, { site: stepping({ until: "callback" }) });
  const retry = () => site.api("POST", `machines/${MAC}/retry`);
  const { kernel, ignition } = await site.netboot(MAC);
  for (const url of [kernel, ignition]) await site.http(url);
  t.match(await retry(), { status: 409, body: { message: /if that is stuck, `bootsmith cancel/ } });
  t.equal((await site.netboot(MAC)).kernel, undefined);
  t.equal((await retry()).status, 200);
  t.equal((await site.http(ignition)).status, 404);
  t.ok((await site.netboot(MAC)).kernel);
});

t.test("a reboot after any config was fetched isn't retried", async (t) => {
  const site = await serve(t, {
    site: stepping(
      { retries: 1, until: "ignition" },
      {},
      { installIgnition: "node", args: ["i={{ .urls.installIgnition }}"] },
    ),
  });
  await site.http((await site.netboot(MAC)).arg("i"));
  t.equal((await site.netboot(MAC)).kernel, undefined);
  t.same(await states(site), ["Failed"]);
});

t.test("a deleted machine is remembered if an installer may have run on it, and only then", async (t) => {
  for (const [provisions, fetches, remembered] of [
    [true, true, true],
    [true, false, false],
    [false, true, false],
  ]) {
    const site = await serve(t, { site: stepping({ until: "callback" }, { provisions }) });
    const boot = await site.netboot(MAC);
    if (fetches) await site.http(boot.kernel);
    await post(boot.arg("fail"));
    await site.api("DELETE", `machines/${MAC}`);
    t.equal((await site.netboot(MAC)).file === "", remembered);
  }
});

t.test("a hold cancels a Run that has run nothing yet", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const { kernel } = await site.netboot(MAC);
  await site.apply({ kind: "Machine", name: "m", macs: [MAC], hold: true });
  t.same([await states(site), (await site.http(kernel)).status], [["Cancelled"], 404]);
});

t.test("no part of a token shows in a preview or a report, however it is encoded or cut", async (t) => {
  const site = await serve(t, { site: stepping({}).replace(".machine.hostname", ".urls.done | b64enc") });
  const boot = await site.netboot(MAC);
  const { source } = (await site.get(`machines/${MAC}/ignition`)).storage.files[0].contents;
  t.match(atob(await (await fetch(source)).text()), "/run/TOKEN/steps/");
  const [token] = /[0-9a-f]{32}/.exec(boot.script);
  await post(boot.arg("fail"), "x".repeat(480) + token);
  t.match(await site.runs(MAC), [{ status: { message: /xTOKEN$/ } }]);
});

t.test("a reboot after the kernel costs a retry", async (t) => {
  const site = await serve(t, { site: stepping({ retries: 1 }) });
  for (const attempts of [1, 2]) {
    await site.http((await site.netboot(MAC)).kernel);
    await eventually(() => site.events("kernel").length === attempts);
    t.match(await site.runs(MAC), [{ status: { state: "Running", steps: [{ attempts }] } }]);
  }
  t.equal((await site.netboot(MAC)).kernel, undefined);
  t.match(await site.runs(MAC), [
    { status: { state: "Failed", message: /rebooted before it fetched its Ignition config/ } },
  ]);
});

t.test("repeat: always boots every time, recovers by itself, and keeps only its latest Runs", async (t) => {
  const site = await serve(t, { site: stepping({ retries: 2 }, { repeat: "always" }) });
  await post((await site.netboot(MAC)).arg("fail"));
  await site.http((await site.netboot(MAC)).ignition);
  t.same(await states(site), ["Failed", "Succeeded"]);
  t.match(await site.get(`machines/${MAC}`), { status: { state: "Diskless", provisioned: false } });
  for (let boots = 0; boots < 20; boots++) await site.http((await site.netboot(MAC)).ignition);
  t.same(await states(site), Array(20).fill("Succeeded"));
  t.equal((await site.get("runs")).items.length, 20);
});

t.test("a Run keeps the definitions that it started with, through all its steps", async (t) => {
  const steps = [
    { do: "boot", bootProfile: "linux" },
    { do: "boot", bootProfile: "p" },
  ];
  const site = await serve(t, { site: stepping({}, { steps }) });
  const first = await site.netboot(MAC);
  await site.apply(stepping({}, {}, { args: ["changed"] }).replace("/etc/hostname", "/etc/changed"));
  t.match((await site.http(first.ignition)).text, "/etc/hostname");
  const second = await site.netboot(MAC);
  t.match(second.arg("done"), "/steps/2/attempts/1/done");
  t.match((await site.http(second.ignition)).text, "/etc/hostname");
  t.same(await states(site), ["Succeeded"]);
});

t.test(
  "nothing is served until the config renders, is valid and has its kernel, and a correction is enough",
  async (t) => {
    const site = await serve(t, {
      site: INSTALL_ALL.replace("/etc/hostname", "{{ .vars.path }}").replace("os/vmlinuz", "os/new"),
    });
    const waits = async (message) => {
      t.match((await site.netboot(MAC)).script, ":poll");
      t.match(await site.runs(MAC), [{ status: { state: "Pending", message } }]);
    };
    await waits(/template "node":5:\d+: .*path/);
    await site.apply({ kind: "Machine", name: "m", macs: [MAC], vars: { path: "relative" } });
    await waits(/template "node":5:\d+: storage\.files\[0\]\.path: /);
    await site.apply({ kind: "Machine", name: "m", macs: [MAC], vars: { path: "/etc/x" } });
    await waits(/os\/new isn't in the assets folder/);
    writeFiles(site.config.assets, { "os/new": "kernel" });
    t.match((await site.http((await site.netboot(MAC)).ignition)).text, "/etc/x");
  },
);

t.test("a value stays a value in a config, and can't leave its kernel argument", async (t) => {
  const site = await serve(t, {
    site: INSTALL_ALL.replace(".machine.hostname", ".vars.v").replace("console=ttyS0", '"a={{ .vars.a }} u=${uuid}"'),
  });
  const v = '" }\npasswd: { users: [{ name: x }] }\n#';
  const declare = (a) => site.apply({ kind: "Machine", name: "m", macs: [MAC], vars: { v, a } });
  for (const a of ["x init=/bin/sh", "x\nshell", "${ip}", "x||y"]) {
    await declare(a);
    t.match(await site.netboot(MAC), { script: /would break out of its boot argument/ });
  }
  await declare("x");
  const boot = await site.netboot(MAC);
  t.match(boot.args, " a=x u=${uuid} ");
  const config = JSON.parse((await site.http(boot.ignition)).text);
  t.same(Object.keys(config), ["ignition", "storage"]);
  t.equal(await (await fetch(config.storage.files[0].contents.source)).text(), v);
});

t.test("a token goes only to the leased address, opens only its Run's files, is never shown, and ends", async (t) => {
  const texts = [
    { kind: "Template", name: "pre-seed", format: "text", body: "host={{ .machine.name }} ip={{ .machine.ip }}" },
    { kind: "Template", name: "secret", format: "text", body: "another machine's" },
  ];
  const args = ['url={{ index .urls.templates "pre-seed" }}', "own={{ .urls.ignition }}"];
  const site = await serve(t, { site: `${stepping({}, {}, { args })}\n---\n${JSON.stringify(texts)}` });
  const boot = await site.netboot(MAC);
  t.equal(boot.ignition, undefined, "the author's own use of the URL is enough");
  t.equal((await site.http(boot.file, { from: "127.0.0.77" })).status, 403);
  t.equal((await site.http(boot.file, { from: boot.address })).text, boot.script);
  t.equal((await site.http(boot.arg("url"))).text, `host=52-54-00-ab-cd-ef ip=${boot.address}`);
  for (const other of ["templates/secret", "constructor", "install-ignition"]) {
    t.equal((await site.http(boot.arg("own").replace(/ignition$/, other))).status, 404);
  }
  const [token] = /[0-9a-f]{32}/.exec(boot.script);
  t.equal((await site.http(boot.arg("own").replace(token, "0".repeat(32)))).status, 404);

  await site.http(boot.arg("own"));
  const views = ["runs", "machines", `machines/${MAC}/explain`, `machines/${MAC}/ignition`];
  t.notMatch(JSON.stringify([site.logs, await Promise.all(views.map(site.get))]), token);
  site.advance(HOUR - 60_000);
  t.equal((await site.http(boot.arg("own"))).status, 200);
  site.advance(60_000);
  t.equal((await site.http(boot.arg("own"))).status, 404);
});

t.test("what can't be served just now is a 503 with Retry-After, which clients try again", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const boot = await site.netboot(MAC);
  const notYet = { status: 503, headers: { "retry-after": "5" } };
  rmSync(join(site.config.assets, "os/vmlinuz"));
  t.has(await site.http(boot.kernel), notYet);

  const restore = t.capture(LmdbStore.prototype, "commit", () =>
    Promise.reject(new StoreError("the disk is full")),
  ).restore;
  t.has(await site.http(boot.ignition), notYet, "a config never leaves before its fetch is on disk");
  restore();
  t.equal((await site.http(boot.ignition)).status, 200);
});

t.test("a config too new for the machine's Ignition is reported, not served", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const { ignition } = await site.netboot(MAC);
  const accept = "application/vnd.coreos.ignition+json;version=3.2.0, */*;q=0.1";
  t.equal((await site.http(ignition, { headers: { accept } })).status, 406);
  t.match(await site.runs(MAC), [
    { status: { state: "Failed", message: /spec 3.3.0, and its Ignition reads up to 3.2.0/ } },
  ]);
});
