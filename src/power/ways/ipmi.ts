// IPMI 2.0 over the LAN, through ipmitool.
import type { Firmware } from "../../net/client.js";
import { parseHostPort, type PowerVia } from "../../resources/power.js";
import { PowerError, type PowerControl, type PowerState } from "../way.js";
import { reasonIn, runProgram } from "./program.js";

/** Left to choose, ipmitool first asks for a list, and stalls for 10 s if none comes. Newer BMCs have only 17, older only 3. */
const CIPHERS = [17, 3];
const MAX_PASSWORD_BYTES = 20;

// What ipmitool says with -v. Without that, all of these read alike.
const NO_SESSION = /Unable to establish IPMI/;
const WRONG_LOGIN =
  /RAKP 2 HMAC is invalid|RAKP \d message indicates an error : (unauthorized|invalid (name|role|integrity))/;
const SILENT = /Get Auth Capabilities error|Could not open socket/;
/** A BMC turns a cipher suite down before it hears the user's name, so trying another is no failed login. */
const WRONG_CIPHER = /Error in open session response message : (?!insufficient)|not what we requested/;
const TRANSIENT = /no response|timeout|busy|insufficient resources/i;
const PERMANENT = /: (Invalid|Insufficient privilege|Command not supported|Parameter|Unknown \(0x8)/i;

export function openIpmi(settings: PowerVia<"ipmi">, password: string, seen: Firmware | undefined): PowerControl {
  const { address, user, cipher } = settings;
  const { host = "", port = 623 } = parseHostPort(address) ?? {};
  let ciphers = cipher === undefined ? CIPHERS : [cipher];

  async function ipmitool(command: string, signal: AbortSignal): Promise<string> {
    if (Buffer.byteLength(password) > MAX_PASSWORD_BYTES || password.includes("\0"))
      throw new PowerError("refused", `an IPMI password has at most ${MAX_PASSWORD_BYTES} bytes, none of them zero`);
    // An operator may do all of this, and an administrator may log in as one. -E reads the password from the environment.
    const login = ["-I", "lanplus", "-H", host, "-p", String(port), "-U", user, "-L", "OPERATOR", "-E", "-v"];
    for (const suite of ciphers) {
      const args = [...login, ...`-C ${suite} -N 2 -R 2 ${command}`.split(" ")];
      const outcome = await runProgram("ipmitool", args, {
        peer: address,
        signal,
        env: { IPMITOOL_PASSWORD: password },
      });
      const { ok, stdout, stderr } = outcome;
      if (!NO_SESSION.test(stderr)) {
        ciphers = [suite];
        if (ok) return stdout;
        const reason = reasonIn({ ...outcome, stderr: stderr.trim().replace(/^.*\n/s, "") });
        throw new PowerError(PERMANENT.test(reason) ? "refused" : "unreachable", `${address}: ${reason}`);
      }
      if (WRONG_LOGIN.test(stderr))
        throw new PowerError("credentials", `${address} turned down the user or the password`);
      if (SILENT.test(stderr))
        throw new PowerError(
          "unreachable",
          `${address} gave no answer. Check the address, and that IPMI over LAN is switched on`,
        );
      if (!WRONG_CIPHER.test(stderr))
        throw new PowerError(TRANSIENT.test(stderr) ? "unreachable" : "refused", `${address}: ${reasonIn(outcome)}`);
    }
    throw new PowerError(
      "refused",
      `${address} doesn't take cipher suite ${ciphers.join(" or ")}: set \`cipher\` to one that it does`,
    );
  }

  async function status(signal: AbortSignal): Promise<PowerState> {
    const state = /Power is (\w+)/.exec(await ipmitool("chassis power status", signal))?.[1];
    return state === "on" || state === "off" ? state : "unknown";
  }

  // Some BMCs answer with an error if the power is already as they are asked to make it.
  async function turn(state: "on" | "off", signal: AbortSignal): Promise<void> {
    if ((await status(signal)) !== state) await ipmitool(`chassis power ${state}`, signal);
  }

  return {
    status,
    on: (signal) => turn("on", signal),
    off: (signal) => turn("off", signal),
    async bootFromNetwork(signal) {
      // Set System Boot Options, parameter 3: keep the override past 60 s and over a soft reset, or it would lapse before
      // an installer restarts its machine. Not every BMC has this parameter.
      await ipmitool("raw 0x00 0x08 0x03 0x0a", signal).catch((error: unknown) => {
        if (!(error instanceof PowerError) || error.kind === "credentials") throw error;
      });
      // Parameter 5: valid, for one boot, PXE. Many boards boot in the mode that bit 5 names,
      // whatever their setup says. As bytes, it means the same to every version of ipmitool.
      const flags = (settings.firmware ?? seen) === "bios" ? "0x80" : "0xa0";
      await ipmitool(`raw 0x00 0x08 0x05 ${flags} 0x04 0x00 0x00 0x00`, signal);
    },
  };
}
