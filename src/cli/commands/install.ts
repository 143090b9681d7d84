import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { decode, readDocuments } from "../../documents/documents.js";
import { Refusal, type Problem } from "../../documents/problems.js";
import { chooseDisk, describeDisk } from "../../match/disk.js";
import { parseMac } from "../../net/mac.js";
import { isPiMac } from "../../net/raspberry-pi.js";
import type { Installing } from "../../resources/install.js";
import type { OperatingSystem } from "../../resources/operating-system.js";
import { UserName } from "../../resources/steps.js";
import { sampleOf } from "../../resources/system-steps.js";
import { formatMemory } from "../../text/size.js";
import { agrees, confirm, dropTypedAhead } from "../client/ask.js";
import { Board } from "../client/board.js";
import { Client, pathOf } from "../client/client.js";
import { EXIT } from "../client/exit-codes.js";
import { askForFiles, awaitFiles, awaitInstall, retryUntilReachable, POLL_MS } from "../client/install-progress.js";
import { caller, sshKeysOf } from "../client/login.js";
import { awaitPower, REBOOT_HELP } from "../client/power-progress.js";
import type { ShownMachine } from "../client/tables.js";
import { collect } from "../site/files.js";

interface Flags {
  name?: string;
  user?: string;
  sshKey?: string[];
  disk?: string;
  config?: string;
  wait?: boolean;
  yes?: boolean;
  reboot?: boolean;
}

type DiskChoice = string | Record<string, unknown>;

interface Request {
  readonly os: string;
  readonly disk?: DiskChoice;
  readonly name?: string;
}

const UNCHANGED = "Nothing was changed.";

function diskOf(text: string): DiskChoice {
  if (!text.trimStart().startsWith("{")) return /^\w+$/.test(text) ? `/dev/${text}` : text;
  const problems: Problem[] = [];
  const [match] = readDocuments(text, "--disk", problems);
  if (problems.length > 0) throw Refusal.of(problems);
  return match?.value as DiskChoice;
}

function configOf(file: string): string {
  try {
    const text = decode(readFileSync(file), file);
    if (text.trim() === "") throw new Error(`${file} is empty`);
    return text;
  } catch (error) {
    throw error instanceof Refusal ? error : new Refusal("missing", `--config: ${(error as Error).message}`);
  }
}

function userOf(given: string | undefined): string {
  const user = given ?? caller().name;
  const fault = UserName.safeParse(user).error?.issues[0]?.message;
  if (fault) throw new Refusal("invalid", `the user "${user}" ${fault}${given ? "" : ": name another with --user"}`);
  return user;
}

async function requestOf(client: Client, given: string, { name, user, sshKey, disk, config }: Flags): Promise<Request> {
  const [os = "", version] = given.split(/@(.*)/s);
  const { ssh = true } = sampleOf(await client.call<OperatingSystem>("GET", pathOf("OperatingSystem", os)));
  const login = ssh
    ? { user: userOf(user), sshKeys: sshKeysOf(sshKey) }
    : { user, sshKeys: sshKey && sshKeysOf(sshKey) };
  const rest = {
    version,
    ...login,
    disk: disk && diskOf(disk),
    config: config === undefined ? undefined : configOf(config),
  };
  return { os, name, ...rest };
}

/** What a person needs in order to tell which machine it is, and what is on it. */
function describeMachine({ macs, status }: ShownMachine): string {
  const { manufacturer, model = status.model, serial, cpu, memory, disks } = status.inventory ?? {};
  const facts = [
    [manufacturer, model].filter(Boolean).join(" ") || status.vendor,
    serial && `serial ${serial}`,
    cpu?.model,
    memory && formatMemory(memory),
    [status.firmware, status.arch].filter(Boolean).join(" "),
    macs.join(", "),
  ];
  // Once a system is installed, the inventory's account of the disks' contents is out of date.
  const isStale = status.disk !== "blank" && status.disk !== "occupied" && status.disk !== "unknown";
  const lines = disks?.map((disk) => {
    const holds = disk.blank ? "blank" : (disk.holds ?? "couldn't be read");
    return isStale ? describeDisk(disk) : `${describeDisk(disk)}: ${holds}`;
  });
  const system = status.system && `it runs ${status.system.os} ${status.system.version}`;
  return [facts.filter(Boolean).join(", "), ...(lines ?? ["its disks haven't been looked at"]), system ?? []]
    .flat()
    .map((line) => `  ${line}`)
    .join("\n");
}

const start = (client: Client, machine: string, request: object, dryRun = false, reboot = false): Promise<Installing> =>
  client.call(
    "POST",
    `${pathOf("Machine", machine)}/install?dryRun=${String(dryRun)}&reboot=${String(reboot)}`,
    request,
  );

/**
 * The disk that a forced install would erase, going by the inventory that is shown. Nothing checks that disk's contents
 * again, and a kernel name can be another disk's at the next boot, so the request names it by its stable path.
 */
function erasure(shown: ShownMachine | undefined, request: Request): { request: Request; line: string } {
  const disks = shown?.status.inventory?.disks;
  const disk = disks && chooseDisk(disks, request.disk);
  if (disk === undefined)
    return {
      request,
      line: `  to be erased: ${request.disk ? "the --disk" : "its only fixed disk"}, whatever it holds`,
    };
  if (typeof disk === "string") return { request, line: `  unless its disks have changed, this will fail: ${disk}` };
  const isByName = request.disk === `/dev/${disk.name ?? ""}`;
  return {
    request: isByName ? { ...request, disk: disk.path ?? request.disk } : request,
    line: `  to be erased: ${describeDisk(disk)}`,
  };
}

/** Every machine is checked, and every file is here, before the first is given its Run. */
async function installNamed(
  client: Client,
  board: Board,
  names: string[],
  request: Request,
  flags: Flags,
): Promise<Installing[]> {
  const plans = new Map<string, { given: string; stake?: string; shown?: ShownMachine }>();
  for (const given of names) {
    const { machine, stake } = await start(client, given, request, true, flags.reboot);
    plans.set(machine, { given, stake, shown: await client.find<ShownMachine>("Machine", given) });
  }
  // A MAC with no record can have something to lose too: its machine was deleted, or the site is in quarantine.
  const losses = [...plans.values()].flatMap(({ given, stake, shown }) =>
    stake === undefined
      ? []
      : [`${shown?.name ?? given} ${stake}:`, ...(shown ? [describeMachine(shown)] : []), erasure(shown, request).line],
  );
  if (losses.length > 0) {
    console.error(losses.join("\n"));
    if (!flags.yes) await confirm(`Installing ${request.os} erases the disk that it goes on.`);
  }
  const kinds = Array.from(plans.values(), ({ given, shown }) => ({
    arch: shown?.status.arch,
    firmware:
      shown?.status.firmware ?? (shown?.serial || isPiMac(shown?.macs[0] ?? parseMac(given) ?? "") ? "rpi" : undefined),
  }));
  for (const kind of new Map(kinds.map((one) => [JSON.stringify(one), one])).values()) {
    if (flags.wait ?? flags.reboot) await awaitFiles(client, board, { ...request, ...kind });
    else await askForFiles(client, { ...request, ...kind });
  }
  // The question and the download may have taken an hour, and consent is only for what was shown.
  for (const { given, stake } of plans.values()) {
    const { stake: now } = await start(client, given, request, true);
    if (now !== undefined && now !== stake) throw new Refusal("conflict", `Meanwhile, ${given} ${now}. ${UNCHANGED}`);
  }
  const started: Installing[] = [];
  for (const { given, stake, shown } of plans.values()) {
    const order = stake === undefined ? request : { ...erasure(shown, request).request, force: true };
    started.push(await start(client, given, order, false, flags.reboot));
  }
  return started;
}

/** Asks whether to install on a new machine, and starts that. Undefined if the answer is no. */
async function offer(
  client: Client,
  machine: ShownMachine,
  request: Request,
  yes?: boolean,
): Promise<Installing | undefined> {
  console.error(`A new machine has netbooted:\n${describeMachine(machine)}`);
  const checked = await start(client, machine.name, request, true).catch((error: unknown) => {
    if (!(error instanceof Refusal)) throw error;
    console.error(error.message);
  });
  if (!checked) return undefined;
  const force = checked.stake !== undefined;
  const erased = force ? erasure(machine, request) : undefined;
  if (erased) console.error(erased.line);
  const question = `${force ? "ERASE its disk, and install" : "Install"} ${request.os} on it${request.name ? `, as ${request.name}` : ""}?`;
  const covered = yes && machine.status.disk === "blank" && !force;
  if (!covered && process.stdin.isTTY) await dropTypedAhead();
  const answer = covered || (process.stdin.isTTY ? await agrees(question) : false);
  if (answer === undefined) throw new Refusal("conflict", UNCHANGED);
  if (answer) return start(client, machine.name, { ...(erased?.request ?? request), force });
  if (!process.stdin.isTTY) console.error("Its disks aren't known to be blank, which is all that --yes covers.");
  return undefined;
}

async function installNext(client: Client, board: Board, request: Request, { yes }: Flags): Promise<Installing> {
  const { os, name } = request;
  if (name !== undefined && (await client.find<ShownMachine>("Machine", name)))
    throw new Refusal(
      "conflict",
      `Machine "${name}" exists already: \`bootsmith install ${os} ${name}\` installs that one`,
    );
  if (!yes && !process.stdin.isTTY)
    throw new Refusal(
      "conflict",
      "there is no terminal to ask on: name the machine, or give --yes to take the next blank one",
    );
  console.error(`Preparing ${os}. Until that is done, a machine that netboots is sent to its disk.`);
  await awaitFiles(client, board, request);
  const declined: string[] = [];
  const watch = (): Promise<{ items: ShownMachine[] }> => client.call("POST", "installs/offers", { declined });
  await watch();
  console.error("Waiting for a new machine. Switch it on or restart it, with the network first in its boot order.");
  // The daemon stops waiting soon after this command does, so it must hear from it during a question too.
  const heartbeat = setInterval(() => void watch().catch(() => undefined), 2000);
  try {
    for (;;) {
      await sleep(POLL_MS);
      const [machine] = (await retryUntilReachable(board, watch)).items;
      const started = machine && (await offer(client, machine, request, yes));
      if (started) return started;
      if (!machine) continue;
      declined.push(machine.name);
      console.error("It goes on to its own disk. Waiting for another.");
    }
  } finally {
    clearInterval(heartbeat);
  }
}

export const installCommand = new Command("install")
  .description("install an operating system, on the machines named or on the next new one that netboots")
  .argument("<os>", "a system that `get os` lists; NAME@VERSION pins a version")
  .argument("[machine...]", "names or MACs")
  .option("--name <name>", "the name and hostname for one machine that isn't declared yet")
  .option("--user <name>", "who can log in and use sudo (default: you)")
  .option("--ssh-key <file>", "a public key, or a file of them; repeatable (default: yours, in ~/.ssh)", collect)
  .option("--disk <disk>", "a path, or a match such as `'{ rotational: false }'` (default: the only fixed disk)")
  .option(
    "--config <file>",
    "a cloud-config, a Butane config or an answer file, which is a template and is merged over Bootsmith's",
  )
  .option("--wait", "show progress, print the ssh command, and exit with 1 unless every machine comes up")
  .option("--reboot", REBOOT_HELP)
  .option("-y, --yes", "don't ask: erase the machines named, or take the next new one whose disks are blank")
  .action(async (os: string, names: string[], flags: Flags, command: Command) => {
    if (flags.name !== undefined && names.length > 1) throw new Refusal("invalid", "--name is for one machine");
    if (flags.reboot && names.length === 0) throw new Refusal("invalid", "--reboot needs a machine's name");
    const [client, board] = [Client.for(command), new Board()];
    const request = await requestOf(client, os, flags);
    const started =
      names.length > 0
        ? await installNamed(client, board, names, request, flags)
        : [await installNext(client, board, request, flags)];
    const rebooted = flags.reboot ? started.map(({ machine }) => machine) : [];
    const unstarted = await awaitPower(client, board, rebooted, "reboot", console.error);
    if (!flags.wait) {
      for (const { machine } of started)
        console.log(
          `${machine}: ${request.os} is installed at its next netboot. \`bootsmith explain ${machine}\` shows how far it is`,
        );
      return;
    }
    console.error("Ctrl-C stops only this display. `bootsmith cancel MACHINE` stops the install.");
    const results = await Promise.all(
      started.filter(({ machine }) => !unstarted.has(machine)).map((one) => awaitInstall(client, board, one, request)),
    );
    if (results.includes(false)) process.exitCode = EXIT.failed;
  });
