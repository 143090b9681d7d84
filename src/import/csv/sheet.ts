import { parse } from "csv-parse/sync";
import { parseMac } from "../../net/mac.js";
import { parsePiSerial } from "../../net/raspberry-pi.js";
import { parseBoolean } from "../../text/boolean.js";
import type { FoundMachine, ImportResults, Origin } from "../results.js";
import { addressFrom, macFrom } from "../values.js";
import { bmcOfRow, isBmcRole } from "./bmc.js";
import { columnsOf, holdsMac, mentionsMac, type Column, type ColumnChoices } from "./columns.js";

const SEPARATORS = [",", ";", "\t", "|"];
const HEADER_WITHIN = 50;
const MAX_ROWS = 200_000;

const PLACEHOLDER = /^([-–—?]+|n\/?a|none|null|tb[ad]|unknown|dhcp|dynamic|auto)$/i;

const SHORT_ANSWERS = new Map([
  ...["y", "t", "1"].map((word) => [word, true] as const),
  ...["n", "f", "0"].map((word) => [word, false] as const),
]);

const answerIn = (cell: string): boolean | undefined => parseBoolean(cell) ?? SHORT_ANSWERS.get(cell.toLowerCase());

/** `="..."` and a leading apostrophe are how a spreadsheet is told that digits are text. */
const cleaned = (cell: string): string => cell.trim().replace(/^="(.*)"$|^'(?=([\da-f]{4}){2,4}$)/i, "$1");

const rowsOf = (text: string, delimiter: string, to?: number): string[][] =>
  parse(text, { delimiter, relax_column_count: true, relax_quotes: true, ltrim: delimiter !== "\t", to }).map((row) =>
    row.map(cleaned),
  );

export interface Layout {
  readonly delimiter: string;
  /** The index of the header's row. */
  readonly header: number;
}

/** Undefined unless some row names a column of MACs, or of serial numbers in a sheet that has no MAC. */
export function layoutOf(text: string, choices: ColumnChoices): Layout | undefined {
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
      mentionsMac(cell) && !cell.startsWith("#") && parseMac(rows[data]?.[index] ?? "") !== undefined;
    const above = rows.slice(0, data < 0 ? undefined : data);
    const plain = above.findLastIndex((row) => row.some((cell) => choices.heads("mac", cell)));
    const bySerial = data < 0 ? rows.findIndex((row) => row.some((cell) => choices.heads("serial", cell))) : -1;
    const header = Math.max(
      plain,
      bySerial,
      above.findLastIndex((row) => row.length === rows[data]?.length && row.some(headsMacs)),
    );
    return header < 0 ? [] : { delimiter, header, columns: rows[header]?.length ?? 0 };
  });
  return found.sort((a, b) => b.columns - a.columns)[0];
}

function addressIn(cell: string, origin: Origin, results: ImportResults): string | undefined {
  const address = cell.replace(/\/([12]?\d|3[0-2])$/, "");
  if (address !== cell) results.note(origin, `the prefix of ${cell} isn't carried over: it is the network's`);
  return addressFrom(address, origin, results);
}

function macsIn(cell: string, origin: Origin, results: ImportResults): string[] {
  const spellings = parseMac(cell) === undefined && !/E\+/i.test(cell) ? cell.split(/[\s,;/|]+/) : [cell];
  return spellings.flatMap((spelling) => macFrom(spelling, origin, results) ?? []);
}

/** As text, an N or an F would count as true in a template. */
const varIn = (cell: string, { cells }: Column): unknown =>
  /^[yntf]$/i.test(cell) && cells.every((other) => answerIn(other) !== undefined) ? answerIn(cell) : cell;

/** Beside a MAC, a serial number is only a label, since it may be any machine's. */
function readSerial(cell: string, machine: FoundMachine, origin: Origin, results: ImportResults): void {
  machine.serial = parsePiSerial(cell);
  if (machine.serial !== undefined) return;
  const isNumber = /^(\d{1,7}|[\d.,]+E\+\d+)$/i.test(cell);
  const hint = isNumber ? ". A spreadsheet may have taken it for a number: format the column as text" : "";
  results.note(origin, `"${cell}" isn't a Raspberry Pi's serial number, which has 8 or 16 hex digits${hint}`);
}

function readCell(cell: string, column: Column, machine: FoundMachine, origin: Origin, results: ImportResults): void {
  const { role, key } = column;
  if (role !== "mac" && /[\r\n]/.test(cell) && holdsMac(cell))
    results.fail(origin, `the cell under "${key}" has several lines and a MAC: a stray quote may have swallowed a row`);
  else if (
    (role === "mac" || role === "ip" || (role === "serial" && machine.macs.length === 0)) &&
    PLACEHOLDER.test(cell)
  )
    results.note(origin, `"${cell}" under "${key}" is taken for an empty cell`);
  else if (role === "serial" && (column.chosen || machine.macs.length === 0))
    readSerial(cell, machine, origin, results);
  else if (role === "label" || role === "serial") machine.labels = { ...machine.labels, [key]: cell };
  else if (role === "var") machine.vars = { ...machine.vars, [key]: varIn(cell, column) };
  else if (role === "name" || role === "hostname") machine[role] = cell;
  else if (role === "ip") machine.ip = addressIn(cell, origin, results);
  else if (role === "mac") machine.macs.push(...macsIn(cell, origin, results));
  else if (role === "provisioned" || role === "hold") {
    const answer = answerIn(cell);
    if (answer === undefined) results.fail(origin, `${role} must be yes or no, not "${cell}"`);
    else if (answer) machine[role] = true;
  }
}

function readRow(cells: readonly string[], columns: readonly Column[], origin: Origin, results: ImportResults): void {
  const machine: FoundMachine = { macs: [] };
  const problems = results.problems.length;
  for (const column of columns) {
    const cell = cells[column.index];
    if (cell) readCell(cell, column, machine, origin, results);
  }
  const ofBmc = columns.filter(({ role }) => isBmcRole(role));
  const given = ofBmc.filter(({ index }) => cells[index] && !PLACEHOLDER.test(cells[index]));
  const bmcCells = Object.fromEntries(given.map(({ role, index }) => [role, cells[index]]));
  const bmcHeader = ofBmc.find(({ role }) => role === "bmc")?.header ?? "";
  if (given.length > 0) machine.bmc = () => bmcOfRow(bmcCells, bmcHeader, origin, results);
  // A separator in or before a password pushes that out of its column.
  const mayBeSecret = columns.some(({ role }) => role === "skip" || role === "var" || isBmcRole(role));
  for (const cell of cells.slice(columns.length).filter(Boolean))
    results.fail(
      origin,
      `${mayBeSecret ? "a cell" : `"${cell}"`} is in a column that has no header. A cell that holds the separator needs quotes`,
    );
  if (results.problems.length > problems) return;
  if (machine.macs.length === 0 && !machine.serial) return results.note(origin, "has no MAC, so it is left out");
  if (machine.macs.length === 0 && columns.some(({ role }) => role === "mac"))
    results.note(origin, "has no MAC, so it is taken for a Raspberry Pi with that serial number");
  results.addMachine({ ...machine, name: machine.name ?? machine.hostname, macs: [...new Set(machine.macs)] }, origin);
}

export function readCsv(
  text: string,
  { delimiter, header }: Layout,
  choices: ColumnChoices,
  file: string,
  results: ImportResults,
): void {
  let rows: string[][];
  try {
    rows = rowsOf(text, delimiter, MAX_ROWS + 1);
  } catch (error) {
    return results.fail({ file }, (error as Error).message);
  }
  if (rows.length > MAX_ROWS)
    return results.fail({ file }, `is over the limit of ${MAX_ROWS.toLocaleString("en-US")} rows`);
  // Excel's hint is no row of the sheet.
  const hint = Number(/^"?sep=/i.test(text));
  const originOf = (index: number): Origin => ({ file, resource: `row ${index + 1 - hint}` });
  const columns = columnsOf(rows[header] ?? [], rows.slice(header + 1), choices, originOf(header), results);
  rows.forEach((cells, index) => {
    if (index === header || index < hint || cells.every((cell) => cell === "")) return;
    if (index < header) results.note(originOf(index), "is above the header, and is taken for a title");
    else readRow(cells, columns, originOf(index), results);
  });
}
