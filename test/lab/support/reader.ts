// Follows a page of the manual as its reader would, on a host of the lab.
//
// - Each line of an `sh` block is typed on a terminal, and must succeed. Its comment may say "exits with N" or "keeps running".
// - Each line of a `text` block must be printed by the `sh` block before it, in that order. `...` stands for any text.
//   If that block's last command keeps running, the reader waits for those lines.
// - Any other block is saved, under the last name in backticks before it. Some command must name it or its folder.
import { chmodSync } from "node:fs";
import { join } from "node:path";
import type { Test } from "tap";
import { shellQuote } from "../../../src/template/index.js";
import { commandsIn, partsOf } from "../../docs/markdown.js";
import { writeFiles } from "../../support/folder.js";
import { sshKey } from "../../support/install.js";
import { bootsmithCommand } from "./daemon.js";
import type { Host } from "./host.js";
import type { Program } from "./program.js";

export interface Walk {
  /** What the reader does by hand, in order: each when its words are next read, in the page or on the terminal. */
  cues?: [words: string, act: () => unknown][];
  /** Commands and files of the page that aren't run here, each with the reason. */
  notRun?: Record<string, string>;
  /** How long one command may take. */
  deadlineMs?: number;
}

/** With pretend machines, no command takes more than seconds. */
const DEADLINE_MS = 120_000;

/** Times, ids and tokens, which differ at each run. */
const VOLATILE = /\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d\S*|\b\d\d:\d\d:\d\d\b|\b[0-9a-hjkmnp-tv-z]{26}\b|(?<=token=)\S+/g;

const plain = (line: string) => line.replace(VOLATILE, "*").replace(/\s+/g, " ").trim();

/** The first of the lines that a page shows which the output doesn't have in its turn. */
export function firstMissing(shown: string, output: string) {
  const printed = output.split("\n").map(plain);
  let next = 0;
  return shown.split("\n").find((line) => {
    if (["", "..."].includes(line.trim())) return false;
    const literals = plain(line).split("...");
    const pattern = new RegExp(`^${literals.map((text) => text.replace(/[^\w ]/g, "\\$&")).join(".*")}$`);
    next = printed.findIndex((candidate, at) => at >= next && pattern.test(candidate)) + 1;
    return next === 0;
  });
}

/**
 * The user `me`, who has an SSH key and works in `folder`. Their `bootsmith serve` reads `config`, unless it names
 * another file. `beforeServe` is put before each command that starts a daemon.
 */
export function readerOn(t: Test, host: Host, folder: string, { config = "/dev/null", beforeServe = [] } = {}) {
  const { lab } = host;
  const home = lab.folder("home");
  const programs = {
    bootsmith: `case $* in *--config*) ;; serve*) set -- "$@" --config ${config} ;; esac
      exec ${bootsmithCommand().map(shellQuote).join(" ")} "$@"`,
    // The lab is root already, so every command runs as if under sudo.
    sudo: 'exec env "$@"',
    getent: `echo me:x:1000:1000::${home}:/bin/sh`,
  };
  writeFiles(home, { ".ssh/id_ed25519.pub": `${sshKey(1)} me\n` });
  for (const [name, script] of Object.entries(programs)) {
    writeFiles(home, { [`bin/${name}`]: `#!/bin/sh\n${script}\n` });
    chmodSync(join(home, "bin", name), 0o755);
  }
  const settings = [
    ...[`--chdir=${folder}`, `HOME=${home}`, `PATH=${home}/bin:${process.env.PATH}`, "SHELL=/bin/bash", "SUDO_USER=me"],
    ...[`BOOTSMITH_RUN_DIR=${lab.folder("run")}`, "npm_config_update_notifier=false", "no_proxy=*"],
    // Spinners then leave no frames in the output.
    ...["TERM=dumb", "npm_config_progress=false"],
  ];
  // A daemon outlives its terminal, since it takes SIGHUP for a reload.
  lab.deferCommand(["sh", "-c", 'ip netns pids "$0" | xargs -r kill -9', host.namespace]);

  const terminals = new Map<string, Program>();
  /** The latest terminal whose command has these words. */
  const terminal = (words = "") => [...terminals].findLast(([line]) => line.includes(words))?.[1];

  function start(line: string) {
    const onTerminal = ["script", "--quiet", "--return", "--command", `set -o pipefail; ${line}`, "/dev/null"];
    const before = / serve /.test(line) ? beforeServe : [];
    terminals.delete(line);
    terminals.set(line, host.start(line, [...settings, ...before, ...onTerminal]));
    return terminal();
  }

  async function follow(page: string, { cues = [], notRun = {}, deadlineMs = DEADLINE_MS }: Walk = {}) {
    const waiting = [...cues];
    const unusedExcuses = new Set(Object.keys(notRun));
    const files: string[] = [];
    const isExcused = (what: string) => (unusedExcuses.delete(what), what in notRun);

    /** Gives how far into the text the last cue was. */
    async function takeCues(text: string, from = 0) {
      while (waiting.length > 0 && text.includes(waiting[0][0], from)) {
        const [words, act] = waiting.shift();
        from = text.indexOf(words, from) + words.length;
        await act();
      }
      return from;
    }

    async function type(line: string, shown: string) {
      const [command, comment = ""] = line.split(/ +# /);
      if (isExcused(command)) return void (await takeCues(command));
      const program = start(command);
      let from = 0;
      const keepsRunning = comment.includes("keeps running");
      await program.until(
        "its output",
        async () => {
          from = await takeCues(program.output, from);
          if (!keepsRunning) return program.hasEnded;
          return shown ? firstMissing(shown, program.output) === undefined : /\bready\b/.test(program.output);
        },
        deadlineMs,
      );
      if (!keepsRunning) t.equal(await program.exit(), Number(/exits with (\d+)/.exec(comment)?.[1] ?? 0), command);
      return program.output;
    }

    const parts = partsOf(page);
    let printed = "";
    for (const [at, { language, text }] of parts.entries()) {
      if (language === undefined) await takeCues(text.replaceAll("\n", " "));
      else if (language === "sh") {
        const next = parts.slice(at + 1).find((part) => part.language !== undefined);
        printed = "";
        const lines = commandsIn(text);
        for (const line of lines)
          printed += (await type(line, line === lines.at(-1) && next?.language === "text" ? next.text : "")) ?? "";
      } else if (language === "text")
        t.equal(firstMissing(text, printed), undefined, "the output is as shown", { printed });
      else {
        const [, name] = /`([^`]+)`[^`]*$/.exec(parts[at - 1].text);
        files.push(name);
        writeFiles(folder, { [name]: text.replaceAll("YOUR PUBLIC KEY", sshKey(1)) });
      }
    }
    t.same(waiting, [], "every cue was met");
    const isUsed = (file: string) => terminal(/[^/]+/.exec(file)[0]);
    t.same(
      files.filter((file) => !isUsed(file) && !isExcused(file)),
      [],
      "every file was used",
    );
    t.same([...unusedExcuses], [], "the page has all that is listed as not run");
  }

  return {
    folder,
    follow,
    /** Starts a command that the page doesn't show. */
    start,
    terminal,
  };
}
