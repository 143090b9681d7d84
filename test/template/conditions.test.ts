import t from "tap";
import { parseTemplate, renderText } from "../../src/template/index.js";

const render = (source, wipe) => renderText(parseTemplate("node", source), { vars: { wipe }, yes: true });

const GUARDS = [
  "{{ if .vars.wipe }}wipe{{ end }}",
  "{{ if not .vars.wipe }}{{ else }}wipe{{ end }}",
  "{{ if and .yes .vars.wipe }}wipe{{ end }}",
  "{{ if and .vars.wipe .yes }}wipe{{ end }}",
  "{{ if or .vars.wipe false }}wipe{{ end }}",
  "{{ with .vars.wipe }}wipe{{ end }}",
  '{{ if index .vars "wipe" }}wipe{{ end }}',
  '{{ if .vars.wipe | default "true" }}wipe{{ end }}',
  "{{ with $unused := .vars.wipe }}wipe{{ end }}",
  "{{ $w := .vars.wipe }}{{ if $w }}wipe{{ end }}",
];

t.test("text that reads as false never counts as true", async (t) => {
  for (const guard of GUARDS) {
    for (const value of ["false", "False", "FALSE", " false\r"]) t.equal(render(guard, value), "", `${guard} ${value}`);
    for (const value of ["no", "No", "n", "off", "0"]) t.throws(() => render(guard, value), /may mean false/, guard);
    for (const value of [true, "true", "yes", "sda"]) t.equal(render(guard, value), "wipe", `${guard} ${value}`);
  }
  for (const guard of ["if not (empty .vars.wipe)", "range compact (list .vars.wipe)"])
    t.equal(render(`{{ ${guard} }}wipe{{ end }}`, "false"), "", guard);
  t.throws(() => render(GUARDS[0], "no"), /"node":1:\d+: \.vars\.wipe is text/);
});

t.test("where it is used as text, it stays text", async (t) => {
  for (const source of [
    "{{ .vars.wipe }}",
    "{{ with .vars.wipe }}{{ . }}{{ end }}",
    '{{ .vars.wipe | default "us" }}',
    "{{ with $country := .vars.wipe }}{{ $country }}{{ end }}",
    '{{ or .vars.wipe "us" }}',
    '{{ if eq .vars.wipe "no" }}no{{ end }}',
  ])
    t.equal(render(source, "no"), "no", source);
});
