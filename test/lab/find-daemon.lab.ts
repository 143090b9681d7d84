import { chmodSync, chownSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { run } from "./support/command.js";
import { bootsmithCommand } from "./support/daemon.js";
import { Lab } from "./support/lab.js";
import { projectRoot } from "./support/paths.js";
import { serverOnLan } from "./support/site.js";

const [ROOT, ALICE, BOB, SERVICE] = [0, 61001, 61002, 61003];
const WORKS = { code: 0, stdout: /^mine /m };
const NO_DAEMON = { code: 4, stderr: /no daemon answers on this host.*as that user/ };
const ANOTHER_USERS = { code: 1, stdout: /^$/, stderr: /started by another user. Run this command with sudo/ };

/** A host whose /run is the test's own, on which commands run as any user. The checkout may be in a private home. */
async function sharedHost(t) {
  const lab = new Lab(t);
  const { lan, server } = await serverOnLan(lab);
  const runFolder = lab.folder("run");
  chmodSync(runFolder, 0o755);
  const folderOf = (uid, path) => {
    mkdirSync(join(runFolder, path), { recursive: true });
    chownSync(join(runFolder, path), uid, uid);
    return join("/run", path);
  };
  folderOf(ROOT, "checkout");
  const mounts = 'mount --bind "$1" "$0/checkout" && mount --rbind "$0" /run && cd "$2" && shift 2 && exec "$@"';
  const as = (uid, cwd, words: string, env = [], group = undefined) => [
    ...[...env, "unshare", "--mount", "sh", "-c", mounts, runFolder, projectRoot, cwd],
    ...[
      "setpriv",
      `--reuid=${uid}`,
      `--regid=${uid}`,
      group === undefined ? "--clear-groups" : `--groups=${group}`,
      "--pdeathsig=KILL",
    ],
    ...(uid === ROOT ? [] : ["--inh-caps=+net_bind_service", "--ambient-caps=+net_bind_service"]),
    ...bootsmithCommand("/run/checkout"),
    ...words.split(" "),
  ];
  const unsudo = ["-u", "SUDO_UID"];
  return {
    lan,
    runFolder,
    folderOf,
    async serve(uid, name, { env = unsudo, config = {} } = {}) {
      const cwd = folderOf(uid, name);
      writeFileSync(join(runFolder, name, "site.yaml"), "{ kind: Template, name: mine, format: text, body: hello }");
      writeFileSync(join(runFolder, name, "config.yaml"), JSON.stringify({ discovery: { build: false }, ...config }));
      const words = "serve --interface eth0 --proxy --config config.yaml --apply site.yaml";
      const daemon = server.start(name, as(uid, cwd, words, env));
      await daemon.prints(/"msg":"ready"/);
      return daemon;
    },
    get: (uid, { cwd = "/", flags = "", env = unsudo, host = server, group = undefined } = {}) =>
      host.attempt(as(uid, cwd, `get templates ${flags}`.trim(), env, group)),
  };
}

t.test("after sudo, that user and root find the daemon from any folder, and others are told what to do", async (t) => {
  const { lan, runFolder, serve, get } = await sharedHost(t);
  const tls = { cert: join(runFolder, "cert.pem"), key: join(runFolder, "key.pem") };
  const request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab";
  await run([...request.split(" "), "-keyout", tls.key, "-out", tls.cert]);
  const sudo = { env: [`SUDO_UID=${ALICE}`] };
  const first = await serve(ROOT, "first", sudo);
  t.match(await get(ALICE), WORKS);
  t.match(await get(ALICE, { cwd: "/run/first" }), WORKS, "beside a ./data that she can't read");
  t.match(await get(ROOT), WORKS);
  const token = readFileSync(join(runFolder, "first/data/admin.token"), "utf8").trim();
  const refused = await get(BOB, { env: [`SUDO_UID=${ALICE}`] });
  t.match(refused, ANOTHER_USERS);
  t.notMatch(refused.stderr, token);
  t.match(await get(BOB, { group: ROOT }), ANOTHER_USERS, "only the service shares its token with its group");
  t.match(await get(BOB, { env: [`BOOTSMITH_TOKEN=${token}`] }), WORKS, "as the message says");
  t.match(await get(ROOT, { host: await lan.addHost("other") }), NO_DAEMON, "another network namespace");

  await first.stop("SIGKILL");
  t.match(await get(ALICE), NO_DAEMON);
  const second = await serve(ROOT, "second", { ...sudo, config: { admin: { tls } } });
  t.match(await get(ROOT, { cwd: "/run/first" }), WORKS, "the dead daemon's ./data hides nothing");
  t.match(await get(ALICE), WORKS, "with TLS");
  t.equal(await second.stop(), 0);
  t.same(readdirSync(join(runFolder, "bootsmith")), []);
});

t.test("an ordinary user's daemon is hers, and the systemd unit's is root's and its group's", async (t) => {
  const { folderOf, serve, get } = await sharedHost(t);
  folderOf(ALICE, `user/${ALICE}`);
  const ports = { dhcp: 0, pxe: 0, tftp: 0, http: 0 };
  await serve(ALICE, "hers", { config: { ports, admin: { listen: "127.0.0.1:9000" } } });
  t.match(await get(ALICE), WORKS);
  t.match(await get(BOB), NO_DAEMON);
  t.match(await get(ROOT), NO_DAEMON, "no user can offer root a daemon");

  const unit = readFileSync(join(projectRoot, "packaging/bootsmith.service"), "utf8");
  folderOf(SERVICE, /^RuntimeDirectory=(.*)/m.exec(unit)[1]);
  await serve(SERVICE, "state");
  t.match(await get(ROOT), WORKS);
  t.match(await get(BOB), ANOTHER_USERS);
  t.match(await get(BOB, { group: SERVICE }), WORKS, "a member of the service's group");
  t.match(await get(ROOT, { env: [`SUDO_UID=${ALICE}`] }), {
    code: 1,
    stderr: /^2 daemons are running.*\n {2}--data \/run\/hers\/data .*\n {2}--data \/run\/state\/data /,
  });
  t.match(await get(ALICE, { flags: "--data /run/hers/data" }), WORKS);
});
