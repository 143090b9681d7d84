export const definitionId = ({ kind, name }: { kind: string; name: string }): string => `${kind}/${name}`;

/** For an index of the definitions that a record keeps from being deleted. */
export const using = (id: string, ...used: (readonly [kind: string, name: string | undefined])[]): string[] =>
  used.filter(([, name]) => name !== undefined).map(([kind, name = ""]) => `${definitionId({ kind, name })}/${id}`);

/** For an index in the order of time. Infinity leaves the record out. */
export const byTime = (time: number, id: string): string[] =>
  time === Infinity ? [] : [`${String(time).padStart(15, "0")}/${id}`];
