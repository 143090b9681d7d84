import t from "tap";
import { Power } from "../../src/resources/power.js";

const faultsOf = (settings: object) => Power.safeParse(settings).error?.issues.map(({ path }) => path.join(".")) ?? [];

t.test("a libvirt URI can name no program, option or file", async (t) => {
  const faults = (uri: string) => faultsOf({ via: "libvirt", uri, domain: "a" });
  for (const uri of [
    "qemu:///system",
    "qemu+ssh://me@kvm.lan:2222/session",
    "qemu+tls://[fd00::1]/system",
    "xen:///system",
  ])
    t.strictSame(faults(uri), [], uri);
  for (const uri of [
    "qemu+ext:///system",
    "qemu+ssh://host/system?command=a",
    "qemu+ssh://host/system?netcat=a",
    "qemu+ssh://host/system;command=a",
    "qemu+unix:///system?socket=/a",
    "qemu+ssh://-oProxyCommand=a/system",
    "qemu+ssh://-oa@host/system",
    "qemu+ssh://%2doa/system",
    "qemu+ssh://$(a)@host/system",
    "qemu:///embed",
    "qemu:///system\nlist",
    "test:///a",
    "vmwarews:///session",
    "alias",
  ])
    t.strictSame(faults(uri), ["uri"], uri);
});

t.test("settings that would be ignored, or fail only when they are needed, are refused", async (t) => {
  const url = "http://plug.lan/";
  const login = { user: "admin", passwordSecret: "bmc" };
  t.strictSame(faultsOf({ via: "redfish", url, ...login, fingerprint: "ab".repeat(32) }), ["fingerprint"]);
  t.strictSame(faultsOf({ via: "http", on: { url }, user: "admin" }), ["passwordSecret"]);
  t.strictSame(faultsOf({ via: "http", on: { url, body: "$PASSWORD" } }), ["passwordSecret"]);
  t.strictSame(faultsOf({ via: "http", on: { url }, status: { url, whenOn: "(on" } }), ["status.whenOn"]);
  t.strictSame(faultsOf({ via: "ipmi", address: "-oops", ...login }), ["address"]);
});
