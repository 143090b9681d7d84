// The story that the demo tells in the terminal.
import { USUAL_HARDWARE, PI_HARDWARE, type PretendHardware } from "../../simulate/agent.js";
import { simulate } from "../../simulate/machine.js";
import { progressOf } from "../client/claim-progress.js";
import { tableOf, type Shown, type ShownClaim } from "../client/tables.js";
import { narrateBoot } from "../commands/simulate.js";
import type { ComputerSpec, Lan } from "./computer.js";

const GIB = 2 ** 30;
export const SERVER: PretendHardware = { cores: 8, memory: 16 * GIB, disks: [960e9, 960e9] };

const PC: ComputerSpec = { mac: "52:54:00:ab:cd:ef", platform: "bios", hardware: USUAL_HARDWARE };
const PI: ComputerSpec = { mac: "dc:a6:32:12:34:56", platform: "rpi4", hardware: PI_HARDWARE };
const LAPTOP: ComputerSpec = {
  mac: "52:54:00:12:34:56",
  platform: "uefi",
  hardware: { ...USUAL_HARDWARE, used: true },
};
const GOOD: ComputerSpec = { mac: "3c:ec:ef:00:00:01", platform: "uefi", hardware: SERVER };
export const BAD: ComputerSpec = {
  ...GOOD,
  mac: "3c:ec:ef:00:00:02",
  hardware: { ...SERVER, memory: 8 * GIB, disks: [960e9] },
};

/** As the story leaves them. */
export const TOUR_COMPUTERS: ComputerSpec[] = [
  ...[PC, GOOD].map((spec) => ({ ...spec, hardware: { ...spec.hardware, used: true } })),
  ...[PI, LAPTOP, BAD],
];

const CLAIM = {
  ...{ kind: "Claim", name: "workers", match: { "labels.pool": "ci", memory: "16GiB" }, workflow: "install" },
  providers: ["networking", "vault"],
};

type Scene = (lan: Lan) => Promise<unknown>;

const boot =
  (spec: ComputerSpec): Scene =>
  ({ client }) =>
    narrateBoot(client, { ...spec, passesForReal: true });

const approve =
  (spec: ComputerSpec): Scene =>
  async (lan) => {
    await lan.client.call("POST", `machines/${spec.mac}/approve`);
    await boot(spec)(lan);
  };

/** Its wait for approval goes untold. */
const admit =
  (spec: ComputerSpec): Scene =>
  async (lan) => {
    await simulate({ ...spec, server: lan.server, passesForReal: true, tell: () => undefined });
    await approve(spec)(lan);
  };

const claim: Scene = async ({ client }) => {
  const bound = await client.call<ShownClaim>("PUT", "claims/workers", CLAIM);
  for (const line of progressOf(bound)) console.log(`  ${line}`);
};

const supply: Scene = async (lan) => {
  await lan.client.call("PUT", "claims/workers/providers/vault", { values: { joinToken: "pretend" } });
  await boot(GOOD)(lan);
};

const STORY: [story: string, play: Scene][] = [
  ["An unknown PC is switched on. Here, nothing runs on a new machine until somebody approves it.", boot(PC)],
  [
    "Somebody does. No rule gives it a workflow, so it gets the default one, once a look has found its disk blank.",
    approve(PC),
  ],
  ["A Raspberry Pi is switched on and approved. A rule catches it by the model that its ROM tells.", admit(PI)],
  ["The PC is switched on again. It is provisioned now, so nothing reinstalls it.", boot(PC)],
  [
    "A laptop with somebody's files on it is approved by mistake. The look finds them, and nothing is written.",
    admit(LAPTOP),
  ],
  ["Somebody claims a server, although there is none yet.", claim],
  ["A server comes. The discovery OS finds half the memory that was promised, and a disk missing.", admit(BAD)],
  ["Another passes its check.", admit(GOOD)],
  ["The claim has taken it, and waits for a secret.", claim],
  ["The secret arrives, and the server is installed for its claim.", supply],
];

export async function tour(lan: Lan): Promise<void> {
  for (const [story, play] of STORY) {
    console.log(`\n${story}`);
    await play(lan);
  }
  console.log(`\n${tableOf(await lan.client.list<Shown>("Machine"))}`);
}
