import t from "tap";
import { testDiskSafety } from "./support/disk-safety.js";

await testDiskSafety(t, "uefi-pxe");
