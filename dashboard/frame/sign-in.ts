import { html, nothing, type TemplateResult } from "lit-html";
import { brand } from "./shell.js";

/** With no `problem`, not even an empty one, a token is being tried and the form would only flash by. */
export function signInPage(problem: string | undefined, signIn: (text: string) => void): TemplateResult {
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    const input = (event.target as HTMLFormElement).querySelector("input");
    input?.select();
    signIn(input?.value ?? "");
  };
  const form = html`<form class="card" @submit=${submit}>
    <h1>Sign in</h1>
    <p class="quiet">
      Paste the link that <code>bootsmith dashboard</code> prints, or a token, such as <code>admin.token</code> from the
      data folder.
    </p>
    <div role="alert">${problem ? html`<p class="notice bad">${problem}</p>` : nothing}</div>
    <label class="field">Token or link <input type="password" autocomplete="current-password" required /></label>
    <button class="primary">Sign in</button>
  </form>`;
  return html`<header><div class="top">${brand}</div></header>
    <main class="sign-in">${problem === undefined ? nothing : form}</main>`;
}
