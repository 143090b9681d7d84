import { createSocket, type Socket } from "node:dgram";
import { once } from "node:events";
import tftp from "tftp";
import { SIMULATED_CLIENT_ID } from "../dhcp/client.js";
import { Option, type Options } from "../dhcp/packet.js";
import { Refusal } from "../documents/problems.js";
import { PI_HARDWARE, pretendAgent, USUAL_HARDWARE, type Attempt, type PretendHardware } from "./agent.js";
import { identity, negotiate, type Server } from "./dhcp-client.js";
import { imagesIn, isPiModel, piIdentity, PIS, serialOf, type PiModel } from "./raspberry-pi.js";

/** DHCP option 93 for each kind of machine that can be pretended. */
export const PLATFORMS = { bios: 0, uefi: 7, "uefi-arm64": 11 };

export interface Simulation {
  readonly server: Server;
  readonly mac: string;
  readonly platform: keyof typeof PLATFORMS | PiModel;
  readonly hardware?: PretendHardware;
  /** It doesn't say that it is pretend, so it can be named and installed. Only for a daemon that has no real machines. */
  readonly passesForReal?: boolean;
  /** In place of reporting each of the agent's steps as done at once. */
  readonly perform?: (attempt: Attempt) => Promise<void>;
  /** Hears each step as it is taken. No token is shown. What it throws ends the simulation. */
  readonly tell: (protocol: string, what: string) => void;
}

export type Outcome = "booted" | "reboot" | "disk" | "waiting" | "silence";

const MAX_BOOTS = 10;

const masked = (url: string): string => url.replace(/\/run\/\w+/, "/run/TOKEN");

const marked = ({ passesForReal }: Simulation, who: Options): Options =>
  passesForReal ? who : who.set(Option.clientId, SIMULATED_CLIENT_ID);

/** Returns the start of the file as text. */
async function fetchTftp({ server, tell }: Simulation, name: string): Promise<string> {
  let [size, start] = [0, ""];
  const file = tftp.createClient({ host: server.address, port: server.ports.tftp }).createGetStream(name);
  file.on("data", (chunk: Buffer) => {
    if (size < 2 ** 16) start += chunk.toString();
    size += chunk.length;
  });
  await once(file, "end").catch((error: unknown) => {
    throw new Refusal("conflict", `TFTP of ${name} failed: ${(error as Error).message}`);
  });
  tell("TFTP", `${name}, ${size} bytes`);
  return start;
}

/** Returns the start of the body as text. */
async function fetchHttp({ tell }: Simulation, url: string, method = "GET"): Promise<string> {
  const response = await fetch(url, { method });
  const start: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
    if (size < 2 ** 20) start.push(chunk);
    size += chunk.length;
  }
  const text = Buffer.concat(start).toString();
  if (!response.ok)
    throw new Refusal("conflict", `${method} ${masked(url)} failed with ${response.status}: ${text.trim()}`);
  tell("HTTP", `${method} ${masked(url)}, ${size} bytes`);
  return text;
}

/** Only the daemon is ever asked. */
const urlsIn = (text: string, origin: string): string[] =>
  (text.match(/http:\/\/[^\s"']+/g) ?? []).filter((url) => url.startsWith(`${origin}/`));

/** Does what an iPXE script says. */
async function follow(simulation: Simulation, scriptUrl: string): Promise<Outcome> {
  const script = await fetchHttp(simulation, scriptUrl);
  const { origin } = new URL(scriptUrl);
  const [, args] = /^kernel \S+(.*)$/m.exec(script) ?? [];
  if (args === undefined) {
    simulation.tell("iPXE", /^echo (.*)$/m.exec(script)?.[1] ?? "");
    // A script that polls also has an `exit`, for when a key is pressed.
    return /^:poll$/m.test(script) ? "waiting" : "disk";
  }
  for (const url of urlsIn(script.replace(/^(kernel \S+).*$/m, "$1"), origin)) await fetchHttp(simulation, url);
  return runKernel(simulation, args, origin);
}

/** Does what a kernel with those arguments would. */
async function runKernel(simulation: Simulation, args: string, origin: string): Promise<Outcome> {
  const ours = (text: string): string[] => urlsIn(text, origin);
  const [attempt] = ours(/ bootsmith\.attempt=\S+/.exec(args)?.[0] ?? "");
  if (attempt) {
    // It takes no root, which would leave a file behind.
    await fetchHttp(simulation, `${attempt}/done`, "POST");
    return "booted";
  }
  if (args.includes(" bootsmith.server=")) {
    const { mac, platform, hardware = isPiModel(platform) ? PI_HARDWARE : USUAL_HARDWARE, tell } = simulation;
    const arch = platform === "bios" || platform === "uefi" ? "x86_64" : "aarch64";
    const pi = isPiModel(platform) ? { name: PIS[platform].name, serial: serialOf(mac) } : undefined;
    const ending = await pretendAgent(
      origin,
      { mac, arch, hardware, pi },
      (what) => tell("Agent", what),
      simulation.perform,
    );
    return ending === "wait" ? "waiting" : "reboot";
  }
  let callback = ours(args).find((url) => url.endsWith("/done"));
  for (const url of ours(args).filter((candidate) => /\/run\/\w+\/(?!steps\/)/.test(candidate))) {
    const config = await fetchHttp(simulation, url);
    callback ??= ours(config.replace(/\\[nt"]/g, " ")).find((candidate) => candidate.endsWith("/done"));
  }
  if (callback) await fetchHttp(simulation, callback, "POST");
  return "booted";
}

async function powerOnPi(simulation: Simulation, socket: Socket, model: PiModel): Promise<Outcome> {
  const { server, mac, tell } = simulation;
  const offer = await negotiate(socket, server, mac, marked(simulation, piIdentity(model, mac)));
  tell("DHCP", `its ROM gets ${offer ? (offer.address ?? "a proxy offer") : "no answer"}`);
  if (!offer) return "silence";
  const own = (name: string): Promise<string> => fetchTftp(simulation, `${serialOf(mac)}/${name}`);
  const start = async (): Promise<string> => {
    if (model === "rpi3") await fetchTftp(simulation, "bootcode.bin");
    for (const name of PIS[model].files) await own(name);
    return own("config.txt");
  };
  const config = await start().catch((error: unknown) => tell("TFTP", (error as Error).message));
  if (typeof config !== "string") return "disk";
  const args = await own("cmdline.txt");
  for (const name of imagesIn(config)) await own(name);
  return runKernel(simulation, ` ${args}`, `http://${server.address}:${server.ports.http}`);
}

async function powerOn(simulation: Simulation, socket: Socket): Promise<Outcome> {
  const { server, mac, platform, tell } = simulation;
  if (isPiModel(platform)) return powerOnPi(simulation, socket, platform);
  for (const ipxe of [false, true]) {
    const who = ipxe ? "iPXE" : "firmware";
    const offer = await negotiate(socket, server, mac, marked(simulation, identity(PLATFORMS[platform], ipxe)));
    if (!offer) {
      tell("DHCP", `${who} gets no answer`);
      return "silence";
    }
    tell("DHCP", `${who} gets ${offer.address ?? "a proxy offer"} and ${offer.file || "no boot file"}`);
    if (!offer.file) return "disk";
    if (ipxe) return follow(simulation, offer.file);
    await fetchTftp(simulation, offer.file);
  }
  return "silence";
}

/** Boots a pretend machine through real DHCP, TFTP and HTTP, from the daemon's own host. */
export async function simulate(simulation: Simulation): Promise<Exclude<Outcome, "reboot">> {
  const { address } = simulation.server;
  const socket = createSocket("udp4");
  try {
    await once(socket.bind(0, address), "listening").catch(() => {
      throw new Refusal(
        "conflict",
        `a simulated machine must run on the daemon's host, and this host doesn't have the address ${address}`,
      );
    });
    for (let boots = 1; ; boots++) {
      const outcome = await powerOn(simulation, socket);
      if (outcome !== "reboot") return outcome;
      if (boots === MAX_BOOTS) return "waiting";
      simulation.tell("Agent", "reboots the machine");
    }
  } finally {
    socket.close();
  }
}
