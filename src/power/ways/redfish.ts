// A Redfish ComputerSystem: its power, and its boot override.
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import type { PowerVia } from "../../resources/power.js";
import type { PowerControl, PowerState } from "../way.js";
import { Link, maybe, RedfishSession } from "./redfish-session.js";

const MAX_PAGES = 32;
/** Between two looks at a power state that is changing: 14 s in all. */
const PAUSES_MS = [50, 200, 750, 1000, 2000, 2000, 2000, 3000, 3000];

/** The reset types that do each job, the best first. A hung system would ignore a graceful shutdown. */
const RESETS = {
  on: ["On", "ForceOn", "PushPowerButton"],
  off: ["ForceOff", "GracefulShutdown"],
};

const Words = maybe(z.array(z.string()));
const Page = z.object({ Members: z.array(Link), "Members@odata.nextLink": maybe(z.string()) });
const ActionInfo = z.object({ Parameters: maybe(z.array(z.object({ Name: z.string(), AllowableValues: Words }))) });
const Reset = z.object({
  target: z.string(),
  "ResetType@Redfish.AllowableValues": Words,
  "@Redfish.ActionInfo": maybe(z.string()),
});
const System = z.object({
  PowerState: maybe(z.string().toLowerCase()),
  Actions: maybe(z.object({ "#ComputerSystem.Reset": Reset })),
  Boot: maybe(
    z.object({
      BootSourceOverrideTarget: z.unknown().optional(),
      "BootSourceOverrideTarget@Redfish.AllowableValues": Words,
    }),
  ),
  "@Redfish.Settings": maybe(z.object({ SettingsObject: Link })),
});
type System = z.output<typeof System>;

const idOf = (path: string): string => path.replace(/\/+$/, "").replace(/.*\//, "");

const STATES = new Map<string | undefined, PowerState>([
  ["off", "off"],
  ...["on", "poweringon", "paused"].map((name) => [name, "on"] as const),
]);
const stateOf = ({ PowerState }: System): PowerState => STATES.get(PowerState) ?? "unknown";
const isSettled = ({ PowerState }: System): boolean => !PowerState?.startsWith("powering");

export function openRedfish(settings: PowerVia<"redfish">, password: string): PowerControl {
  const bmc = new RedfishSession(settings, password);
  let path: string | undefined;

  /** With several systems and no word on which, a guess could cut the power of another. */
  async function locate(signal: AbortSignal): Promise<string> {
    const wanted = settings.system ?? /\/Systems\/([^/]+)/i.exec(new URL(settings.url).pathname)?.[1];
    const paths: string[] = [];
    let next: string | undefined = await bmc.open(signal);
    for (let pages = 0; next !== undefined && pages < MAX_PAGES; pages++) {
      const page: z.output<typeof Page> = await bmc.get(next, Page, signal);
      paths.push(...page.Members);
      next = page["Members@odata.nextLink"];
    }
    const [found, another] = paths.filter((one) => wanted === undefined || idOf(one) === idOf(wanted));
    if (found !== undefined && another === undefined) return found;
    if (paths.length === 0) throw bmc.error("unreachable", "lists no system yet");
    const fault = wanted === undefined ? "several systems" : `no system "${wanted}"`;
    throw bmc.error("refused", `has ${fault}: set \`system\` to one of ${paths.map(idOf).join(", ")}`);
  }

  const read = async (signal: AbortSignal): Promise<System> => bmc.get((path ??= await locate(signal)), System, signal);

  /** Gives the last reading, whether or not that is as wanted. */
  async function readUntil(isWanted: (system: System) => boolean, signal: AbortSignal): Promise<System> {
    let system = await read(signal);
    for (const pause of PAUSES_MS) {
      if (isWanted(system)) break;
      // After an abort, the next read says so.
      await sleep(pause, undefined, { signal }).catch(() => undefined);
      system = await read(signal);
    }
    return system;
  }

  /** Undefined if the BMC doesn't say. */
  async function allowedResets({ Actions }: System, signal: AbortSignal): Promise<string[] | undefined> {
    const { "ResetType@Redfish.AllowableValues": inline, "@Redfish.ActionInfo": info } =
      Actions?.["#ComputerSystem.Reset"] ?? {};
    if (inline?.length) return inline;
    const { Parameters } = info === undefined ? {} : await bmc.get(info, ActionInfo, signal);
    const listed = Parameters?.find(({ Name }) => Name === "ResetType")?.AllowableValues;
    return listed?.length ? listed : undefined;
  }

  async function turn(state: "on" | "off", system: System, signal: AbortSignal): Promise<void> {
    if (stateOf(system) === state) return;
    if (state === "on" && !isSettled(system)) throw bmc.error("unreachable", "is still powering off");
    const target = system.Actions?.["#ComputerSystem.Reset"].target;
    const allowed = await allowedResets(system, signal);
    // The button would stop a machine that is running.
    const types = RESETS[state].filter((type) => type !== "PushPowerButton" || stateOf(system) === "off");
    const ResetType = types.find((type) => allowed?.includes(type) ?? true);
    if (target === undefined || ResetType === undefined)
      throw bmc.error("refused", `allows none of the reset types ${types.join(", ")}`);
    await bmc.post(target, { ResetType }, signal);
  }

  const isNotStopping = ({ PowerState }: System): boolean => PowerState !== "poweringoff";

  return {
    status: async (signal) => stateOf(await readUntil(isNotStopping, signal)),
    on: async (signal) => turn("on", await readUntil(isNotStopping, signal), signal),
    off: async (signal) => turn("off", await readUntil(isSettled, signal), signal),
    async bootFromNetwork(signal) {
      const { Boot, "@Redfish.Settings": pending } = await read(signal);
      const allowed = Boot?.["BootSourceOverrideTarget@Redfish.AllowableValues"];
      const target = ["Pxe", "UefiHttp"].find((name) => !allowed?.length || allowed.includes(name));
      if (!Boot || target === undefined) throw bmc.error("refused", "has no boot override for Pxe or UefiHttp");
      // Some BMCs take the override only in their pending settings, and others have those for the boot order alone.
      const later = pending && (await bmc.get(pending.SettingsObject, System, signal));
      const place = later?.Boot?.BootSourceOverrideTarget === undefined ? path : pending?.SettingsObject;
      // It is always sent, and never read back: some BMCs report Once as Continuous, or go on showing a spent override.
      // BootSourceOverrideMode is left alone, since that would switch the machine between UEFI and legacy.
      const override = { BootSourceOverrideEnabled: "Once", BootSourceOverrideTarget: target };
      await bmc.patch(place ?? "", { Boot: override }, signal);
    },
    close: () => bmc.close(),
  };
}
