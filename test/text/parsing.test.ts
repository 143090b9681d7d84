import { createRequire } from "node:module";
import fc from "fast-check";
import t from "tap";
import { contains, parseRange, parseSubnet, toAddress, toNumber } from "../../src/net/address.js";
import { uuidKey } from "../../src/net/client.js";
import { milliseconds } from "../../src/text/duration.js";
import { isUnicast, parseMac, parseOui } from "../../src/net/mac.js";
import { vendorOf } from "../../src/net/vendor.js";

const holds = (t, property) => t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 200 }));
const uint32 = fc.integer({ min: 0, max: 2 ** 32 - 1 });

t.test("every usual spelling of a MAC reads the same", async (t) => {
  holds(
    t,
    fc.property(fc.uint8Array({ minLength: 6, maxLength: 6 }), (bytes) => {
      const digits = Buffer.from(bytes).toString("hex");
      const grouped = (size, separator) => digits.match(new RegExp(`.{${size}}`, "g")).join(separator);
      const bsd = Array.from(bytes, (byte) => byte.toString(16)).join(":");
      return [digits, bsd, grouped(2, "-"), grouped(2, " "), grouped(4, "."), grouped(6, "-"), ` ${digits}\n`]
        .flatMap((spelling) => [spelling, spelling.toUpperCase()])
        .every((spelling) => parseMac(spelling) === grouped(2, ":"));
    }),
  );
  t.same(["B8-27-EB", "b827eb", "0:c:29"].map(parseOui), ["b8:27:eb", "b8:27:eb", "00:0c:29"]);
  for (const text of [
    "",
    "52:54:00:ab:cd",
    "52:54:00:ab:cd:ef:01",
    "52:54:00:ab:cd:eg",
    "525:400:abc:def",
    "1122334455",
  ])
    t.equal(parseMac(text), undefined, text);
});

t.test("what a MAC or UUID says about its machine", async (t) => {
  t.same(["02:00:00:00:00:01", "01:00:5e:00:00:01", "00:00:00:00:00:00"].map(isUnicast), [true, false, false]);
  t.match(vendorOf("b8:27:eb:00:00:01"), /^Raspberry Pi/);
  t.equal(vendorOf("02:00:00:00:00:01"), undefined);
  const registry = createRequire(import.meta.url)("oui-data");
  const misread = Object.keys(registry).filter((prefix) => {
    const digits = prefix.padEnd(12, "0");
    const entry = registry[digits.slice(0, 9)] ?? registry[digits.slice(0, 7)] ?? registry[prefix];
    return vendorOf(digits.toLowerCase().replace(/..(?!$)/g, "$&:")) !== entry.split("\n")[0].trim();
  });
  t.same(misread, [], "the compact table agrees with the whole registry");
  t.notOk(["ffffffff-ffff-ffff-ffff-ffffffffffff", "03000200-0400-0500-0006-000700080009"].some(uuidKey));
  for (const uuid of ["4c4c4544-0042-3510-8052-b4c04f333232", "44454c4c-4200-1035-8052-b4c04f333232"])
    t.equal(uuidKey(uuid), "44454c4c-4200-1035-8052-b4c04f333232");
});

t.test("a subnet holds its address, and nothing past its ends", async (t) => {
  holds(
    t,
    fc.property(uint32, fc.integer({ min: 0, max: 32 }), (value, prefix) => {
      const subnet = parseSubnet(`${toAddress(value)}/${prefix}`);
      return (
        contains(subnet, toAddress(value)) &&
        subnet.first === (value & toNumber(subnet.mask)) >>> 0 &&
        subnet.last - subnet.first + 1 === 2 ** (32 - prefix)
      );
    }),
  );
  t.match(parseSubnet("10.0.5.7/23"), { cidr: "10.0.4.0/23", mask: "255.255.254.0" });
  for (const text of ["10.0.0.0", "10.0.0.0/33", "10.0.0/24", "010.0.0.0/8"])
    t.equal(parseSubnet(text), undefined, text);
});

t.test("a range is two whole addresses", async (t) => {
  holds(
    t,
    fc.property(uint32, uint32, fc.constantFrom("-", " - ", ",", "–", " "), (first, last, separator) => {
      const range = parseRange(toAddress(first) + separator + toAddress(last));
      return range.first === first && range.last === last;
    }),
  );
  for (const text of ["10.0.0.1", "10.0.0.1-200", "10.0.0.1-10.0.0.256"]) t.equal(parseRange(text), undefined, text);
});

t.test("a duration is the sum of its parts", async (t) => {
  holds(
    t,
    fc.property(
      fc.nat(999),
      fc.nat(999),
      fc.nat(999),
      fc.constantFrom("", " "),
      (h, m, s, gap) => milliseconds(`${h}h${gap}${m}m${gap}${s}s`) === ((h * 60 + m) * 60 + s) * 1000,
    ),
  );
  t.same(["90", "1.1h", "250ms", "7D", "1 h"].map(milliseconds), [90_000, 3_960_000, 250, 604_800_000, 3_600_000]);
  for (const text of ["", "h", "-1s", "1h30", "1 5m", "1 0", "5 minutes"]) t.ok(Number.isNaN(milliseconds(text)), text);
});
