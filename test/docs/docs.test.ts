import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import t from "tap";
import { program } from "../../src/cli/program.js";
import { Config } from "../../src/resources/config.js";
import { readDocuments } from "../../src/documents/documents.js";
import { match } from "../../src/resources/fields.js";
import { check, formatProblem } from "../../src/documents/problems.js";
import { Step } from "../../src/resources/steps.js";
import { validate } from "../../src/resources/validate.js";
import { faultOf } from "../cli/syntax.js";
import { projectRoot } from "../lab/support/paths.js";
import { sshKey } from "../support/install.js";
import { blocksOf, commandsIn, filesUnder, pagesUnder, proseOf, read } from "./markdown.js";

const pages = ["README.md", "CHANGELOG.md", ...pagesUnder("docs")];

t.test("the commands in the docs are ones that the program takes", async (t) => {
  const lines = pages.flatMap((page) => blocksOf(page, "sh")).flatMap(commandsIn);
  const commands = lines.flatMap((line) => {
    const [, viaNpm, words] = /(?:^|sudo |\| |\$\()(?:bootsmith|(npm start --)) (.*)/.exec(line) ?? [];
    return words === undefined ? [] : viaNpm && words.startsWith("-") ? `serve ${words}` : words;
  });
  t.ok(commands.length > 30);
  t.same(
    commands.flatMap((command) => faultOf(command) ?? []),
    [],
  );
  t.ok(faultOf("get machines --avilable") && faultOf("explian x") && faultOf("apply") && faultOf("render a b c"));

  const names = program.commands.map((command) => command.name());
  const mentioned = pages.flatMap((page) =>
    Array.from(proseOf(page).matchAll(/`bootsmith ([a-z]+)/g), ([, name]) => name),
  );
  t.same(
    mentioned.filter((name) => !names.includes(name)),
    [],
  );
});

/** A document is a resource, a config file, or a part of a resource that is shown by itself. */
function problemsOf(value) {
  const problems = [];
  // An example needn't define what it refers to, or come with its files.
  const { bodyFile, filesDir, valueEnv, valueFile, ...fields } = value;
  if (valueEnv || valueFile) return problemsOf({ ...fields, value: "a secret" });
  if (value.kind) {
    const found = validate([bodyFile || filesDir ? { ...fields, body: "", format: "text" } : value], []).problems;
    return found.filter(({ message }) => !message.includes("doesn't exist"));
  }
  if (value.do) check(Step, value, problems);
  else if (value.steps) for (const step of value.steps) check(Step, step, problems);
  else if (value.match ?? value.expect) check(match, value.match ?? value.expect, problems);
  else check(Config, value, problems);
  return problems;
}

t.test("the YAML in the docs is valid", async (t) => {
  let documents = 0;
  for (const page of pages) {
    const problems = [];
    for (const block of blocksOf(page, "yaml")) {
      const sources = readDocuments(block.replaceAll("YOUR PUBLIC KEY", sshKey(1)), page, problems);
      problems.push(...sources.flatMap(({ value }) => problemsOf(value)));
      documents += sources.length;
    }
    t.same(problems.map(formatProblem), [], page);
  }
  t.ok(documents > 20);
});

/** The anchors that GitHub gives a page's headings. */
const anchorsOf = (page: string) =>
  Array.from(proseOf(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

/** `target` is a path from the project's root, with or without an anchor. */
function exists(target: string) {
  const [path, anchor] = target.split("#");
  return existsSync(join(projectRoot, path)) && (!anchor || anchorsOf(path).includes(anchor));
}

/** Where a page's links within the project lead, from the project's root. */
const linksOf = (page: string) =>
  Array.from(proseOf(page).matchAll(/\]\((?!https?:)([^)]*)\)/g), ([, link]) =>
    link.startsWith("#") ? page + link : join(dirname(page), link),
  );

t.test("links in the docs lead to a file and a heading", async (t) => {
  const broken = pages.flatMap((page) => linksOf(page).flatMap((link) => (exists(link) ? [] : `${page}: ${link}`)));
  t.same(broken, []);
  t.ok(exists("docs/concepts.md#glossary"));
  t.notOk(exists("docs/concepts.md#glosary"));
});

t.test("the index lists every page", async (t) => {
  const listed = ["docs/README.md", ...linksOf("docs/README.md")];
  t.same(
    pagesUnder("docs").filter((page) => !listed.includes(page)),
    [],
  );
});

t.test("the pages that other files name exist", async (t) => {
  const folders = ["src", "dashboard", "agent", "ipxe", "scripts", "catalogue", "packaging", "fixtures", "starter"];
  const files = ["Vagrantfile", "eslint.config.js", ...folders.flatMap(filesUnder)];
  const named = files.flatMap((file) => read(file).match(/\bdocs\/[\w/-]+\.md(#[\w-]+)?/g) ?? []);
  t.ok(named.includes("docs/reference/configuration.md"));
  t.same(
    named.filter((page) => !exists(page)),
    [],
  );
});
