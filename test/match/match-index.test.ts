import t from "tap";
import { MatchIndex } from "../../src/match/match-index.js";
import { compileMatch } from "../../src/match/matcher.js";
import { randomFrom } from "../support/random.js";

/** For each fact: values that machines have, and what people write for them. */
const FACTS = {
  mac: {
    found: ["b8:27:eb:12:34:56", "52:54:00:ab:cd:ef"],
    written: ["5254.00AB.CDEF", "B8-27-EB-12-34-56"],
    patterns: ["B8:27:EB:.*", "b8-27-eb-.*", "B827EB.*", "(b8|52).*", "5?b8.*"],
  },
  arch: { found: ["x86_64", "arm64"], written: ["amd64", "AArch64"] },
  circuitId: {
    found: ["Rack-1-a", "rack-12", "rac\u212a-1", ""],
    written: ["RACK-12", "rack-1-A"],
    patterns: ["rack-1.*", "(?i)RACK-1", "rack-1|other", "r*ack.*", ".*"],
  },
  serial: {
    found: ["1b2c3d", "0a1b2c3d", "100000000a1b2c3d", "ABC"],
    written: ["100000000A1B2C3D", "0a1b2c3d", "abc"],
  },
  memory: { found: [2 ** 34, 2 ** 34 - 2 ** 26, 2 ** 33], written: ["16GiB", { min: "12GiB" }] },
  "cpu.cores": { found: [4, 16], written: [4, "16", { max: 8 }] },
  simulated: { found: [true, false], written: ["yes", false] },
  "labels.pool": { found: ["ci", "CI", "7"], written: ["ci", "CI", 7], patterns: ["c.", "C."] },
};

t.test("no match that holds is left out, and the order is kept", async (t) => {
  const { pick, some, below } = randomFrom(3);
  const conditionOn = (fact, depth = 0) => {
    const { written, patterns } = FACTS[fact];
    const shape = below(depth > 1 ? 5 : 8);
    if (shape === 7) return [conditionOn(fact, depth + 1), conditionOn(fact, depth + 1)];
    if (shape === 6) return { not: conditionOn(fact, depth + 1) };
    if (shape === 5) return { exists: below(2) === 0 };
    return shape > 2 && patterns ? { regex: pick(patterns) } : pick(written);
  };
  const names = Object.keys(FACTS);
  let [held, considered] = [0, 0];
  for (let round = 0; round < 40; round++) {
    const items = Array.from({ length: 30 }, () => {
      const match = Object.fromEntries(some(names, below(4)).map((fact) => [fact, conditionOn(fact)]));
      return { match, matcher: compileMatch(match, (path, message) => t.fail(`${path}: ${message}`)) };
    });
    const index = new MatchIndex(items);
    for (let machine = 0; machine < 30; machine++) {
      const has = Object.fromEntries(
        names.map((fact) => [
          fact,
          fact === "mac" ? some(FACTS.mac.found, below(3)) : pick([undefined, ...FACTS[fact].found]),
        ]),
      );
      const facts = (name) => has[name];
      const holding = (list) => list.filter(({ matcher }) => matcher.matches(facts)).map(({ match }) => match);
      const candidates = index.candidates(facts);
      const [found, expected] = [holding(candidates), holding(items)];
      if (JSON.stringify(found) !== JSON.stringify(expected)) return void t.same(found, expected, JSON.stringify(has));
      held += expected.length;
      considered += candidates.length;
    }
  }
  t.ok(held > 5000 && considered < 0.8 * 36_000, `${held} held, of ${considered} that were considered`);
});

t.test("rules that differ in an exact value or a prefix cost a machine nothing", async (t) => {
  const matches = Array.from({ length: 1000 }, (_, n) => ({
    arch: "x86_64",
    ...(n % 2 ? { "labels.pool": `pool-${n}` } : { circuitId: { regex: `rack-${n}-.*` } }),
  }));
  const index = new MatchIndex(matches.map((match) => ({ match, matcher: compileMatch(match) })));
  const has = { arch: "x86_64", circuitId: "rack-8-a" };
  const candidates = (isOpen?) => index.candidates((name) => has[name], isOpen).map(({ match }) => match);
  t.same(candidates(), [matches[8]]);
  t.equal(candidates((fact) => fact === "labels.pool").length, 501, "unless a fact may yet have any value");
});
