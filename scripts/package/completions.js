// Completions for bash, zsh and fish. Each script first finds the command among the words so far, and then offers its
// options, subcommands and choices. None runs Bootsmith, which takes a second to start on a Raspberry Pi.
import { shellQuote } from "../../dist/src/template/index.js";

const nameOf = ({ path }) => path.join(" ");
const wordsOf = ({ subcommands, choices }) => [...subcommands.map(({ name }) => name), ...choices];
const lines = (...parts) => `${parts.flat(Infinity).join("\n")}\n`;

/** The `case` that follows one more word, for bash and zsh. */
const descend = ([, ...commands]) =>
  `case "$command $word" in ${commands.map((command) => shellQuote(nameOf(command))).join(" | ")}) command+=" $word" ;; esac`;

export function bashCompletion(commands) {
  const offer = (words) => `words=${shellQuote(words.join(" "))}`;
  const value = ({ names, takesPath, choices }) =>
    `    ${names.join(" | ")}) ${takesPath ? "compopt -o default" : offer(choices)} ;;`;
  const branch = (command) => [
    `  ${shellQuote(nameOf(command))})`,
    "    case $previous in",
    command.accepted.filter(({ takesValue }) => takesValue).map(value),
    `    *) if [[ $2 == -* ]]; then ${offer(command.accepted.flatMap(({ names }) => names))}`,
    `      else ${wordsOf(command).length > 0 ? offer(wordsOf(command)) : "compopt -o default"}; fi ;;`,
    "    esac ;;",
  ];
  return lines(
    "_bootsmith() {",
    "  local command=bootsmith previous=$3 word words=",
    "  # bash splits --name=value into three words.",
    "  if [[ $previous == = ]]; then previous=${COMP_WORDS[COMP_CWORD - 2]}; fi",
    '  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do',
    `    ${descend(commands)}`,
    "  done",
    "  case $command in",
    commands.map(branch),
    "  esac",
    '  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")',
    "}",
    "complete -F _bootsmith bootsmith",
  );
}

export function zshCompletion(commands) {
  const action = ({ takesPath, choices }) =>
    takesPath ? "_files" : choices.length > 0 ? `(${choices.join(" ")})` : " ";
  const spec = (option) => (name) => {
    const summary = `[${option.summary.replace(/[\\[\]:]/g, "\\$&")}]`;
    if (!option.takesValue) return shellQuote(name + summary);
    return shellQuote(`*${name}${name.startsWith("--") ? "=" : "+"}${summary}:value:${action(option)}`);
  };
  const branch = (command) => {
    const offers = [
      ...command.subcommands.map(({ name, description }) => `${name}:${description}`),
      ...command.choices,
    ];
    const specs = command.accepted.flatMap((option) => option.names.map(spec(option)));
    return [
      `${shellQuote(nameOf(command))})`,
      `  offers=(${offers.map(shellQuote).join(" ")})`,
      `  specs=(${specs.join("\n    ")}) ;;`,
    ];
  };
  return lines(
    "#compdef bootsmith",
    "local command=bootsmith word",
    "local -a offers specs",
    "for word in ${words[2,CURRENT-1]}; do",
    `  ${descend(commands)}`,
    "done",
    "case $command in",
    commands.map(branch),
    "esac",
    `_arguments $specs '*:argument:{if (( $#offers )); then _describe argument offers; else _files; fi}'`,
  );
}

export function fishCompletion(commands) {
  const quote = (text) => `'${text.replace(/['\\]/g, "\\$&")}'`;
  const rules = (command) => {
    const complete = `complete -c bootsmith -n ${quote(`__bootsmith_is "${nameOf(command)}"`)}`;
    const option = ({ names, summary, takesValue, takesPath, choices }) => {
      const flags = names.map((name) => (name.startsWith("--") ? `-l ${name.slice(2)}` : `-s ${name.slice(1)}`));
      const value = takesPath ? " -r -F" : takesValue ? ` -x -a ${quote(choices.join(" "))}` : "";
      return `${complete} ${flags.join(" ")}${value} -d ${quote(summary)}`;
    };
    return [
      command.subcommands.map(({ name, description }) => `${complete} -f -a ${name} -d ${quote(description)}`),
      command.choices.map((choice) => `${complete} -f -a ${quote(choice)}`),
      command.accepted.map(option),
    ];
  };
  return lines(
    "function __bootsmith_is",
    "    set -l command bootsmith",
    "    for word in (commandline -opc)",
    `        contains -- "$command $word" ${commands.map((command) => quote(nameOf(command))).join(" ")}`,
    '        and set command "$command $word"',
    "    end",
    '    test "$command" = "$argv"',
    "end",
    commands.map(rules),
  );
}
