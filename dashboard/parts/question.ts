/** Something that the daemon is asked while it is being typed. One request is under way at a time, for the latest text. */
export class Question<Q, A> {
  latest: { readonly question: Q; readonly answer?: A; readonly error?: string } | undefined;
  #question: Q;
  #asking: Promise<void> | undefined;

  constructor(
    first: Q,
    private readonly request: (question: Q) => Promise<A>,
  ) {
    this.#question = first;
  }

  /** Whether `latest` answers what was asked last. */
  get isCurrent(): boolean {
    return this.latest?.question === this.#question;
  }

  async ask(question: Q): Promise<void> {
    if (JSON.stringify(question) === JSON.stringify(this.#question)) return;
    this.#question = question;
    await this.refresh();
  }

  refresh(): Promise<void> {
    return (this.#asking ??= this.#catchUp().finally(() => (this.#asking = undefined)));
  }

  async #catchUp(): Promise<void> {
    do {
      const question = this.#question;
      this.latest = await this.request(question).then(
        (answer) => ({ question, answer }),
        (error: unknown) => ({ question, error: (error as Error).message }),
      );
    } while (!this.isCurrent);
  }
}
