import { Command } from "commander";
import { version } from "../daemon/version.js";
import { actionCommands } from "./commands/actions.js";
import { applyCommand, diffCommand } from "./commands/apply.js";
import { auditCommand } from "./commands/audit.js";
import { backupCommand } from "./commands/backup.js";
import { claimCommand, releaseCommand } from "./commands/claim.js";
import { dashboardCommand } from "./commands/dashboard.js";
import { deleteCommand } from "./commands/delete.js";
import { demoCommand } from "./commands/demo.js";
import { describeCommand } from "./commands/describe.js";
import { discoveryCommand } from "./commands/discovery.js";
import { doctorCommand } from "./commands/doctor.js";
import { editCommands } from "./commands/edit.js";
import { eventsCommand } from "./commands/events.js";
import { EXAMPLES } from "./commands/examples.js";
import { explainCommand } from "./commands/explain.js";
import { exportCommand } from "./commands/export.js";
import { getCommand } from "./commands/get.js";
import { importCommand } from "./commands/import.js";
import { initCommand, schemaCommand } from "./commands/init.js";
import { installCommand } from "./commands/install.js";
import { logsCommand } from "./commands/logs.js";
import { powerCommand } from "./commands/power.js";
import { profileCommand } from "./commands/profile.js";
import { renderCommand } from "./commands/render.js";
import { reprovisionCommand } from "./commands/reprovision.js";
import { restoreCommand, unquarantineCommand } from "./commands/restore.js";
import { serveCommand } from "./commands/serve.js";
import { simulateCommand } from "./commands/simulate.js";
import { tokenCommand } from "./commands/token.js";
import { validateCommand } from "./commands/validate.js";

export const program = new Command("bootsmith")
  .description("A netboot server: plug a machine in, switch it on, and it becomes what your rules say.")
  .version(version)
  .option(
    "--server <url>",
    "the daemon's admin API (default: $BOOTSMITH_SERVER, else the one that is running on this host)",
  )
  .option("--data <dir>", "the daemon's data folder, which holds admin.token (default: ./data)")
  .configureHelp({ showGlobalOptions: true })
  .showHelpAfterError("(--help lists what there is)")
  .exitOverride();

const GROUPS = {
  "Starting:": [demoCommand, initCommand, serveCommand, discoveryCommand],
  "Resources:": [
    applyCommand,
    diffCommand,
    validateCommand,
    getCommand,
    describeCommand,
    deleteCommand,
    importCommand,
    schemaCommand,
  ],
  "Diagnosing:": [
    explainCommand,
    eventsCommand,
    doctorCommand,
    dashboardCommand,
    logsCommand,
    renderCommand,
    simulateCommand,
  ],
  "Machines:": [
    installCommand,
    ...actionCommands,
    reprovisionCommand,
    powerCommand,
    ...editCommands,
    profileCommand,
    claimCommand,
    releaseCommand,
  ],
  "Access:": [tokenCommand, auditCommand],
  "Backups:": [backupCommand, restoreCommand, unquarantineCommand, exportCommand],
};
for (const [heading, commands] of Object.entries(GROUPS))
  for (const command of commands) program.addCommand(command.helpGroup(heading));

function finish(command: Command): void {
  const examples = EXAMPLES[command.name()] ?? [];
  command.addHelpText("after", `\nExamples:\n${examples.map((example) => `  bootsmith ${example}`).join("\n")}`);
  for (const inner of command.commands) finish(inner.copyInheritedSettings(command));
}
finish(program);
