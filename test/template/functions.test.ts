import { deepStrictEqual, ok } from "node:assert/strict";
import { readFileSync } from "node:fs";
import fc from "fast-check";
import t from "tap";
import { functions } from "../../src/template/functions/index.js";
import { parseTemplate, renderDocument, renderText, TemplateError } from "../../src/template/index.js";

const render = (source, data = {}) => renderText(parseTemplate("node", source), data);

/** The output, or the reason why there is none. */
function outcome(source, data = {}) {
  try {
    return { text: render(source, data) };
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    return { reason: error.reason };
  }
}

/** A string is the action's output, and a pattern its error. */
const table = (title, cases, data = {}) =>
  t.test(title, async (t) => {
    for (const [action, expected] of cases) {
      const { text, reason } = outcome(`{{ ${action} }}`, data);
      if (typeof expected === "string") t.equal(text ?? reason, expected, action);
      else t.match(reason, expected, action.slice(0, 80));
    }
  });

table("addresses and disks", [
  ['"10.0.0.9/24" | cidrHost 1', "10.0.0.1"],
  ['cidrHost -2 "192.168.0.0/23"', "192.168.1.254"],
  ['cidrHost "010" " 10.0.0.0/24\\r\\n"', "10.0.0.10"],
  ['cidrHost 256 "10.0.0.0/24"', /no host of that number/],
  ['cidrHost 1 "fd00::/64"', /expected an IPv4 subnet/],
  ['"10.244.0.0/16" | cidrSubnet 8 3', "10.244.3.0/24"],
  ['cidrSubnet 2 4 "10.0.0.0/24"', /doesn't fit/],
  ['cidrSubnet 9 0 "10.0.0.0/24"', /that many bits/],
  [
    'list (cidrNetmask "10.0.0.9/22") (cidrPrefix "0.0.0.0/0") (cidrAddress "10.0.0.9/22")',
    "[255.255.252.0 0 10.0.0.9]",
  ],
  ['list (cidrContains "10.0.0.255" "10.0.0.0/24") (cidrContains "10.0.1.0" "10.0.0.0/24")', "[true false]"],
  ['cidrContains "10.0.0.0/24" "10.0.0.1"', /expected an IPv4 address/],
  ['"10.0.0.255" | ipAdd 2', "10.0.1.1"],
  ['ipAdd 1 "255.255.255.255"', /outside/],
  ["range 33 }}{{ if ne . (prefixLengthToNetmask . | netmaskToPrefixLength) }}{{ . }}{{ end }}{{ end", ""],
  ['netmaskToPrefixLength "255.255.240.0"', "20"],
  ['netmaskToPrefixLength "255.0.255.0"', /expected a netmask/],
  ["prefixLengthToNetmask 33", /from 0 to 32/],
  ['"5254.00AB.CDEF" | macFormat "-"', "52-54-00-ab-cd-ef"],
  ['"0:c:29:a:b:c" | macFormat "."', "000c.290a.0b0c"],
  ['macFormat "" "52:54"', /expected a MAC/],
  ['macFormat "52:54:00:ab:cd:ef" ":"', /separator/],
  ['formatPartition "/dev/sda" 1', "/dev/sda1"],
  ['formatPartition "/dev/nvme0n1" 2', "/dev/nvme0n1p2"],
  ['formatPartition "/dev/disk/by-id/wwn-0x5" 3', "/dev/disk/by-id/wwn-0x5-part3"],
  ['formatPartition "" 1', /empty/],
]);

table("words, paths, versions and encodings", [
  [
    'list (snakecase "myHTTPProxy") (kebabcase "ipv4Pool_a") (camelcase "rack_row-a")',
    "[my_http_proxy ipv4-pool-a RackRowA]",
  ],
  ['list (untitle "Ab Cd") (lower "ΑΣ") (plural "disk" "disks" 2) (trim "\\u0085a ")', "[ab cd ασ disks a]"],
  ['wrap 5 "ab cd efghijk l"', "ab cd\nefghijk\nl"],
  ['wrapWith 3 "|" "abcde😀f g"', "abc|de😀|f g"],
  ['list (dir "/etc/a/b") (dir "b") (clean "/a/../b//") (isAbs "a") (osBase "/a/b")', "[/etc/a . /b false b]"],
  [
    'pick (urlParse "https://u@[::1]:443/a%20b?q") "host" "hostname" "path"',
    "map[host:[::1]:443 hostname:::1 path:/a b]",
  ],
  ['urlParse "10.0.0.1:80"', /not a URL/],
  ['list (semverCompare ">= 1.9, <2" "v1.30.2") (semverCompare "~1.29 || ^2" "1.30.2")', "[true false]"],
  ['list (semverCompare ">=1" "2.0.0-rc.1") (semverCompare ">2.0.0-rc.9" "2.0.0-rc.10")', "[false true]"],
  ['list (semverCompare ">=1.20-0" "v1.30.2-gke.1") (semverCompare "!=22.04" "22.04.3")', "[true false]"],
  ['(semver "v1.30.2+k3s1").Minor', "30"],
  ['semverCompare "1 || new" "1"', /expected a version/],
  ['list (b32enc "é") (b32dec "MFRGG===") (adler32sum "abc")', "[YOUQ==== abc 38600999]"],
  [
    'fromYaml "a: &a {mode: 0644}\\r\\nb: {<<: *a, on: yes}" | toJson',
    '{"a":{"mode":420},"b":{"mode":420,"on":"yes"}}',
  ],
  ['fromYaml "a: ["', /not one YAML document/],
  ['list (typeOf list) (typeIs "string" "") (add1f 0.5) (round 1.24 1 0.3)', "[[]interface {} true 1.5 1.3]"],
  ["mustPush (tuple 1) (biggest 2 3) | mustToJson", "[1,3]"],
  ['merge dict (dict "a" nil)', "map[]"],
]);

table("what isn't repeatable is refused by name", [
  ["randAlphaNum 9", /"randAlphaNum": it is random.*secret provider/],
  ['htpasswd "a" "b"', /random.*webhook provider/],
  ["now", /clock/],
  ['env "HOME"', /environment/],
  ['getHostByName "a"', /DNS/],
  ['readFile "a"', /reads files/],
  ["cidrhost 1", /Did you mean "cidrHost"\?/],
]);

const grown = (start, step) => `$x := ${start} }}{{ range 99 }}{{ $x = ${step} }}{{ end`;

table("one call can't outlast the limits", [
  [grown("`a`", "cat $x $x"), /over 8 MiB/],
  [grown("list 1", "concat $x $x"), /over 100000 items/],
  [grown("2", "mul $x $x"), /too large/],
  ["seq 9007199254740991", /over 100000 items/],
  ["splitList `a` (repeat 999999 `a`)", /over 100000 items/],
  ["wrapWith 1 (repeat 99999 `a`) (repeat 999 `a`)", /over 8 MiB/],
  ["regexReplaceAll `.+` (repeat 9999 `a`) (repeat 9999 `$0`)", /over 8 MiB/],
  ["$a := repeat 99999 `a` }}{{ contains (print $a `b` $a) (repeat 9 $a)", /steps/],
  ["repeat 8000000 `a` | b32enc", /steps/],
  ["fromJson (print (repeat 9999 `[`) (repeat 9999 `]`))", /levels deep/],
  ["fromYaml `&a [*a]`", /levels deep|not YAML/],
  ["fromYaml (repeat 999999 `a`)", /over 128 KiB/],
  ["fromYaml (print `[&a 1` (repeat 101 `, *a`) `]`)", /over 100 aliases/],
  ["$d := dict }}{{ $_ := set $d `d` $d }}{{ merge $d $d", /levels deep/],
]);

table(
  "a message holds the author's words and no value",
  [
    ['fail (printf "no %s for %q" .v .v)', /^fail: no … for …$/],
    ['print "bad: " (upper .v) | fail', /^fail: bad: …$/],
    ["required .v nil", /^required: …$/],
    ["(dict .v 1).zone", /^there is no key "zone". Read/],
  ],
  { v: "hunter2" },
);

/** Each function with each choice of `operands`, for its fewest arguments and one more. */
function* calls(operands) {
  const choices = (count) =>
    count === 0 ? [""] : choices(count - 1).flatMap((rest) => operands.map((operand) => `${rest} ${operand}`));
  for (const [name, { least, most }] of functions)
    for (let count = least; count <= Math.min(most, Math.max(least + 1, 2), 3); count++)
      for (const args of choices(count)) yield { name, call: name + args };
}

function frozen(value) {
  if (typeof value === "object") Object.values(value).forEach(frozen);
  return Object.freeze(value);
}

t.test("no function quotes a value in an error, or changes the data", async (t) => {
  const v = "([hunter2%";
  // Changing a frozen object is a TypeError, which `outcome` doesn't catch.
  const data = frozen({ v, n: -73519, list: [v, "a"], map: { [v]: { a: v } } });
  const reasons = Array.from(calls([".v", ".n", ".list", ".map"]), ({ call }) => outcome(`{{ ${call} }}`, data).reason);
  t.ok(new Set(reasons).size > 300);
  t.strictSame(
    reasons.filter((reason) => /hunter|73519/i.test(reason)),
    [],
  );
});

t.test("a getter's error passes through whatever reads it", async (t) => {
  class NotReady extends Error {}
  const claims = {
    get cp() {
      throw new NotReady();
    },
  };
  const reads = `.claims.cp | default 1; index .claims "cp" | default 1; hasKey .claims "cp"; hasKey .claims.cp "a"
    dig "claims" "cp" "a" 1 .; get .claims "cp"; pluck "cp" .claims; pick .claims "cp"; omit .claims "a"; values .claims
    merge dict .claims; merge .claims dict; deepCopy .; toYaml .; mustToJson .; print .; has 1 (list .); coalesce .claims.cp
    range .claims }}{{ end; define "d" }}{{ .claims.cp }}{{ end }}{{ include "d" . | empty`;
  const thrownBy = (work) => {
    try {
      return work();
    } catch (error) {
      return error;
    }
  };
  for (const action of reads.split(/[;\n]/)) {
    const template = parseTemplate("node", `a: {{ ${action} }}`);
    const renderings = [() => renderText(template, { claims }), () => renderDocument(template, { claims }, "yaml")];
    t.ok(
      renderings.every((work) => thrownBy(work) instanceof NotReady),
      action,
    );
  }
});

t.test("no value changes a document's structure through any function", async (t) => {
  const structural = /^(raw|n?indent|to(Yaml|\w*Json))$/;
  const fragments = ["\n", "\r", " ", '"', "'", "\\", ": ", "- ", " #", "<<", "---", "|", "&a", "*a", "},{", "]", "k"];
  const hostile = fc.string({ unit: fc.constantFrom(...fragments), minLength: 3 });
  const sample = (v) => ({ v, list: [v], map: { [v]: v }, b64: btoa(v), json: JSON.stringify(v) });
  const usable = new Map();
  for (const { name, call } of calls([".v", "1", ".list", ".map", ".b64", ".json"])) {
    if (structural.test(name) || usable.has(name)) continue;
    if (/[:#]/.test(outcome(`{{ ${call} }}`, sample("k: #")).text ?? "")) usable.set(name, call);
  }
  t.ok(usable.size > 50);
  const positions = {
    yaml: "# @\nplain: x@\nflow: [x@, \"x@\", 'x@', { k: x@ }]\nblock: |-\n  x@x\nlast: 1",
    json: '{"plain": "x@", "flow": ["x@", "x@", "x@", {"k": "x@"}], "block": "x@x", "last": 1}',
  };
  const documentOf = (source, action, data, syntax) =>
    renderDocument(parseTemplate("node", source.replaceAll("@", action)), data, syntax).document.toJS();
  for (const [seed, call] of [...usable.values()].entries()) {
    const action = `{{ ${call} }}`;
    const property = fc.property(hostile, (v) => {
      const data = sample(v);
      const { text } = outcome(action, data);
      fc.pre(text !== undefined);
      const x = `x${text}`;
      for (const [syntax, source] of Object.entries(positions)) {
        const expected = { plain: x, flow: [x, x, x, { k: x }], block: `${x}x`, last: 1 };
        deepStrictEqual(documentOf(source, action, data, syntax), expected);
        if (outcome(`{{ ${call} | raw }}`, data).reason) continue;
        const alone = documentOf("[@, 1]", action, data, syntax);
        ok(alone.length === 2 && typeof alone[0] !== "object", call);
      }
    });
    fc.assert(property, { seed, numRuns: 2 });
  }
});

t.test("the manual lists every function", async (t) => {
  const manual = readFileSync(new URL("../../../docs/reference/templates.md", import.meta.url), "utf8");
  t.strictSame(
    [...functions.keys()].filter((name) => !new RegExp(`\`${name}[\` ]`).test(manual)),
    [],
  );
});
