import { parse } from "csv-parse/sync";
import { parseBoolean } from "../text/boolean.js";
import { parseMac } from "../net/mac.js";
import { asName, type FoundMachine, type Harvest, type Origin } from "./harvest.js";
import { addressFrom, macFrom } from "./values.js";

const SEPARATORS = [",", ";", "\t", "|"];
const HEADER_WITHIN = 50;
const MAX_ROWS = 200_000;

/** By a header's letters and digits alone. A BMC's MAC and address aren't the machine's, so those become labels. */
const ROLES = Object.entries({
  mac: /^((primary|secondary|pxe|boot|host|lan|ethernet|(nic|eth|eno|port)\d*))?(macs?|hw|hardware(?=add)|ethernet(?=add)|physical(?=add))(add?r(ess?(es|e)?)?)?\d*((nic|eth|eno|port)\d*|pxe)?$/,
  ip: /^(fixed|static|host)?(ip(v4)?(add?r(ess?e?)?)?|address)$/,
  name: /^(name|(machine|server|node|device|computer)(name)?)$/,
  hostname: /^(host(name)?|fqdn|dnsname)$/,
  provisioned: /^provisioned$/,
  hold: /^hold$/,
});

const roleOf = (header: string): string | undefined =>
  ROLES.find(([, pattern]) => pattern.test(header.toLowerCase().replace(/[^\p{L}\d]/gu, "")))?.[0];

const MAC_WORD = /(?<![a-z])mac(s|add?r[a-z]*)?(?![a-z])/i;
const OF_ANOTHER_DEVICE = /bmc|(?<![a-z])ilo|drac|ipmi|switch/i;
/** Broad enough for a MAC that is mistyped, or that a spreadsheet has turned into a number. */
const LIKE_A_MAC = /([\da-f]{1,4}[:.-]){2}[\da-f]|[\da-f]{10}|\dE\+\d/i;
const PLACEHOLDER = /^([-–—?]+|n\/?a|none|null|tb[ad]|unknown|dhcp|dynamic|auto)$/i;

/** Such as "LOM2 MAC". The cells must agree, since "MAC Vendor" and a line of prose have the word too. */
function mentionsOwnMac(header: string): boolean {
  const words = header.replace(/([a-z])(?=M[Aa][Cc])/g, "$1 ");
  return MAC_WORD.test(words) && !OF_ANOTHER_DEVICE.test(words);
}

const holdsMac = (cell: string): boolean =>
  [cell, ...cell.split(/[\s,;/|"]+/)].some((part) => parseMac(part) !== undefined);

/** `="..."` and a leading apostrophe are how a spreadsheet is told that digits are text. */
const cleaned = (cell: string): string => cell.trim().replace(/^="(.*)"$|^'(?=[\da-f]{12}$)/i, "$1");

const rowsOf = (text: string, delimiter: string, to?: number): string[][] =>
  parse(text, { delimiter, relax_column_count: true, relax_quotes: true, ltrim: delimiter !== "\t", to }).map((row) =>
    row.map(cleaned),
  );

export interface Layout {
  readonly delimiter: string;
  /** The index of the header's row. */
  readonly header: number;
}

/** Undefined unless some row names a column of MACs. */
export function layoutOf(text: string): Layout | undefined {
  const found = SEPARATORS.flatMap((delimiter) => {
    let rows: string[][];
    try {
      rows = rowsOf(text, delimiter, HEADER_WITHIN);
    } catch {
      // A quote that is never closed is for the reader to report.
      rows = text.split("\n", HEADER_WITHIN).map((line) => line.split(delimiter));
    }
    // A title may mention MACs too, so it is the last such row above the data.
    const data = rows.findIndex((row) => row.some((cell) => parseMac(cell) !== undefined));
    const headsMacs = (cell: string, index: number): boolean =>
      mentionsOwnMac(cell) && !cell.startsWith("#") && parseMac(rows[data]?.[index] ?? "") !== undefined;
    const above = rows.slice(0, data < 0 ? undefined : data);
    const plain = above.findLastIndex((row) => row.some((cell) => roleOf(cell) === "mac"));
    const header = Math.max(
      plain,
      above.findLastIndex((row) => row.length === rows[data]?.length && row.some(headsMacs)),
    );
    return header < 0 ? [] : { delimiter, header, columns: rows[header]?.length ?? 0 };
  });
  return found.sort((a, b) => b.columns - a.columns)[0];
}

interface Column {
  readonly role?: string;
  readonly label: string;
}

function columnsOf(headers: readonly string[], rows: readonly string[][], origin: Origin, harvest: Harvest): Column[] {
  const columns: Column[] = [];
  headers.forEach((header, index) => {
    const anyCell = (test: (cell: string) => boolean): boolean => rows.some((row) => test(row[index] ?? ""));
    const wanted =
      roleOf(header) ?? (mentionsOwnMac(header) && anyCell((cell) => LIKE_A_MAC.test(cell)) ? "mac" : undefined);
    const label = asName(header).toLowerCase() || `column-${index + 1}`;
    const rival = columns.findIndex((other) => (wanted ? other.role === wanted : !other.role && other.label === label));
    // "Name" beside "Server", or "Hostname" beside "FQDN", is plain enough, but two addresses aren't.
    const yields = rival >= 0 && (wanted === "name" || wanted === "hostname") && columns[rival]?.label !== label;
    if (yields) harvest.note(origin, `"${headers[rival] ?? ""}" gives the ${wanted}s, so "${header}" is a label`);
    else if (rival >= 0 && wanted !== "mac")
      harvest.fail(origin, `the columns "${headers[rival] ?? ""}" and "${header}" mean the same: rename one`);
    if (wanted === undefined && anyCell(holdsMac))
      harvest.note(
        origin,
        `"${header}" holds MACs, but is a label. If the machines can netboot from those, head it "MAC"`,
      );
    columns.push({ role: yields ? undefined : wanted, label });
  });
  return columns;
}

function addressIn(cell: string, origin: Origin, harvest: Harvest): string | undefined {
  const address = cell.replace(/\/([12]?\d|3[0-2])$/, "");
  if (address !== cell) harvest.note(origin, `the prefix of ${cell} isn't carried over: it is the network's`);
  return addressFrom(address, origin, harvest);
}

function readRow(cells: readonly string[], columns: readonly Column[], origin: Origin, harvest: Harvest): void {
  const machine: FoundMachine = { macs: [] };
  const labels: [string, string][] = [];
  const problems = harvest.problems.length;
  cells.forEach((cell, index) => {
    const { role, label } = columns[index] ?? {};
    if (cell === "") return;
    if (label === undefined)
      harvest.fail(origin, `"${cell}" is in a column that has no header. A cell that holds the separator needs quotes`);
    else if (role !== "mac" && /[\r\n]/.test(cell) && holdsMac(cell))
      harvest.fail(
        origin,
        `the cell under "${label}" has several lines and a MAC: a stray quote may have swallowed a row`,
      );
    else if ((role === "mac" || role === "ip") && PLACEHOLDER.test(cell))
      harvest.note(origin, `"${cell}" under "${label}" is taken for an empty cell`);
    else if (role === undefined) labels.push([label, cell]);
    else if (role === "name" || role === "hostname") machine[role] = cell;
    else if (role === "ip") machine.ip = addressIn(cell, origin, harvest);
    else if (role === "mac") {
      const spellings = parseMac(cell) === undefined && !/E\+/i.test(cell) ? cell.split(/[\s,;/|]+/) : [cell];
      machine.macs.push(...spellings.flatMap((spelling) => macFrom(spelling, origin, harvest) ?? []));
    } else {
      const flag = parseBoolean(cell);
      if (flag === undefined) harvest.fail(origin, `${role} must be yes or no, not "${cell}"`);
      else if (flag) machine[role === "hold" ? "hold" : "provisioned"] = true;
    }
  });
  if (harvest.problems.length > problems) return;
  if (machine.macs.length === 0) return harvest.note(origin, "has no MAC, so it is left out");
  const found = { ...machine, name: machine.name ?? machine.hostname, macs: [...new Set(machine.macs)] };
  harvest.addMachine({ ...found, labels: labels.length > 0 ? Object.fromEntries(labels) : undefined }, origin);
}

export function readCsv(text: string, { delimiter, header }: Layout, file: string, harvest: Harvest): void {
  let rows: string[][];
  try {
    rows = rowsOf(text, delimiter, MAX_ROWS + 1);
  } catch (error) {
    return harvest.fail({ file }, (error as Error).message);
  }
  if (rows.length > MAX_ROWS)
    return harvest.fail({ file }, `is over the limit of ${MAX_ROWS.toLocaleString("en-US")} rows`);
  // Excel's hint is no row of the sheet.
  const hint = Number(/^"?sep=/i.test(text));
  const originOf = (index: number): Origin => ({ file, resource: `row ${index + 1 - hint}` });
  const columns = columnsOf(rows[header] ?? [], rows.slice(header + 1), originOf(header), harvest);
  rows.forEach((cells, index) => {
    if (index === header || index < hint || cells.every((cell) => cell === "")) return;
    if (index < header) harvest.note(originOf(index), "is above the header, and is taken for a title");
    else readRow(cells, columns, originOf(index), harvest);
  });
}
