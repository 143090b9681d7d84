// The config that gives a system its name and its login, and makes it call back once it has booted.
import { encodeDataUrl } from "../../ignition/index.js";
import { isMap } from "../../match/condition.js";

export interface FirstBoot {
  readonly hostname: string;
  readonly user: string;
  readonly sshKeys: readonly string[];
  /** Where it sends its host keys. */
  readonly callback: string;
  readonly isPi?: boolean;
}

/** The daemon may be restarting. Each try is a few seconds after the last. */
const TRIES = 100;

/**
 * Raspberry Pi OS has SSH off, and a wizard on its console that keeps the boot from ending. Its own user, pi, has no
 * shell, and its cloud-init makes no host keys. `user` is a checked name, which needs no quotes.
 */
const forRaspberryPiOs = (user: string): object => ({
  users: [{ name: user, groups: ["adm", "dialout", "gpio", "i2c", "spi", "video"] }],
  ssh_genkeytypes: ["ed25519", "ecdsa", "rsa"],
  bootcmd: ["cloud-init-per instance no-wizard systemctl disable --now --no-block userconfig.service || true"],
  runcmd: [
    `[ ! -x /usr/bin/cancel-rename ] || /usr/bin/cancel-rename ${user} || true`,
    `! getent passwd ${user} | grep -q nologin$ || usermod -s /bin/bash ${user}`,
    "systemctl enable --now ssh.service || true",
  ],
});

export function firstBootCloudConfig({ hostname, user, sshKeys, callback, isPi }: FirstBoot): unknown {
  // useradd would refuse a name that a group has already, such as admin. cloud-init makes the group only with `groups`.
  const account = { groups: ["users"], primary_group: user, shell: "/bin/bash", sudo: "ALL=(ALL) NOPASSWD:ALL" };
  const config = {
    hostname: hostname.split(".", 1).join(""),
    ...(hostname.includes(".") && { fqdn: hostname }),
    manage_etc_hosts: "localhost",
    users: [{ name: user, ...(user !== "root" && account), lock_passwd: true, ssh_authorized_keys: sshKeys }],
    ssh_pwauth: false,
    ssh_deletekeys: true,
    growpart: { mode: "auto" },
    resize_rootfs: true,
    phone_home: { url: callback, post: ["pub_key_ed25519", "pub_key_ecdsa", "pub_key_rsa"], tries: TRIES },
  };
  return isPi ? mergedOver(config, forRaspberryPiOs(user)) : config;
}

/**
 * The config for a diskless system. Its initrd has given it a host key and has called back, and its root is no
 * partition.
 */
export function disklessCloudConfig(first: Omit<FirstBoot, "callback">, persistent = false): unknown {
  const base = mergedOver(firstBootCloudConfig({ ...first, callback: "" }), { phone_home: null });
  const ours = { ssh_deletekeys: false, ssh_genkeytypes: ["ed25519"], growpart: { mode: "off" } };
  // The cloud-init of Raspberry Pi OS resizes nothing.
  const growth = { resize_rootfs: persistent, ...(persistent && first.isPi && { bootcmd: ["resize2fs /dev/nbd0"] }) };
  return mergedOver({ ...(base as object), ...ours }, growth);
}

const STAMP = "/var/lib/bootsmith-called-back";

/** Fedora CoreOS makes its host keys in sshd-keygen.target, and Flatcar in sshd-keygen.service. */
const callbackUnit = (url: string): string => `[Unit]
Description=Tell Bootsmith that this system has booted
ConditionPathExists=!${STAMP}
Wants=network-online.target sshd-keygen.target sshd-keygen.service
After=network-online.target sshd-keygen.target sshd-keygen.service sshd.service sshd.socket

[Service]
Type=exec
ExecStart=/bin/sh -c 'cat /etc/ssh/ssh_host_*_key.pub | curl -sS --noproxy "*" --retry ${TRIES} --retry-delay 3 --retry-connrefused --data-binary @- ${url} && touch ${STAMP}'

[Install]
WantedBy=multi-user.target
`;

/** Ignition merges `extra` over the rest by its own rules. */
export function firstBootIgnition({ hostname, user, sshKeys, callback }: FirstBoot, extra?: string): object {
  const sourceOf = (text: string): object => ({ source: encodeDataUrl(Buffer.from(text)) });
  const file = (path: string, mode: number, line: string): object => ({
    ...{ path, mode, overwrite: true },
    contents: sourceOf(`${line}\n`),
  });
  return {
    ignition: { version: "3.3.0", ...(extra !== undefined && { config: { merge: [sourceOf(extra)] } }) },
    passwd: { users: [{ name: user, sshAuthorizedKeys: sshKeys }] },
    storage: {
      files: [
        file("/etc/hostname", 0o644, hostname),
        file("/etc/sudoers.d/bootsmith", 0o440, `${user} ALL=(ALL) NOPASSWD:ALL`),
        file(
          "/etc/ssh/sshd_config.d/10-bootsmith.conf",
          0o600,
          "PasswordAuthentication no\nKbdInteractiveAuthentication no",
        ),
      ],
    },
    systemd: { units: [{ name: "bootsmith-callback.service", enabled: true, contents: callbackUnit(callback) }] },
  };
}

const nameOf = (item: unknown): unknown => (isMap(item) ? item.name : undefined);

/** Maps are merged, and so are list items of one `name`. Other items are added. A null removes its key. */
export function mergedOver(base: unknown, extra: unknown): unknown {
  if (Array.isArray(base) && Array.isArray(extra)) {
    const namesake = (item: unknown, list: unknown[]): unknown =>
      nameOf(item) === undefined ? undefined : list.find((other) => nameOf(other) === nameOf(item));
    const kept = base.map((item: unknown) => (namesake(item, extra) ? mergedOver(item, namesake(item, extra)) : item));
    return [...kept, ...(extra as unknown[]).filter((item) => !namesake(item, base))];
  }
  if (!isMap(extra)) return extra;
  const merged = new Map(Object.entries(isMap(base) ? base : {}));
  for (const [key, value] of Object.entries(extra))
    if (value === null && merged.has(key)) merged.delete(key);
    else merged.set(key, merged.has(key) ? mergedOver(merged.get(key), value) : value);
  return Object.fromEntries(merged);
}
