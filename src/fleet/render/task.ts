import type { z } from "zod";
import { diskImage, isAbsolutePath, sha256 } from "../../resources/fields.js";
import type { StepOf } from "../../resources/steps.js";
import type { DiskChoice, Task } from "../records/index.js";
import { RenderError, type Renderer } from "./renderer.js";

/** `place` names the step in an error. */
export function renderTask(step: StepOf<Task["do"]>, place: string, data: unknown, renderer: Renderer): Task {
  const refuse = (field: string, why: string): never => {
    throw new RenderError(`${place} ${field}, once rendered, ${why}`);
  };
  const withoutNul = (field: string, text: string): string =>
    text.includes("\0") ? refuse(field, "holds a NUL, which a shell can't") : text;
  const text = (field: string, source: string): string =>
    withoutNul(field, renderer.text(`${place} ${field}`, source, data));
  const checked = (field: string, source: string, schema: z.ZodType<string>): string => {
    const result = schema.safeParse(text(field, source));
    return result.success ? result.data : refuse(field, result.error.issues[0]?.message ?? "");
  };
  const disk = (choice: DiskChoice): DiskChoice => {
    if (typeof choice !== "string") return choice;
    const path = text("disk", choice);
    return isAbsolutePath(path) ? path : refuse("disk", "isn't an absolute path");
  };
  switch (step.do) {
    case "inventory":
      return { do: step.do };
    case "script": {
      const env = Object.entries(step.env ?? {}).map(([key, source]) => [key, text(`env.${key}`, source)] as const);
      const script = withoutNul("run", renderer.shell(`${place} run`, step.run, data));
      return { do: step.do, script, env: Object.fromEntries(env) };
    }
    case "writeImage":
      return {
        do: step.do,
        image: checked("url", step.url, diskImage),
        sha256: checked("sha256", step.sha256, sha256),
        disk: disk(step.disk),
      };
    case "wipe":
      return { do: step.do, disk: step.disk === undefined ? undefined : disk(step.disk) };
  }
}
