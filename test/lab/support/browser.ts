// Real Chromium, for the dashboard's tests. It is given only pages of ours, and is kept from every other host.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { chromium } from "playwright-core";
import root from "tap";
import { runOn } from "../../backup/commands.js";

const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

const DESKTOP = { width: 1280, height: 720 };
export const PHONE = { viewport: { width: 390, height: 800 }, isMobile: true, hasTouch: true };

export const browser = await chromium.launch({
  executablePath: "/usr/bin/chromium",
  args: ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
root.teardown(() => browser.close());

/** A folder for pictures of every screen that is checked. */
const SCREENSHOTS = process.env.BOOTSMITH_SCREENSHOTS;

async function photograph(page, title) {
  const fullPage =
    (await page.evaluate("document.documentElement.scrollHeight")) < 3000 &&
    !(await page.getByRole("dialog").isVisible());
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({
      path: join(SCREENSHOTS, `${title} ${colorScheme}`.replace(/\W+/g, "-") + ".png"),
      fullPage,
    });
  }
}

/** What a test does with one tab. */
export function tabOf(t, page) {
  return {
    page,
    /** Waits for this text. */
    see: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    gone: (text) => page.getByText(text).filter({ visible: true }).first().waitFor({ state: "hidden" }),
    button: (name, within = page) => within.getByRole("button", { name, exact: true }),
    dialog: page.getByRole("dialog"),
    /** To `#/PATH`. */
    go: (path) => page.evaluate(`location.hash = ${JSON.stringify(`/${path}`)}`),
    /** Asserts that axe-core finds nothing, in light and dark, and that nothing sticks out of the screen or of its card. */
    async accessible(what) {
      if (!(await page.evaluate("'axe' in window"))) await page.evaluate(AXE);
      const wasDark = await page.evaluate("matchMedia('(prefers-color-scheme: dark)').matches");
      const violations = [];
      for (const [colorScheme, options] of [
        ["dark", "{ runOnly: ['color-contrast'] }"],
        ["light", "{}"],
      ]) {
        await page.emulateMedia({ colorScheme });
        const found = await page.evaluate(`axe.run(${options}).then(({ violations }) => violations)`);
        violations.push(...found.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${colorScheme}, ${id}: ${html}`)));
      }
      t.same(violations, [], `${what} is accessible`);
      const viewport = page.viewportSize();
      for (const size of [PHONE.viewport, DESKTOP]) {
        await page.setViewportSize(size);
        const overflowing = await page.evaluate(`[...document.querySelectorAll("html, .card, dialog, th, td")]
          .filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.outerHTML.slice(0, 200))`);
        t.same(overflowing, [], `${what} fits ${size.width} px`);
        if (SCREENSHOTS) await photograph(page, `${what} ${size.width}`);
      }
      await page.setViewportSize(viewport);
      await page.emulateMedia({ colorScheme: wasDark ? "dark" : "light" });
    },
  };
}

/**
 * A tab at `url`, in a profile of its own with these Playwright options. `faults` gathers every error in its tabs, and
 * every request for another origin.
 */
export async function openUrl(t, url, options = {}) {
  const context = await browser.newContext(options);
  t.teardown(() => context.close());
  context.setDefaultTimeout(Number(process.env.BOOTSMITH_BROWSER_TIMEOUT_MS ?? 120_000));
  const faults = [];
  context.on("weberror", (error) => faults.push(error.error().message));
  context.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
  context.on("request", (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
  const newTab = async (address) => {
    const page = await context.newPage();
    await page.goto(address);
    return tabOf(t, page);
  };
  return { ...(await newTab(url)), faults, newTab };
}

/** Signed in to a daemon of `serve` with a new token of the operator role. */
export async function openAsOperator(t, site) {
  const { body } = await site.api("POST", "tokens", { name: "ops", role: "operator" });
  const tab = await openUrl(t, `${site.daemon.adminUrl}/#token=${body.token}`);
  await tab.see("Live, as operator");
  return tab;
}

/** Signed in to a daemon of `serve`, by the link that `bootsmith dashboard FLAGS` prints. */
export async function open(t, site, options = {}, flags = []) {
  const tab = await openUrl(t, (await runOn(site, "dashboard", ...flags)).stdout.trim(), options);
  await tab.see(/^Live/);
  return tab;
}
