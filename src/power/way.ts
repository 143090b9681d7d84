// What every way of switching a machine offers.

export type PowerState = "on" | "off" | "unknown";

/**
 * One machine's switch. A call resolves once the request has been accepted, and ends soon after `signal` aborts. It tries a
 * password once, and never sends a second request that changes the power if the first may have been carried out.
 */
export interface PowerControl {
  status(signal: AbortSignal): Promise<PowerState>;
  /** Does nothing to a machine that is on. */
  on(signal: AbortSignal): Promise<void>;
  off?(signal: AbortSignal): Promise<void>;
  /** For the next boot only. With libvirt, it holds only for an `on` of this same object, and until the domain stops. */
  bootFromNetwork?(signal: AbortSignal): Promise<void>;
  /** Called once, last, whatever happened: logs out. It never throws. */
  close?(): Promise<void>;
}

/** Its message is shown to users, and never holds a password. */
export class PowerError extends Error {
  constructor(
    /**
     * credentials: the password was turned down, and trying it again may lock the account.
     * unreachable: no answer came, so the request may or may not have been carried out.
     * refused: it wasn't carried out, and asking again won't help.
     */
    readonly kind: "credentials" | "unreachable" | "refused",
    message: string,
  ) {
    super(message);
  }
}
