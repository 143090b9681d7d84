import { deepStrictEqual } from "node:assert/strict";
import fc from "fast-check";
import t from "tap";
import { isScalar } from "yaml";
import { parseTemplate, renderDocument, TemplateError } from "../../src/template/index.js";

const nasty = 'hunter2"\n\'\nevil: 1 # }], "x": |\r- &a';
const cert = "-----BEGIN-----\n  a: b\n-----END-----\n";
const tricky = { mode: "0644", on: "yes", none: "null", "<<": { a: 1 }, text: " a\nb\n\n", list: [[1], { a: [] }] };
const data = { nasty, cert, tricky, n: 420, on: true, empty: "", none: null, list: ["a", "b"], map: { a: 1, b: 2 } };

const library = {
  file: "- path: {{ .nasty }}\n  inline: |\n    {{- .cert | nindent 4 }}\n",
  script: "a\nb {{ .nasty }}",
};
const lookup = (name) => parseTemplate(name, library[name]);
const render = (source, syntax: "yaml" | "json" = "yaml", input: unknown = data) =>
  renderDocument(parseTemplate("node", source), input, syntax, { lookup });

const gives = (title, cases, syntax: "yaml" | "json" = "yaml") =>
  t.test(title, async (t) => {
    for (const [source, expected] of cases) {
      for (const text of [source, source.replaceAll("\n", "\r\n")]) {
        t.strictSame(render(text, syntax).document.toJS(), expected, JSON.stringify(text));
      }
    }
  });

const refuses = (title, cases, syntax: "yaml" | "json" = "yaml") =>
  t.test(title, async (t) => {
    for (const [source, expected] of cases) {
      const error = t.throws(() => render(source, syntax), TemplateError, JSON.stringify(source).slice(0, 80));
      t.match(String(error), expected);
      t.notMatch(String(error), /hunter2|z[\da-f]{16}z/);
    }
  });

gives("a whole unquoted scalar keeps its type", [
  ['a: {{ .n }}\nb: {{ .on }}\nc: {{ "true" }}\nd: {{ .empty }}', { a: 420, b: true, c: "true", d: "" }],
  [
    'a: "{{ .n }}"\nb: {{ .n }}{{ .n }}\nc: !!str {{ .n }}\nd: {{ .n }} x',
    { a: "420", b: "420420", c: "420", d: "420 x" },
  ],
  ["[{{ .n }}, {{ .nasty }}, { a: {{ .nasty }} }]", [420, nasty, { a: nasty }]],
  ["a: &x { b: {{ .n }} }\nc: { <<: *x, d: 1 }", { a: { b: 420 }, c: { b: 420, d: 1 } }],
  ["{{ if false }}a: 1{{ end }}", null],
]);

gives("quote and squote", [
  ["- {{ .nasty | quote }}\n- {{ squote .nasty }}\n- {{ (quote .n) }}", [nasty, nasty, "420"]],
  ['- "{{ quote .n }}"\n- \'{{ quote .n }}\'\n- {{ printf "%q" .nasty }}', ["420", '"420"', nasty]],
  ["- A={{ quote .n }}\n- |-\n  {{ squote .n }}", ['A="420"', "'420'"]],
]);

gives("block scalars", [
  ["a: |\n  {{ .cert }}\nb: 1", { a: cert, b: 1 }],
  ["a: |-\n  {{ .cert }}\nb: >\n  x\n  {{ .nasty }}", { a: cert, b: `x ${nasty}\n` }],
  ["a: |\n{{ .cert | indent 4 }}\nb: 1", { a: cert, b: 1 }],
  ["a: |\n  {{- .cert | nindent 2 }}\nb: 1", { a: cert, b: 1 }],
  ["a: |- {{ .cert | nindent 2 }}\nb: 1", { a: cert.trimEnd(), b: 1 }],
  ["a: |+ {{ .cert | nindent 2 }}\nb: 1", { a: `${cert}\n`, b: 1 }],
  ["a:\n  b: |\n    {{ .cert | indent 2 }}\n  c: 1", { a: { b: cert, c: 1 } }],
  ["a: |\n{{ print `   ` .nasty | indent 2 }}\n", { a: `   ${nasty}\n` }],
  ["a: |\n  {{ raw .nasty }}\n", { a: `${nasty}\n` }],
  ["a: |\n  k:{{ toYaml .map | nindent 4 }}\n  z: 1\n", { a: "k:\n  a: 1\n  b: 2\nz: 1\n" }],
  ["a: |\n  k:\n    {{ toYaml .map }}\n", { a: "k:\n  a: 1\n  b: 2\n" }],
  ["a: |\n  # k:{{ toYaml .list | nindent 2 }}\n", { a: "# k:\n- a\n- b\n" }],
  ["a: |\n  {{ toJson .map }}\nb: |-\n  {{ toPrettyJson .list }}", { a: '{"a":1,"b":2}\n', b: '[\n  "a",\n  "b"\n]' }],
]);

gives("toYaml and toJson insert structure, in which strings stay strings", [
  ...[
    "a:\n  {{- toYaml .tricky | nindent 4 }}",
    "a: {{ .tricky | toYaml | nindent 2 }}",
    "a:\n{{ toYaml .tricky | indent 2 }}",
    "a:\n  {{ toYaml .tricky | indent 2 }}",
    "a:\n  {{ toYaml .tricky }}",
    "a: {{ toYaml .tricky }}",
    "{ a: {{ toYaml .tricky | nindent 2 }} }",
    "a: {{ toJson .tricky }} # note",
    "a: {{ toPrettyJson .tricky }}",
    "a: # note\n  {{- with .tricky }}{{ toYaml . | nindent 2 }}{{ end }}",
  ].map((source) => [`${source}\n`, { a: tricky }]),
  ["- {{ toYaml .map }}\n  c: 3\n{{ toYaml .list }}", [{ a: 1, b: 2, c: 3 }, "a", "b"]],
  [
    "{{ toYaml .map }}\nc: |\n  {{ toYaml .list }}\nd: '{{ toJson .list }}'",
    { a: 1, b: 2, c: "- a\n- b\n", d: '["a","b"]' },
  ],
  ["{{ toYaml .list }}\n- 'c: {{ raw .nasty }}'", ["a", "b", `c: ${nasty}`]],
  ["<<: {{ toJson .map }}\n{{ toJson .nasty }}: {{ toYaml .none }}", { a: 1, b: 2, [nasty]: null }],
  ['{ a: b\n  {{ toJson "c, d: e" }} }', { a: 'b "c, d: e"' }],
  ["a: echo {{ toJson .nasty }}", { a: `echo ${JSON.stringify(nasty).replace("&", "\\u0026")}` }],
  ['{{ $d := dict "a" 1 }}x: {{ toYaml $d }}{{ $_ := set $d "a" 2 }}', { x: { a: 1 } }],
]);

gives("an empty collection adds nothing to the author's own", [
  ["a:\n  - 1\n  {{- toYaml list | nindent 2 }}\nb: 1", { a: [1], b: 1 }],
  ["a:\n{{ toYaml dict | indent 2 }}\n  # note\n  b: 1", { a: { b: 1 } }],
  ["- a: 1\n  {{ toYaml .none }}", [{ a: 1 }]],
  ["a:\n  {{- toYaml list | nindent 2 }}\nb:{{ toYaml dict | nindent 2 }}", { a: [], b: {} }],
  ["a: 1\n{{ .empty | indent 0 }}\n{{ raw .empty }}\nb: 2", { a: 1, b: 2 }],
]);

gives("indent and raw insert text as structure", [
  ['a:{{ "b: 1\\nc: [2]" | nindent 2 }}\n  d: 3', { a: { b: 1, c: [2], d: 3 } }],
  ['k-{{ raw .n }}: [{{ join ", " .list | raw }}]', { "k-420": ["a", "b"] }],
]);

gives("an action in a comment stays there", [
  ["# {{ .nasty }} {{ .list }}\na: 1 # {{ raw .nasty }}\n# b: {{- toYaml .map | nindent 0 }}", { a: 1 }],
]);

gives("values stay values in other templates", [
  ['{{ template "file" . }}', [{ path: nasty, inline: cert }]],
  ['a:\n  b:{{ include "file" . | nindent 4 }}\n  c: 1', { a: { b: [{ path: nasty, inline: cert }], c: 1 } }],
  [
    'a: |\n{{ include "script" . | indent 2 }}\nb: {{ include "script" . | quote }}',
    { a: `a\nb ${nasty}\n`, b: `a\nb ${nasty}` },
  ],
]);

gives(
  "JSON",
  [
    ['\t{\n\t"a"\n:{{ .n }},"b":{{ .nasty }}, "c": "\\"{{ .nasty }}\\/"}', { a: 420, b: nasty, c: `"${nasty}/` }],
    ["[{{ quote .n }}, {{ toJson .tricky }}, {{ toYaml .tricky }}, -1.5e2, null]", ["420", tricky, tricky, -150, null]],
    ['["{{ toJson .list }}", "{{ .nasty | nindent 0 }}", {{ raw "1, 2" }}]', ['["a","b"]', `\n${nasty}`, 1, 2]],
  ],
  "json",
);

const bomb = Array.from({ length: 12 }, (_, i) => `k${i + 1}: &k${i + 1} [${`*k${i},`.repeat(9)}]`).join("\n");

refuses("YAML errors are placed in the author's source", [
  ["a: {{ .cert }}\n{{ .nasty }}: 1", "2:1: a value can't be a key"],
  ['a: { "x{{ .n }}": 1 }', "1:8: a value can't be a key"],
  ["a: 1\n{{ .nasty }}\nb: 2", "2:1: a value can't be a key"],
  ["a: 1\n{{ .empty }}", "2:1: a value can't be a key"],
  ["a: &k {{ .nasty }}\n*k : 1", "2:1: a key can't be a list, a map or an alias"],
  ["a: *{{ .nasty }}", "1:5: a value can't name an anchor or alias"],
  ["a: !{{ .nasty }} b", "1:4: invalid YAML: Unresolved tag"],
  ["a: !!int {{ .n }}", "1:4: invalid YAML"],
  ["<<: {{ .nasty }}", "1:1: << merges only a map"],
  ["!!str <<: 1", "<< merges only a map"],
  ["a: {{ .list }}", "1:4: this is a list; insert it with toJson or toYaml"],
  ["{{ range 2 }}\n  a: {{ $.nasty }}{{ end }}", '2:3: the key "a" appears twice'],
  ['hunter2: 1\n{{ toYaml (dict "hunter2" 2) }}', "2:1: an inserted key appears twice"],
  ["a: {{ .cert }}\nb:\n\t- c", "3:1: invalid YAML: Tabs"],
  ['a: 1\nb: {{ raw "!hunter2 x" }}', "2:4: invalid YAML"],
  ['a: 1\nb: {{ raw "|hunter2" }}', "2:4: invalid YAML"],
  ['a:{{ include "file" . | trim | nindent 2 }}', "pipe include straight into indent"],
  ["a: 1\n---\nb: 1", "2:1: a second YAML document"],
  ["a: *b", "no anchor"],
  ["a: &a [*a]", "inside its own anchor"],
  [`k0: &k0 x\n${bomb}`, "too large, counting its aliases"],
  ["[".repeat(9999), "levels deep"],
]);

refuses(
  "JSON is strict",
  [
    ['{\n  "a": {{ .nasty }},\n}', "3:1: invalid JSON: expected a key in double quotes"],
    ["[1, # note\n2]", "1:5: invalid JSON: expected a value"],
    ["['a']", "1:2: invalid JSON"],
    ["[0644]", "1:3: invalid JSON"],
    ["[{{ .n }}0]", "1:10: invalid JSON"],
    ['["a\nb"]', "1:4: invalid JSON: the string is not closed"],
    ['["\\{{ .n }}"]', "1:3: invalid JSON"],
    ["{} {}", "1:4: invalid JSON: there is more"],
    ["", "1:1: invalid JSON"],
    ['{"{{ .nasty }}": 1}', "1:3: a value can't be a key"],
    ['{"a": 1, "\\u0061": 2}', '1:10: the key "a" appears twice'],
    ["[".repeat(9999), "levels deep"],
  ],
  "json",
);

t.test("a scalar's source is its text after filling", async (t) => {
  const { document } = render('[0644, 007, {{ "0644" }}, 0{{ 644 }}, {{ .n }}, {{ quote 7 }}, {{ toJson "0644" }}]');
  const scalars = [0, 1, 2, 3, 4, 5, 6].map((index) => document.get(index, true)).filter(isScalar);
  t.strictSame(
    scalars.map(({ value, source, type }) => [value, source, type]),
    [
      [644, "0644", "PLAIN"],
      [7, "007", "PLAIN"],
      ["0644", "0644", "PLAIN"],
      ["0644", "0644", "PLAIN"],
      [420, "420", "PLAIN"],
      ["7", "7", "QUOTE_DOUBLE"],
      ["0644", "0644", "QUOTE_DOUBLE"],
    ],
  );
});

t.test("nodes are located in the author's source", async (t) => {
  const { document, locate } = render(
    'a: [{{ .cert }}, x]\nb:\n  {{- toYaml .map | nindent 2 }}\nc:{{ include "file" . | nindent 2 }}\nd: 1',
  );
  const places = [["a", 0], ["a", 1], ["b", "b"], ["c", 0, "inline"], ["d"]].map((path) => {
    const node = document.getIn(path, true);
    return isScalar(node) && Object.values(locate(node.range[0])).join(":");
  });
  t.strictSame(places, ["node:1:5", "node:1:18", "node:3:3", "file:2:11", "node:5:4"]);
});

const fragments = ["\n", "\r", "\t", " ", '"', "'", "\\", ": ", "- ", " #", "<<", "---", "|", "&a", "*a", "{{ .v }}"];
const lookalikes = ["$&", "z0123456789abcdefz0z", "\0", "\x1f", "\x7f", "\x85", "\u2028", "\ufeff", "null", "1", "},{"];
const hostile = fc.string({
  unit: fc.oneof(fc.constantFrom(...fragments, ...lookalikes), fc.string({ unit: "binary", maxLength: 2 })),
});

t.test("no value changes a document's structure", async (t) => {
  const yaml = `# {{ .v }}
plain: {{ .v }}
flow: [{{ quote .v }}, "{{ .v }}", '{{ .v }}', a{{ .v }}b]
block: |-
  {{ .v }}
indented: |-
{{ print .v "." | indent 2 }}
raw: "{{ raw .v }}"
last: 1`;
  const json = '{"plain": {{ .v }}, "in": ["a{{ .v }}b", {{ toJson .v }}], "last": 1}';
  const property = fc.property(hostile, (v) => {
    const actual = [render(yaml, "yaml", { v }).document.toJS(), render(json, "json", { v }).document.toJS()];
    const expected = [
      { plain: v, flow: [v, v, v, `a${v}b`], block: v, indented: `${v}.`, raw: v, last: 1 },
      { plain: v, in: [`a${v}b`, v], last: 1 },
    ];
    return JSON.stringify(actual) === JSON.stringify(expected);
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 2, numRuns: 300 }));
});

t.test("toYaml and toJson insert exactly the data", async (t) => {
  const tree = fc.letrec((self) => ({
    node: fc.oneof(
      { maxDepth: 3 },
      fc.oneof(hostile, fc.integer(), fc.constantFrom(true, null, 0.5, 1e21)),
      fc.array(self("node"), { maxLength: 3 }),
      fc.dictionary(hostile, self("node"), { maxKeys: 3, noNullPrototype: true }),
    ),
  })).node;
  const source = "- a:{{ toYaml .v | nindent 4 }}\n- {{ toYaml .v }}\n- [{{ toYaml .v }}]\n- {{ toJson .v }}\n- 1";
  const property = fc.property(tree, (v) => {
    deepStrictEqual(render(source, "yaml", { v }).document.toJS(), [{ a: v }, v, [v], v, 1]);
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 3, numRuns: 200 }));
});
