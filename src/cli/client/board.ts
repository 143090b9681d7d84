import { clearScreenDown, moveCursor } from "node:readline";
import { formatSize } from "../../text/size.js";

const BAR = 24;

/** What one thing is doing. `bytes` and `size` are its progress. */
export interface Stage {
  readonly text: string;
  readonly bytes?: number;
  readonly size?: number;
}

function barOf({ bytes, size }: Stage): string {
  if (bytes === undefined) return "";
  if (!size) return formatSize(bytes);
  const share = Math.min(1, bytes / size);
  return `[${"#".repeat(Math.round(share * BAR)).padEnd(BAR, "-")}] ${Math.floor(share * 100)}% of ${formatSize(size)}`;
}

/** Prints each stage once, on standard error. A terminal also has progress bars below, which are drawn over. */
export class Board {
  readonly #stages = new Map<string, Stage>();
  #bars = 0;

  /** Shows a subject's stage. Without a stage, the subject has ended and its bar goes. */
  show(subject: string, stage?: Stage): void {
    const { stderr } = process;
    if (this.#bars > 0) {
      moveCursor(stderr, 0, -this.#bars);
      clearScreenDown(stderr);
    }
    if (stage && stage.text !== this.#stages.get(subject)?.text) console.error(`${subject}: ${stage.text}`);
    if (stage) this.#stages.set(subject, stage);
    else this.#stages.delete(subject);
    const bars = [...(stderr.isTTY ? this.#stages : [])].flatMap(([name, one]) =>
      barOf(one) ? `${name}: ${barOf(one)}`.slice(0, (stderr.columns || 80) - 1) : [],
    );
    const shown = bars.slice(0, (stderr.rows || 24) - 1);
    for (const bar of shown) console.error(bar);
    this.#bars = shown.length;
  }
}
