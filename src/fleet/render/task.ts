import type { z } from "zod";
import { diskImage, isAbsolutePath, sha256 } from "../../resources/fields.js";
import type { StepOf } from "../../resources/steps.js";
import type { DiskChoice, Task } from "../records/index.js";
import { RenderError, type Renderer } from "./renderer.js";

/** Renders the fields of one step, which `place` names in an error. */
export class FieldRenderer {
  constructor(
    private readonly place: string,
    private readonly data: unknown,
    private readonly renderer: Renderer,
  ) {}

  refuse(field: string, why: string): never {
    throw new RenderError(`${this.place} ${field}, once rendered, ${why}`);
  }

  text(field: string, source: string, as: "text" | "shell" = "text"): string {
    const text = this.renderer[as](`${this.place} ${field}`, source, this.data);
    return text.includes("\0") ? this.refuse(field, "holds a NUL, which a shell can't") : text;
  }

  checked(field: string, source: string, schema: z.ZodType<string>): string {
    const result = schema.safeParse(this.text(field, source));
    return result.success ? result.data : this.refuse(field, result.error.issues[0]?.message ?? "");
  }

  disk(choice: DiskChoice): DiskChoice {
    if (typeof choice !== "string") return choice;
    const path = this.text("disk", choice);
    return isAbsolutePath(path) ? path : this.refuse("disk", "isn't an absolute path");
  }
}

export function renderTask(step: StepOf<Exclude<Task["do"], "install">>, fields: FieldRenderer): Task {
  switch (step.do) {
    case "inventory":
      return { do: step.do };
    case "script": {
      const env = Object.entries(step.env ?? {}).map(
        ([key, source]) => [key, fields.text(`env.${key}`, source)] as const,
      );
      return { do: step.do, script: fields.text("run", step.run, "shell"), env: Object.fromEntries(env) };
    }
    case "writeImage":
      return {
        do: step.do,
        image: fields.checked("url", step.url, diskImage),
        sha256: fields.checked("sha256", step.sha256, sha256),
        disk: fields.disk(step.disk),
      };
    case "wipe":
      return { do: step.do, disk: step.disk === undefined ? undefined : fields.disk(step.disk) };
  }
}
