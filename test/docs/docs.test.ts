import { existsSync, readdirSync, readFileSync } from "node:fs";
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

const read = (path) => readFileSync(join(projectRoot, path), "utf8");
const pages = [
  "README.md",
  ...readdirSync(join(projectRoot, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const blocksOf = (page, language) =>
  Array.from(read(page).matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms")), ([, text]) => text);
const proseOf = (page) => read(page).replace(/^```.*?^```/gms, "");

t.test("the commands in the docs are ones that the program takes", async (t) => {
  const lines = pages
    .flatMap((page) => blocksOf(page, "sh"))
    .flatMap((block) => block.replaceAll("\\\n", "").split("\n"));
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
  t.same(
    names.filter((name) => !read("docs/reference/cli.md").includes(`| \`${name}`)),
    [],
    "every command is in the list",
  );
});

/** A document is a resource, a config file, or a part of a resource that is shown by itself. */
function problemsOf(value) {
  const problems = [];
  // An example needn't define what it refers to, or come with its files.
  const { bodyFile, filesDir, valueEnv, ...fields } = value;
  if (valueEnv) return problemsOf({ ...fields, value: valueEnv });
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
      const sources = readDocuments(block, page, problems);
      problems.push(...sources.flatMap(({ value }) => problemsOf(value)));
      documents += sources.length;
    }
    t.same(problems.map(formatProblem), [], page);
  }
  t.ok(documents > 20);
});

t.test("links in the docs lead to a file and a heading, and the README lists every page", async (t) => {
  const anchorsOf = (page) =>
    Array.from(proseOf(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = pages.flatMap((page) =>
    Array.from(proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)).flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return existsSync(join(projectRoot, target)) && (!anchor || anchorsOf(target).includes(anchor))
        ? []
        : `${page}: ${link}`;
    }),
  );
  t.same(broken, []);
  t.same(
    pages.slice(1).filter((page) => !read("README.md").includes(`(${page})`)),
    [],
  );
});
