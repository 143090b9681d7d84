import t from "tap";
import { applyDocuments } from "../../src/fleet/apply/apply.js";
import { MachineContext } from "../../src/fleet/machine/context.js";
import { requireMachine } from "../../src/fleet/registry.js";
import { SettingsError, targetOf } from "../../src/fleet/switching/settings.js";
import { serveClaims } from "../support/claims.js";
import { BASICS, serve } from "../support/daemon.js";
import { ipxe, nthMac } from "../support/dhcp-client.js";
import { PLUG_PASSWORD, PLUG_SECRET, poweredMachine, powerOn, startPlug } from "../support/plug.js";
import { openRegistry } from "../support/registry.js";
import { auditOf, bearing, tokenOf } from "../team/support.js";

t.test(
  "a claim switches on its machines that are off, and neither it nor its release cuts a running one",
  async (t) => {
    const plug = await startPlug(t, { on: [2] });
    const site = await serveClaims(t, [PLUG_SECRET, ...[1, 2, 3].map((n) => poweredMachine(n, plug.power(n)))]);
    const power = powerOn(site);
    await site.claim("c", { count: 2, candidates: ["m1", "m2"], workflow: "install" });
    t.match([await power.settled("m1"), await power.settled("m2")], [{ state: "on" }, { state: "on" }]);
    await site.post("claims/c/release");
    await power.until("m3", ({ state }) => state === "off");
    t.same(plug.changes, ["1 on"]);
    t.same(
      (await site.get("fleet")).items.map(({ power }) => [power.state, power.pending]),
      [
        ["on", undefined],
        ["on", undefined],
        ["off", undefined],
      ],
    );
    t.match(
      (await site.get("machines/m2/explain")).events.map(({ message }) => message).join("\n"),
      'it is on already, and claim "c" leaves it running',
    );
  },
);

t.test("a reprovision with reboot cycles once, and one that can't reboot changes nothing", async (t) => {
  const plug = await startPlug(t, { on: [1] });
  const machines = [plug.power(), undefined, { via: "wakeOnLan" }].map((power, at) =>
    poweredMachine(at + 1, power, { provisioned: true }),
  );
  const site = await serveClaims(t, [PLUG_SECRET, ...machines]);
  const power = powerOn(site);
  const reboot = (name) => site.api("POST", `machines/${name}/reprovision?reboot=true`);
  t.match((await reboot("m1")).body.status.power.pending, { action: "reboot", by: "admin.token" });
  await reboot("m1");
  t.match(await power.settled("m1"), { state: "on", failure: undefined });
  t.same(plug.changes, ["1 off", "1 on"]);
  t.match((await auditOf(site)).at(-1), { action: "reprovision", detail: "reboot" });

  t.match(await reboot("m2"), { status: 409, body: { message: /"m2" can't be rebooted: neither it nor a Rule/ } });
  t.equal((await site.machine("m2")).consent, undefined);
  t.match(await power.ask("m3", "cycle"), { status: 409, body: { message: /Wake-on-LAN only switches on/ } });
  t.match(await power.ask("m1", "reset"), { status: 400, body: { message: /must be one of on, off, cycle, status/ } });
});

t.test("only an admin chooses where a password goes, and its Secret must exist", async (t) => {
  const [plug, other] = [await startPlug(t), await startPlug(t)];
  const site = await serveClaims(t, [PLUG_SECRET, poweredMachine(1, plug.power())]);
  const [operator, viewer] = [
    bearing(await tokenOf(site, "op", "operator")),
    bearing(await tokenOf(site, "eye", "viewer")),
  ];
  const power = powerOn(site);
  for (const machine of [
    poweredMachine(1, other.power()),
    poweredMachine(2, other.power()),
    poweredMachine(1, undefined),
  ]) {
    const refused = { status: 403, body: { message: /can't change the `power` of Machine/ } };
    t.match(await site.api("POST", "apply", machine, operator), refused);
    t.match(await site.api("PUT", `machines/${machine.name}`, machine, operator), refused);
  }
  t.equal(
    (await site.api("POST", "apply", poweredMachine(1, plug.power(), { labels: { a: "b" } }), operator)).status,
    200,
  );
  t.equal((await power.ask("m1", "on", viewer)).status, 403);
  t.equal((await power.ask("m1", "on", operator)).status, 200);
  t.match(await power.settled("m1"), { state: "on" });
  t.same([other.requests, other.wrongLogins], [[], 0]);
  t.equal((await site.api("GET", "machines/m1", undefined, viewer)).body.power.on.url, "(hidden)");

  const misspelt = poweredMachine(2, { ...plug.power(), passwordSecret: "plog" });
  t.match(
    (await site.api("POST", "apply", misspelt)).body.message,
    /power.passwordSecret: Secret "plog" doesn't exist. Did you mean "plug"/,
  );
  t.match(await site.api("DELETE", "secrets/plug"), { status: 409, body: { message: /is used by Machine "m1"/ } });
  t.same((await site.get("export")).items[0].power, plug.power());
  await site.apply(poweredMachine(1, undefined));
  t.equal((await site.api("DELETE", "secrets/plug")).status, 200);
  t.notMatch(
    JSON.stringify([site.logs, await auditOf(site)]),
    new RegExp(`${PLUG_PASSWORD}|${encodeURIComponent(PLUG_PASSWORD)}`),
  );
});

t.test("a Rule's templates see only what people wrote, and lead only where the Rule allows", async (t) => {
  const [plug, outside] = [await startPlug(t), await startPlug(t, { host: "127.0.0.2" })];
  const site = await serve(t, { site: BASICS });
  const power = powerOn(site);
  const rule = (fields) => [PLUG_SECRET, { kind: "Rule", name: "plugs", power: fields }];
  const [here, there] = [plug, outside].map(({ origin }) => new URL(origin).host);
  const anywhere = JSON.parse(JSON.stringify(plug.power("{{ .vars.port }}")).replaceAll(here, "{{ .vars.host }}"));
  t.match((await site.api("POST", "apply", rule(anywhere))).body.message, /power.within: is required/);
  t.match(
    (await site.api("POST", "apply", rule(plug.power("{{ .secrets.plug }}")))).body.message,
    /can't use Templates or .secrets/,
  );
  await site.apply(rule({ ...anywhere, within: "127.0.0.1/32" }));

  const ask = async (vars) => {
    await site.apply(poweredMachine(1, undefined, { vars }));
    return (await power.ask("m1", "on")).body.message;
  };
  for (const host of [there, there.replace("127.0.0", "0x7f")])
    t.match(await ask({ host, port: 1 }), /Rule "plugs": power.on.url: "127.0.0.2" isn't within 127.0.0.1\/32/, host);
  for (const vars of [{ host: `${here}@${there}` }, { port: "1/off?" }, { port: ".." }])
    t.match(await ask({ host: here, port: 1, ...vars }), /must be one word/);
  t.match((await site.get("machines/m1/explain")).problems.join("\n"), /its power can't be switched: Rule "plugs"/);
  t.equal(await ask({ host: here, port: 7 }), undefined);
  t.match(await power.settled("m1"), { rule: "plugs", state: "on" });

  await site.dhcp.lease(nthMac(2), { ...ipxe(), 12: Buffer.from("7") });
  for (const field of ["reportedHostname", "uuid", "inventory"]) {
    await site.apply(rule(plug.power(`{{ .machine.${field} }}`)));
    t.match(await power.ask(nthMac(2), "off"), { status: 409, body: { message: new RegExp(field) } });
  }
  await site.apply(rule(plug.power("{{ .machine.hostname }}")));
  await power.until("m1", ({ state }) => state === "off");
  t.same([plug.changes, outside.requests], [["7 on"], []]);
  t.same([...new Set(plug.requests.map((request) => request.split(" ")[0]))], ["7", "m1"], "a stranger isn't polled");
});

// With no daemon, so nothing is sent.
t.test("`within` takes a domain by its whole labels, and an address only as one", async (t) => {
  const { registry } = await openRegistry(t);
  const inside = ["a.bmc.test", "A.B.BMC.test:624", "bmc.test", "192.0.2.9", "198.51.100.1"];
  const outside = [
    "notbmc.test",
    "bmc.test.invalid",
    "192.0.2.9.invalid",
    "0192.0.2.9",
    "x.198.51.100.1",
    "2001:db8::1",
  ];
  const hosts = [...inside, ...outside];
  const within = ["bmc.test", "192.0.2.0/24", "198.51.100.1"];
  await applyDocuments(registry, [
    PLUG_SECRET,
    {
      kind: "Rule",
      name: "r",
      power: { via: "ipmi", address: "{{ .vars.bmc }}", within, user: "u", passwordSecret: "plug" },
    },
    ...hosts.map((bmc, at) => poweredMachine(at + 1, undefined, { vars: { bmc } })),
  ]);
  const isLetIn = (_host, at) => {
    const machine = requireMachine(registry.db, `m${at + 1}`);
    return !(targetOf(machine, new MachineContext(registry, registry.db, machine)) instanceof SettingsError);
  };
  t.same(hosts.filter(isLetIn), inside);
});
