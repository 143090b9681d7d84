// The daemon's messages quote one another, so one failure is in many of them. The page says it once, at the top.

/** Shorter clauses, such as "it waits", may recur by chance. */
const MIN_CLAUSE = 8;

/** Each clause with the separator before it. */
const clausesOf = (message: string): string[] => message.split(/(?=[:;.] )/);
const bare = (clause: string): string => clause.replace(/^[:;.] /, "");

export class Problems {
  readonly messages: string[] = [];

  constructor(messages: readonly (string | undefined)[]) {
    for (const message of messages) if (message && !this.covers(message)) this.messages.push(message);
  }

  #has(clause: string): boolean {
    const text = bare(clause);
    return this.messages.some((said) =>
      text.length >= MIN_CLAUSE ? said.includes(text) : clausesOf(said).map(bare).includes(text),
    );
  }

  /** Whether the message is one of them in other words: it ends in, or quotes, the same cause. */
  covers(message: string): boolean {
    return this.messages.some((said) => message.includes(said)) || this.#has(clausesOf(message).at(-1) ?? "");
  }

  /** What the message adds to them. */
  rest(message: string): string {
    return bare(
      clausesOf(message)
        .filter((clause) => !this.#has(clause))
        .join(""),
    );
  }

  /** The same, but it keeps the first clause, which says what happened. */
  shorten(message: string): string {
    const [first = "", ...others] = clausesOf(message);
    return first + others.filter((clause) => !this.#has(clause)).join("");
  }
}
