import { pino, type Logger } from "pino";

/** JSON lines on standard output, or on a terminal, one readable line for each. */
export async function createLog(level: string): Promise<Logger> {
  if (!process.stdout.isTTY) return pino({ level, base: undefined });
  const { build } = await import("pino-pretty");
  const messageFormat = ({ machine, mac, msg }: Record<string, unknown>): string =>
    [machine ?? mac, msg].filter(Boolean).join(" ");
  return pino(
    { level, base: undefined },
    build({
      sync: true,
      singleLine: true,
      translateTime: "SYS:HH:MM:ss",
      ignore: "event,machine,mac,run",
      messageFormat,
    }),
  );
}
