export interface Place {
  template: string;
  line: number;
  column: number;
}

/** Its reason never quotes a value from the data, which may be a secret. */
export class TemplateError extends Error {
  override readonly name = "TemplateError";
  readonly template: string;
  readonly line: number;
  readonly column: number;
  readonly reason: string;

  constructor(place: Place, reason: string) {
    super(`template ${JSON.stringify(place.template)}:${place.line}:${place.column}: ${reason}`);
    this.template = place.template;
    this.line = place.line;
    this.column = place.column;
    this.reason = reason;
  }
}

/** A reason without a place, thrown by code that doesn't know where in the template it was called from. */
export class Fault extends Error {}

/** A template's text, which turns offsets into places. Lines and columns count from 1. */
export class Source {
  private lineStarts: number[] | undefined;

  constructor(
    readonly name: string,
    readonly text: string,
  ) {}

  place(offset: number): Place {
    this.lineStarts ??= [0, ...Array.from(this.text.matchAll(/\n/g), (match) => match.index + 1)];
    const line = lastAtOrBefore(this.lineStarts, offset);
    return { template: this.name, line: line + 1, column: offset - (this.lineStarts[line] ?? 0) + 1 };
  }

  error(offset: number, reason: string): TemplateError {
    return new TemplateError(this.place(offset), reason);
  }

  /** Gives a Fault its place. Any other error, such as one from a getter in the data, belongs to the caller. */
  at<T>(offset: number, work: () => T, prefix = ""): T {
    try {
      return work();
    } catch (error) {
      throw error instanceof Fault ? this.error(offset, prefix + error.message) : error;
    }
  }
}

/** The index of the last of the ascending `starts` that is at most `offset`, or 0. */
export function lastAtOrBefore(starts: readonly number[], offset: number): number {
  let low = 0;
  let high = starts.length - 1;
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if ((starts[middle] ?? 0) <= offset) low = middle;
    else high = middle - 1;
  }
  return low;
}
