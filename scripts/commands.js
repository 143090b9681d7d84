// What the manual, the man page and the completions know of the commands, read from their definitions.
import { EXAMPLES } from "../dist/src/cli/commands/examples.js";

/**
 * A command and all below it, parents first. `path` is the words that run it, `options` are its own, and `accepted`
 * adds those of the commands above it.
 */
export function commandsOf(command, above = { path: [], accepted: [] }) {
  const help = command.createHelp();
  const options = help.visibleOptions(command).map((option) => ({
    names: [option.short, option.long].filter(Boolean),
    term: option.flags,
    summary: option.description,
    description: help.optionDescription(option),
    isMandatory: option.mandatory,
    takesValue: option.required || option.optional,
    takesPath: /[<[](file|dir|path)/.test(option.flags),
    choices: option.argChoices ?? [],
  }));
  const isReplaced = ({ names }) => options.some((own) => own.names.some((name) => names.includes(name)));
  const inner = command.commands.filter((each) => help.visibleCommands(command).includes(each));
  const entry = {
    path: [...above.path, command.name()],
    group: command.helpGroup(),
    usage: command.usage(),
    description: command.description(),
    arguments: command.registeredArguments.map((each) => ({
      term: each.name(),
      summary: each.description,
      description: help.argumentDescription(each),
    })),
    choices: command.registeredArguments.flatMap((each) => each.argChoices ?? []),
    options,
    accepted: [...options, ...above.accepted.filter((option) => !isReplaced(option))],
    subcommands: inner.map((each) => ({ name: each.name(), description: each.description() })),
    examples: EXAMPLES[command.name()] ?? [],
  };
  return [entry, ...inner.flatMap((each) => commandsOf(each, entry))];
}
