// What a diskless machine's initrd runs in place of the agent.
import { createHmac } from "node:crypto";
import { readFileSync } from "node:fs";
import type { RootOrder } from "../fleet/netboot/diskless.js";
import { NOCLOUD } from "../fleet/render/urls.js";
import { hostKeyFrom } from "../resources/host-key.js";
import { unixText } from "../text/line-ends.js";
import { assignments } from "./agent-answer.js";

const source = (name: string): string =>
  unixText(readFileSync(new URL(`../../../agent/${name}`, import.meta.url), "utf8"));

/** The initrd runs it only if its last line has arrived. */
export function disklessScript(order: RootOrder, nbd: { host: string; port: number; name: string }): string {
  const derived = (purpose: string): Buffer => createHmac("sha256", order.secret).update(purpose).digest();
  const { publicKey, privateKey } = hostKeyFrom(derived("ssh host key"));
  const fileOf = (name: string): string => order.files[NOCLOUD + name]?.body ?? "";
  const values = {
    ...{ nbd_host: nbd.host, nbd_port: String(nbd.port), nbd_name: nbd.name, nbd_client: source("nbd-client.pl") },
    persistent: order.persistent ? "1" : "",
    machine_id: derived("machine id").toString("hex", 0, 16),
    ...{ host_key: privateKey, host_key_pub: publicKey },
    ...{ user_data: fileOf("user-data"), meta_data: fileOf("meta-data"), vendor_data: fileOf("vendor-data") },
  };
  return ["#!/bin/sh", assignments(values), source("diskless.sh"), "boot_diskless\n"].join("\n");
}
