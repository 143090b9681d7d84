// Documents at and past each limit of size and depth, which take seconds to parse.
import t from "tap";
import { serve } from "../support/daemon.js";

const site = await serve(t);

/** The reply to a request, or the message of its refusal. */
async function send(method, path, body = undefined) {
  const { adminUrl, token } = site.daemon;
  const response = await fetch(`${adminUrl}/api/v1/${path}`, {
    method,
    body,
    headers: { authorization: `Bearer ${token}` },
  });
  const reply = await response.json();
  if (response.status >= 500) throw new Error(reply.message);
  return response.ok ? reply : reply.message;
}

const lines = (count, line) => Array.from({ length: count }, (_, at) => line(at)).join("\n");
const nested = (depth) => `${"[".repeat(depth)}${"]".repeat(depth)}`;
const laughs = (levels, copies) =>
  `a0: &a0 { x: y }\n${lines(levels, (at) => `a${at + 1}: &a${at + 1} ${copies(Array(10).fill(`*a${at}`).join(", "))}`)}\n`;

const DEEP = "is nested deeper than the limit of 64 levels";
const MANY = "is over the limit of 2,000,000 values";

t.test("past a limit, the refusal names it and the line", async (t) => {
  for (const [text, message] of [
    [`a: b\nc: ${nested(64)}`, `line 2: ${DEEP}`],
    [`a: b\nc: ${nested(50_000)}`, `line 2: ${DEEP}`],
    [`a:\n  ${"- ".repeat(50_000)}x`, `line 2: ${DEEP}`],
    [`${'{"a":'.repeat(50_000)}1${"}".repeat(50_000)}`, `line 1: ${DEEP}`],
    [`a0: &a0 []\n${lines(500, (at) => `a${at + 1}: &a${at + 1} [*a${at}]`)}`, DEEP],
    [laughs(9, (aliases) => `[${aliases}]`), `line 7: ${MANY}, counting each alias`],
    [laughs(9, (aliases) => `{ <<: [${aliases}] }`), `line 7: ${MANY}, counting each alias`],
    [`${laughs(5, (aliases) => `[${aliases}]`)}---\n`.repeat(1000), `line 41: ${MANY}`],
    [`a: &a ${"x".repeat(2 ** 16)}\nb: [${"*a, ".repeat(600)}]`, "line 2: is over the limit of 32 MiB, counting"],
    ["a: &a\n  <<: *a", "line 2: the alias *a is inside its own anchor"],
    ["---\n".repeat(200_001), "line 200001: is over the limit of 200,000 documents"],
    [`[{"a":1}${",1".repeat(200_000)}]`, "line 1: is over the limit of 200,000 documents"],
    [`{"a":[${"1,".repeat(2_000_000)}1]}`, `line 1: ${MANY}`],
    ["\n".repeat(2_000_002), "line 2000002: is over the limit of 2,000,000 YAML tokens"],
    [`kind: Machine\nname: m\nmacs: [${"a, ".repeat(10_001)}]\n`, "macs: has more than the limit of 10000 items"],
    [lines(1100, () => "- kind: Nope"), "there are too many problems to list"],
  ])
    t.match((await send("POST", "apply", text)).slice(0, 200), message, message);
  t.match(await send("GET", `machines?match={"name":${nested(5000)}}`), `match.name: ${DEEP}`);
  t.match(await send("GET", `machines?match={"disks":{"where":${nested(5000)}}}`), `match.disks: ${DEEP}`);
});

t.test("up to the limit, a resource is taken alone, in a list and in a listing", async (t) => {
  const rule = `{"kind":"Rule","name":"deep","vars":{"a":${nested(62)}}}`;
  for (const text of [rule, `[${rule}]`, `items: [${rule}]`])
    t.match(await send("POST", "apply?dryRun=true", text), { results: [{ name: "deep" }] });
});
