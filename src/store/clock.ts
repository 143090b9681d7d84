/** The daemon's own time, in milliseconds. Every stored time is in it. */
export interface Clock {
  (): number;
  /** What the system's clock showed at that time, or will show. Without it, the two agree. */
  readonly toWall?: (time: number) => number;
}

export const isoTime = (time: number, clock: Clock): string => new Date(clock.toWall?.(time) ?? time).toISOString();
