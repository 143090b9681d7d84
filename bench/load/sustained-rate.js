import { figure, median, megabytes } from "../report.js";

const FINEST_STEP = 1.05;

/** Finds the rate of new leases that a server sustains with under 1% dropped. Each trial starts it afresh, with no state. */
export class RateSearch {
  #contender;
  #rate;
  #step = 2;
  #trials = [];
  #peak = 0;

  /** `check` may look at the server after a trial that held. */
  constructor(contender) {
    this.#contender = contender;
    this.#rate = contender.guess;
  }

  get found() {
    return this.#trials.some(({ held }) => held);
  }

  /** Doubles or halves the rate until the verdict changes, then bisects, then steps up and down by 5%. */
  async trial(load, seconds) {
    const { start, check } = this.#contender;
    const offered = Math.ceil(this.#rate);
    const server = await start();
    const cpuBefore = server.cpuSeconds();
    const { begun, leased } = await load(offered, seconds);
    const cpu = (server.cpuSeconds() - cpuBefore) / leased;
    const dropped = 1 - leased / begun;
    const held = dropped < 0.01;
    const { resident } = server.peak();
    if (held) await check?.(server, leased);
    await server.stop();
    if (held) this.#peak = Math.max(this.#peak, resident);

    const trial = { offered, rate: leased / seconds, dropped, held, resident, cpu };
    this.#trials.push(trial);
    if (this.#trials.some((other) => other.held !== held)) this.#step = Math.max(FINEST_STEP, Math.sqrt(this.#step));
    this.#rate *= held ? this.#step : 1 / this.#step;
    return trial;
  }

  /** The three fastest trials that held. */
  get #best() {
    const rates = this.#trials.filter(({ held }) => held).map(({ rate }) => rate);
    const best = rates.toSorted((a, b) => a - b).slice(-3);
    // One that was only a step on the way up says nothing about the limit.
    return best.filter((rate) => rate > best.at(-1) / 1.25);
  }

  get rate() {
    return median(this.#best);
  }

  print(report) {
    const { name } = this.#contender;
    const trials = this.#trials.map(({ offered, dropped }) => `${offered}: ${(dropped * 100).toFixed(1)}%`);
    report.note(`${name}, dropped at each offered rate: ${trials.join(", ")}`);
    const rate = report.samples(name, this.#best, "leases/s", this.#peak);
    if (this.#trials.every(({ held }) => held)) report.note(`${name} failed no trial, so its limit is higher`);
    return rate;
  }
}

const trialSeconds = (rig) => (rig.short ? 1 : 4);

/** Runs the contenders' searches in turn, a trial at a time, and gives their rates. */
export async function sustainedRates(rig, report, contenders, load, trials) {
  const searches = contenders.map((one) => new RateSearch(rig.short ? { ...one, guess: 40 } : one));
  for (let trial = 0; trial < trials; trial++) {
    for (const search of searches) if (!(rig.short && search.found)) await search.trial(load, trialSeconds(rig));
  }
  return searches.map((search) => search.print(report));
}

export async function singleTrial(rig, report, contender, load) {
  // The check would show in a profile.
  const search = new RateSearch({ ...contender, guess: rig.rate, check: undefined });
  const { rate, dropped, resident, cpu } = await search.trial(load, trialSeconds(rig));
  report.note(`${figure(rate)} leases/s, ${figure(dropped * 100)}% dropped, peak resident ${megabytes(resident)}`);
  report.note(`${figure(cpu * 1e6)} µs of CPU for each, on all its threads`);
}
