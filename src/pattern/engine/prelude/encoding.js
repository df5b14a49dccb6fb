// `atob`, `btoa`, `TextEncoder` and `TextDecoder`. A binary string has one character for each byte.

/** @import { Base64Bytes, Parsers } from "./types.d.ts" */

/** @type {Parsers} */
let parsers;

const Bytes = /** @type {Base64Bytes} */ (/** @type {unknown} */ (Uint8Array));
const MAX_ARGUMENTS = 8192;

/** @param {string} binary */
function bytesOf(binary) {
  const bytes = new Bytes(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

/** @param {Uint8Array} bytes */
function binaryOf(bytes) {
  const pieces = [];
  for (let start = 0; start < bytes.length; start += MAX_ARGUMENTS) {
    pieces.push(String.fromCharCode(...bytes.subarray(start, start + MAX_ARGUMENTS)));
  }
  return pieces.join("");
}

/** @param {string} message */
const invalid = (message) => Object.assign(new Error(message), { name: "InvalidCharacterError" });

/** @param {unknown} encoded */
function atob(encoded) {
  try {
    return binaryOf(Bytes.fromBase64(`${encoded}`));
  } catch (error) {
    throw error instanceof SyntaxError ? invalid("atob was given text that is not base64") : error;
  }
}

/** @param {unknown} binary */
function btoa(binary) {
  if (/[\u0100-\uffff]/.test(`${binary}`)) throw invalid("btoa takes only Latin-1 characters");
  return bytesOf(`${binary}`).toBase64();
}

class TextEncoder {
  encoding = "utf-8";

  encode(text = "") {
    return bytesOf(unescape(encodeURIComponent(`${text}`.toWellFormed())));
  }
}

class TextDecoder {
  encoding = "utf-8";

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^\s*utf-?8\s*$/i.test(label))
      throw new RangeError(`TextDecoder does not support \`${label}\` in a pattern`);
    this.fatal = Boolean(fatal);
    this.ignoreBOM = Boolean(ignoreBOM);
  }

  /** @param {ArrayBuffer | ArrayBufferView} data */
  decode(data = new ArrayBuffer(0), { stream = false } = {}) {
    if (stream) throw new RangeError("TextDecoder does not support `stream` in a pattern");
    const bytes = ArrayBuffer.isView(data)
      ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
      : new Uint8Array(data);
    const text = parsers.readUtf8(binaryOf(bytes), this.fatal);
    if (text === undefined) throw new TypeError("the bytes are not UTF-8");
    return this.ignoreBOM ? text : text.replace(/^\ufeff/, "");
  }
}

/** @param {Parsers} given */
export function install(given) {
  parsers = given;
  Object.assign(globalThis, { atob, btoa, TextEncoder, TextDecoder });
}
