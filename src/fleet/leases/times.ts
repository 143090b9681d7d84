/** A row of times, of which the earliest is found without a scan. A time of 0 stands for the initial one. */
export class Times {
  readonly #leaves: number;
  readonly #initial: number;
  /**
   * A binary tree with its root at 1. The leaves are the times, and each node is the earlier of its two children.
   * What was never written takes no memory, so the unused part of a large range costs nothing. Its padding does.
   */
  readonly #nodes: Float64Array;

  constructor(size: number, initial: number) {
    this.#leaves = 2 ** Math.ceil(Math.log2(size));
    this.#initial = initial;
    this.#nodes = new Float64Array(2 * this.#leaves);
    if (initial !== Infinity) for (let index = size; index < this.#leaves; index++) this.set(index, Infinity);
  }

  get(index: number): number {
    return this.#at(this.#leaves + index);
  }

  set(index: number, time: number): void {
    const leaf = this.#leaves + index;
    this.#nodes[leaf] = time;
    for (let node = leaf >> 1; node >= 1 && this.#settle(node);) node >>= 1;
  }

  /** The lowest index with the earliest time, if that has come. */
  earliest(now: number): number | undefined {
    const earliest = this.#at(1);
    if (earliest > now) return undefined;
    let node = 1;
    while (node < this.#leaves) node = this.#at(2 * node) === earliest ? 2 * node : 2 * node + 1;
    return node - this.#leaves;
  }

  /** A random index whose time has come. */
  any(now: number): number | undefined {
    if (this.#at(1) > now) return undefined;
    let node = 1;
    while (node < this.#leaves) {
      const child = 2 * node + Math.round(Math.random());
      node = this.#at(child) <= now ? child : child ^ 1;
    }
    return node - this.#leaves;
  }

  #at(node: number): number {
    return (this.#nodes[node] ?? Infinity) || this.#initial;
  }

  /** Recomputes a node from its children. False if it is unchanged, and so are the nodes above it. */
  #settle(node: number): boolean {
    const before = this.#at(node);
    return (this.#nodes[node] = Math.min(this.#at(2 * node), this.#at(2 * node + 1))) !== before;
  }
}
