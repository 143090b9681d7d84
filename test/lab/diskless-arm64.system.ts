import { cpSync } from "node:fs";
import t from "tap";
import { debianInstaller } from "./support/assets.js";
import { checkDisklessPair, restartingGuest } from "./support/diskless-pair.js";
import { assetsWithKits } from "./support/diskless.js";
import { Lab } from "./support/lab.js";
import { replayRom, startKernel, wholePiImage } from "./support/raspberry-pi.js";

const PI = { model: 4, mac: "dc:a6:32:00:17:02", serial: "0a1b2c3d" } as const;

t.test("the same on arm64, with one Pi that has UEFI firmware and a persistent one that has its ROM", async (t) => {
  const lab = new Lab(t);
  const { assets } = await assetsWithKits(t, lab, await wholePiImage(), ["arm64", "rpi"]);
  cpSync(await debianInstaller("arm64"), assets, { recursive: true });
  const powerOn = async (lan) => startKernel(lan, "virt", PI.mac, await replayRom(lan, PI));
  const restarted = async (lan, serial) => {
    await serial.exit();
    return powerOn(lan);
  };
  await checkDisklessPair(t, lab, assets, [
    restartingGuest("arm64-uefi", "dc:a6:32:00:17:01"),
    { mac: PI.mac, powerOn, restarted },
  ]);
});
