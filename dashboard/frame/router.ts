// The address is `#/SECTION/NAME?QUERY`. A list keeps its search, filter, order and page in the query.

export function currentRoute(): { section: string; name: string; query: URLSearchParams } {
  const [, section = "", name = "", query] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  // Unlike decodeURIComponent, it takes a stray percent sign.
  const decoded = new URLSearchParams(`name=${name.replace(/[+&]/g, encodeURIComponent)}`).get("name") ?? "";
  return { section, name: decoded, query: new URLSearchParams(query) };
}

export const param = (name: string): string => currentRoute().query.get(name) ?? "";

/** Changes the query in place, with no new entry in the history. An empty value is left out. */
export function setParams(changes: Record<string, string>): void {
  const { query } = currentRoute();
  for (const [name, value] of Object.entries(changes))
    if (value === "") query.delete(name);
    else query.set(name, value);
  const [path = ""] = location.hash.split("?");
  history.replaceState(history.state, "", `${path || "#/"}${query.size > 0 ? "?" : ""}${query.toString()}`);
}

export function href(section: string, name = "", query?: Record<string, string>): string {
  return `#/${section}${name && `/${encodeURIComponent(name)}`}${query ? `?${new URLSearchParams(query).toString()}` : ""}`;
}

/** For a thing that has been renamed while its page is open. */
export function replaceAddress(to: string): void {
  history.replaceState(history.state, "", to);
}

export function navigate(to: string): void {
  location.hash = to;
}

// The browser would restore the scroll position before the view has its data, when the page is still too short.
history.scrollRestoration = "manual";
let entry: string | undefined;

function saveScroll(): void {
  if (entry !== undefined) sessionStorage.setItem(entry, String(scrollY));
}
addEventListener("pagehide", saveScroll);

/** Call it when the address has changed, before the old view goes. Returns how far this entry of the history was scrolled. */
export function enterHistoryEntry(): number {
  saveScroll();
  if (typeof history.state !== "string") history.replaceState(`scroll-${Math.random()}`, "");
  entry = history.state as string;
  return Number(sessionStorage.getItem(entry));
}
