import t from "tap";
import { openPower } from "../../src/power/ways/index.js";
import { Power } from "../../src/resources/power.js";
import { selfSigned } from "../support/certificate.js";
import { PASSWORD, startRedfish, USER, type Quirks } from "../support/redfish.js";

const { signal } = new AbortController();

async function bmcWith(t, quirks: Quirks = {}, { password = PASSWORD, ...settings }: Record<string, string> = {}) {
  const bmc = await startRedfish(t, quirks);
  const open = (more = {}) => {
    const given = { via: "redfish", url: bmc.url, user: USER, passwordSecret: "bmc", fingerprint: bmc.fingerprint };
    return openPower(Power.parse({ ...given, ...settings, ...more }), { password, macs: [] });
  };
  return { ...bmc, open, power: open() };
}

t.test("a machine netboots once, stops and starts from its disk, all in one session that is then closed", async (t) => {
  const { power, system, sessions, seen } = await bmcWith(t);
  t.equal(await power.status(signal), "off");
  await power.bootFromNetwork(signal);
  await power.on(signal);
  await power.on(signal);
  t.equal(await power.status(signal), "on");
  await power.off(signal);
  await power.off(signal);
  await power.on(signal);
  t.strictSame(system.resets, ["On", "ForceOff", "On"]);
  t.strictSame(system.boots, ["Pxe", "Hdd"]);
  t.equal(system.boot.BootSourceOverrideMode, "UEFI");
  await power.close();
  t.has(seen, { logins: 1, basic: 0 });
  t.equal(sessions.size, 0);
});

t.test("nothing is sent to a certificate that isn't pinned, and the error has the fingerprint to pin", async (t) => {
  const { open, seen, fingerprint } = await bmcWith(t, { certificate: selfSigned("expired", "110101000000Z") });
  const message = new RegExp(`nothing was sent.*fingerprint: "${fingerprint}"`);
  for (const wrong of [undefined, selfSigned().fingerprint])
    await t.rejects(open({ fingerprint: wrong }).status(signal), { kind: "refused", message });
  t.strictSame(seen.requests, []);
  const bare = fingerprint.replaceAll(":", "").toLowerCase();
  t.equal(await open({ fingerprint: `sha256:${bare}` }).status(signal), "off");
});

t.test("a certificate that changes within a session gets neither the token nor a request", async (t) => {
  const { power, server, seen } = await bmcWith(t);
  await power.status(signal);
  server.setSecureContext(selfSigned());
  seen.requests.length = 0;
  await t.rejects(power.on(signal), { kind: "refused", message: /another certificate/ });
  await power.close();
  t.strictSame(seen.requests, []);
});

t.test("links and redirects are followed only within the BMC", async (t) => {
  const certificate = selfSigned();
  const other = await startRedfish(t, { certificate });
  const redirecting = (location: string) => (request, response) =>
    request.url === "/redfish/v1/Systems" && response.writeHead(308, { location }).end();
  const linking = (request, response) =>
    request.url === "/redfish/v1/" &&
    response.end(
      JSON.stringify({ Systems: { "@odata.id": "/s" }, Links: { Sessions: { "@odata.id": other.url.slice(6) } } }),
    );
  for (const intercept of [redirecting(`${other.url}/redfish/v1/Systems`), linking]) {
    const { power } = await bmcWith(t, { certificate, intercept });
    await t.rejects(power.status(signal), { kind: "refused", message: /isn't followed/ });
  }
  t.strictSame(other.seen.requests, []);
  t.equal(await (await bmcWith(t, { intercept: redirecting("/redfish/v1/Systems/") })).power.status(signal), "off");
  const circle = await bmcWith(t, { intercept: redirecting("/redfish/v1/Systems") });
  await t.rejects(circle.power.status(signal), { message: /more than 3 times/ });
});

t.test("of several systems, only the one that is named is switched", async (t) => {
  const { open, systems, url } = await bmcWith(t, { systems: ["1", "11", "Node.3"] });
  await t.rejects(open().on(signal), { kind: "refused", message: /several systems: .* one of 1, 11, Node\.3$/ });
  await t.rejects(open({ system: "2" }).on(signal), { kind: "refused", message: /no system "2"/ });
  await open({ system: "Node.3" }).on(signal);
  await open({ url: `${url}/redfish/v1/Systems/11/` }).on(signal);
  t.strictSame(
    systems.map(({ power }) => power),
    ["Off", "On", "On"],
  );
});

t.test("the reset type is one that the BMC allows", async (t) => {
  const cases: [Quirks, string[]][] = [
    [
      { listed: "actionInfo", resetTypes: ["ForceOn", "PowerCycle", "GracefulShutdown"] },
      ["ForceOn", "GracefulShutdown"],
    ],
    [{ listed: "nowhere" }, ["On", "ForceOff"]],
    [{ resetTypes: ["PushPowerButton", "ForceOff"], slowReads: 1 }, ["PushPowerButton", "ForceOff"]],
  ];
  for (const [quirks, resets] of cases) {
    const { power, system } = await bmcWith(t, quirks);
    await power.on(signal);
    await power.off(signal);
    t.strictSame(system.resets, resets);
  }
  const { power } = await bmcWith(t, { power: "On", resetTypes: ["PushPowerButton", "Nmi"] });
  await t.rejects(power.off(signal), { kind: "refused", message: /none of the reset types ForceOff/ });
});

t.test("a machine that is powering on counts as on, and one that is powering off is waited for", async (t) => {
  const { power, system } = await bmcWith(t, { slowReads: 1, power: "On" });
  await power.off(signal);
  await power.on(signal);
  t.equal(await power.status(signal), "on");
  t.strictSame(system.resets, ["ForceOff", "On"]);
});

t.test("the boot override is set whatever the BMC makes of ETags, settings and Once", async (t) => {
  const etags = (["required", "weak", "stripped", "refused", "racing", "inBody"] as const).map((etag) => ({ etag }));
  const others = [
    { settings: true, etag: "required" as const },
    { onceAsContinuous: true },
    { bootTargets: ["UefiHttp"] },
  ];
  for (const quirks of [...etags, ...others] as Quirks[]) {
    const { power, system } = await bmcWith(t, quirks);
    await power.bootFromNetwork(signal);
    const wanted = { BootSourceOverrideEnabled: "Once", BootSourceOverrideTarget: quirks.bootTargets?.[0] ?? "Pxe" };
    t.has(system.boot, wanted, JSON.stringify(quirks));
  }
  const { power } = await bmcWith(t, { bootTargets: ["None", "Hdd"] });
  await t.rejects(power.bootFromNetwork(signal), { kind: "refused", message: /has no boot override for Pxe/ });
});

t.test("Basic stands in where there is no session to be had, and a wrong password is tried once", async (t) => {
  for (const sessions of ["unlinked", "refused", "full", "unlocated"] as const) {
    const bmc = await bmcWith(t, { sessions });
    t.equal(await bmc.power.status(signal), "off");
    await bmc.power.close();
    t.equal(bmc.seen.basic > 0, sessions !== "unlocated", sessions);
    t.equal(bmc.sessions.size, 0);
  }
  for (const sessions of [undefined, "unlinked", "refused"] as const) {
    const { power, seen } = await bmcWith(t, { sessions }, { password: "wrong" });
    await t.rejects(power.on(signal), { kind: "credentials", message: /turned down the user or/ });
    await power.close();
    t.equal(seen.failedLogins, 1);
  }
});

t.test("a failure says whether asking again may help, in the BMC's words but without the password", async (t) => {
  const onReset = (act) => ({ intercept: (request, response) => request.url.endsWith("Reset") && act(response) });
  const saying = (status: number, message: string) =>
    onReset((response) => response.writeHead(status).end(JSON.stringify({ error: { message } })));
  const cases: [Quirks, string, RegExp][] = [
    [{ readOnly: true }, "refused", /HTTP 403: The account may only read$/],
    [saying(400, `bad\n\x1b${PASSWORD}`), "refused", /HTTP 400: bad \*\*\*$/],
    [saying(400, "SYS518: not ready"), "unreachable", /not ready/],
    [saying(400, "iLO.2.18.UnableToModifyDuringSystemPOST"), "unreachable", /POST$/],
    [onReset((response) => response.destroy()), "unreachable", /gave no answer: ECONNRESET/],
    [{ intercept: (_, response) => response.end("<html>") }, "refused", /as a Redfish service does/],
  ];
  for (const [quirks, kind, message] of cases) {
    const { power, seen } = await bmcWith(t, { ...quirks, power: "On" });
    await t.rejects(power.off(signal), { kind, message });
    t.ok(seen.requests.filter((request) => request.endsWith("Reset")).length <= 1, "no reset is sent twice");
  }
});

t.test("an abort ends a request that hangs, and the session is still closed", async (t) => {
  const patience = new AbortController();
  const intercept = (request) => request.url.endsWith("/Systems") && (patience.abort(), true);
  const { power, sessions } = await bmcWith(t, { intercept });
  await t.rejects(power.status(patience.signal), { kind: "unreachable", message: /didn't answer in time/ });
  await power.close();
  t.equal(sessions.size, 0);
});
