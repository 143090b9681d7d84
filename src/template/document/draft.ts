import { randomBytes } from "node:crypto";
import { lastAtOrBefore, type Place, type Source, TemplateError } from "../error.js";
import { checkLength } from "../limits.js";
import type { Part, Slot, StructureSlot } from "./slots.js";

export interface Placeholder {
  slot: Slot;
  start: number;
  end: number;
}

/** The text that is parsed: the author's own, inserted structure, and a placeholder for every other output. */
export class Draft {
  readonly text: string;
  readonly placeholders: Placeholder[] = [];
  /** Matches any placeholder. */
  readonly pattern: RegExp;
  private readonly starts: number[] = [];
  // Drawn after the template has run, so no value can hold it. Only letters and digits, which are plain anywhere; "z"
  // is not an escape after a backslash, nor part of a number.
  private readonly mark = `z${randomBytes(8).toString("hex")}z`;

  constructor(
    private readonly source: Source,
    private readonly parts: readonly Part[],
  ) {
    this.pattern = new RegExp(`${this.mark}\\d+z`, "g");
    let text = "";
    for (const [index, part] of parts.entries()) {
      this.starts.push(text.length);
      if (part.kind === "structure" && !part.maybeComment) text += part.lead;
      const literal = part.kind === "text" ? part.text : part.kind === "structure" ? part.inserted : undefined;
      const start = text.length;
      text += literal ?? `${this.mark}${index}z`;
      if (literal === undefined && part.kind !== "text")
        this.placeholders.push({ slot: part, start, end: text.length });
      part.source.at(part.offset, () => checkLength(text.length));
    }
    this.text = text;
  }

  /** The slots whose placeholders are in `text`. */
  slotsIn(text: string): Slot[] {
    return text.includes(this.mark) ? Array.from(text.matchAll(this.pattern), ([found]) => this.slotOf(found)) : [];
  }

  slotOf(placeholder: string): Slot {
    const part = this.parts[parseInt(placeholder.slice(this.mark.length), 10)];
    if (!part || part.kind === "text") throw new RangeError("A placeholder has no slot.");
    return part;
  }

  /** Whether any of this range is inserted structure, which is data that an error must not quote. */
  holdsData(start: number, end: number): boolean {
    const touched = this.parts.slice(lastAtOrBefore(this.starts, start), lastAtOrBefore(this.starts, end) + 1);
    return touched.some((part) => part.kind === "structure" && part.inserted !== undefined);
  }

  locate(offset: number): Place {
    const index = lastAtOrBefore(this.starts, offset);
    const part = this.parts[index];
    if (!part) return this.source.place(0);
    const within = part.kind === "text" ? Math.min(offset - (this.starts[index] ?? 0), part.text.length) : 0;
    return part.source.place(part.offset + Math.max(0, within));
  }

  error(offset: number, reason: string): TemplateError {
    return new TemplateError(this.locate(offset), reason.replace(this.pattern, "{{ … }}"));
  }
}

export const isStructure = (placeholder: Placeholder): placeholder is Placeholder & { slot: StructureSlot } =>
  placeholder.slot.kind === "structure";
