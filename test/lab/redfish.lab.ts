// The Redfish mock is ours, so two clients that aren't must find it to be a Redfish service. The last tests are
// those of our own client that are too slow for `npm test`.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { runOn } from "../backup/commands.js";
import { selfSigned } from "../support/certificate.js";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { PASSWORD, startRedfish, USER, type Quirks } from "../support/redfish.js";
import { attempt, run } from "./support/command.js";
import { Lab } from "./support/lab.js";
import { usePower } from "./support/power.js";

const DIRECT = ["env", "no_proxy=127.0.0.1", "REQUESTS_CA_BUNDLE=", "CURL_CA_BUNDLE="];

const SUSHY = `
import json, sys, sushy
url, user, password, how, path = sys.argv[1:]
auth = {"session": sushy.auth.SessionAuth, "basic": sushy.auth.BasicAuth}[how](user, password)
root = sushy.Sushy(url + "/redfish/v1", auth=auth, verify=False)
system = root.get_system(path)
before = system.power_state.value
system.set_system_boot_options(sushy.BootSource.PXE, sushy.BootSourceOverrideEnabled.ONCE)
system.refresh()
override = system.boot.enabled.value
system.reset_system(sushy.ResetType.ON)
system.refresh()
print(json.dumps({"before": before, "override": override, "after": system.power_state.value}))
auth.close()
`;

t.test("OpenStack's sushy netboots a system of the mock", async (t) => {
  const cases: [Quirks, string, object][] = [
    [{ systems: ["a", "b"] }, "session", {}],
    [{ etag: "required", slowReads: 1 }, "session", { after: "PoweringOn" }],
    [{ sessions: "refused", listed: "nowhere", onceAsContinuous: true }, "basic", { override: "Continuous" }],
    [{ settings: true, etag: "weak" }, "session", {}],
  ];
  for (const [quirks, how, differences] of cases) {
    const { url, systems, sessions } = await startRedfish(t, quirks);
    const system = systems.at(-1);
    const saw = await run([...DIRECT, "/usr/bin/python3", "-c", SUSHY, url, USER, PASSWORD, how, system.path]);
    t.strictSame(JSON.parse(saw), { before: "Off", override: "Once", after: "On", ...differences });
    t.strictSame(system.boots, ["Pxe"]);
    t.equal(sessions.size, 0);
  }
});

t.test(
  "DMTF's redfishtool pages through its systems, reads ActionInfo, and is turned down with a wrong password",
  async (t) => {
    const { url, systems, sessions, seen } = await startRedfish(t, {
      systems: ["a", "b", "c"],
      listed: "actionInfo",
      etag: "required",
    });
    const tool = (password: string, ...args: string[]) =>
      attempt([
        ...DIRECT,
        "redfishtool",
        "-r",
        new URL(url).host,
        "-S",
        "Always",
        "-A",
        "Session",
        "-u",
        USER,
        "-p",
        password,
        "Systems",
        ...args,
      ]);
    const { stdout } = await tool(PASSWORD, "list");
    t.match(stdout, /"Id": "a".*"Id": "b".*"Id": "c"/s);
    t.has(await tool(PASSWORD, "-I", "c", "setBootOverride", "Once", "Pxe"), { code: 0 });
    t.has(await tool(PASSWORD, "-I", "c", "reset", "On"), { code: 0 });
    t.strictSame(
      systems.map(({ boots }) => boots),
      [[], [], ["Pxe"]],
    );
    t.equal(sessions.size, 0);
    t.match(await tool("wrong", "list"), { stderr: /401/ });
    t.equal(seen.failedLogins, 1);
  },
);

t.test(
  "a certificate that Node trusts needs no pin, but only for its own name, and a pin still comes first",
  async (t) => {
    const lab = new Lab(t);
    const certificate = selfSigned("localhost");
    const { url } = await startRedfish(t, { certificate });
    const authority = join(lab.folder("authority"), "ca.pem");
    writeFileSync(authority, certificate.cert);
    const here = { lab, run: (command: string[]) => run(["env", `NODE_EXTRA_CA_CERTS=${authority}`, ...command]) };
    const status = (settings: object) =>
      usePower(here, { via: "redfish", user: USER, passwordSecret: "bmc", ...settings }, ["status"], {
        password: PASSWORD,
      });
    const named = url.replace("127.0.0.1", "localhost");
    t.strictSame(await status({ url: named }), ["off"]);
    t.match(await status({ url }), [/^refused: .* isn't trusted \(ERR_TLS_CERT_ALTNAME_INVALID\)/]);
    t.match(await status({ url: named, fingerprint: selfSigned().fingerprint }), [/^refused: .* another certificate/]);
  },
);

t.test(
  "`power status` shows the fingerprint to pin, and `--reboot` then takes a running machine to a netboot",
  async (t) => {
    const { url, fingerprint, system, sessions } = await startRedfish(t, {
      power: "On",
      etag: "stripped",
      slowReads: 2,
    });
    const site = await serve(t, { site: INSTALL_ALL });
    const declare = (more = {}) =>
      site.apply([
        { kind: "Secret", name: "bmc", value: PASSWORD },
        {
          kind: "Machine",
          name: "db",
          macs: ["52:54:00:ab:20:01"],
          power: { via: "redfish", url, user: USER, passwordSecret: "bmc", ...more },
        },
      ]);
    await declare();
    const { stdout, stderr } = await runOn(site, "power", "status", "db");
    t.match(stdout + stderr, `fingerprint: "${fingerprint}"`);
    await declare({ fingerprint });
    t.has(await runOn(site, "reprovision", "db", "--reboot"), { code: 0 });
    t.strictSame(system.resets, ["ForceOff", "On"]);
    t.strictSame(system.boots, ["Pxe"]);
    await eventually(() => sessions.size === 0);
  },
);
