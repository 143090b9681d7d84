import { readdirSync, readFileSync } from "node:fs";
import t from "tap";
import { DiscoveryBuilder } from "../../src/discovery/builder.js";
import { builderWith, workflow } from "../discovery/builder-rig.js";
import { eventually } from "../support/daemon.js";
import { writeFiles } from "../support/folder.js";

const MINUTE = 60_000;

t.test("a daemon clears what its own killed build left, and not another's", async (t) => {
  const { at, registry, assets, builder, archive, asked } = await builderWith(t);
  archive.hang();
  builder.request("x86_64");
  await asked();
  await new DiscoveryBuilder(registry, assets, at("other-data"), archive.settings).stop();
  t.equal(readdirSync(at("tmp")).length, 1);
  await new DiscoveryBuilder(registry, assets, at("data"), archive.settings).stop();
  t.same(readdirSync(at("tmp")), []);
  t.same(readdirSync(at("assets/discovery/x86_64")), []);
});

t.test("with no network it says what to do, and tries again later rather than for each request", async (t) => {
  const { builder, apply, advance, told, doctor, failure, archive } = await builderWith(t);
  archive.state.down = true;
  await apply(workflow());
  const { message } = await failure();
  t.match(
    message,
    /InRelease: .*mirrors:.*discovery build --arch x86_64.*initrd.img to \S+discovery\/x86_64.*overwrite: true/,
  );
  t.match(message, "after 1 min");
  t.match(await doctor(), [{ result: "problem", message: "InRelease" }]);
  builder.request("x86_64");
  await builder.review();
  t.same(told(), ["build", "failed"]);

  advance(MINUTE);
  await builder.review();
  t.match((await failure()).message, "after 2 min");

  archive.state.down = false;
  advance(2 * MINUTE);
  await builder.review();
  await eventually(() => told().includes("ready"));
  t.same(told(), ["build", "failed", "build", "failed", "build", "ready"]);
});

t.test("a failure is forgotten once an image is copied in", async (t) => {
  const { folder, builder, failure, archive } = await builderWith(t);
  archive.state.down = true;
  builder.request("x86_64");
  await failure();
  writeFiles(folder, { "assets/discovery/x86_64/vmlinuz": "mine", "assets/discovery/x86_64/initrd.img": "mine" });
  await builder.review();
  t.equal(builder.status("x86_64"), undefined);
});

t.test("a build that hangs is ended", async (t) => {
  const { builder, advance, failure, archive, asked } = await builderWith(t);
  archive.hang();
  builder.request("x86_64");
  await asked();
  advance(61 * MINUTE);
  await builder.review();
  t.match((await failure()).message, "it took more than 60 minutes");
});

t.test("the user's files are never replaced", async (t) => {
  const { folder, at, builder, told, failure, archive, asked } = await builderWith(t, {
    "assets/discovery/arm64/vmlinuz": "half",
  });
  builder.request("arm64");
  t.match((await failure("arm64")).message, "has vmlinuz but no usable image. Delete vmlinuz");
  t.equal(readFileSync(at("assets/discovery/arm64/vmlinuz"), "utf8"), "half");

  const release = archive.hang();
  builder.request("x86_64");
  await asked();
  writeFiles(folder, { "assets/discovery/x86_64/vmlinuz": "mine", "assets/discovery/x86_64/initrd.img": "mine" });
  release();
  await eventually(() => told().includes("cancelled"));
  t.equal(builder.status("x86_64"), undefined);
  for (const name of ["vmlinuz", "initrd.img"])
    t.equal(readFileSync(at(`assets/discovery/x86_64/${name}`), "utf8"), "mine");
});
