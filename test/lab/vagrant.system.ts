import { loadavg } from "node:os";
import t from "tap";
import { Lab } from "./support/lab.js";
import { vagrantHost } from "./support/vagrant.js";

t.setTimeout(3 * 3_600_000);

void t.test("vagrant up ends with a node that Vagrant's own commands work on", async (t) => {
  t.setTimeout(3 * 3_600_000);
  const { vagrant, attempt, libvirt, downloads } = await vagrantHost(new Lab(t));
  const ssh = (name, line) => vagrant("ssh", name, "--no-tty", "--command", line);
  const bootId = () => ssh("node1", "cat /proc/sys/kernel/random/boot_id");
  const states = async () => {
    const lines = (await vagrant("status", "--machine-readable")).matchAll(/^\d+,(\w+),state,(\w+)$/gm);
    return Object.fromEntries(Array.from(lines, ([, name, state]) => [name, state]));
  };
  const timed = async (...args) => {
    const started = performance.now();
    const output = await vagrant(...args);
    const seconds = Math.round((performance.now() - started) / 1000);
    t.comment(`figure: vagrant ${args.join(" ")}: ${seconds} s, at a 15-minute load of ${loadavg()[2].toFixed(1)}`);
    return output;
  };

  t.match(await timed("up"), /node1: .*writing[^]*node1: .*booting/, "the install's stages are shown");
  t.strictSame(await states(), { server: "running", node1: "running" });
  const facts = await ssh("node1", "hostname; whoami; sudo -n whoami; . /etc/os-release; echo $VERSION_CODENAME");
  t.equal(facts, "node1\nvagrant\nroot\ntrixie\n");
  t.match(await ssh("server", "sudo bootsmith get machines"), /^node1 .*Provisioned/m);
  t.notMatch(await libvirt.virsh("net-dumpxml", "bootsmith"), /<dhcp|<forward/);

  await ssh("node1", `curl -fsS -o /dev/null ${downloads.url}/config.json`);
  const [, outward] = /HostName (\S+)/.exec(await vagrant("ssh-config", "server"));
  const [, client] = await downloads.httpd.prints(/([\d.]+)\]?:\d+: url:\/config\.json/);
  t.equal(client, outward, "the node reaches the outside with the server's address");

  await ssh("node1", "echo precious >kept");
  const first = await bootId();
  await timed("reload", "node1");
  t.not(await bootId(), first);

  await timed("halt");
  t.strictSame(await states(), { server: "shutoff", node1: "shutoff" });
  t.match(await attempt("up", "node1"), { code: 1, stderr: /Run `vagrant up server` first/ });
  await timed("up");
  t.equal(await ssh("node1", "cat kept"), "precious\n", "it keeps its files through a reload, a halt and an up");

  const daemon = () => ssh("server", "systemctl show --value --property InvocationID bootsmith");
  const earlier = await daemon();
  await vagrant("rsync", "server");
  await timed("provision", "server");
  t.not(await daemon(), earlier, "provisioning again starts a new daemon");

  await ssh("server", "sudo bootsmith reprovision 52-54-00-b5-00-01");
  t.notMatch(await vagrant("up", "node1"), /waiting for it to netboot/, "a node that is running isn't waited for");

  await vagrant("destroy", "--force", "node1");
  await timed("up", "node1");
  t.equal(await ssh("node1", "hostname; ls"), "node1\n", "its successor is installed afresh");

  await vagrant("destroy", "--force");
  t.equal((await libvirt.virsh("list", "--all", "--name")).trim(), "");
  t.notMatch(await libvirt.virsh("vol-list", "default"), /_(server|node1)/, "only the box's volumes are left");
});
