import t from "tap";
import { machineOn } from "../support/agent.js";
import { pool, printedBy, printing, serveClaims, webhook } from "../support/claims.js";
import { eventually } from "../support/daemon.js";
import { ip, nthMac, pxe, request, REQUEST } from "../support/dhcp-client.js";

const SECRET = 's3cr3t: "x"\n- y';
const vault = printing("out", "{{ .providers.vault.password }}");
const spec = (providers, more = {}) => ({ match: {}, workflow: "install", ignition: "out", providers, ...more });
const first = async (site, claim = "c") => (await site.status(claim)).machines[0];
const becomes = (site, ignition, claim = "c") =>
  eventually(async () => (await first(site, claim)).ignition === ignition);
const waitsFor = async (site, number) => /waits: (.*)/.exec((await site.netboot(nthMac(number))).script)?.[1];

t.test("the built-in providers give their values", async (t) => {
  const site = await serveClaims(t, [...pool(1), printing("out", "{{ .providers | toJson | toString }}")], {
    network: { router: "127.0.0.1", dns: ["127.0.0.53"] },
    assets: { "discovery/x86_64/vmlinuz": "kernel", "discovery/x86_64/initrd.img": "initrd" },
  });
  const providers = [
    { name: "networking", spec: { dns: "127.0.0.54" } },
    { name: "storage", spec: { where: { size: { min: "1TB" } } } },
    { name: "site", type: "static", spec: { rack: 4 } },
  ];
  const { machines } = await site.claim("c", spec(providers));
  t.match(machines[0].providers, [
    { state: "Ready" },
    { state: "Pending", message: /no inventory/ },
    { state: "Ready" },
  ]);
  const disks = ["a", "b"].map((serial) => ({ name: `vd${serial}`, size: serial === "a" ? 1e12 : 2e12, serial }));
  await machineOn(site, nthMac(1), { disks }).discover();
  await eventually(async () => (await first(site)).providers[1].state === "Failed");
  t.match(await waitsFor(site, 1), /2 disks fit/);

  providers[1].spec.where.size.min = "2TB";
  await site.claim("c", spec(providers));
  t.strictSame(JSON.parse(await site.install(1)), {
    networking: { address: machines[0].ip, prefix: 24, gateway: "127.0.0.1", dns: ["127.0.0.54"], mac: nthMac(1) },
    storage: { device: "/dev/disk/by-id/virtio-b", size: 2e12, serial: "b" },
    site: { rack: 4 },
  });
});

t.test("a secret is made once, for a machine or for a claim, and ends with its binding", async (t) => {
  const site = await serveClaims(t, [
    ...pool(3),
    printing("out", "{{ .providers.secret.value }} {{ .providers.join.token }}"),
  ]);
  const join = (more) => ({ name: "join", type: "secret", spec: { keys: "token", length: 12, ...more } });
  const workers = spec(["secret", join({ from: "c" })], { candidates: "m3" });
  t.match((await site.claim("workers", workers)).machines[0].providers[1], {
    state: "Pending",
    message: /"c" doesn't exist/,
  });
  const control = spec(["secret", join({ scope: "claim" })], { count: 2 });
  await site.claim("c", control);
  const values = () => Promise.all(["m1", "m2", "m3"].map(async (name) => (await site.printed(name)).split(" ")));
  const before = await values();
  t.match(before[0], [/^[\da-f]{32}$/, /^[\da-f]{12}$/]);
  t.same(
    [0, 1].map((at) => new Set(before.map((pair) => pair[at])).size),
    [3, 1],
  );

  await site.restart();
  await site.post("machines/m1/reprovision");
  t.same(await values(), before);
  await site.api("DELETE", "claims/c");
  await site.claim("c", control);
  t.notMatch(await site.printed("m1"), new RegExp(before.flat().join("|")));
});

t.test("a machine waits for values from outside, which are then frozen and shown nowhere else", async (t) => {
  const site = await serveClaims(t, [...pool(3), vault]);
  await site.claim("c", spec(["vault"], { count: 2 }));
  t.match(await waitsFor(site, 1), /provider vault is Pending/);
  t.match(await site.machine("m1"), { nextBoot: { action: "wait" } });
  const put = (path, password) => site.api("PUT", `claims/c/${path}`, { values: { password } });
  t.match(await put("machines/m3/providers/vault", "x"), { status: 409 });
  t.match(await put("providers/valt", "x"), { status: 404, body: { message: /Did you mean "vault"/ } });
  await put("machines/m1/providers/vault", SECRET);
  await put("providers/vault", "for the rest");
  t.match(await put("machines/m1/providers/vault", "other"), { status: 409, body: { message: /frozen/ } });
  t.match(await put("machines/m1/providers/vault", SECRET), { status: 200 });

  await site.restart();
  t.same([await site.install(1), await site.install(2)], [SECRET, "for the rest"]);
  await site.apply(printing("out", "edited"));
  t.equal(await site.printed("m1"), SECRET);
  t.same((await site.get("claims/c/machines/m1/providers/vault")).values, { password: SECRET });
  const shown = ["claims", "machines", "runs", "machines/m1/explain", "machines/m1/logs"].map(site.get);
  t.notMatch(JSON.stringify([await Promise.all(shown), site.logs]), "s3cr3t");

  await site.post("machines/m1/reprovision");
  t.match(await waitsFor(site, 1), /provider vault is Pending/, "reprovision asks again");
  await put("providers/vault", "new");
  t.equal(await site.install(1), "edited");
});

t.test("a claim's config follows its Template and vars until its machine begins to use it", async (t) => {
  const [machine] = pool(1, { vars: { key: "old" } });
  const site = await serveClaims(t, [machine, printing("out", "{{ .vars.key }}")]);
  await site.claim("c", spec([]));
  t.equal(await site.printed("m1"), "old");
  await site.apply({ ...machine, vars: { key: "new" } });
  t.equal(await site.printed("m1"), "new");
  await site.apply(printing("out", "{{ .vars.key }}er"));
  t.equal(await site.install(1), "newer");
  await site.apply([{ ...machine, vars: { key: "late" } }, printing("out", "{{ .vars.key }}st")]);
  t.equal(await site.printed("m1"), "newer");
});

t.test("it follows its machine's MAC and its peers' names too", async (t) => {
  const [first, second] = pool(2);
  const action = "{{ .machine.mac }}{{ range .claim.machines }} {{ .hostname }}{{ end }}";
  const site = await serveClaims(t, [first, second, printing("out", action)]);
  await site.claim("c", spec([], { count: 2 }));
  await site.apply({ ...second, hostname: "renamed" });
  t.equal(await site.printed("m1"), `${nthMac(1)} m1 renamed`);
  await site.apply({ ...first, macs: [nthMac(9)] });
  t.equal(await site.install(9), `${nthMac(9)} m1 renamed`);
});

t.test("a template that can't render fails that machine alone, serves nothing, and recovers", async (t) => {
  const [good, bad] = pool(2);
  const site = await serveClaims(t, [{ ...good, vars: { x: 1 } }, bad, printing("out", "{{ .vars.x }}")]);
  const { machines } = await site.claim("c", spec([], { count: 2 }));
  t.match(machines, [{ ignition: "Ready" }, { ignition: "Failed", message: /"out":7:\d+: .*no key "x"/ }]);
  t.match(await waitsFor(site, 2), /no key x/);
  t.match(await site.api("GET", "machines/m2/ignition"), { status: 409 });
  await site.apply({
    kind: "Template",
    name: "out",
    body: "variant: fcos\nversion: 1.4.0\nstorage: { files: [{ path: '{{ .machine.name }}' }] }",
  });
  t.match((await site.status("c")).machines[1], { ignition: "Failed", message: /storage.files.*path/ });
  await site.apply({ kind: "Template", name: "out", format: "text", body: "hello" });
  t.match((await site.status("c")).machines[1], {
    ignition: "Failed",
    message: /"out" must have format butane or ignition/,
  });
  await site.apply(printing("out", "fixed"));
  t.same([await site.install(1), await site.install(2)], ["fixed", "fixed"]);
});

t.test("a claim's config takes the place of installIgnition, and knows its peers and other claims", async (t) => {
  const action =
    "{{ .claim.index }}/{{ len .claim.machines }} {{ .vars.x }} {{ (index .claims.control.machines 0).ip }}";
  const site = await serveClaims(t, [
    ...pool(3, { vars: { x: "machine" } }),
    printing("out", action),
    {
      kind: "BootProfile",
      name: "installer",
      kernel: "os/vmlinuz",
      args: ["target={{ .urls.installIgnition }}"],
      ignition: "node",
      installIgnition: "node",
    },
    {
      kind: "Workflow",
      name: "w",
      overwrite: true,
      steps: [{ do: "boot", bootProfile: "installer", until: "callback" }],
    },
  ]);
  const { machines } = await site.claim("c", spec([], { count: 2, workflow: "w", vars: { x: "claim" } }));
  t.match(machines[1], { ignition: "Pending", message: 'claim "control" doesn\'t exist' });
  const { ip } = (await site.claim("control", { match: {} })).machines[0];
  const boot = await site.netboot(nthMac(2));
  const fetched = async (url) => printedBy(JSON.parse((await site.http(url)).text));
  t.same([await fetched(boot.ignition), await fetched(boot.arg("target"))], ["m2", `1/2 claim ${ip}`]);
  await site.post("claims/control/release");
  t.equal(await printedBy(await site.get("machines/m1/ignition?install=true")), `0/2 claim ${ip}`);
});

t.test("a config follows its profile until it is used, and then nothing", async (t) => {
  const site = await serveClaims(t, [...pool(1), printing("out", "{{ .machine.inventory.serial }}")]);
  const inventory = (serial) => site.api("PUT", "machines/m1/inventory", { serial });
  const ignition = (name) => site.apply({ kind: "BootProfile", name: "linux", kernel: "os/vmlinuz", ignition: name });
  await site.claim("c", { match: {}, workflow: "install" });
  await ignition("out");
  t.match(await first(site), { ignition: "Failed", message: /inventory/ });
  await inventory("first");
  t.equal(await site.install(1), "first");
  await inventory("second");
  t.equal(await site.printed("m1"), "first");
});

t.test("values that are too large or too deep are refused, and not quoted", async (t) => {
  const site = await serveClaims(t, [...pool(1), vault]);
  await site.claim("c", spec(["vault"]));
  const deep = Array.from({ length: 70 }).reduce((inner) => ({ inner }), "s3cr3t");
  for (const values of ["s3cr3t", deep, { long: "s3cr3t".repeat(200_000) }]) {
    const { status, body } = await site.api("PUT", "claims/c/providers/vault", { values });
    t.same([status, body.message.includes("s3cr3t")], [400, false]);
  }
});

t.test("on a proxy network, a config waits for the addresses that it needs", async (t) => {
  const site = await serveClaims(t, [...pool(2), printing("out", "{{ range .claim.machines }}{{ .ip }} {{ end }}")], {
    network: { mode: "proxy" },
  });
  t.match((await site.claim("c", spec([], { count: 2 }))).machines[0], {
    ignition: "Pending",
    message: /address of m1/,
  });
  for (const number of [1, 2]) {
    await site.dhcp.ask({ type: 1, mac: nthMac(number), options: pxe() });
    site.dhcp.send(request({ type: REQUEST, mac: nthMac(number), options: { 50: ip(`127.0.0.5${number}`) } }));
    await eventually(
      async () =>
        (await site.http(`/boot/${nthMac(number)}/script.ipxe`, { from: `127.0.0.5${number}` })).status === 200,
    );
  }
  await becomes(site, "Ready");
  t.equal(await site.printed("m1"), "127.0.0.51 127.0.0.52 ");
});

t.test("a webhook is asked with its token, and again with backoff, across a restart", async (t) => {
  const answers = [
    [500, SECRET],
    [200, SECRET],
    [302, "", { location: "/elsewhere" }],
    [200, { values: { password: SECRET } }],
  ];
  const hook = await webhook(t, (_body, count) => answers[count]);
  const site = await serveClaims(t, [
    ...pool(1),
    vault,
    { kind: "Provider", name: "vault", url: hook.url, token: "t0ken" },
  ]);
  await site.apply((await site.get("providers")).items);
  const { machines } = await site.claim("c", spec([{ name: "vault", spec: { path: "a" } }]));
  for (const [state, message] of [
    ["Pending", /answered 500/],
    ["Failed", /not with JSON/],
    ["Failed", /answered 302/],
  ]) {
    const provider = await eventually(async () =>
      (await first(site)).providers.find((found) => message.test(found.message)),
    );
    t.equal(provider.state, state);
    await site.restart();
    site.advance(4000);
  }
  await becomes(site, "Ready");
  t.equal(await site.install(1), SECRET);
  t.equal(hook.requests.length, 4);
  t.has(hook.requests[3], {
    headers: { authorization: "Bearer t0ken" },
    body: {
      claim: "c",
      binding: machines[0].binding,
      machine: { name: "m1", ip: machines[0].ip },
      spec: { path: "a" },
    },
  });
  t.notMatch(JSON.stringify([site.logs, await site.get("providers")]), /s3cr3t|t0ken/);
  t.match(await site.api("DELETE", "providers/vault"), { status: 409 });
});

t.test("a webhook that hangs times out, and one that is corrected is asked at once", async (t) => {
  const [hanging, later] = [await webhook(t, () => new Promise(() => undefined)), await webhook(t, () => [202, ""])];
  const provider = { kind: "Provider", name: "vault", url: hanging.url, timeout: "1s" };
  const site = await serveClaims(t, [...pool(1), vault, provider]);
  await site.claim("c", spec(["vault"]));
  await eventually(async () => /within 1s/.test((await first(site)).message));
  await site.apply({ ...provider, url: later.url });
  await eventually(async () => /will PUT/.test((await first(site)).message));
  const { binding } = later.requests[0].body;
  await site.api("PUT", "claims/c/machines/m1/providers/vault", { binding, values: { password: "late" } });
  t.equal(await site.install(1), "late");
});

t.test("a late answer never reaches the machine's next holder", async (t) => {
  const waiting = [];
  const hook = await webhook(
    t,
    ({ binding }) => new Promise((resolve) => waiting.push(() => resolve([200, { values: { password: binding } }]))),
  );
  const site = await serveClaims(t, [...pool(1), vault, { kind: "Provider", name: "vault", url: hook.url }]);
  const bindings = [];
  const asked = async () => {
    await eventually(() => waiting.length > bindings.length);
    bindings.push((await first(site)).binding);
  };
  await site.claim("c", spec(["vault"]));
  await asked();
  await site.api("DELETE", "claims/c");
  await site.claim("c", spec(["vault"]));
  await asked();
  await site.post("machines/m1/reprovision");
  await asked();

  for (const [at, binding] of bindings.slice(0, 2).entries()) {
    waiting[at]();
    t.match(await site.api("PUT", "claims/c/providers/vault", { binding, values: {} }), { status: 409 });
  }
  t.match(await first(site), { ignition: "Pending" });
  waiting[2]();
  await becomes(site, "Ready");
  t.equal(await site.install(1), bindings[2]);
});
