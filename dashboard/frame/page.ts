// What a view is, and what it may ask of the page around it.
import type { TemplateResult } from "lit-html";
import type { ServerView } from "../../src/resources/server-status.js";
import type { Role } from "../../src/resources/team.js";

/** What happened since a view last loaded. */
export interface News {
  /** Anything may have changed. So it is at a view's first load, after an action, and every half minute. */
  readonly all: boolean;
  /** Of the machines and leases that changed. */
  readonly macs: ReadonlySet<string>;
  /** Of events, and `claim` or `lease` if one of those changed. */
  readonly types: ReadonlySet<string>;
}

export interface View {
  readonly title: string;
  /** Called about once a second, and never before the last call has ended. What it throws is shown as a notice. */
  load(news: News): Promise<void>;
  /** Also called before the first load has ended. It has one `<h1 tabindex="-1">`. */
  render(): TemplateResult;
}

/** A tab of the header, and the addresses `#/PATH` and `#/PATH/NAME`. */
export interface Section {
  readonly path: string;
  readonly title: string;
  /** `name` is all that follows the path, decoded, or "". */
  view(name: string): View;
}

export const status: {
  /** Absent until the daemon has accepted the token. */
  server?: ServerView;
  /** The daemon answered the latest poll. */
  live: boolean;
} = { live: false };

const ROLES: readonly (Role | undefined)[] = ["viewer", "operator", "admin"];

/** Whether the caller has this role, or a higher one. What it may not do isn't offered. */
export const may = (role: Role): boolean => ROLES.indexOf(status.server?.access) >= ROLES.indexOf(role);

/** Views import this file and the app imports the views, so the app fills these in. */
export const hooks = { redraw: (): void => undefined, reload: (): Promise<void> => Promise.resolve() };

/** Draws the page again, at once. */
export const redraw = (): void => hooks.redraw();

/** Resolves once the view has loaded afresh and been drawn. Never await it in a `load`. */
export const reload = (): Promise<void> => hooks.reload();
