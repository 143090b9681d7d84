/** Whether each test can be given an item of its own that passes it: bipartite matching, by augmenting paths. */
export function canAssign<T>(tests: readonly ((item: T) => boolean)[], items: readonly T[]): boolean {
  const choices = tests.map((fits) => items.flatMap((item, index) => (fits(item) ? [index] : [])));
  const holders = new Map<number, readonly number[]>();
  const place = (choice: readonly number[], tried: Set<number>): boolean => {
    const taken =
      choice.find((index) => !holders.has(index)) ??
      choice.find((index) => !tried.has(index) && place(holders.get(index) ?? [], tried.add(index)));
    if (taken !== undefined) holders.set(taken, choice);
    return taken !== undefined;
  };
  return choices.every((choice) => place(choice, new Set()));
}
