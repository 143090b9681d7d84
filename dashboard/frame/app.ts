// Ties the address, the daemon's changes and the current view together.
import { nothing, render } from "lit-html";
import { dismissOutcome } from "../parts/action.js";
import { closeDialog, loadDialog, showDialog } from "../parts/dialog.js";
import { ApiError } from "./api.js";
import { keepingFocus } from "./focus.js";
import { markAllChanged, poll, takeNews } from "./live.js";
import { hooks, status, type Section, type View } from "./page.js";
import { currentRoute, enterHistoryEntry } from "./router.js";
import { currentToken, dropToken, joinOtherTabs, keepToken } from "./session.js";
import { shell } from "./shell.js";
import { signInPage } from "./sign-in.js";

const TICK_MS = 1000;

let sections: readonly [Section, ...Section[]];
let current: { section: Section; view: View; loading?: Promise<void>; restUntil: number; error?: string };
/** Where to scroll to, until the view has loaded. */
let scrollTarget: number | undefined;
/** Once it is set, the form is shown: "" while a token is checked, and else why the last one didn't do. */
let signInProblem: string | undefined;

function redraw(): void {
  const { section, view, error } = current;
  document.title = `${status.server ? view.title : "Sign in"} - Bootsmith`;
  const page = status.server ? shell(sections, section, view, error) : signInPage(signInProblem, signIn);
  keepingFocus(() => render(page, document.body));
  showDialog();
  if (scrollTarget !== undefined) scrollTo(0, scrollTarget);
  if (!status.server) document.querySelector("input")?.focus();
}

/** It then rests for a few times as long as it took, so that an open tab costs the daemon little. */
async function load(mine: typeof current): Promise<void> {
  const [news, start] = [takeNews(), performance.now()];
  try {
    await mine.view.load(news);
    await loadDialog(news);
    mine.error = undefined;
  } catch (error) {
    markAllChanged();
    mine.error = (error as Error).message;
  }
  mine.restUntil = performance.now() + 3 * (performance.now() - start);
  mine.loading = undefined;
  redraw();
  if (mine === current) scrollTarget = undefined;
}

async function update(): Promise<void> {
  if (status.live) await (current.loading ??= load(current));
}

async function reload(): Promise<void> {
  await current.loading;
  markAllChanged();
  await update();
}

async function tick(): Promise<void> {
  const token = currentToken();
  if (token === undefined) return;
  const wasLive = status.live;
  const failure = await poll().catch((error: unknown) => error as Error);
  if (token !== currentToken()) return;
  status.live = !failure;
  if (failure instanceof ApiError && failure.status === 401) {
    const wasSignedIn = status.server !== undefined;
    dropToken();
    status.server = undefined;
    signInProblem = "The daemon doesn't know that token.";
    // The view may hold what the next token's role may not read.
    if (wasSignedIn) route();
  } else if (failure && !status.server) signInProblem = "The daemon doesn't answer. This page keeps trying.";
  if (failure || !wasLive) redraw();
  if (!wasLive || performance.now() >= current.restUntil) void update();
}

function signIn(text: string): void {
  keepToken(text);
  status.server = undefined;
  status.live = false;
  signInProblem &&= "";
  void tick();
}

function route(): void {
  if (location.hash.startsWith("#token=")) {
    signIn(location.hash);
    // So that the token is neither in the history nor in a copied address.
    history.replaceState(null, "", "#/");
  }
  scrollTarget = enterHistoryEntry();
  const { section: path, name } = currentRoute();
  const section = sections.find((one) => one.path === path) ?? sections[0];
  current = { section, view: section.view(name), restUntil: 0 };
  closeDialog();
  dismissOutcome();
  // Or what was typed on one machine's page would be kept for the next.
  render(nothing, document.body);
  redraw();
  document.querySelector("h1")?.focus({ preventScroll: true });
  void reload();
}

function focusSearch(event: KeyboardEvent): void {
  if (event.key !== "/" || (event.target as Element).closest("input:not([type=checkbox]), textarea, dialog")) return;
  event.preventDefault();
  document.querySelector<HTMLInputElement>("input[type=search]")?.focus();
}

/** The first section is the home page. */
export async function start(given: typeof sections): Promise<never> {
  sections = given;
  Object.assign(hooks, { redraw, reload });
  addEventListener("hashchange", route);
  addEventListener("keydown", focusSearch);
  for (const type of ["wheel", "touchmove", "keydown", "pointerdown"])
    addEventListener(type, () => (scrollTarget = undefined), { passive: true });
  route();
  await joinOtherTabs(
    () => status.server !== undefined,
    () => void tick(),
  );
  if (currentToken() === undefined) signInProblem ??= "";
  redraw();
  for (;;) {
    if (!document.hidden || !status.server) await tick();
    await new Promise((resolve) => {
      setTimeout(resolve, TICK_MS);
      document.onvisibilitychange = resolve;
    });
  }
}
