// bootsmith(1), in roff.

const escape = (text) =>
  text
    .replaceAll("\\", "\\e")
    .replaceAll("-", "\\-")
    .replaceAll("`", "\\(ga")
    .replaceAll("'", "\\(aq")
    .replace(
      /[^\n -~]/gu,
      (character) => `\\[u${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}]`,
    )
    .replace(/^\./gm, "\\&.");

const bold = (text) => `\\fB${escape(text)}\\fR`;
const list = (items) => items.flatMap(({ term, description }) => [".TP", bold(term), escape(description)]);
const table = (rows) => list(Object.entries(rows).map(([term, description]) => ({ term, description })));
const examplesOf = ({ examples }) =>
  examples.length > 0 ? [".PP", ".EX", ...examples.map((line) => escape(`bootsmith ${line}`)), ".EE"] : [];

const section = (command) => [
  `.SS ${escape(`${command.path.join(" ")} ${command.usage}`)}`,
  escape(command.description),
  ...list([...command.arguments, ...command.options.filter(({ names }) => !names.includes("--help"))]),
  ...examplesOf(command),
];

export function manPage([root, ...commands], { version, description }) {
  return [
    `.TH BOOTSMITH 1 ${new Date().toISOString().slice(0, 10)} "Bootsmith ${version}"`,
    ...[".nh", ".ad l"],
    ...[".SH NAME", `bootsmith \\- ${escape(description)}`],
    ...[".SH SYNOPSIS", `${bold("bootsmith")} ${escape(root.usage)}`],
    ...[".SH DESCRIPTION", escape(root.description), ...examplesOf(root)],
    ...[".SH OPTIONS", ...list(root.options)],
    ...[".SH COMMANDS", ...commands.flatMap(section)],
    ".SH ENVIRONMENT",
    ...table({
      BOOTSMITH_SERVER: "The admin API of a daemon on another host.",
      BOOTSMITH_TOKEN: "A token for it. On the service's host, root and the group bootsmith need none.",
    }),
    ".SH FILES",
    ...table({
      "/etc/bootsmith/bootsmith.yaml": "The service's settings.",
      "/var/lib/bootsmith/data": "The registry, which records the machines that have a system to protect.",
      "/var/lib/bootsmith/assets": "Kernels, images and other files, which anybody on a served network can read.",
    }),
    ".SH SEE ALSO",
    escape("The manual starts at /usr/share/doc/bootsmith/docs/README.md, or in the tarball's share/doc/bootsmith."),
    "",
  ].join("\n");
}
