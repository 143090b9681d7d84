import { unescape } from "node:querystring";

// Butane leaves quotes and round brackets as they are. Escaped, the URL is safe wherever it is pasted.
const RESERVED = /[^\w.!~*-]/g;

function escapeByte(byte: string): string {
  return `%${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;
}

/** Percent-encoded, which people can read, unless base64 is shorter. */
export function encodeDataUrl(content: Buffer): string {
  const bytes = content.toString("latin1");
  const escapedLength = 3 * bytes.length - 2 * bytes.replace(RESERVED, "").length;
  const base64 = `;base64,${content.toString("base64")}`;
  return base64.length <= escapedLength ? `data:${base64}` : `data:,${bytes.replace(RESERVED, escapeByte)}`;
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
  if (BAD_ESCAPE.test(url)) return "has a % without two hex digits after it: write % itself as %25";
  const data = url.slice(header.length);
  if (base64) {
    const valid = data.length % 4 === 0 && !/[^A-Za-z\d+/]/.test(data.replace(/==?$/, ""));
    return valid ? undefined : "is not valid base64: it must be padded, with no spaces or line breaks";
  }
  const index = data.search(/[^!-~]|[<>#"{}|\\^[\]`]/);
  return index < 0 ? undefined : `character ${header.length + index + 1} of the data URL must be percent-encoded`;
}

/** Undefined for a URL of another scheme. */
export function decodeDataUrl(url: string): Buffer | undefined {
  const [header, base64] = HEADER.exec(url) ?? [];
  if (!header) return undefined;
  const data = url.slice(header.length);
  return base64 ? Buffer.from(data, "base64") : Buffer.from(unescape(data));
}
