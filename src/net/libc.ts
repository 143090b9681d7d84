// The few system calls that Node doesn't offer. The constants are Linux's, and all but `lock` are used only there.
import { closeSync } from "node:fs";
import { getSystemErrorName } from "node:util";
import koffi from "koffi";

const AF_INET = 2;
const SOCKET_TYPES = { tcp: 1, udp: 2 };
const CLOEXEC = 0x80000;
const NONBLOCK = 0x800;
const SOL_SOCKET = 1;
const SO_REUSEADDR = 2;
const SO_BINDTODEVICE = 25;
const IPPROTO_TCP = 6;
const TCP_CONGESTION = 13;
const SIOCGIFMTU = 0x8921;
const IFF_UP = 1;
const IFF_LOWER_UP = 0x10000;
const LOCK_EX_NB = 2 | 4;

const libc = koffi.load(null);
const declared = new Map<string, (...args: unknown[]) => unknown>();

/** Interfaces are polled for years, and koffi never frees a declaration. */
function declare(signature: string): (...args: unknown[]) => unknown {
  const found = declared.get(signature) ?? libc.func(signature);
  declared.set(signature, found);
  return found;
}

/** The error of the call that has just failed, with a `code` as Node's own errors have. */
export function lastError(source: string): NodeJS.ErrnoException {
  const code = getSystemErrorName(-koffi.errno());
  return Object.assign(new Error(`${code} from ${source}`), { code });
}

/** Calls a function that returns -1 on failure, and then throws. */
function call(signature: string, ...args: unknown[]): number {
  const result = declare(signature)(...args) as number;
  if (result >= 0) return result;
  throw lastError(signature);
}

const openSocket = (protocol: "tcp" | "udp", flags = 0): number =>
  call("int socket(int, int, int)", AF_INET, SOCKET_TYPES[protocol] | CLOEXEC | flags, 0);

function bindOrConnect(how: "bind" | "connect", fd: number, address: string, port: number): void {
  const name = Buffer.alloc(16);
  name.set(new Uint8Array(Uint16Array.of(AF_INET).buffer));
  name.writeUInt16BE(port, 2);
  name.set(address.split(".").map(Number), 4);
  call(`int ${how}(int, const void *, uint32_t)`, fd, name, name.length);
}

/** Takes an exclusive lock, which ends with the process however it dies. Throws EAGAIN if another holds it. */
export function lock(fd: number): void {
  call("int flock(int, int)", fd, LOCK_EX_NB);
}

/** Opens a socket and gives it to `setUp`. If that throws, the socket is closed. */
function socketWith(protocol: "tcp" | "udp", flags: number, setUp: (fd: number) => void): number {
  const fd = openSocket(protocol, flags);
  try {
    setUp(fd);
    return fd;
  } catch (error) {
    closeSync(fd);
    throw error;
  }
}

/** A bound socket that hears and speaks on one interface only. Node can't tell which interface a packet came by. */
export function socketOnDevice(protocol: "tcp" | "udp", device: string, address: string, port: number): number {
  return socketWith(protocol, 0, (fd) => {
    const set = (level: number, option: number, value: ArrayBufferView): number =>
      call("int setsockopt(int, int, int, const void *, uint32_t)", fd, level, option, value, value.byteLength);
    set(SOL_SOCKET, SO_BINDTODEVICE, Buffer.from(`${device}\0`));
    if (protocol === "tcp") {
      // For UDP this would let two servers share the port in silence.
      set(SOL_SOCKET, SO_REUSEADDR, Int32Array.of(1));
      // BBR, some hosts' default, takes the losses of a boot storm for a rate limit, and slows a download to 18 kbit/s
      // for a minute. Every kernel has Reno and lets anybody choose it, and at a LAN's distances CUBIC does the same.
      set(IPPROTO_TCP, TCP_CONGESTION, Buffer.from("reno"));
    }
    bindOrConnect("bind", fd, address, port);
  });
}

/** A socket that never blocks, and that no event loop watches. */
export function connectedUdp(local: string, address: string, port: number): number {
  return socketWith("udp", NONBLOCK, (fd) => {
    bindOrConnect("bind", fd, local, 0);
    bindOrConnect("connect", fd, address, port);
  });
}

/** Writing eight bytes to the descriptor wakes a thread that waits on it in `poll`. */
export const openEventFd = (): number => call("int eventfd(unsigned int, int)", 0, CLOEXEC | NONBLOCK);

const RWF_NOWAIT = 8;
const IoVec = koffi.struct("iovec", { base: "void *", length: "size_t" });
let preadv: ((...args: unknown[]) => unknown) | false | undefined;

/** Reads what the kernel has in memory, which takes less than a trip to the thread pool. Gives the count, which may be 0. */
export function readCached(fd: number, target: Buffer, position: number): number {
  try {
    preadv ??= libc.func("preadv64v2", "intptr_t", ["int", koffi.pointer(IoVec), "int", "int64_t", "int"]);
  } catch {
    // Only glibc has it.
    preadv = false;
  }
  const part = { base: target, length: target.length };
  return preadv ? Math.max(0, preadv(fd, part, 1, position, RWF_NOWAIT) as number) : 0;
}

type Call = (...args: (number | ArrayBufferView)[]) => number;

/** The system calls of a loop that runs for every packet. Each returns -1 on failure. */
export const datagramCalls = (): Record<"poll" | "recv" | "send" | "read" | "schedYield", Call> => ({
  poll: declare("int poll(void *, unsigned long, int)") as Call,
  recv: declare("intptr_t recv(int, void *, size_t, int)") as Call,
  send: declare("intptr_t send(int, const void *, size_t, int)") as Call,
  read: declare("intptr_t read(int, void *, size_t)") as Call,
  schedYield: declare("int sched_yield()") as Call,
});

export function mtuOf(device: string): number {
  const fd = openSocket("udp");
  try {
    const request = Buffer.alloc(40);
    request.write(device, 0, 15);
    call("int ioctl(int, unsigned long, void *)", fd, SIOCGIFMTU, request);
    return new Int32Array(request.buffer, request.byteOffset + 16, 1)[0] ?? 0;
  } finally {
    closeSync(fd);
  }
}

/** An interface that is deleted and made again has a new index, and sockets on the old one hear nothing. 0 if it is gone. */
export const indexOf = (device: string): number => call("unsigned int if_nametoindex(const char *)", device);

export interface Interface {
  readonly up: boolean;
  readonly carrier?: boolean;
  /** Such as 10.0.0.1/24. */
  readonly addresses: string[];
}

const IfAddrs = koffi.struct({
  next: "void *",
  name: "const char *",
  flags: "uint32_t",
  address: "void *",
  mask: "void *",
});
const SockAddr = koffi.struct({ family: "uint16_t", port: "uint16_t", bytes: koffi.array("uint8_t", 4, "Array") });

/** Unlike os.networkInterfaces(), this lists an interface with no carrier, such as a bridge whose guests are all off. */
export function listInterfaces(): Map<string, Interface> {
  const head: unknown[] = [null];
  call("int getifaddrs(_Out_ void **)", head);
  const read = (pointer: unknown): { family: number; bytes: number[] } =>
    koffi.decode(pointer, SockAddr) as ReturnType<typeof read>;
  const found = new Map<string, Interface>();
  for (let pointer = head[0]; pointer;) {
    const entry = koffi.decode(pointer, IfAddrs) as {
      next: unknown;
      name: string;
      flags: number;
      address: unknown;
      mask: unknown;
    };
    // An address with a label, as in eth0:1, belongs to eth0.
    const name = entry.name.replace(/:.*/, "");
    const known = found.get(name) ?? {
      up: (entry.flags & IFF_UP) !== 0,
      carrier: (entry.flags & IFF_LOWER_UP) !== 0,
      addresses: [],
    };
    if (entry.address && entry.mask && read(entry.address).family === AF_INET) {
      const prefix = read(entry.mask)
        .bytes.map((byte) => byte.toString(2))
        .join("")
        .replaceAll("0", "").length;
      known.addresses.push(`${read(entry.address).bytes.join(".")}/${prefix}`);
    }
    found.set(name, known);
    pointer = entry.next;
  }
  declare("void freeifaddrs(void *)")(head[0]);
  return found;
}
