import { randomBytes } from "node:crypto";
import { gunzipSync } from "node:zlib";
import t from "tap";
import { contentOf } from "../../src/assets/content.js";
import { gzipped } from "../../src/assets/gzipped.js";
import { randomFrom } from "../support/random.js";

t.test("zlib gives back the bytes, in whatever pieces they were read", async (t) => {
  const { below } = randomFrom("gzipped");
  for (const size of [0, 1, 65_534, 65_535, 65_536, 131_070, ...Array.from({ length: 10 }, () => below(300_000))]) {
    const bytes = randomBytes(size);
    const content = gzipped(contentOf(bytes));
    const whole = Buffer.alloc(content.size + 1);
    for (let at = 0; at < content.size;) at += await content.read(whole.subarray(at, at + 1 + below(90_000)), at);
    t.ok(gunzipSync(whole.subarray(0, -1)).equals(bytes), `${size} bytes`);
  }
});
