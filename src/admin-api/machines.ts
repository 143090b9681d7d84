import type { FastifyInstance, FastifyRequest } from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import { z } from "zod";
import { Refusal } from "../documents/problems.js";
import { act, ACTION_NAMES, runWorkflow, type ActionName } from "../fleet/apply/actions.js";
import { audit, auditAlone } from "../fleet/apply/audit.js";
import { editMachine, previewEdit } from "../fleet/apply/edit.js";
import { switchPower } from "../fleet/apply/power.js";
import type { MachineRecord } from "../fleet/records/index.js";
import type { Leases } from "../fleet/leases/leases.js";
import { requireMachine, type Registry } from "../fleet/registry.js";
import { inventoryOf } from "../fleet/rules/matches.js";
import { putInventory } from "../fleet/runs/inventory.js";
import { readLogs } from "../fleet/runs/logs.js";
import { explain } from "../fleet/views/explanation.js";
import type { BootFiles } from "../fleet/views/forecast.js";
import { previewIgnition, previewStep } from "../fleet/views/preview.js";
import { machineView } from "../fleet/views/status.js";
import * as field from "../resources/fields.js";
import { Inventory } from "../resources/inventory.js";
import { POWER_VERBS } from "../resources/power-status.js";
import { Assumptions, EditPreview, Explanation } from "../resources/explanation.js";
import { Logs, Preview } from "../resources/run-status.js";
import { callerOf } from "./access.js";
import { BODY_TYPES, parseBody } from "./body.js";
import { FAILURES, flag, Named, reboot, SHOWN } from "./routes.js";

const IgnitionConfig = z.looseObject({ ignition: z.looseObject({ version: z.string() }) });

const SUMMARIES: Record<ActionName, string> = {
  approve: "Let the rules run on a machine",
  retry: "Clear a machine's failure, or have an Occupied one looked at again",
  reprovision: "Hand a machine back to its claim or the rules, which may overwrite its disk",
  cancel: "End a machine's open Run, or take back a reprovision, a retry or a power action",
};

const RunRequest = z.strictObject({
  workflow: field.name.describe("The Workflow to run"),
  force: field.boolean.default(false).describe("Run it even if it may overwrite the machine's system"),
});

const Rebooting = z.strictObject({ reboot });

const PowerRequest = z.strictObject({
  action: field.word(...POWER_VERBS).describe("What to do. `status` only reads the state"),
});

const Edit = z.strictObject({
  name: field.name.optional().describe("A new name, which declares the machine"),
  labels: z.record(z.string(), field.text.nullable()).optional().describe("Labels to set. A null removes one"),
  hold: field.boolean.optional().describe("Hold or unhold it. An apply that doesn't mention `hold` leaves this"),
  ip: field.address.nullable().optional().describe("A fixed address, which declares the machine. A null removes it"),
});

const LogQuery = z.strictObject({
  run: z.string().optional().describe("Only this Run's output"),
  after: z.string().max(512).optional().describe("The `next` of an earlier reply, to get what follows"),
});

export function addMachineRoutes(app: FastifyInstance, registry: Registry, files: BootFiles, leases: Leases): void {
  const api = app.withTypeProvider<ZodTypeProvider>();
  const common = { tags: ["machines"], params: Named };
  const rendered = async (request: FastifyRequest<{ Params: z.output<typeof Named> }>): Promise<MachineRecord> => {
    const machine = requireMachine(registry.db, request.params.name);
    const changes = [{ kind: "Machine", name: machine.spec.name }];
    await auditAlone(registry, callerOf(request), { action: "render", changes, class: "read" });
    return machine;
  };
  for (const action of ACTION_NAMES) {
    const schema = {
      ...common,
      operationId: `${action}Machine`,
      summary: SUMMARIES[action],
      querystring: action === "reprovision" ? Rebooting : z.strictObject({}),
      response: { 200: SHOWN.Machine, ...FAILURES },
    };
    api.post(`/machines/:name/${action}`, { schema }, async (request) => {
      const { reboot }: z.output<typeof Rebooting> = request.query;
      return machineView(registry, await act(registry, action, request.params.name, callerOf(request), reboot), files);
    });
  }
  api.post(
    "/machines/:name/power",
    {
      schema: {
        ...common,
        operationId: "powerMachine",
        summary: "Ask for a power action. The reply doesn't wait for it: `status.power` tells the outcome",
        consumes: BODY_TYPES,
        body: PowerRequest,
        response: { 200: SHOWN.Machine, ...FAILURES },
      },
    },
    async (request) => {
      const { action } = parseBody(PowerRequest, request.body);
      return machineView(registry, await switchPower(registry, request.params.name, action, callerOf(request)), files);
    },
  );
  api.post(
    "/machines/:name/run",
    {
      schema: {
        ...common,
        operationId: "runWorkflow",
        summary: "Open a Run of a workflow on a machine",
        consumes: BODY_TYPES,
        querystring: Rebooting,
        body: RunRequest,
        response: { 200: SHOWN.Machine, ...FAILURES },
      },
    },
    async (request) => {
      const { workflow, force } = parseBody(RunRequest, request.body);
      const machine = await runWorkflow(
        registry,
        request.params.name,
        workflow,
        force,
        callerOf(request),
        request.query.reboot,
      );
      return machineView(registry, machine, files);
    },
  );
  api.patch(
    "/machines/:name",
    {
      schema: {
        ...common,
        operationId: "editMachine",
        summary: "Rename, label, hold or unhold a machine, or fix its address",
        consumes: BODY_TYPES,
        body: Edit,
        response: { 200: SHOWN.Machine, ...FAILURES },
      },
    },
    async (request) => {
      const edit = parseBody(Edit, request.body);
      return machineView(registry, await editMachine(registry, request.params.name, edit, callerOf(request)), files);
    },
  );
  api.post(
    "/machines/:name/preview",
    {
      schema: {
        ...common,
        operationId: "previewEdit",
        summary: "Check a PATCH of a machine without making it, and tell whether it may cost the machine its disks",
        consumes: BODY_TYPES,
        body: Edit,
        response: { 200: EditPreview, ...FAILURES },
      },
    },
    (request) => previewEdit(registry, request.params.name, parseBody(Edit, request.body)),
  );
  api.get(
    "/machines/:name/logs",
    {
      schema: {
        ...common,
        operationId: "getLogs",
        summary: "What a machine's steps printed, and how each attempt ended",
        querystring: LogQuery,
        response: { 200: Logs, ...FAILURES },
      },
    },
    ({ params, query }) => readLogs(registry.db, requireMachine(registry.db, params.name), query),
  );
  const inventory = { ...common, response: { 200: Inventory, ...FAILURES } };
  app.get<{ Params: z.output<typeof Named> }>(
    "/machines/:name/inventory",
    { schema: { ...inventory, operationId: "getInventory", summary: "A machine's latest inventory" } },
    ({ params: { name } }) => {
      const found = inventoryOf(registry.db, requireMachine(registry.db, name));
      if (found) return found;
      throw new Refusal("missing", `Machine "${name}" has no inventory: \`bootsmith run inventory ${name}\` takes it`);
    },
  );
  api.put(
    "/machines/:name/inventory",
    {
      schema: {
        ...inventory,
        operationId: "putInventory",
        summary: "Replace a machine's inventory with one from elsewhere, which may leave any fact out",
        consumes: BODY_TYPES,
        body: Inventory,
      },
    },
    async (request) => {
      const given = parseBody(Inventory, request.body);
      const { name } = requireMachine(registry.db, request.params.name).spec;
      const deed = { action: "put inventory", changes: [{ kind: "Machine", name }] };
      await putInventory(registry, name, given, (tx) => audit(registry, tx, callerOf(request), deed));
      return given;
    },
  );
  api.get(
    "/machines/:name/explain",
    {
      schema: {
        ...common,
        operationId: "explainMachine",
        summary: "What a machine, or a MAC that has never been seen, would boot and why, with its timeline",
        querystring: Assumptions,
        response: { 200: Explanation, ...FAILURES },
      },
    },
    ({ params, query }) => explain(registry, params.name, query, files, leases),
  );
  api.get(
    "/machines/:name/render",
    {
      schema: {
        ...common,
        operationId: "previewStep",
        summary: "The kernel, initrds, arguments and files that a machine would be served",
        response: { 200: Preview, ...FAILURES },
      },
    },
    async (request) => previewStep(registry, await rendered(request), files.server()),
  );
  app.get<{ Params: z.output<typeof Named>; Querystring: { install?: boolean } }>(
    "/machines/:name/ignition",
    {
      schema: {
        ...common,
        operationId: "previewIgnition",
        summary: "The Ignition config that a machine would be served",
        querystring: z.strictObject({ install: flag("Give its `installIgnition` instead") }),
        response: { 200: IgnitionConfig, ...FAILURES },
      },
    },
    async (request, reply) =>
      reply
        .type("application/json")
        .send(previewIgnition(registry, await rendered(request), files.server(), request.query.install ?? false)),
  );
}
