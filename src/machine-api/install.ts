// What the agent asks for as it writes a system's image.
import type { BootService } from "../boot/boot-service.js";
import { InstallDisk } from "../boot/install-disk.js";
import { UnusableImage } from "../disk/partition-table.js";
import { reportProgress, writingAttempt } from "../fleet/netboot/installs.js";
import { currentStep } from "../fleet/runs/run.js";
import { attemptRefOf, STATUS } from "./agent.js";
import { say, type Handler } from "./handler.js";
import { sendContent } from "./send-content.js";

/** The handler closes the disk. */
const withDisk =
  (handler: (disk: InstallDisk, ...rest: Parameters<Handler>) => Promise<unknown>): Handler =>
  async (boot: BootService, request, reply) => {
    const attempt = await writingAttempt(boot.registry, attemptRefOf(request));
    if ("result" in attempt) return say(reply, STATUS[attempt.result], attempt.text);
    const { rendered } = attempt.secrets;
    const disk = await InstallDisk.open(boot.images, rendered, currentStep(attempt.run).diskSize ?? 0).catch(
      (error: unknown) => (error instanceof UnusableImage ? error : Promise.reject(error as Error)),
    );
    if (disk instanceof UnusableImage) return say(reply, 400, `the image can't be written: ${disk.message}`);
    return handler(disk, boot, request, reply.header("cache-control", "no-store"));
  };

export const plan = withDisk(async (disk, _boot, _request, reply) => {
  await disk.close();
  return say(reply, 200, disk.plan);
});

/** One of the plan's writes, by its offset. */
export const bytes = withDisk(async (disk, { registry }, request, reply) => {
  const index = disk.writes.findIndex(({ start }) => String(start) === request.params.offset);
  const write = disk.writes[index];
  try {
    const sum = (count?: number): number =>
      disk.writes.slice(0, count).reduce((all, one) => all + one.end - one.start, 0);
    if (write) await reportProgress(registry, attemptRefOf(request), sum(index), sum());
  } catch (error) {
    await disk.close();
    throw error;
  }
  if (write) return sendContent(request, reply, disk.contentOf(write)).then(() => undefined);
  await disk.close();
  return say(reply, 400, "no write starts at that offset");
});
