declare module "fatfs" {
  import type { EventEmitter } from "node:events";

  interface Driver {
    sectorSize: number;
    numSectors: number;
    readSectors(first: number, target: Buffer, done: (error?: unknown) => void): void;
  }

  export interface FileSystem extends EventEmitter {
    readdir(path: string, done: (error: Error | null, names: string[]) => void): void;
    readFile(path: string, done: (error: Error | null, bytes: Buffer) => void): void;
  }

  export function createFileSystem(driver: Driver): FileSystem;
}
