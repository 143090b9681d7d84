// The roots of diskless machines. All that is known of them is in their own folder, so they outlast a lost registry.
import { randomBytes } from "node:crypto";
import { statSync } from "node:fs";
import { mkdir, readdir, readFile, rm, stat, statfs, utimes } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { unlessMissing, type DiskFile } from "../assets/disk-file.js";
import { writeDurably } from "../assets/durable.js";
import { MIB } from "../disk/layout.js";
import { readPartitionTable, rootOf } from "../disk/partition-table.js";
import type { PersistentRoot } from "../fleet/rules/roots.js";
import { dashed, parseMac } from "../net/mac.js";
import { KeyedQueue } from "../store/keyed-queue.js";
import type { Events } from "../telemetry/events.js";
import { readCached } from "../net/libc.js";
import { BLOCK, createOverlay, inspectOverlay, Overlay, type Base } from "./overlay.js";
import type { Volume, Volumes } from "./volume.js";

/** A root that no machine has been connected to for this long no longer keeps its image, unless it is persistent. */
const FORGET_MS = 30 * 86_400_000;
/** The registry is on the same disk, and no root may take its last bytes. */
const RESERVE_BYTES = 256 * MIB;
const STRIDE_BYTES = 8 * MIB;
/** A machine needs one. A tool that copies a root takes a few. */
const MAX_READERS = 16;

/** A partition of an image, for one machine. `size` is that of the volume, which a persistent root grows to. */
const Root = z.object({
  machine: z.string(),
  mac: z.string(),
  claim: z.string().optional(),
  os: z.string(),
  version: z.string(),
  image: z.string(),
  start: z.int(),
  length: z.int(),
  size: z.int(),
});
type Root = z.output<typeof Root>;

/** What a machine was given at its latest boot. */
const Export = Root.extend({ name: z.string(), persistent: z.boolean() });
type Export = z.output<typeof Export>;

export interface RootRequest extends Pick<Root, "machine" | "claim" | "os" | "version" | "image"> {
  /** All of the machine's. A new root is filed under the first. */
  readonly macs: readonly string[];
  /** Absent for a root whose changes stay in the machine's memory. */
  readonly persistent?: { readonly size: number; readonly reset: boolean };
}

interface Options {
  readonly folder: string;
  readonly openImage: (id: string) => Promise<DiskFile | undefined>;
  readonly events: Pick<Events, "emitThrottled">;
  /** The host's boot id. */
  readonly boot: string;
}

export class Roots implements Volumes {
  /**
   * Persistent roots, by MAC. For a file that can't be read this holds the fault, and the file is never replaced
   * unasked.
   */
  readonly #persistent = new Map<string, Root | string>();
  readonly #exports = new Map<string, Export>();
  readonly #byName = new Map<string, Export>();
  /** By MAC: a function for each open volume, which has it closed. */
  readonly #users = new Map<string, Set<() => Promise<void>>>();
  readonly #macQueue = new KeyedQueue();
  /** The bytes that may be written before the disk's room is looked at again. */
  #credit = 0;

  private constructor(private readonly options: Options) {}

  /** Writes nothing until a machine asks for a root. */
  static async open(options: Options): Promise<Roots> {
    const roots = new Roots(options);
    const names = ((await unlessMissing(readdir(options.folder))) ?? []).sort();
    const lost = new Set<string>();
    for (const name of names.filter((one) => one.endsWith(".root"))) {
      const mac = parseMac(name.slice(0, -".root".length));
      if (mac === undefined) continue;
      try {
        const { about, lostWrites } = await inspectOverlay(roots.#path(mac, "root"), options.boot);
        roots.#persistent.set(mac, { ...Root.parse(about), mac });
        if (lostWrites) lost.add(mac);
      } catch (error) {
        const { code } = error as NodeJS.ErrnoException;
        const fault = code ? `can't be read (${code}). Mend that and restart the daemon, or give it up` : "is damaged";
        roots.#persistent.set(mac, `its persistent root, ${roots.#path(mac, "root")}, ${fault}`);
      }
    }
    for (const name of names.filter((one) => one.endsWith(".json"))) {
      const read = async (): Promise<Export> =>
        Export.parse(JSON.parse(await readFile(join(options.folder, name), "utf8")));
      const found = await read().catch(() => undefined);
      if (found?.persistent && lost.has(found.mac))
        roots.#warn(found, "this host went down with writes to its root that weren't flushed, so it must be restarted");
      else if (found) roots.#remember(found);
    }
    return roots;
  }

  /** Whether a running machine may come for its root. */
  get isNeeded(): boolean {
    return this.#exports.size > 0;
  }

  /** Undefined while a root can't be read, since it may lie over any of them. */
  imagesInUse(): string[] | undefined {
    const roots = [...this.#persistent.values(), ...this.#exports.values()];
    return roots.every((root) => typeof root !== "string") ? roots.map(({ image }) => image) : undefined;
  }

  /** The machine's persistent root, or why that can't be used. */
  persistentRootOf(macs: readonly string[]): PersistentRoot | string | undefined {
    const root = macs.map((mac) => this.#persistent.get(mac)).find(Boolean);
    if (typeof root !== "object") return root;
    const { os, version, image, size, mac, claim } = root;
    const used = (statSync(this.#path(mac, "root"), { throwIfNoEntry: false })?.blocks ?? 0) * 512;
    return { os, version, image, size, used, claim };
  }

  /** Makes an export for this boot, and ends that of the machine's last boot. Resolves to its name. */
  async attach({ macs, persistent, ...system }: RootRequest): Promise<string> {
    const mac =
      macs.find((one) => this.#persistent.has(one)) ?? macs.find((one) => this.#exports.has(one)) ?? macs[0] ?? "";
    return this.#macQueue.take(mac, async () => {
      await this.#evict(mac);
      await mkdir(this.options.folder, { recursive: true, mode: 0o700 });
      let root = persistent && !persistent.reset ? this.#persistent.get(mac) : undefined;
      if (typeof root === "string") throw new Error(root);
      if (!root) {
        const { start, end } = await this.#partitionOf(system.image);
        const size = persistent ? Math.ceil(Math.max(end - start, persistent.size) / BLOCK) * BLOCK : end - start;
        root = { ...system, mac, start, length: end - start, size };
        if (persistent) {
          // Replacing a root is how a full disk is freed.
          if (!this.#persistent.has(mac)) await this.#requireRoom();
          // Or a crash now would give the machine's last boot the new root.
          await this.#forget(mac);
          await createOverlay(this.#path(mac, "root"), root);
          this.#persistent.set(mac, root);
        }
      }
      const given = {
        ...root,
        machine: system.machine,
        name: randomBytes(16).toString("hex"),
        persistent: Boolean(persistent),
      };
      await writeDurably(this.#path(mac, "json"), JSON.stringify(given));
      this.#remember(given);
      return given.name;
    });
  }

  describe(name: string): Pick<Volume, "size" | "writable"> | undefined {
    const found = this.#byName.get(name);
    return found && { size: found.size, writable: found.persistent };
  }

  async open(name: string, evict: () => void): Promise<Volume | undefined> {
    const found = this.#byName.get(name);
    if (!found) return undefined;
    return this.#macQueue.take(found.mac, async () => {
      if (this.#byName.get(name) !== found) return undefined;
      // Its earlier connection may be dead without our knowing, and mustn't write after this one has.
      if (found.persistent) await this.#evict(found.mac);
      await [...(this.#users.get(found.mac) ?? [])].at(-MAX_READERS)?.();
      const volume = await this.#volumeOf(found).catch((error: unknown) => this.#fault(found, error));
      const users = this.#users.get(found.mac) ?? new Set();
      const { promise: closed, resolve } = deferred();
      const user = (): Promise<void> => {
        evict();
        return closed;
      };
      this.#users.set(found.mac, users.add(user));
      const told = (work: Promise<void>): Promise<void> => work.catch((error: unknown) => this.#fault(found, error));
      return {
        size: volume.size,
        writable: volume.writable,
        read: (target, position) => told(volume.read(target, position)),
        write: (bytes, position) => told(volume.write(bytes, position)),
        flush: () => told(volume.flush()),
        close: () =>
          volume.close().finally(() => {
            users.delete(user);
            resolve();
          }),
      };
    });
  }

  /** Forgets the exports that nobody has used for long. Call it now and then. */
  async sweep(): Promise<void> {
    for (const mac of [...this.#exports.keys()])
      await this.#macQueue.take(mac, async () => {
        const [path, now] = [this.#path(mac, "json"), new Date()];
        const touched = (await unlessMissing(stat(path)))?.mtimeMs ?? 0;
        if (this.#users.get(mac)?.size) await unlessMissing(utimes(path, now, now));
        else if (now.getTime() - touched > FORGET_MS) await this.#forget(mac);
      });
  }

  async #volumeOf(root: Export): Promise<Volume> {
    const content = await this.#imageOf(root.image);
    const base: Base = {
      length: root.length,
      async read(target, position) {
        if (readCached(content.handle.fd, target, root.start + position) === target.length) return;
        if ((await content.read(target, root.start + position)) < target.length)
          throw new Error("its image is cut short");
      },
    };
    const refuse = (): Promise<never> => Promise.reject(new Error("it is read-only"));
    const read = (target: Buffer, position: number): Promise<void> => base.read(target, position);
    if (!root.persistent)
      return {
        size: root.size,
        writable: false,
        read,
        write: refuse,
        flush: () => Promise.resolve(),
        close: () => content.close(),
      };

    const overlay = await Overlay.open(this.#path(root.mac, "root"), base, root.size, this.options.boot).catch(
      async (error: unknown) => (await content.close(), Promise.reject(error as Error)),
    );
    return {
      size: root.size,
      writable: true,
      read: (target, position) => overlay.read(target, position),
      write: async (bytes, position) => {
        if (this.#credit <= 0) this.#credit = await this.#requireRoom().then(() => STRIDE_BYTES);
        this.#credit -= bytes.length;
        await overlay.write(bytes, position);
      },
      flush: () => overlay.flush(),
      close: () => overlay.close().finally(() => content.close()),
    };
  }

  async #imageOf(id: string): Promise<DiskFile> {
    const image = await this.options.openImage(id);
    if (image) return image;
    throw new Error("its image is no longer in the assets folder");
  }

  async #partitionOf(image: string): Promise<{ start: number; end: number }> {
    const content = await this.#imageOf(image);
    const head = Buffer.alloc(MIB);
    await content.read(head, 0).finally(() => content.close());
    return rootOf(readPartitionTable(head).partitions);
  }

  async #requireRoom(): Promise<void> {
    const { bavail, blocks, bsize } = await statfs(this.options.folder);
    if (blocks > 0 && bavail * bsize < RESERVE_BYTES)
      throw Object.assign(new Error(`the disk of ${this.options.folder} is full: under 256 MiB are left`), {
        code: "ENOSPC",
      });
  }

  async #evict(mac: string): Promise<void> {
    await Promise.all(Array.from(this.#users.get(mac) ?? [], (user) => user()));
  }

  #remember(given: Export): void {
    this.#byName.delete(this.#exports.get(given.mac)?.name ?? "");
    this.#exports.set(given.mac, given);
    this.#byName.set(given.name, given);
  }

  async #forget(mac: string): Promise<void> {
    this.#byName.delete(this.#exports.get(mac)?.name ?? "");
    this.#exports.delete(mac);
    this.#users.delete(mac);
    await rm(this.#path(mac, "json"), { force: true });
  }

  #path(mac: string, kind: "root" | "json"): string {
    return join(this.options.folder, `${dashed(mac)}.${kind}`);
  }

  #warn({ machine, mac }: Root, message: string): void {
    this.options.events.emitThrottled({ type: "root-failed", level: "warn", machine, mac, message });
  }

  #fault(root: Root, error: unknown): never {
    this.#warn(root, `its root failed: ${(error as Error).message}`);
    throw error;
  }
}

function deferred(): { promise: Promise<void>; resolve: () => void } {
  let resolve = (): void => undefined;
  const promise = new Promise<void>((done) => (resolve = done));
  return { promise, resolve };
}
