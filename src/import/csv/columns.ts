// What each column of a spreadsheet gives a machine.
import { isIP } from "node:net";
import { Refusal } from "../../documents/problems.js";
import { parseMac } from "../../net/mac.js";
import { asName, type ImportResults, type Origin } from "../results.js";
import { BMC_ROLES, bmcRoleOf, isBmcRole } from "./bmc.js";

const ROLES = [
  "mac",
  "serial",
  "ip",
  "name",
  "hostname",
  "provisioned",
  "hold",
  "label",
  "var",
  "skip",
  ...BMC_ROLES,
] as const;
type Role = (typeof ROLES)[number];

/** Patterns for a header that is reduced to its letters and digits. */
const PLAIN_HEADERS: readonly (readonly [Role, RegExp])[] = [
  [
    "mac",
    /^((primary|secondary|pxe|boot|host|lan|ethernet|(nic|eth|eno|port)\d*))?(macs?|hw|hardware(?=add)|ethernet(?=add)|physical(?=add))(add?r(ess?(es|e)?)?)?\d*((nic|eth|eno|port)\d*|pxe)?$/,
  ],
  ["serial", /^(r?pi|raspberry(pi)?|cpu|board)?(serial(n[or]|num(ber)?|s)?|sn)$/],
  ["ip", /^(fixed|static|host)?(ip(v4)?(add?r(ess?e?)?)?|address)$/],
  ["name", /^(name|(machine|server|node|device|computer)(name)?)$/],
  ["hostname", /^(host(name)?|fqdn|dnsname)$/],
  ["provisioned", /^provisioned$/],
  ["hold", /^hold$/],
];

// These are tested against a header's words, in lower case and with spaces between.
const MAC_WORD = /\bmac(s|add?r[a-z]*)?\b/;
const NEVER_NETBOOTS =
  /bmc|\bilo|drac|ipmi|switch|wi ?fi|\bw lan|wlan|wwan|wireless|air ?port|bluetooth|redfish|\b(rmm|bt|wlp|wlo|imm|xcc|cimc|irmc|oob|pdu|router|gateway)\b/;
const BOOT_NIC = /\b(pxe|(net)?boot|primary|provisioning)\b/;
const SPARE_NIC = /\b(second(ary)?|backup|other|alt|mgmt|management|amt|ib|infiniband)\b/;
const SECRET_WORD =
  /passw|passphrase|passcode|secret|token|credential|kennwort|contrase|wachtwoord|пароль|密码|パスワード|(api|private|licen[cs]e|bmc|ipmi|luks|access|recovery)key|recovery code|(pass|pwd?)\b(?<!(by|com)pass)|\b(p w|psk|pin|creds?|community|passe|senha)\b/;

const SECRET_CELL =
  /^\$(\d[a-z]?|g?y|argon2\w*)\$|PRIVATE KEY-----|:\/\/[^\s/:@]*:[^\s/@]+@|\b(pass(w(or)?d)?|pwd?)\s*[:=]|\bpassword is\b/i;
/** A column of these may hold only names, or `admin/hunter2`. */
const LOGIN_WORD = /\b(log ?[io]ns?|auth|accounts?|user ?(name|id)?s?)\b/;
const PUBLIC_KEY = /^(ssh|ecdsa|sk)-/;
/** Broad enough for a MAC that is mistyped, or that a spreadsheet has turned into a number. */
const LIKE_A_MAC = /([\da-f]{1,4}[:.-]){2}[\da-f]|[\da-f]{10}|\dE\+\d/i;

const folded = (header: string): string => header.toLowerCase().replace(/[^\p{L}\d]/gu, "");

const wordsOf = (header: string): string =>
  header
    .replace(/([a-z]{2})(?=[A-Z])/g, "$1 ")
    .toLowerCase()
    .replace(/[^\p{L}]+/gu, " ");

const plainRoleOf = (header: string): Role | undefined =>
  PLAIN_HEADERS.find(([, pattern]) => pattern.test(folded(header)))?.[0];

/** Such as "LOM2 MAC". The cells must agree, since "MAC Vendor" and a line of prose have the word too. */
export const mentionsMac = (header: string): boolean => MAC_WORD.test(wordsOf(header));

const partsOf = (cell: string): string[] => [cell, ...cell.split(/[\s,;/|"]+/)];
export const holdsMac = (cell: string): boolean => partsOf(cell).some((part) => parseMac(part) !== undefined);
const holdsAddress = (cell: string): boolean => partsOf(cell).some((part) => isIP(part) > 0);

interface Choice {
  readonly role: Role;
  /** The label's or the var's name. */
  readonly key?: string;
}

/** What the user has said about columns, with `--column HEADER=ROLE` or in the header itself. */
export class ColumnChoices {
  readonly #choices = new Map<string, Choice & { flag: string; used: boolean }>();

  constructor(flags: readonly string[]) {
    for (const flag of flags) {
      const [, header = "", given = "", key] = /^(.+)=\s*(\w+?)s?(?:[.:](.+))?$/.exec(flag) ?? [];
      const role = ROLES.find((one) => one.toLowerCase() === given.toLowerCase());
      if (!role || (key !== undefined && role !== "label" && role !== "var"))
        throw new Refusal(
          "invalid",
          `--column "${flag}" must be HEADER=ROLE, with one of the roles ${ROLES.join(", ")}, labels.KEY or vars.KEY`,
        );
      if (this.#choices.has(folded(header))) throw new Refusal("invalid", `--column names "${header}" twice`);
      this.#choices.set(folded(header), { role, key, flag, used: false });
    }
  }

  heads(role: Role, header: string): boolean {
    return (this.#choices.get(folded(header))?.role ?? plainRoleOf(header)) === role;
  }

  take(header: string): Choice | undefined {
    const choice = this.#choices.get(folded(header));
    if (choice) choice.used = true;
    const [, kind, key] = /^(var|label)s?\.(.+)$/i.exec(header) ?? [];
    return choice ?? (kind === undefined ? undefined : { role: kind.toLowerCase() === "var" ? "var" : "label", key });
  }

  /** Where its flag stands among the others. */
  positionOf(header: string): number {
    return [...this.#choices.keys()].indexOf(folded(header));
  }

  /** The flags that named no column of any sheet. */
  get unused(): string[] {
    return [...this.#choices.values()].filter(({ used }) => !used).map(({ flag }) => flag);
  }
}

export interface Column extends Required<Choice> {
  readonly index: number;
  readonly header: string;
  /** Whether the user said what it is. */
  readonly chosen: boolean;
  /** The column's cells that aren't empty. */
  readonly cells: readonly string[];
}

function looksSecret(header: string, cells: readonly string[]): boolean {
  const words = wordsOf(header);
  const holdsKeys = /\bkeys?\b/.test(words) && !cells.every((cell) => PUBLIC_KEY.test(cell));
  const holdsLogins = LOGIN_WORD.test(words) && cells.some((cell) => /^[a-z][\w.@-]* ?[:/] ?[^\s/]/i.test(cell));
  return SECRET_WORD.test(words) || holdsKeys || holdsLogins || cells.some((cell) => SECRET_CELL.test(cell));
}

function guessRole(header: string, cells: readonly string[]): Role {
  const plain = plainRoleOf(header);
  if (plain) return plain;
  // A laptop's dock has a "Pass-through MAC".
  if (looksSecret(header, cells) && !(mentionsMac(header) && cells.some(holdsMac))) return "skip";
  const isOwnMac = mentionsMac(header) && !NEVER_NETBOOTS.test(wordsOf(header));
  return isOwnMac && cells.some((cell) => LIKE_A_MAC.test(cell)) ? "mac" : "label";
}

/** What the user must hear about a role that was guessed. */
function doubtAbout({ header, role, cells }: Column): string | undefined {
  const flag = (wanted: string): string => `--column "${header}=${wanted}"`;
  if (role === "skip")
    return `looks like a secret, so it is left out: the viewer token reads labels. ${flag("var")} keeps it as a var, which that token can't read, and ${flag("bmcPassword")} makes it the BMC's`;
  if (role === "ip" && folded(header) === "address")
    return `is taken for the machines' fixed addresses. If it isn't, give ${flag("label")}`;
  if (role === "mac" || role === "ip" || isBmcRole(role)) return undefined;
  if (role === "label" && cells.some(holdsMac))
    return `holds MACs, but is a label. If the machines can netboot from those, give ${flag("mac")}`;
  if (cells.some(holdsAddress))
    return `holds addresses, but is a ${role}. If those are the machines' fixed addresses, give ${flag("ip")}`;
  return undefined;
}

/** A machine's first MAC is the one that has its fixed address. */
function byNicOrder(a: Column, b: Column, choices: ColumnChoices): number {
  const rank = ({ header, chosen }: Column): number =>
    chosen ? 0 : BOOT_NIC.test(wordsOf(header)) ? 1 : SPARE_NIC.test(wordsOf(header)) ? 3 : 2;
  const number = ({ header }: Column): number => Number(/(\d+)\D*$/.exec(header)?.[1] ?? -1);
  return rank(a) - rank(b) || choices.positionOf(a.header) - choices.positionOf(b.header) || number(a) - number(b);
}

/** A column that means the same as an earlier one is an error, or becomes a label. */
function settleRivals(columns: readonly Column[], origin: Origin, results: ImportResults): Column[] {
  const settled: Column[] = [];
  for (const column of columns.toSorted((a, b) => Number(b.chosen) - Number(a.chosen))) {
    const { role, key, header } = column;
    const isKeyed = role === "label" || role === "var";
    const rival = settled.find((other) => other.role === role && (!isKeyed || other.key === key));
    // "Name" beside "Server", or "Hostname" beside "FQDN", is plain enough, but two addresses aren't.
    const mayYield = role === "name" || role === "hostname" || role === "serial" || (role === "ip" && rival?.chosen);
    const yields = rival && mayYield && !column.chosen && rival.key !== key;
    if (yields) results.note(origin, `"${rival.header}" gives the ${role}s, so "${header}" is a label`);
    else if (rival && role !== "mac" && role !== "skip")
      results.fail(origin, `the columns "${rival.header}" and "${header}" mean the same: rename one, or use --column`);
    settled.push(yields ? { ...column, role: "label" } : column);
  }
  return settled;
}

/** The columns of MACs come first, in the order that a machine's MACs are to have. */
export function columnsOf(
  headers: readonly string[],
  rows: readonly string[][],
  choices: ColumnChoices,
  origin: Origin,
  results: ImportResults,
): Column[] {
  const cellsOf = (index: number): string[] => rows.map((row) => row[index] ?? "").filter(Boolean);
  const guesses = headers.map((header, index) => bmcRoleOf(folded(header), cellsOf(index)));
  if (!results.importsBmcs && guesses.includes("bmc")) results.noteSkippedBmcs(origin);
  const columns = headers.map((given, index): Column => {
    const header = given || `column-${index + 1}`;
    const cells = cellsOf(index);
    const choice = choices.take(header);
    const role = choice?.role ?? (results.importsBmcs ? guesses[index] : undefined) ?? guessRole(header, cells);
    // A template can't write `.vars.a-b`.
    const name = role === "var" ? asName(header).replace(/[.-]+/g, "_") : asName(header).toLowerCase();
    return { index, header, cells, role, key: choice?.key ?? (name || `column-${index + 1}`), chosen: Boolean(choice) };
  });
  for (const column of columns) {
    const doubt = column.chosen || column.cells.length === 0 ? undefined : doubtAbout(column);
    if (doubt) results.note(origin, `"${column.header}" ${doubt}`);
  }
  const settled = settleRivals(columns, origin, results);
  const nics = settled.filter(({ role }) => role === "mac").sort((a, b) => byNicOrder(a, b, choices));
  for (const { header } of nics.slice(1).filter(({ chosen }) => !chosen))
    results.note(
      origin,
      `"${header}" is taken for another NIC of the machine, after "${nics[0]?.header ?? ""}". --column "${header}=mac" puts it first, and "${header}=label" makes it a label`,
    );
  return [...nics, ...settled.filter(({ role }) => role !== "mac")];
}
