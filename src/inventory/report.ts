export class InventoryError extends Error {}

export const MAX_REPORT_BYTES = 1024 * 1024;
const HEADER = "bootsmith-inventory 1";
const MAX_NAMES = 20_000;
const MAX_TEXT = 128;

/** One short line that is safe to show. Undefined if nothing is left. */
export function clean(text: string | undefined): string | undefined {
  const line = text?.replace(/[\p{C}\s]+/gu, " ").trim();
  return line?.slice(0, MAX_TEXT).toWellFormed().trimEnd() || undefined;
}

/** An unknown fact is absent, not undefined, so that an inventory equals its stored copy. */
export function known<T extends object>(facts: T): T {
  return Object.fromEntries(Object.entries(facts).filter(([, value]) => value !== undefined)) as T;
}

export function atMost<T>(limit: number, what: string, items: T[]): T[] {
  if (items.length > limit) throw new InventoryError(`the report has ${items.length} ${what}; the limit is ${limit}`);
  return items;
}

/** A file or folder of the report that agent/parts/inventory.sh prints. One that isn't there is empty. */
export class Entry {
  readonly lines: string[] = [];
  readonly children = new Map<string, Entry>();

  constructor(private readonly place = "") {}

  at(path: string): Entry | undefined {
    return path.split("/").reduce<Entry | undefined>((entry, name) => entry?.children.get(name), this);
  }

  has(path: string): boolean {
    return this.at(path) !== undefined;
  }

  /** In natural order: sdz before sdaa, eth9 before eth10. */
  list(path: string): [string, Entry][] {
    return [...(this.at(path)?.children ?? [])].sort(([a], [b]) => a.length - b.length || (a < b ? -1 : 1));
  }

  /** A file's content as the machine wrote it, with any padding. */
  raw(path: string): string {
    return this.at(path)?.lines.join("\n") ?? "";
  }

  text(path: string): string | undefined {
    return clean(this.raw(path));
  }

  /** Content that the kernel writes in one form only, so that any other means a damaged report. */
  matching(path: string, form: RegExp, expected: string): string | undefined {
    const text = this.raw(path).trim();
    if (text && !form.test(text))
      throw new InventoryError(`${this.at(path)?.place ?? path} should be ${expected}, not "${clean(text) ?? ""}"`);
    return text || undefined;
  }

  number(path: string): number | undefined {
    const text = this.matching(path, /^\d{1,13}$/, "a number of at most 13 digits");
    return text === undefined ? undefined : Number(text);
  }

  flag(path: string): boolean | undefined {
    const text = this.matching(path, /^[01]$/, "0 or 1");
    return text === undefined ? undefined : text === "1";
  }

  bytes(path: string): Buffer {
    const text = this.matching(path, /^[0-9a-f\s]+$/, "bytes in hex") ?? "";
    return Buffer.from(text.replace(/\s+/g, ""), "hex");
  }
}

export function readReport(report: string): Entry {
  if (Buffer.byteLength(report) > MAX_REPORT_BYTES) throw new InventoryError("the report is larger than 1 MiB");
  // Trimming also takes a byte order mark away.
  const lines = report.trim().split(/\r?\n/);
  const problem = (index: number, cause: string): Error => new InventoryError(`line ${index + 1}: ${cause}`);
  if (lines[0] !== HEADER) throw problem(0, `expected "${HEADER}", found "${clean(lines[0]) ?? ""}"`);
  if (lines.at(-1) !== "end") throw problem(lines.length - 1, 'the report is cut off: its last line is not "end"');

  const root = new Entry();
  const seen = new Set<string>();
  let entry: Entry | undefined;
  for (let index = 1; index < lines.length - 1; index++) {
    const line = lines[index] ?? "";
    if (line.startsWith(" ")) {
      if (!entry) throw problem(index, "content comes before any name");
      entry.lines.push(line.slice(1));
      continue;
    }
    const shown = clean(line) ?? "";
    if (!/^(sys|proc|run)(\/[^/]{1,255}){1,8}$/.test(line))
      throw problem(index, `"${shown}" is no name in sys, proc or run`);
    if (seen.has(line)) throw problem(index, `${shown} is there twice`);
    if (seen.add(line).size > MAX_NAMES) throw problem(index, `the report has more than ${MAX_NAMES} names`);
    entry = root;
    for (const name of line.split("/")) {
      const child: Entry = entry.children.get(name) ?? new Entry(`line ${index + 1}: ${shown}`);
      entry.children.set(name, child);
      entry = child;
    }
  }
  return root;
}
