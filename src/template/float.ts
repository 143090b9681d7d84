/** `size` × 10^`places`, with a tie going to the even digit as in Go. JavaScript's `toFixed` rounds a tie up. */
function scaled(size: number, places: number): string {
  let whole = size;
  let denominator = 1n;
  for (; !Number.isInteger(whole); whole *= 2) denominator *= 2n;
  let numerator = BigInt(whole);
  if (places >= 0) numerator *= 10n ** BigInt(places);
  else denominator *= 10n ** BigInt(-places);
  const quotient = numerator / denominator;
  const twiceRest = (numerator % denominator) * 2n;
  const up = twiceRest > denominator || (twiceRest === denominator && quotient % 2n === 1n);
  return String(up ? quotient + 1n : quotient);
}

interface Digits {
  digits: string;
  exponent: number;
}

/** Without a count, the fewest digits that read back as the same number. */
function significant(size: number, count?: number): Digits {
  const [mantissa = "", power] = size.toExponential(count === undefined ? undefined : 40).split("e");
  const exponent = Number(power);
  if (count === undefined) return { digits: mantissa.replace(".", ""), exponent };
  const digits = scaled(size, count - 1 - exponent).padEnd(count, "0");
  return { digits: digits.slice(0, count), exponent: exponent + digits.length - count };
}

function withPoint(digits: string, places: number): string {
  if (places <= 0) return digits + "0".repeat(-places);
  const padded = digits.padStart(places + 1, "0");
  return `${padded.slice(0, -places)}.${padded.slice(-places)}`;
}

function scientific({ digits, exponent }: Digits): string {
  const power = String(Math.abs(exponent)).padStart(2, "0");
  return `${withPoint(digits, digits.length - 1)}e${exponent < 0 ? "-" : "+"}${power}`;
}

function general(size: number, precision: number | undefined): string {
  const count = precision === 0 ? 1 : precision;
  const { digits: all, exponent } = significant(size, count);
  const digits = all.replace(/(?<=.)0+$/, "");
  if (exponent < -4 || exponent >= (count ?? 6)) return scientific({ digits, exponent });
  return withPoint(digits, digits.length - 1 - exponent);
}

/** Go's `%e`, `%f` and `%g`. */
export function formatFloat(value: number, style: "e" | "f" | "g", precision?: number): string {
  if (Number.isNaN(value)) return "NaN";
  if (!Number.isFinite(value)) return value > 0 ? "+Inf" : "-Inf";
  const sign = value < 0 ? "-" : "";
  const size = Math.abs(value);
  if (style === "g") return sign + general(size, precision);
  const places = precision ?? 6;
  return sign + (style === "e" ? scientific(significant(size, places + 1)) : withPoint(scaled(size, places), places));
}
