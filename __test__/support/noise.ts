import { lines, py } from "./index.js";

/** Defines `noise(side)`, which gives the base64 of a PNG that cannot be compressed. It needs no library. */
export const NOISE = py`
  def noise(side):
      import base64, random, struct, zlib
      chunk = lambda body: struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
      source = random.Random(side)
      rows = b"".join(bytes(1) + source.randbytes(3 * side) for _ in range(side))
      chunks = [b"IHDR" + struct.pack(">II5B", side, side, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows, 0), b"IEND"]
      return base64.b64encode(bytes.fromhex("89504e470d0a1a0a") + b"".join(map(chunk, chunks))).decode()`;

/** A cell that displays so many of them. */
export const noisyImages = (count: number, side: number): string =>
  lines(NOISE, `for n in range(${count}): display({"image/png": noise(${side} + n), "text/plain": "noise"}, raw=True)`);
