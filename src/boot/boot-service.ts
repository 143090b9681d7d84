import type { AssetFolder } from "../assets/folder.js";
import { contentOf, type Content } from "../facts/content.js";
import { handOut } from "../fleet/lifecycle/hand-out.js";
import { kernelFinished, kernelStarting, type Access } from "../fleet/lifecycle/progress.js";
import type { Registry } from "../fleet/registry/registry.js";
import { missingImage } from "./images.js";
import { ipxeScript } from "./ipxe.js";
import { isLoader, type Loaders } from "./loaders.js";

/** Who asks for a file, and how it reaches the daemon. */
export interface Asker {
  readonly address: string;
  /** Such as http://10.0.0.1:8080. */
  readonly server: string;
}

export type Delivery =
  | { readonly kind: "missing"; readonly reason: string }
  | {
      readonly kind: "content";
      readonly content: Content;
      /** To be awaited before the first byte is sent, and so not for a probe. */
      readonly starting?: () => Promise<void>;
      readonly finished?: (whole: boolean) => void;
    };

const delivered = (content: Content | undefined): Delivery =>
  content ? { kind: "content", content } : { kind: "missing", reason: "no such file" };

/** The files that boot loaders ask for, whether by TFTP or by HTTP. */
export class BootService {
  constructor(
    readonly registry: Registry,
    readonly assets: AssetFolder,
    readonly loaders: Loaders,
  ) {}

  /** A boot loader, or anything in the assets folder. */
  async file(name: string): Promise<Delivery> {
    return delivered(await (isLoader(name) ? this.loaders.open(name) : this.assets.open(name)));
  }

  tftpFile(name: string, _asker: Asker): Promise<Delivery> {
    return this.file(name);
  }

  async ipxeScript(mac: string, { address, server }: Asker): Promise<Delivery> {
    const instruction = await handOut(this.registry, {
      mac,
      address,
      server,
      obstacle: (handout) => missingImage(this.assets, handout),
    });
    if (instruction.action === "refuse") return { kind: "missing", reason: instruction.reason };
    return delivered(contentOf(ipxeScript(instruction, server, mac)));
  }

  /** A Run's kernel, whose transfer moves the Run on. */
  async kernel(access: Access): Promise<Delivery> {
    const content = await this.assets.open(access.grant.handout.kernel);
    if (!content) return delivered(content);
    const { registry } = this;
    const finished = (whole: boolean): void => {
      kernelFinished(registry, access, whole).catch((error: unknown) => {
        const message = `the end of a kernel's transfer wasn't recorded: ${(error as Error).message}`;
        registry.events.emit({ type: "error", level: "warn", run: access.run.id, message });
      });
    };
    return { kind: "content", content, starting: () => kernelStarting(registry, access), finished };
  }
}
