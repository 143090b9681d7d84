declare module "seek-bzip" {
  interface Input {
    readByte(): number;
    read(target: Buffer, offset: number, length: number): number;
    eof(): boolean;
  }

  const Bunzip: {
    decode(input: Input, output: { writeByte(byte: number): void }, multistream: boolean): void;
  };
  export default Bunzip;
}
