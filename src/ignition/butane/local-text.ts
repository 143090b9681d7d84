// Local files that become text in the config, and not data URLs.
import { isUtf8 } from "node:buffer";
import type { Findings } from "../findings.js";
import type { Config } from "../schema.js";
import { unixLines } from "../../text/line-ends.js";
import { fill, LocalFault, type FilesDir } from "./files-dir.js";

function readText(local: string, files: FilesDir): string {
  const content = files.read(local);
  if (!isUtf8(content) || content.includes(0)) throw new LocalFault("isn't UTF-8 text: save it as UTF-8");
  // A BOM would spoil the first key, and Ignition doesn't see a backslash before CRLF as continuing a unit's line.
  return unixLines(new TextDecoder().decode(content));
}

export function expandLocalUnits({ systemd }: Config, findings: Findings, files: FilesDir): void {
  for (const unit of systemd?.units?.flatMap((own) => [own, ...(own.dropins ?? [])]) ?? []) {
    const { contentsLocal: local } = unit;
    if (local === undefined) continue;
    delete unit.contentsLocal;
    const place = findings.at(unit, "contentsLocal");
    if (unit.contents !== undefined) findings.error(place, "can't be given together with contents");
    if (local === "") continue;
    const contents = fill(unit, "contents", place, findings, () => readText(local, files));
    findings.put(unit, "contents", contents, place);
  }
}

export function expandLocalKeys({ passwd }: Config, findings: Findings, files: FilesDir): void {
  for (const user of passwd?.users ?? []) {
    const { sshAuthorizedKeysLocal: locals = [] } = user;
    delete user.sshAuthorizedKeysLocal;
    locals.forEach((local, index) => {
      const place = findings.at(locals, index);
      const text = fill(user, "sshAuthorizedKeys", place, findings, () => readText(local, files));
      for (const line of text?.split("\n").map((whole) => whole.trim()) ?? []) {
        if (line === "") continue;
        files.spend(1);
        const keys = (user.sshAuthorizedKeys ??= findings.derive([], place));
        findings.put(keys, keys.length, line, place);
      }
    });
  }
}
