// What the TFTP server asks of whoever decides which file a name stands for.
import type { Content } from "../assets/content.js";

export interface TftpRequest {
  /** Stray bytes are forgiven, backslashes are slashes, and no slash is doubled or leading. It may still hold `..`. */
  name: string;
  /** The client's. */
  address: string;
}

export interface TftpContent {
  kind: "content";
  /** The server closes it. */
  content: Content;
  /**
   * Awaited once, just before the first DATA packet, so never for a `tsize` probe that is aborted. If it rejects or
   * resolves to false, the transfer ends with an error.
   */
  starting?: () => Promise<unknown>;
  /**
   * Called once if `starting` was reached, and not before that has settled. `whole` is true only if the last block was
   * acknowledged, or was sent and only its ACK is lacking.
   */
  finished?: (whole: boolean) => void;
}

/** The `reason` for a miss goes to the client, and isn't logged. */
export type TftpAnswer = { kind: "missing"; reason: string } | TftpContent;
