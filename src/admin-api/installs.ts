import type { FastifyInstance } from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import { z } from "zod";
import { whyNoDiscoveryOs } from "../boot/images.js";
import type { BootService } from "../boot/boot-service.js";
import { Refusal } from "../documents/problems.js";
import { install, orderOf, requireSystem } from "../fleet/apply/install.js";
import { findMachine } from "../fleet/registry.js";
import { PI_SYSTEM } from "../fleet/rules/discovery.js";
import { inventoryOf } from "../fleet/rules/matches.js";
import type { BootFiles } from "../fleet/views/forecast.js";
import { readyCandidates } from "../fleet/views/install-candidates.js";
import { machineView } from "../fleet/views/status.js";
import { chooseDisk } from "../match/disk.js";
import { ARCHITECTURES, FIRMWARES, PI_ROM, platformOf } from "../net/client.js";
import * as field from "../resources/fields.js";
import { Installing, InstallRequest, Preparation } from "../resources/install.js";
import { architecturesOf, systemFor } from "../resources/operating-system.js";
import { callerOf } from "./access.js";
import { BODY_TYPES, parseBody } from "./body.js";
import { FAILURES, flag, Named, reboot, SHOWN } from "./routes.js";

const PrepareRequest = InstallRequest.extend({
  arch: z.enum(ARCHITECTURES).optional().describe("The architecture. Default: the first that the system has"),
  firmware: z.enum(FIRMWARES).optional().describe("`rpi` prepares the discovery OS for Raspberry Pis"),
});

const DownloadRequest = PrepareRequest.pick({ arch: true, version: true });

const Watch = z.strictObject({
  declined: field.list(field.name).default([]).describe("Machines not to offer, which go on to their disks"),
});

async function prepare(
  boot: BootService,
  { arch: given, firmware, ...request }: z.output<typeof PrepareRequest>,
): Promise<Preparation> {
  const { registry } = boot;
  orderOf(registry, registry.db, request);
  const entry = requireSystem(registry, registry.db, request.os);
  const isPi = firmware === undefined ? entry.name === PI_SYSTEM : firmware === "rpi";
  const facts = isPi ? PI_ROM : { arch: given ?? architecturesOf(entry)[0] ?? "x86_64" };
  const { arch } = facts;
  const os = systemFor(entry, arch);
  if (!os) throw new Refusal("invalid", `${entry.name} has nothing for ${arch}`);
  const status = registry.releases.request(os, arch, request.version);
  const lacking = await whyNoDiscoveryOs(boot, facts);
  if (status.state !== "Ready") return status;
  if (lacking === undefined) return { state: "Ready", message: `${os.name} ${status.release.version} is ready` };
  return {
    state: registry.discoveryBuilds.status(platformOf(facts))?.state === "Building" ? "Preparing" : "Failed",
    message: lacking,
  };
}

export function addInstallRoutes(app: FastifyInstance, boot: BootService, files: BootFiles): void {
  const api = app.withTypeProvider<ZodTypeProvider>();
  const { registry } = boot;
  const common = { tags: ["installs"], consumes: BODY_TYPES };
  api.post(
    "/machines/:name/install",
    {
      schema: {
        ...common,
        operationId: "installMachine",
        summary: "Declare a machine, if it isn't, and open a Run that installs a system on it",
        params: Named,
        querystring: z.strictObject({
          dryRun: flag(
            "Change nothing. The reply's `stake` says why it would need `force`, and `disk` which one it would write",
          ),
          reboot,
        }),
        body: InstallRequest,
        response: { 200: Installing, ...FAILURES },
      },
    },
    async (request) => {
      const { dryRun, reboot } = request.query;
      const given = parseBody(InstallRequest, request.body);
      const { machine, stake } = await install(registry, request.params.name, given, dryRun, callerOf(request), reboot);
      if (!dryRun) return { machine: machine.spec.name, run: machine.openRun, stake };
      const disks = inventoryOf(registry.db, machine)?.disks;
      const disk = disks && chooseDisk(disks, given.disk);
      return { machine: machine.spec.name, stake, disk: disk as Installing["disk"] };
    },
  );
  api.post(
    "/installs/prepare",
    {
      schema: {
        ...common,
        operationId: "prepareInstall",
        summary: "Check an install, start the downloads that it needs, and tell how far they are",
        body: PrepareRequest,
        response: { 200: Preparation, ...FAILURES },
      },
    },
    ({ body }) => prepare(boot, parseBody(PrepareRequest, body)),
  );
  api.post(
    "/operatingsystems/:name/download",
    {
      schema: {
        ...common,
        operationId: "downloadSystem",
        summary: "Start the download of a system, or try it again, before any machine needs it",
        params: z.object({ name: z.string() }),
        body: DownloadRequest,
        response: { 200: SHOWN.OperatingSystem, ...FAILURES },
      },
    },
    ({ params, body }) => {
      const entry = requireSystem(registry, registry.db, params.name);
      const { arch = architecturesOf(entry)[0] ?? "x86_64", version } = parseBody(DownloadRequest, body);
      const os = systemFor(entry, arch);
      if (!os) throw new Refusal("invalid", `${entry.name} has nothing for ${arch}`);
      registry.releases.request(os, arch, version);
      return { ...entry, status: registry.releases.describe(entry) };
    },
  );
  api.post(
    "/installs/offers",
    {
      schema: {
        ...common,
        operationId: "watchOffers",
        summary:
          "For the next ten seconds, take inventory of new machines that netboot; list those that wait for an answer",
        body: Watch,
        response: { 200: z.object({ items: z.array(SHOWN.Machine) }), ...FAILURES },
      },
    },
    async ({ body }) => {
      const declined = parseBody(Watch, body).declined.flatMap((name) => findMachine(registry.db, name)?.id ?? []);
      const offered = readyCandidates(registry, registry.installCandidates.watch(declined));
      return { items: await Promise.all(offered.map((machine) => machineView(registry, machine, files))) };
    },
  );
}
