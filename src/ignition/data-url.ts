const UNRESERVED = /[\w.!~*-]/;
const ESCAPES = Array.from({ length: 256 }, (_, byte) => {
  const character = String.fromCharCode(byte);
  return UNRESERVED.test(character) ? character : `%${byte.toString(16).toUpperCase().padStart(2, "0")}`;
});

/** Percent-encoded, which people can read, unless base64 is shorter. */
export function encodeDataUrl(content: Buffer): string {
  let escapedLength = 0;
  for (const byte of content) escapedLength += ESCAPES[byte]?.length ?? 0;
  const base64Length = ";base64".length + 4 * Math.ceil(content.length / 3);
  if (base64Length < escapedLength) return `data:;base64,${content.toString("base64")}`;
  return `data:,${content.toString("latin1").replace(/[^\w.!~*-]/g, (byte) => ESCAPES[byte.charCodeAt(0)] ?? "")}`;
}

// RFC 2397, as Ignition reads it: stricter than a browser about media types, characters and padding.
const TOKEN = "[\\w!#$%&'*+.^`{|}~-]";
const MEDIA_TYPE = `(?:text|image|audio|video|application|message|multipart|[xX]-)${TOKEN}*/${TOKEN}*`;
const PARAMETER = `;${TOKEN}+=(?:${TOKEN}+|"[ !#-[\\]-~]*")`;
const HEADER = new RegExp(`^data:(?:${MEDIA_TYPE})?(?:${PARAMETER}){0,64}(;base64)?,`);

export const BAD_ESCAPE = /%(?![\da-f]{2})/i;

export function dataUrlProblem(url: string): string | undefined {
  const [header, base64] = HEADER.exec(url) ?? [];
  if (!header) return 'must start like "data:,", "data:;base64," or "data:text/plain;charset=utf-8,"';
  const data = url.slice(header.length);
  if (base64) {
    const valid = data.length % 4 === 0 && !/[^A-Za-z\d+/]/.test(data.replace(/==?$/, ""));
    return valid ? undefined : "is not valid base64: it must be padded, with no spaces or line breaks";
  }
  const index = data.search(/[^!-~]|[<>#"{}|\\^[\]`]/);
  if (index >= 0) return `character ${header.length + index + 1} of the data URL must be percent-encoded`;
  return BAD_ESCAPE.test(url) ? "has a % without two hex digits after it: write % itself as %25" : undefined;
}
