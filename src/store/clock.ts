/** The daemon's own time, in milliseconds. Every stored time is in it. */
export interface Clock {
  (): number;
  /** That time by the system's clock, as it is set now. Without it, the two agree. */
  readonly toWall?: (time: number) => number;
}

export const isoTime = (time: number, clock: Clock): string => new Date(clock.toWall?.(time) ?? time).toISOString();
