const DEFAULT_BLOCK_SIZE = 512;
const MIN_BLOCK_SIZE = 8;
const MAX_BLOCK_SIZE = 65_464;
/** The IPv4, UDP and TFTP headers. */
const HEADER_BYTES = 32;
/** A window leaves in one burst, which has to fit the client's receive buffer. */
const MAX_WINDOW_BLOCKS = 32;
const MAX_WINDOW_BYTES = 65_536;
/** RFC 2349 allows 255, with which a vanished client would hold its transfer for 25 minutes. */
const MAX_TIMEOUT_SECONDS = 30;

export interface Negotiated {
  blockSize: number;
  windowSize: number;
  /** Set only if the client chose it. */
  timeoutMs: number | undefined;
  /** The options for the OACK. If there are none, the transfer starts without one. */
  acknowledged: ReadonlyMap<string, number>;
}

/** Settles the options of RFC 2348, 2349 and 7440. One that is unknown or has a bad value is left unacknowledged. */
export function negotiate(asked: ReadonlyMap<string, string>, size: number, mtu: number): Negotiated {
  const numberAsked = (option: string, min: number, max = Infinity): number | undefined => {
    const text = asked.get(option) ?? "";
    return /^\d+$/.test(text) && Number(text) >= min && Number(text) <= max ? Number(text) : undefined;
  };
  const lowered = (option: string, min: number, cap: number): number | undefined => {
    const value = numberAsked(option, min);
    return value === undefined ? undefined : Math.max(min, Math.min(value, cap));
  };

  // Many ROMs can't join IP fragments.
  const blksize = lowered("blksize", MIN_BLOCK_SIZE, Math.min(MAX_BLOCK_SIZE, mtu - HEADER_BYTES));
  const blockSize = blksize ?? DEFAULT_BLOCK_SIZE;
  const windowsize = lowered("windowsize", 1, Math.min(MAX_WINDOW_BLOCKS, Math.floor(MAX_WINDOW_BYTES / blockSize)));
  // A timeout can't be lowered: the OACK repeats it or leaves it out.
  const timeout = numberAsked("timeout", 1, MAX_TIMEOUT_SECONDS);
  // curl takes a tsize of 0 for an error.
  const tsize = size > 0 ? size : undefined;

  const granted = new Map(Object.entries({ blksize, windowsize, timeout, tsize }));
  const acknowledged = new Map<string, number>();
  // EFI rejects an OACK with an option that it didn't ask for.
  for (const option of asked.keys()) {
    const value = granted.get(option);
    if (value !== undefined) acknowledged.set(option, value);
  }
  return {
    blockSize,
    windowSize: windowsize ?? 1,
    timeoutMs: timeout === undefined ? undefined : timeout * 1000,
    acknowledged,
  };
}
