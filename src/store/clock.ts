/** The daemon's own time, in milliseconds. Every stored time is in it. */
export interface Clock {
  (): number;
  /** Converts the daemon's time to the system clock's. If it is absent, the two are the same. */
  readonly toWall?: (time: number) => number;
}

export const isoTime = (time: number, clock: Clock): string => new Date(clock.toWall?.(time) ?? time).toISOString();
