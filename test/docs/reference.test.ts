import { join } from "node:path";
import { pathToFileURL } from "node:url";
import t from "tap";
import { z } from "zod";
import { projectRoot } from "../lab/support/paths.js";
import { pagesUnder, read } from "./markdown.js";

const script = (name: string) => import(pathToFileURL(join(projectRoot, "scripts/docs", name)).href);

t.test("the reference is what `npm run docs` writes", async (t) => {
  const { fillPages, generateBlocks } = await script("blocks.js");
  const pages = new Map(pagesUnder("docs/reference").map((page) => [page, read(page)]));
  const filled = fillPages(pages, await generateBlocks());
  for (const [page, text] of pages) t.equal(text, filled.get(page), `${page} is current; if not, run npm run docs`);
});

t.test("a stale block is replaced, and each block is on exactly one page", async (t) => {
  const { fillPages } = await script("blocks.js");
  const pageWith = (text: string) => `Before.\n<!-- npm run docs: a -->\n\n${text}\n\n<!-- end -->\nAfter.\n`;
  const fill = (texts: string[]) => [...fillPages(new Map(texts.entries()), new Map([["a", "new $1"]])).values()];
  t.same(fill([pageWith("old")]), [pageWith("new $1")]);
  t.throws(() => fill(["Nothing."]), /no page has <!-- npm run docs: a -->/);
  t.throws(() => fill([pageWith(""), pageWith("")]), /is on another page too/);
});

t.test("a table has each field's type and default, and a field needs a description", async (t) => {
  const { fieldTable } = await script("fields.js");
  const count = z.int().min(1).max(9).default(2).describe("How many");
  const disks = z.array(z.object({ bus: z.enum(["sata", "nvme"]).describe("Its bus") }));
  t.same(fieldTable(z.object({ count, disks }), "a guest").split("\n").slice(2), [
    "| `count` | 1 to 9 | `2` | How many. |",
    "| `disks[].bus` | `sata`, `nvme` | required | Its bus. |",
  ]);
  t.throws(() => fieldTable(z.object({ count, size: z.int() }), "a guest"), /size of a guest has no description/);
});
