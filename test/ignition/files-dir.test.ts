import { chmodSync, mkdirSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import t from "tap";
import { stringify } from "yaml";
import { readSite } from "../../src/cli/site/files.js";
import { ACTION, localPathsIn } from "../../src/cli/site/local-paths.js";
import { renderConfig } from "../../src/resources/config-template.js";
import { formatProblem } from "../../src/documents/problems.js";
import { validate } from "../../src/resources/validate.js";
import { parseTemplate } from "../../src/template/index.js";
import { folderWith } from "../support/folder.js";

const HEAD = "variant: fcos\nversion: 1.7.0\n";
const site = (body, filesDir = "files") => stringify({ kind: "Template", name: "t", filesDir, body: HEAD + body });
const fileFrom = (local) => `storage:\n  files:\n    - path: /a\n      contents:\n        local: ${local}\n`;
const problemsOf = (documents) => validate(documents, []).problems.map(formatProblem);

/** The resources in a folder, or the lines of its refusal. */
async function read(folder) {
  try {
    const values = (await readSite([folder])).map(({ value }) => value);
    const { resources, problems } = validate(values, []);
    return problems.length > 0 ? problemsOf(values) : resources.map(({ resource }) => resource);
  } catch (error) {
    return error.message.replaceAll(`${folder}/`, "").split("\n");
  }
}
const sent = async (folder) => (await read(folder))[0].files.map(({ path }) => path);

t.test("finds local paths however they are written", async (t) => {
  const body = `
{{- define "more" }}
      - local: defined
{{- end }}
a: { local: flow, b: no }
# local: comment
{{/* local: note }} */}}
c: &named 'it''s'
"local": *named
inline: |
  local: contents
{{ if .x }}contents_local: "one"{{ else }}
contents_local: two # why
{{ end }}
ssh_authorized_keys_local:
  {{- range .keys }}
  - keys/{{ printf "%s}}" . }}.pub
  {{- end }}
  - last
local:
  {{ .any }}`;
  t.strictSame(
    localPathsIn(body).map(({ path }) => path.replaceAll(ACTION, "*")),
    ["defined", "flow", "it's", "one", "two", "keys/*.pub", "last", "*"],
  );
  const pieces = fc.constantFrom("local", ": ", "\n", "  ", "- ", "{{", "}}", '"', "'", "&a ", "*a", "[", "|", "#");
  const tolerated = (parts) => localPathsIn(parts.join("")).every(({ path }) => path !== "");
  fc.assert(fc.property(fc.array(pieces, { maxLength: 30 }), tolerated), { seed: 1, numRuns: 300 });
});

t.test("sends only what a template can reach, and reads none of it as a resource", async (t) => {
  const files = Object.fromEntries(
    [
      "secret",
      "keys/a.pub",
      "keys/a",
      "keys/.b.pub",
      "roles/db/.profile",
      "roles/db/.git/config",
      "roles/.env",
      "pod.yaml",
    ].map((path) => [`files/${path}`, "kind: Pod"]),
  );
  const reach = (body, more = {}) => sent(folderWith(t, { ...files, "a.yaml": site(body), ...more }));
  t.strictSame(await reach(fileFrom("pod.yaml")), ["pod.yaml"]);
  t.strictSame(await reach(fileFrom("keys/{{ .vars.user }}.pub")), ["keys/a.pub"]);
  t.strictSame(await reach(fileFrom("{{ .vars.any }}")), ["keys/a", "keys/a.pub", "pod.yaml", "secret"]);
  t.strictSame(await reach('storage: { trees: [{ local: "roles/{{ .vars.role }}" }] }'), ["roles/db/.profile"]);
  const part = stringify({ kind: "Template", name: "part", format: "text", body: fileFrom("keys/a") });
  t.strictSame(await reach('{{ template "part" . }}', { "b.yaml": part }), ["keys/a"]);

  const shared = { "a.yaml": site(fileFrom("{{ .vars.any }}"), "."), "pod.yaml": "kind: Pod", "b.yaml": part };
  t.strictSame(
    (await read(folderWith(t, shared))).map(({ name }) => name),
    ["t", "part"],
  );
});

t.test("the stored Template renders without the folder, and survives YAML", async (t) => {
  const odd = ["", "007", " \n", "a\r\nb", "\ufeffa", "a \n\n", "---\n", Buffer.from([255, 0])];
  const folder = folderWith(t, {
    "a.yaml": site("storage: { trees: [{ local: t, path: /o, dir_mode: 0700 }] }"),
    ...Object.fromEntries(odd.map((content, index) => [`files/t/${index}`, content])),
  });
  chmodSync(join(folder, "files/t/0"), 0o700);
  mkdirSync(join(folder, "files/t/empty"));
  symlinkSync("/etc/hosts", join(folder, "files/t/link"));

  const [template] = await read(folder);
  t.strictSame(await read(folderWith(t, { "again.yaml": stringify(template) })), [template]);
  const { storage } = JSON.parse((renderConfig(parseTemplate("t", template.body), template, {}) as { body }).body);
  const contents = await Promise.all(
    storage.files.map(async (file) => (await fetch(file.contents.source)).arrayBuffer()),
  );
  t.strictSame(
    contents.map((bytes) => Buffer.from(bytes)),
    odd.map((content) => Buffer.from(content)),
  );
  t.match(storage, {
    files: [{ mode: 0o755 }, { mode: 0o644 }],
    directories: [{ path: "/o" }, { path: "/o/empty", mode: 0o700 }],
    links: [{ path: "/o/link", target: "/etc/hosts" }],
  });
});

t.test("refuses what is missing, outside or too large", async (t) => {
  const folder = folderWith(t, { "files/big": "", "files/real/a": "a", secret: "s" });
  truncateSync(join(folder, "files/big"), 2 ** 30);
  symlinkSync("../secret", join(folder, "files/out"));
  symlinkSync("real", join(folder, "files/in"));
  for (const [text, message] of [
    [site(fileFrom("../secret")), '"../secret" leads outside filesDir'],
    [site(fileFrom("out")), '"out" leads outside filesDir through a symbolic link'],
    [site(fileFrom("big/a")), `"big/a" doesn't exist`],
    [site(fileFrom("big")), "big takes it over the limit of 1000 files and 4 MiB"],
    [site("", "nowhere"), "nowhere: can't be read: no such file or directory"],
    [site('{{ template "part" }}'), 'Template "part" is included and may name local files'],
  ]) {
    writeFileSync(join(folder, "a.yaml"), text);
    t.match(await read(folder), [new RegExp(`^a.yaml:3: Template "t": filesDir: .*${message}`)]);
  }
  writeFileSync(join(folder, "a.yaml"), site(fileFrom("{{ .vars.folder }}/a")));
  t.strictSame(await sent(folder), ["in", "out", "real/a"]);
});

t.test("checks files that arrive over HTTP", async (t) => {
  const problems = (fields) => problemsOf([{ kind: "Template", name: "t", body: HEAD, ...fields }]).join();
  const texts = (...paths) => paths.map((path) => ({ path, text: "" }));
  t.match(
    problems({ filesDir: "/etc" }),
    "filesDir: is read by `bootsmith apply`; over HTTP, send its contents as files",
  );
  t.match(problems({ files: texts("../a") }), "files[0].path: must be a relative path");
  t.match(problems({ files: texts("a", "a", "a/b") }), /given twice.*under a file/);
  t.match(problems({ files: [{ path: "a" }] }), "needs exactly one of");
  t.match(problems({ files: texts(...Array(1001).keys()) }), "is over the limit of 1000 files");
  t.match(problems({ files: [], format: "text" }), "only a Template of format butane");
});
