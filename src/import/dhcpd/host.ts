// What the statements of one host, or of a scope around it, say about a machine.
import type { FoundMachine, ImportResults } from "../results.js";
import { addressFrom, macFrom } from "../values.js";
import type { Statement } from "./syntax.js";

const ADVICE = new Map([
  ["range", "give it to `serve` as --range"],
  ["include", "import that file too"],
  ["filename", "Bootsmith chooses each machine's boot loader, and a Rule what that boots"],
]);

/** `supersede` is how the lease file spells every option and parameter. */
const SETS_OPTION = ["option", "supersede", "send"];

/** True if the statement allows booting, false if it forbids it, and undefined if it is about something else. */
export function allowsBooting({ keyword, words }: Statement): boolean | undefined {
  const text = [keyword, ...words].join(" ").toLowerCase();
  if (/^(allow|deny|ignore) booting$/.test(text)) return keyword === "allow";
  const value = /^(?:supersede server\.)?allow-booting (?:= )?(\w+)$/.exec(text)?.[1];
  return value === undefined ? undefined : /^(true|on|0?1)$/.test(value);
}

const forbidsBooting = (statement: Statement): boolean =>
  allowsBooting(statement) === false || (statement.body ?? []).some(forbidsBooting);

/** Says that a statement isn't carried over. */
export function noteSkipped(statement: Statement, results: ImportResults): void {
  const { keyword, words, origin } = statement;
  const what = SETS_OPTION.includes(keyword) ? `${keyword} ${words[0] ?? ""}` : keyword;
  results.note(origin, [`${what} isn't carried over`, ADVICE.get(keyword) ?? []].flat().join(": "));
}

/** Says that a conditional block, such as `if`, isn't carried over. */
export function noteSkippedBlock(statement: Statement, results: ImportResults): void {
  noteSkipped(statement, results);
  if (forbidsBooting(statement))
    results.note(statement.origin, "this denies booting on a condition: give the machines that meet it `hold: true`");
}

/** Undefined unless the statement gives a host name outright, and not by an expression. */
function hostnameIn({ keyword, words: [option = "", ...rest] }: Statement): string | undefined {
  const [value, ...more] = rest.filter((word) => word !== "=");
  const isPlain = more.length === 0 && value !== "host-decl-name" && !value?.includes("(");
  return SETS_OPTION.includes(keyword) && option.toLowerCase() === "host-name" && isPlain ? value : undefined;
}

function fixedAddressIn(
  { words: [first = "", second], origin }: Statement,
  results: ImportResults,
): string | undefined {
  if (/[a-z]/i.test(first)) {
    results.note(origin, `the fixed-address ${first} is a name, which isn't looked up: give the machine its \`ip\``);
    return undefined;
  }
  if (second) results.note(origin, "only the first fixed-address is carried over");
  return addressFrom(first, origin, results);
}

/** All of a host block but whether it may boot, which the scopes around it have a say in. */
export function machineOf({ words: [name], body = [] }: Statement, results: ImportResults): FoundMachine {
  const machine: FoundMachine = { name, macs: [] };
  for (const statement of body) {
    const { keyword, words, origin } = statement;
    const hostname = hostnameIn(statement);
    if (statement.body) noteSkippedBlock(statement, results);
    else if (keyword === "hardware" && words.length > 2) results.fail(origin, "a ; is missing");
    else if (keyword === "hardware" && words[0]?.toLowerCase() === "ethernet")
      machine.macs.push(...[macFrom(words[1] ?? "", origin, results) ?? []].flat());
    else if (keyword === "fixed-address") machine.ip = fixedAddressIn(statement, results);
    else if (hostname !== undefined) machine.hostname = hostname;
    else if (!["dynamic", "group"].includes(keyword) && allowsBooting(statement) === undefined)
      noteSkipped(statement, results);
  }
  return machine;
}
