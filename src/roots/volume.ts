/** A block device. Its caller keeps within `size`, and makes one call at a time. */
export interface Volume {
  readonly size: number;
  readonly writable: boolean;
  read(target: Buffer, position: number): Promise<void>;
  write(bytes: Buffer, position: number): Promise<void>;
  /** Resolves once every earlier write would survive a power cut. */
  flush(): Promise<void>;
  close(): Promise<void>;
}

/** Volumes by names that can't be guessed. */
export interface Volumes {
  describe(name: string): Pick<Volume, "size" | "writable"> | undefined;
  /** `evict` is called when the volume must be closed: its machine has connected anew, or booted again. */
  open(name: string, evict: () => void): Promise<Volume | undefined>;
}
