declare module "dhcp/lib/protocol.js" {
  interface Fields {
    op: number;
    htype: number;
    hlen: number;
    hops: number;
    xid: number;
    secs: number;
    flags: number;
    ciaddr: string;
    yiaddr: string;
    siaddr: string;
    giaddr: string;
    chaddr: string;
    sname: string;
    file: string;
    options: Record<number, unknown>;
  }
  const protocol: {
    parse(bytes: Buffer): Fields & { magicCookie: number };
    format(fields: Fields): { _data: Buffer };
  };
  export default protocol;
}

declare module "dhcp/lib/options.js" {
  const options: { opts: Record<string, { name: string; type?: string; config?: string }> };
  export default options;
}
