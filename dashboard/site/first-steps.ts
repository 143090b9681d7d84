import { html, nothing, type TemplateResult } from "lit-html";
import { may, status } from "../frame/page.js";
import { href } from "../frame/router.js";

const step = (title: string, text: TemplateResult): TemplateResult =>
  html`<li>
    <strong>${title}</strong>
    <p>${text}</p>
  </li>`;

function connecting(): TemplateResult {
  const interfaces = status.server?.interfaces ?? [];
  const lans = interfaces.filter(({ address }) => !address.startsWith("127."));
  if (lans.length > 0) {
    const where = lans.map(({ name, address }) => `${name} (${address})`).join(" or ");
    return step("Connect a machine", html`Plug it into the network of this server's ${where}.`);
  }
  if (interfaces.length === 0)
    return step("Bring the network up", html`The daemon waits for its interface to be up and have an address.`);
  return step(
    "Serve a network",
    html`This daemon serves only loopback, which no real machine can reach. Start it with <code>--interface NAME</code>,
      and with <code>--proxy</code> if that network has a DHCP server already. <code>bootsmith simulate</code> boots a
      pretend machine without that.`,
  );
}

/** What stands in place of the machines of a daemon that has none. */
export function firstSteps(): TemplateResult {
  const download = html`To save time, <a href=${href("site", "systems")}>download a system</a> now.`;
  return html`<section class="first-steps" aria-labelledby="first-steps">
    <h2 id="first-steps">No machine yet</h2>
    <ol>
      ${connecting()}
      ${step(
        "Start the machine from the network",
        html`Choose network boot, or PXE, in its firmware's boot menu. That is often on F12. It then appears here.`,
      )}
      ${step(
        "Install a system",
        html`${may("operator") ? "Open the machine and choose Install." : "An operator or an admin can then install it."}
        Its disks are looked at first, and one that holds anything isn't erased without asking.
        ${may("operator") ? download : nothing}`,
      )}
    </ol>
    <p class="quiet">If nothing appears, <code>bootsmith doctor</code> on the server looks for the cause.</p>
  </section>`;
}
