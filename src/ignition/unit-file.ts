const MAX_LINE_BYTES = 2047;

export type UnitFile = { installable: boolean } | { problem: string };

/** Reads a systemd unit as Ignition does, which is stricter than systemd. A problem names a line and never quotes it. */
export function parseUnitFile(text: string): UnitFile {
  let section: string | undefined;
  let continued: "comment" | "value" | undefined;
  let installable = false;

  for (const [index, whole] of text.split("\n").entries()) {
    const fault = (what: string): UnitFile => ({ problem: `line ${index + 1} ${what}` });
    if (Buffer.byteLength(whole) > MAX_LINE_BYTES) return fault(`is longer than ${MAX_LINE_BYTES} bytes`);

    // Before the first section, Ignition skips whatever starts neither a header nor a comment.
    const line = section === undefined ? whole.replace(/^[^[#;]+/, "") : whole.trimStart();
    if (continued === "comment" || (!continued && /^[#;]/.test(line))) {
      continued = /\\ ?$/.test(whole) ? "comment" : undefined;
      continue;
    }

    if (!continued) {
      if (line === "") continue;
      if (line.startsWith("[")) {
        section = /^\[([^\]]*)\]\s*$/.exec(line)?.[1];
        if (section === undefined) return fault("must hold a [Section] header and nothing else");
        continue;
      }
      if (!/^[^=\r]*=/.test(line)) return fault("is not Key=value, a [Section] header or a comment");
      if (section === "Install") installable = true;
    }
    continued = whole.endsWith("\\") ? "value" : undefined;
  }
  return { installable };
}
