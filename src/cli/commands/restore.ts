import { createReadStream } from "node:fs";
import type { Readable } from "node:stream";
import { Command } from "commander";
import { describeFolder, whyPublic } from "../../daemon/assets-guard.js";
import type { RestoreOptions } from "../../daemon/restore.js";
import { BackupReader } from "../../backup/backup-file.js";
import { Refusal } from "../../documents/problems.js";
import { Client } from "../client/client.js";
import { withProgress } from "../client/progress.js";

const QUARANTINE = `The site is in quarantine, since machines may have been installed after the backup. Diskless ones go on, and the rest boot their disks.
Declare each that has a system with \`provisioned: true\`, and \`bootsmith approve\` each that is to be installed.
When none is left out, \`bootsmith unquarantine\` gives the rules and claims their way again.`;

export const restoreCommand = new Command("restore")
  .description("fill a data folder, or etcd, from a backup, while no daemon uses it")
  .argument("<file>", "the backup, or - for standard input")
  .option("--config <file>", "the daemon's config file, which names the data folder or store.etcd")
  .option("--force", "replace the data that is there, and keep the old in the data folder")
  .option("--no-quarantine", "nothing was installed after the backup, so rules and claims may overwrite disks at once")
  .action(async (file: string, _flags: unknown, command: Command) => {
    const flags = command.optsWithGlobals<RestoreOptions & { data?: string; config?: string; server?: string }>();
    if (flags.server !== undefined)
      throw new Refusal(
        "invalid",
        "restore doesn't use --server: run it on the daemon's host, with the daemon stopped",
      );
    if ((flags.data ?? flags.config) === undefined)
      throw new Refusal("invalid", "name the data folder with --data or --config");
    const { readConfig } = await import("../serve-config.js");
    const { data, assets, store } = readConfig(flags);
    const exposure = whyPublic(data, describeFolder(assets));
    if (exposure) throw new Refusal("invalid", `the data folder ${data} ${exposure}. Move one of them`);
    const { restore } = await import("../../daemon/restore.js");
    const open = (): Readable => (file === "-" ? process.stdin : createReadStream(file));
    const backup = new BackupReader(file === "-" ? "standard input" : file, open);
    const { machines, quarantined, kept } = await withProgress("Restoring", () =>
      restore(backup, data, { ...flags, etcd: store.etcd }),
    );
    console.log(
      `Restored the backup of ${backup.header.time} into ${store.etcd ? "etcd" : data}. Machines: ${machines}`,
    );
    if (kept) console.log(`The data that was there is now ${kept}`);
    if (quarantined) console.log(QUARANTINE);
  });

export const unquarantineCommand = new Command("unquarantine")
  .description("end the quarantine after a restore: rules and claims may then overwrite any disk that looks blank")
  .action(async (_flags: unknown, command: Command) => {
    const { warnings } = await Client.for(command).call<{ warnings: string[] }>("DELETE", "quarantine");
    for (const warning of warnings) console.error(`warning: ${warning}`);
    console.log("The quarantine is lifted");
  });
