import { get, HttpError } from "../assets/request.js";
import { verifyDetached } from "../assets/signature.js";
import { findVersion, planRelease, type PlannedDownload } from "./plan.js";
import { Preparer } from "./preparer.js";
import type { Sources } from "./sources.js";
import { ReleaseStore } from "./store.js";

async function requireAnswer(url: string, sources: Sources): Promise<void> {
  const { statusCode, body } = await get(url, { range: "bytes=0-0" }, sources.options);
  body.destroy();
  if (statusCode !== 200 && statusCode !== 206)
    throw new Error(`can't get ${sources.title(url)}: ${new HttpError(statusCode).message}`);
}

/**
 * Checks who signed a file without downloading it. Over empty data, a trusted key's signature fails only by not
 * matching.
 */
async function requireTrustedSigner({ location, signature }: PlannedDownload, sources: Sources): Promise<void> {
  if (!signature) return;
  await verifyDetached(new Uint8Array(), signature.bytes, signature.signers).catch((error: unknown) => {
    const { message } = error as Error;
    if (!message.includes("doesn't match")) throw new Error(`${sources.title(location)}: ${message}`);
  });
}

/** Throws unless each kernel and initrd can be served, which for most means that it is inside its ISO. */
async function requireBootFiles({ recipe, assets }: Sources, files: Record<string, string>): Promise<void> {
  const { boot } = recipe.system;
  for (const { kernel = [], initrd = [] } of [boot, boot?.firmware?.bios, boot?.firmware?.uefi].flatMap(
    (it) => it ?? [],
  )) {
    for (const path of [kernel, initrd].flat()) {
      if (!(await assets.has(path.replace(/^[^/]+/, (name) => files[name] ?? name))))
        throw new Error(`there is no ${path} in what was downloaded`);
    }
  }
}

/**
 * Checks an entry against its upstream, and resolves to the current version. With `download` it does all that the
 * daemon does, in the assets folder of `sources`. Without, it reads the metadata and asks for one byte of each file.
 */
export async function checkEntry(sources: Sources, download: boolean): Promise<string> {
  const plan = await planRelease(sources, await findVersion(sources));
  if (download) {
    const preparer = new Preparer(await ReleaseStore.open(sources.assets.root));
    await requireBootFiles(sources, (await preparer.prepare(sources, plan, () => undefined)).files);
    return plan.version;
  }
  for (const file of plan.image ? [plan.image] : Object.values(plan.files)) {
    // A package was downloaded when its version was looked up.
    if ("read" in file) continue;
    await requireTrustedSigner(file, sources);
    await requireAnswer(file.location, sources);
  }
  return plan.version;
}
