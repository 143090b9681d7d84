import { Webhook } from "standardwebhooks";
import t from "tap";
import { pool, serveClaims, webhook } from "../support/claims.js";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";

const KEY = `whsec_${Buffer.alloc(24, 7).toString("base64")}`;

t.test("chosen events are signed, come in order, and are tried again", async (t) => {
  const hook = await webhook(t, (_body, count) => [count === 0 ? 503 : 204, ""]);
  const plain = await webhook(t, () => [404, ""]);
  const site = await serve(t, { site: INSTALL_ALL });
  const told = (name, url, events) => ({ kind: "Webhook", name, url, events, signingSecret: name });
  t.match(
    (await site.api("POST", "apply", told("a", hook.url, "run-faild"))).body.message,
    'Did you mean "run-failed"?',
  );
  await site.apply([
    ...[told("a", hook.url, ["Registered", "run-*"]), { kind: "Secret", name: "a", value: KEY }],
    ...[told("b", plain.url, ["run-*", "webhook-*"]), { kind: "Secret", name: "b", value: "plain text" }],
  ]);
  await site.http((await site.netboot(nthMac(1))).ignition);
  await eventually(() => hook.requests.length === 4);
  t.same(
    hook.requests.map(({ body }) => body.type),
    ["registered", "registered", "run-opened", "run-succeeded"],
  );
  t.same(
    hook.requests.map(({ headers }) => headers["webhook-id"] === hook.requests[0].headers["webhook-id"]),
    [true, true, false, false],
  );
  for (const { body, headers } of hook.requests)
    t.match(new Webhook(KEY).verify(JSON.stringify(body), headers), { data: { mac: nthMac(1) } });
  const [{ body, headers }] = plain.requests;
  t.ok(new Webhook("plain text", { format: "raw" }).verify(JSON.stringify(body), headers));
  t.throws(() => new Webhook(KEY).verify(JSON.stringify(body), headers));
  t.equal(plain.requests.length, 2, "a refusal isn't tried again, nor told of");
  t.same(
    site
      .events("webhook-failed")
      .map(({ msg }) => msg)
      .sort(),
    ['Webhook "a" answered 503; it will be tried again', 'Webhook "b" answered 404; the event is dropped'],
  );
});

t.test("a provider is told of a release, even after a restart and its own deletion", async (t) => {
  let isUp = true;
  const hook = await webhook(t, () => [isUp ? 200 : 503, { values: {} }]);
  const site = await serveClaims(t, [...pool(2), { kind: "Provider", name: "ipam", url: hook.url, token: "t0ken" }]);
  await site.claim("c", { count: 2, match: {}, providers: ["ipam", "secret"] });
  await eventually(async () =>
    (await site.status("c")).machines.every(({ providers }) => providers[0].state === "Ready"),
  );
  const asked = hook.requests.splice(0).sort((a, b) => a.body.machine.index - b.body.machine.index);

  await site.api("POST", "claims/c/release", { machine: "m1" });
  await eventually(() => hook.requests.length === 1);
  t.match(hook.requests, [{ method: "DELETE", body: asked[0].body, headers: { authorization: "Bearer t0ken" } }]);

  isUp = false;
  await site.api("DELETE", "claims/c");
  await eventually(() => site.events("provider").some(({ msg }) => msg.includes("can't be told of a release")));
  await site.api("DELETE", "providers/ipam");
  await site.restart();
  isUp = true;
  hook.requests.length = 0;
  site.advance(5000);
  await eventually(() => hook.requests.length === 1);
  t.match(hook.requests, [{ method: "DELETE", body: asked[1].body }]);
});
