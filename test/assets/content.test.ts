import t from "tap";
import { contentOf } from "../../src/assets/content.js";

t.test("a read is short only at the end", async (t) => {
  const content = contentOf("abcde");
  const target = Buffer.alloc(3);
  t.equal(await content.read(target, 1), 3);
  t.equal(target.toString(), "bcd");
  t.equal(await content.read(target, 4), 1);
  t.equal(await content.read(target, 9), 0);
});
