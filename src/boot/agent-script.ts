import { readdirSync, readFileSync } from "node:fs";
import { shellQuote } from "../template/index.js";
import { unixText } from "../text/line-ends.js";

const FOLDER = new URL("../../../agent/parts/", import.meta.url);

const PARTS = readdirSync(FOLDER)
  .filter((name) => name.endsWith(".sh"))
  .sort()
  .map((name) => unixText(readFileSync(new URL(name, FOLDER), "utf8")));

/** Only the last line runs anything, so a download that is cut off does nothing. */
export const agentScript = (server: string): string =>
  ["#!/bin/sh", `server=${shellQuote(server)}`, ...PARTS, 'main "$@"\n'].join("\n");
