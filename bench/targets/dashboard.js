import { readFileSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { ADMIN_TOKEN_FILE } from "../../dist/src/daemon/data-files.js";
import { register } from "../load/fleet.js";
import { figure } from "../report.js";
import { SERVER } from "../rig.js";
import { startBootsmith } from "../servers/bootsmith.js";
import { addBootFiles, siteWith } from "../site.js";

export const title = "The dashboard: how soon a large fleet appears, and how typing keeps up";

/** It runs in the page. Each time is taken once the browser has drawn the frame. */
const STOPWATCH = `
  const times = (window.times = { keys: [] });
  const drawn = (note) => requestAnimationFrame(() => setTimeout(() => note(performance.now())));
  new MutationObserver(() => {
    if (document.querySelector("tbody tr")) drawn((now) => (times.rows ??= now));
    if (/ of /.test(document.querySelector(".pager")?.textContent)) drawn((now) => (times.all ??= now));
  }).observe(document, { childList: true, subtree: true, characterData: true });
  addEventListener("keydown", ({ timeStamp }) => drawn((now) => times.keys.push(now - timeStamp)));
`;

/** In a new profile, so with nothing cached. */
async function visit(browser, link, machines) {
  const page = await browser.newPage();
  await page.addInitScript(STOPWATCH);
  await page.goto(link);
  await page
    .getByText(`of ${figure(machines)}`)
    .first()
    .waitFor();
  const search = page.getByRole("searchbox");
  for (const text of ["x86_64 pending", "3c:9e:37:79", "10.68.0.17"]) {
    await search.clear();
    await search.pressSequentially(text, { delay: 80 });
  }
  const times = await page.evaluate("times");
  await page.close();
  return times;
}

export async function measure(rig, report) {
  const machines = rig.short ? 200 : 10_000;
  addBootFiles(rig);
  const server = await startBootsmith(rig, { site: siteWith(100) });
  await register(0, machines);
  const token = readFileSync(join(server.data, ADMIN_TOKEN_FILE), "utf8").trim();
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium", args: ["--no-proxy-server"] });
  const visits = [];
  try {
    while (visits.length < (rig.short ? 1 : 5))
      visits.push(await visit(browser, `http://${SERVER}:8081/#token=${token}`, machines));
  } finally {
    await browser.close();
  }
  const median = (what, of) => report.samples(what, visits.map(of), "ms");
  const first = median("From opening the link to the first rows", ({ rows }) => rows);
  median(`To all ${figure(machines)} machines`, ({ all }) => all);
  median("From a key to its frame, on average", ({ keys }) => keys.reduce((sum, ms) => sum + ms) / keys.length);
  const slowest = median("The slowest key", ({ keys }) => Math.max(...keys));
  report.under("the list appears", first, 1000, "ms");
  report.under("the slowest key", slowest, 100, "ms");
  await server.stop();
}
