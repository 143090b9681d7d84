import { chownSync } from "node:fs";
import t from "tap";
import { bootsmithCommand } from "./support/daemon.js";
import { Lab } from "./support/lab.js";
import { projectRoot } from "./support/paths.js";
import { network, serverOnLan } from "./support/site.js";

const NOBODY = 65534;
const STACK_FRAME = /^\s+at .*:\d+:\d+/m;

function serveArguments(lab, nic) {
  const data = lab.folder("data");
  chownSync(data, NOBODY, NOBODY);
  return ["serve", "--interface", nic, "--range", network.range, "--data", data, "--assets", `${data}/assets`];
}

t.test("an ordinary user is told how to get port 67", async (t) => {
  const lab = new Lab(t);
  const { server } = await serverOnLan(lab);
  await server.run(["busybox", "sysctl", "-w", "net.ipv4.ip_unprivileged_port_start=1024"]);
  // The project may lie where only root can enter, so this one process gets a view of it elsewhere.
  const view = lab.folder("project");
  const withView = ["unshare", "--mount", "sh", "-ec", 'mount -o bind,ro "$1" "$2"; cd "$2"; shift 2; exec "$@"', "sh"];

  const serve = server.start("bootsmith serve", [
    ...[...withView, projectRoot, view],
    ...["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups", "--pdeathsig", "keep"],
    ...[...bootsmithCommand(view), ...serveArguments(lab, "eth0")],
  ]);
  t.ok((await serve.exit()) > 0, "it fails");
  t.match(serve.output, /\b67\b/);
  t.match(serve.output, /sudo|setcap|CAP_NET_BIND_SERVICE/i);
  t.notMatch(serve.output, STACK_FRAME);
});

t.test("a missing interface is named, beside those that exist", async (t) => {
  const lab = new Lab(t);
  const { server } = await serverOnLan(lab);

  const serve = server.start("bootsmith serve", [...bootsmithCommand(), ...serveArguments(lab, "eth9")]);
  t.ok((await serve.exit()) > 0, "it fails");
  t.match(serve.output, /eth9.*eth0/s);
  t.notMatch(serve.output, STACK_FRAME);
});
