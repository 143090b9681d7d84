import { didYouMean } from "../../text/spelling.js";

const repeatable = "and rendering must be repeatable";
const secretProvider = "use the secret provider, which makes random values once for a claim";

const reasons: [names: string, reason: string][] = [
  [
    "randAlpha randAlphaNum randAscii randNumeric randBytes randInt shuffle uuidv4",
    `it is random, ${repeatable}; ${secretProvider}`,
  ],
  [
    "bcrypt htpasswd encryptAES genPrivateKey genCA genCAWithKey genSelfSignedCert genSelfSignedCertWithKey " +
      "genSignedCert genSignedCertWithKey",
    `it is random, ${repeatable}; ${secretProvider}, or a webhook provider for keys and password hashes`,
  ],
  [
    "now ago date dateInZone date_in_zone dateModify date_modify mustDateModify must_date_modify htmlDate " +
      "htmlDateInZone toDate mustToDate unixEpoch durationRound",
    `it depends on the clock or the time zone, ${repeatable}`,
  ],
  ["env expandenv", `it reads the environment, ${repeatable}; pass the value in vars`],
  ["getHostByName", `it asks DNS, ${repeatable}; pass the address in vars`],
  ["readFile readDir", `it reads files, ${repeatable}; include another Template`],
];

/** The error for a name that isn't among the `known` functions. */
export function whyAbsent(name: string, known: Iterable<string>): string {
  const [, reason] = reasons.find(([names]) => names.split(" ").includes(name)) ?? [];
  const hint = reason ? `: ${reason}` : didYouMean(name, known).replace(" ", ". ");
  return `there is no function "${name}"${hint}`;
}
