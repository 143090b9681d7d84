/** Text without the BOM and the CRLFs that a Windows editor or checkout gives it. A lone CR may be data, and stays. */
export const unixText = (text: string): string => text.replace(/^\ufeff/, "").replaceAll("\r\n", "\n");

/** For formats in which a lone CR ends a line too. Files that were joined together have a BOM each. */
export const unixLines = (text: string): string => text.replace(/\r\n?/g, "\n").replace(/^\ufeff/gm, "");
