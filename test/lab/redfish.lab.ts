// The Redfish mock is ours, so two clients that aren't must find it to be a Redfish service.
import t from "tap";
import { PASSWORD, startRedfish, USER, type Quirks } from "../support/redfish.js";
import { attempt, run } from "./support/command.js";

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
