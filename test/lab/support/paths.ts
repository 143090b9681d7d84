import { join } from "node:path";

// This file runs from dist/test/lab/support, and the compiler doesn't copy shell files there.
export const projectRoot = join(import.meta.dirname, "../../../..");

export const supportFile = (name: string) => join(projectRoot, "test/lab/support", name);
