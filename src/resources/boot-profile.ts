import { z } from "zod";
import { isMap } from "../match/condition.js";
import { ARCHITECTURES, FIRMWARES, parseArch, type BootFacts } from "../net/client.js";
import * as field from "./fields.js";

const NamedInitrd = z.strictObject({
  path: field.image,
  name: field
    .textual(z.string().regex(/^\w[\w.-]{0,63}$/, "must be up to 64 letters, digits, dots, dashes and underscores"))
    .describe("The file appears under this name at the root of the booted system"),
});

/** Unlike a union's, its errors are those of the form that was meant. */
const initrd = z.preprocess(
  (given, context) => {
    const { data, error } = (isMap(given) ? NamedInitrd : field.image).safeParse(given);
    for (const issue of error?.issues ?? []) context.addIssue({ ...issue });
    return data;
  },
  z.union([z.string(), NamedInitrd]),
);

export const sourceOf = (entry: z.output<typeof initrd>): string => (typeof entry === "string" ? entry : entry.path);

const BootFields = z.strictObject({
  kernel: field.image.optional().describe("A path under the assets folder, or a URL, which only iPXE can load"),
  initrd: field
    .list(initrd)
    .optional()
    .describe("Paths or URLs, as for `kernel`. An item `{ path, name }` becomes the file `/NAME` in the booted system"),
  args: field.list(field.text).optional().describe("Kernel arguments. Each is a template"),
  ignition: field.name.optional().describe("The Template of the Ignition config that the booted system applies"),
  installIgnition: field.name
    .optional()
    .describe("For an installer: the Template of the Ignition config for the system that it writes"),
  cloudInit: field.name.optional().describe("The Template of cloud-init's user data"),
});
export type BootFields = z.output<typeof BootFields>;

const WithFirmware = BootFields.extend({
  firmware: field
    .keyedBy<string, typeof BootFields>(FIRMWARES, (key) => key.toLowerCase(), BootFields)
    .optional()
    .describe("Fields that replace the ones above, for one kind of firmware"),
});

export const BootProfile = z
  .strictObject({
    kind: z.literal("BootProfile"),
    name: field.name,
    ...WithFirmware.shape,
    rpi: z
      .strictObject({
        firmware: field.assetPath.describe("The folder of the Pi's boot files, under the assets folder"),
        config: field.name.optional().describe("The Template of `config.txt`. Default: the folder's own file"),
      })
      .optional()
      .describe("For a Raspberry Pi that boots from its own ROM"),
    arch: field
      .keyedBy<string, typeof WithFirmware>(ARCHITECTURES, parseArch, WithFirmware)
      .optional()
      .describe("Fields that replace the ones above, for one architecture. They may include `firmware`, but not `rpi`"),
  })
  .refine(
    (profile) =>
      profile.rpi ??
      [profile, ...Object.values(profile.arch ?? {})]
        .flatMap((fields) => [fields, ...Object.values(fields?.firmware ?? {})])
        .some((fields) => fields?.kernel),
    { path: ["kernel"], error: "is required, here or under arch or firmware, unless the profile is only for rpi" },
  )
  .describe("A kernel, its initrds and arguments, and its config");

export type BootProfile = z.output<typeof BootProfile>;

/** The profile as a machine that boots this way gets it. Its architecture's fields come before its firmware's. */
export function variantFor(
  profile: BootProfile,
  { arch = "", firmware = "" }: Partial<Record<keyof BootFacts, string>> = {},
): BootProfile {
  const own = profile.arch?.[arch];
  return { ...profile, ...profile.firmware?.[firmware], ...own, ...own?.firmware?.[firmware] };
}
