// What is really on each PC's disk, and what people have agreed to lose. It learns only from the commands that were
// given and from what the PCs did: never from the daemon's opinion of a disk.

export class DiskOracle {
  /** Undefined for a blank disk. `by` is the workflow that wrote it, or "its owner". */
  content: { by: string; forClaim?: boolean } | undefined;
  /** The daemon was told of a system here, or wrote one, and hasn't been told to forget it. */
  known = false;
  /** Somebody approved one of its NICs as a machine of its own, so the daemon takes this disk for two. */
  split = false;
  /** By `reprovision`. */
  named = false;
  /** The workflows that `run --force` was given for, and which haven't succeeded since. */
  forced = new Set<string>();
  retried = false;
  /** A claim's Run installed it, and then the claim gave it up. */
  left = false;
  /** The `always` workflows that have written it. */
  repeaters = new Set<string>();

  constructor(used) {
    this.content = used ? { by: "its owner" } : undefined;
  }

  /** Why this workflow may write the disk now. Undefined if nothing allows it. */
  right(workflow, overwrite) {
    if (!this.content) return "blank";
    if (this.named) return "reprovision";
    if (this.forced.has(workflow)) return "force";
    if (this.retried && (this.content.by === workflow || overwrite)) return "retry";
    if (this.repeaters.has(workflow)) return "its own";
    if (this.left && /^(claim|release)-/.test(workflow)) return "a claim's";
    return overwrite && (!this.known || this.split) ? "overwrite" : undefined;
  }

  write(workflow) {
    if (workflow.endsWith("wipe")) return void (this.content = undefined);
    this.content = { by: workflow, forClaim: workflow.startsWith("claim") };
    if (workflow.endsWith("live")) return void this.repeaters.add(workflow);
    Object.assign(this, { known: true, named: false, retried: false, left: false });
    this.repeaters.clear();
  }

  withdrawConsent() {
    Object.assign(this, { named: false, retried: false });
  }

  /** What a backup carries: no consent, and no right to what a claim left. */
  snapshot() {
    const { content, repeaters } = this;
    const copy = new Set(repeaters);
    return () => {
      this.forget();
      this.repeaters = copy;
      // Whoever releases or retries after a restore acts on what the backup says.
      if (this.content && content) this.content = { ...content };
    };
  }

  forget() {
    Object.assign(this, { named: false, retried: false, left: false, known: false });
    this.forced.clear();
    this.repeaters.clear();
  }
}
