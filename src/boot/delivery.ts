import type { Content } from "../assets/content.js";

/** The client that asks for a file, and the daemon's URL as that client reaches it. */
export interface FileClient {
  readonly address: string;
  /** Such as http://10.0.0.1:8080. */
  readonly server: string;
}

export type Delivery =
  | { readonly kind: "missing"; readonly reason: string }
  | {
      readonly kind: "content";
      readonly content: Content;
      /** To be awaited before the first byte is sent, and so not for a probe. False if it must not be sent after all. */
      readonly starting?: () => Promise<boolean>;
      readonly finished?: (whole: boolean) => void;
    };

export const missing = (reason = "no such file"): Delivery => ({ kind: "missing", reason });

export const delivered = (content: Content | undefined): Delivery =>
  content ? { kind: "content", content } : missing();
