import { readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { launch } from "../cli/process.js";
import { dhcpClient, nthMac } from "../support/dhcp-client.js";
import { folderWith, writeFiles } from "../support/folder.js";

const config = (network, more = "") => `
networks: [{ interface: lo, ${network} }]
ports: { dhcp: 0, pxe: 0, tftp: 0, http: 0 }
admin: { listen: "127.0.0.1:0" }
${more}`;

t.test(
  "SIGHUP reloads with no packet lost, keeps the old config at a fault, and names what needs a restart",
  async (t) => {
    const cwd = folderWith(t, { "c.yaml": config("range: 127.0.1.1-127.0.8.254") });
    const daemon = launch(t, ["serve", "--config", "c.yaml"], { cwd });
    const { ports, admin } = JSON.parse((await daemon.prints(/^.*"msg":"ready".*$/m))[0]);
    const dhcp = await dhcpClient(t, ports.dhcp);
    let clients = 0;
    const lease = () => dhcp.lease(nthMac(++clients));
    const reload = (text, pattern) => {
      writeFiles(cwd, { "c.yaml": text });
      daemon.child.kill("SIGHUP");
      return daemon.prints(pattern);
    };

    // This client never asks twice, so a lost packet would fail it.
    let isDone = false;
    const busy = (async () => {
      while (!isDone && clients < 200) t.match((await lease()).yiaddr, /^127\.0\.[1-8]\./);
    })();
    for (const minutes of [2, 3, 4])
      await reload(
        config(`range: 127.0.1.1-127.0.8.254, leaseTime: ${minutes}m`),
        new RegExp(`(changed networks"[^]*){${minutes - 1}}`),
      );
    isDone = true;
    await busy;

    const moved = "range: 127.0.9.1-127.0.9.9, dns: 127.0.0.53";
    await reload(
      config(moved, "assets: elsewhere\nlimits: { machines: 1000 }"),
      /changed networks, limits\. These need a restart: assets/,
    );
    const reply = await lease();
    t.same([reply.yiaddr, [...reply.options[6]]], ["127.0.9.1", [127, 0, 0, 53]]);

    await reload(
      config("range: 10.0.0.1-10.0.0.9", "enrollment: closed"),
      /wasn't reloaded, and the old one stays: c.yaml:2: networks\[0\].range/,
    );
    await reload(config(moved).replace("interface: lo", "interface: l0"), /old one stays: .*there is no interface l0/);
    await reload("networks: [", /old one stays[^]*old one stays: c.yaml:1/);
    t.equal((await lease()).yiaddr, "127.0.9.2");

    await reload(config(moved, "enrollment: closed"), /changed enrollment, limits"/);
    const headers = { authorization: `Bearer ${readFileSync(join(cwd, "data/admin.token"), "utf8").trim()}` };
    const explained = await (await fetch(`${admin}/api/v1/machines/02:00:00:00:99:99/explain`, { headers })).json();
    t.match(explained.nextBoot.reason, "enrollment is closed");
    daemon.child.kill("SIGTERM");
    t.match(await daemon.ended, { code: 0 });
  },
);
