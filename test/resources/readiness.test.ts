// What `validate` and `apply` say of files that would fail only once a machine boots.
import { join } from "node:path";
import t from "tap";
import { runOn } from "../backup/commands.js";
import { runInProcess } from "../cli/in-process.js";
import { BASICS, serve } from "../support/daemon.js";
import { nthMac, pxe } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";

const butane = (rest) => `kind: Template
name: node
format: butane
body: |
  variant: fcos
  version: 1.4.0
  storage:
    files:
      - path: /etc/motd
        ${rest}
`;
const around = (template, ...more) => [template, BASICS.split("---\n").slice(1).join("---\n"), ...more].join("\n---\n");
const RULE = "{ kind: Rule, name: all, workflow: install }";
const machine = (fields = "") => `{ kind: Machine, name: m1, macs: ["${nthMac(1)}"], ${fields} }`;
const fileOf = (t, text) => join(folderWith(t, { "site.yaml": text }), "site.yaml");
const validate = (t, text) => runInProcess(["validate", "-f", fileOf(t, text)]);

t.test("a templated config's structure is checked without a machine", async (t) => {
  t.match(await validate(t, butane('contnts: { inline: "{{ .machine.name }}" }')), {
    code: 1,
    stderr: /site\.yaml:10:.*unknown field\. Did you mean "contents"/,
  });
  t.match(await validate(t, butane('contents: { inline: "{{ .machine.name }}"')), { code: 1, stderr: /invalid YAML/ });
  for (const sound of [
    "mode: {{ .vars.mode }}",
    "contents: {{ toJson .vars.contents }}",
    "{{ if .vars.a }}mode: 420{{ else }}mode: 384{{ end }}",
    "{{ range $key, $value := .vars.fields }}{{ $key }}: {{ $value }}{{ end }}",
  ])
    t.match(await validate(t, butane(sound)), { code: 0 }, sound);
});

t.test("templates are rendered for the machines that are known, as far as their values are", async (t) => {
  const site = await serve(t, { site: "" });
  const mistyped = around(butane('contents: { inline: "{{ .vars.tokn }}" }'), RULE, machine("vars: { token: t }"));
  const fault = /site\.yaml:10:.*m1 can't be served: .*no key "tokn"/;
  t.match(await validate(t, mistyped), { code: 1, stderr: fault });
  t.match(await runOn(site, "apply", "--dry-run", "-f", fileOf(t, mistyped)), { code: 1, stderr: fault });
  t.match(await runOn(site, "apply", "-f", fileOf(t, mistyped)), { code: 0, stderr: fault }, "the var may come later");
  const later = butane('contents: { inline: "{{ .machine.ip }} {{ .machine.inventory.memory }} {{ .vars.token }}" }');
  t.match(await runOn(site, "apply", "--dry-run", "-f", fileOf(t, later)), { code: 0, stderr: /^$/ });
});

t.test("a machine is also tried with the rules and claims that it may come to match", async (t) => {
  const mistyped = butane('contents: { inline: "{{ .vars.tokn }}" }');
  for (const chooser of [
    "{ kind: Rule, name: pcs, match: { arch: x86_64 }, workflow: install }",
    "{ kind: Claim, name: any, match: {}, workflow: install }",
  ])
    t.match(await validate(t, around(mistyped, chooser, machine())), {
      code: 0,
      stderr: /m1 can't be served, if given this: .*no key "tokn"/,
    });
});

t.test("a claim or a machine alone is warned of its own faults, and not of the rules'", async (t) => {
  const site = await serve(t, { site: around(butane('contents: { inline: "{{ .vars.tokn }}" }'), RULE, machine()) });
  const warnings = async (path, body) => (await site.api("PUT", `${path}?warnings=true`, body)).body.warnings;
  const unmet = { count: 2, match: {} };
  t.same(await warnings("claims/idle", unmet), []);
  t.match(await warnings("claims/any", { ...unmet, workflow: "install" }), [{ message: /^m1 can't be served.*tokn/ }]);
  t.match(await warnings("machines/m2", { macs: [nthMac(2)] }), [{ message: /^m2 can't be served.*tokn/ }]);
});

t.test("apply says what is missing, and what can't work on the machines that a rule matches", async (t) => {
  const site = await serve(t, { site: BASICS });
  const apply = (...documents) => runOn(site, "apply", "-f", fileOf(t, documents.join("\n---\n")));
  t.match(await apply("{ kind: BootProfile, name: p, kernel: os/vmlinux }"), {
    code: 0,
    stderr: /kernel: os\/vmlinux isn't in the assets folder, and no Asset downloads it/,
  });
  t.match(await apply('{ kind: BootProfile, name: p, kernel: "os/{{ .machine.arch }}/vmlinuz" }'), {
    code: 1,
    stderr: /kernel: .*template/,
  });
  t.match(await apply("{ kind: Rule, name: pis, match: { firmware: rpi }, workflow: install }"), {
    stderr: /workflow: can't work on the machines that this rule matches: BootProfile "linux" has no rpi.firmware/,
  });
  t.match(
    await apply(
      "{ kind: HardwareProfile, name: big, expect: { memory: 8GiB } }",
      "{ kind: Rule, name: sized, match: { arch: riscv64 }, hardwareProfile: big }",
    ),
    { stderr: /hardwareProfile: can't work .*it needs inventory/ },
  );
  await site.dhcp.lease(nthMac(1), pxe());
  t.match(await apply(RULE), { code: 0, stderr: /^$/ });
});
