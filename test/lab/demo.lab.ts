import t from "tap";
import { keepMoving } from "../../src/cli/demo/routine.js";
import { startDemo } from "../../src/cli/demo/daemon.js";
import { tour } from "../../src/cli/demo/tour.js";
import { mirrored } from "../../src/assets/request.js";
import { catalogue } from "../../src/resources/catalogue.js";
import { simulate } from "../../src/simulate/machine.js";
import { INSTALL_ALL, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { LOGIN } from "../support/install.js";
import { until } from "./support/wait.js";

t.test("at ten times its pace, the demo goes on by itself, lets a visitor work, and doesn't grow", async (t) => {
  const demo = await startDemo(folderWith(t), 100);
  t.capture(console, "log");
  await tour(demo);
  const moving = keepMoving(demo);
  t.teardown(() => demo.close().then(() => moving));
  const { client, computers } = demo;
  const get = (path) => client.call("GET", path).catch(() => undefined);
  const statusOf = async (path) => (await get(path))?.status;
  const comes = (what, check) => Promise.race([until(what, check), moving]).then(() => t.pass(what));
  const audited = async (search) => (await get(`audit?search=${search}`)).items.length;

  await Promise.all([
    comes("a download has progress", async () => {
      const downloads = (await get("operatingsystems")).items.flatMap(({ status }) => status.downloads);
      return downloads.some(({ bytes, size }) => bytes > 0 && bytes < size);
    }),
    comes("a machine waits for approval", async () => (await get("machines?state=Unapproved")).items.length > 0),
    comes("a script fails", async () => /Input\/output error/.test(JSON.stringify(await get("runs")))),
    comes("a claim fails", async () => /Occupied/.test((await statusOf("claims/backups"))?.machines[0]?.failure)),
    comes("a claim switches a machine on", async () => (await statusOf("machines/build-1"))?.power?.state === "on"),
    comes("an install has progress", async () =>
      (await get("runs")).items.some(({ status }) => status.steps.some(({ progress }) => progress?.bytes > 0)),
    ),
  ]);

  t.equal(computers.get("52:54:00:00:02:01").isOn, false);
  await client.call("POST", "machines/spare-1/install?reboot=true", { os: "debian-13", ...LOGIN });
  await client.call("DELETE", "claims/gpu-training");
  await comes("a visitor installs a spare", async () => (await statusOf("machines/spare-1")).state === "Provisioned");

  await comes("a third job comes", () => audited("ci-job-3"));
  await comes("a newcomer takes an earlier one's place", () => audited("night-shift+delete"));
  t.equal(await get("claims/ci-job-1"), undefined, "old claims are deleted");
  t.equal((await get("machines")).items.length <= 14, true, "there are no more machines than computers");
  t.equal(computers.size, 14);
  await comes("a released machine is erased", async () =>
    (await get("runs?machine=build-1")).items.some(
      ({ workflow, status }) => workflow === "erase" && status.state === "Succeeded",
    ),
  );
  t.ok(await audited("ci+power+build-1"));

  const urls = JSON.stringify([...catalogue().values()]).match(/https?:\/\/[^/"]+/g);
  const hosts = [...urls, "http://deb.debian.org/debian"].map((url) => mirrored(url, demo.mirrors).hostname);
  t.same([...new Set(hosts)], ["127.0.0.1"], "every server of the catalogue has its stand-in");
});

t.test("a computer that is switched off during a TFTP transfer ends its boot, and not the process", async (t) => {
  const { ports } = await serve(t, { site: INSTALL_ALL });
  const tell = (protocol) => {
    if (protocol === "TFTP") throw new Error("switched off");
  };
  await t.rejects(
    simulate({ server: { address: "127.0.0.1", ports }, mac: nthMac(1), platform: "bios", tell }),
    /switched off/,
  );
});
