import t from "tap";
import { debianImage } from "./support/debian-image.js";
import { checkDisklessPair, restartingGuest } from "./support/diskless-pair.js";
import { assetsWithKits } from "./support/diskless.js";
import { Lab } from "./support/lab.js";

t.test("two guests with no disk boot one image, and a persistent one keeps its files", async (t) => {
  const lab = new Lab(t);
  const { assets } = await assetsWithKits(t, lab, (await debianImage()).raw, ["x86_64"]);
  await checkDisklessPair(t, lab, assets, [
    restartingGuest("bios", "52:54:00:ab:17:01"),
    restartingGuest("uefi-pxe", "52:54:00:ab:17:02"),
  ]);
});
