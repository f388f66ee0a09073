import { HANDLE, type Handle, type Helpers, hex, type Made, now, pathOf } from "./native.js";
import type { Json, Path } from "./types.js";

export type Algorithm = "Ed25519" | "ES256" | "HS256";

/** A `VerifyingKey`, or a public key as PEM, JWK or hex text, as raw or DER bytes, or as a file. */
export type PublicKey = VerifyingKey | Path | Uint8Array;

/** Holds a private key that this process never sees, such as a client of a KMS. */
export interface Signer {
  readonly publicKey: PublicKey;
  /** Signs the unhashed message. An ES256 signature is DER, or `r` then `s`. */
  sign(message: Uint8Array): Uint8Array | ArrayBuffer | PromiseLike<Uint8Array | ArrayBuffer>;
}

/** A `SigningKey`, the file of one, or a `Signer`. */
export type PrivateKey = SigningKey | Path | Signer;

interface Described {
  alg: Algorithm;
  thumbprint: string;
  hex: string;
  pem: string | null;
  jwk: Record<string, Json>;
}

/** A public key, or an HS256 secret. */
export class VerifyingKey {
  readonly alg: Algorithm;
  readonly thumbprint: string;
  readonly #described: Described;

  private constructor(described: unknown) {
    this.#described = described as Described;
    this.alg = this.#described.alg;
    this.thumbprint = this.#described.thumbprint;
  }

  /** @internal */
  static of(described: unknown): VerifyingKey {
    return new VerifyingKey(described);
  }

  static from(key: PublicKey): VerifyingKey {
    return new VerifyingKey(now("publicKey", { key: publicJson(key) }));
  }

  /** The key of this shared secret. */
  static hs256(secret: Uint8Array): VerifyingKey {
    return SigningKey.hs256(secret).publicKey;
  }

  toHex(): string {
    return this.#described.hex;
  }

  toPem(): string {
    if (this.#described.pem === null) throw new TypeError("an HS256 secret has no PEM form");
    return this.#described.pem;
  }

  toJwk(): Record<string, Json> {
    return { ...this.#described.jwk };
  }
}

/** A private key, or an HS256 secret. */
export class SigningKey {
  readonly publicKey: VerifyingKey;
  /** @internal */
  readonly [HANDLE]: Handle;

  private constructor(made: unknown) {
    this.publicKey = VerifyingKey.of(made);
    this[HANDLE] = (made as Made<Described>).handle;
  }

  static generate(alg: Algorithm = "Ed25519"): SigningKey {
    return new SigningKey(now("generateKey", { alg }));
  }

  /** Reads PEM, a JWK, or an Ed25519 seed in hex. */
  static parse(text: string): SigningKey {
    return new SigningKey(now("parseKey", { text }));
  }

  /** Reads a file that holds what `parse` reads. */
  static load(path: Path): SigningKey {
    return new SigningKey(now("loadKey", { path: pathOf(path) }));
  }

  /** The key of this shared secret. */
  static hs256(secret: Uint8Array): SigningKey {
    return new SigningKey(now("secretKey", { secret: hex(secret) }));
  }

  /** Writes a new file with mode 0600, and the public key beside it as `.pub`. */
  save(path: Path): void {
    now("saveKey", { path: pathOf(path) }, this[HANDLE]);
  }
}

/** @internal */
export function publicJson(key: PublicKey): Json {
  if (key instanceof VerifyingKey) {
    return key.alg === "HS256" ? { secret: key.toHex() } : key.toJwk();
  }
  if (ArrayBuffer.isView(key)) return { bytes: hex(key) };
  if (isPath(key)) return pathOf(key);
  throw new TypeError("expected a public key: a VerifyingKey, its text or bytes, or its file");
}

/** @internal One key or several, but not none: that would check no signature. */
export function publicList(keys: PublicKey | readonly PublicKey[]): Json[] {
  const list = [keys].flat().map(publicJson);
  if (list.length === 0) throw new TypeError("the list of keys is empty");
  return list;
}

/** @internal */
export function isPath(key: unknown): key is Path {
  return typeof key === "string" || key instanceof URL;
}

/** @internal Taken for a path, a private key's own text would end up in an error message. */
export function isKeyText(key: unknown): key is string {
  return typeof key === "string" && /[\n{]/.test(key);
}

let signers = 0;

/** @internal The key's handle, and the code that the engine calls if the key is the user's. */
export function signing(key: PrivateKey): { handle: Handle; helpers: Helpers } {
  if (key instanceof SigningKey) return { handle: key[HANDLE], helpers: {} };
  if (isKeyText(key)) return signing(SigningKey.parse(key));
  if (isPath(key)) return signing(SigningKey.load(key));
  if (typeof key?.sign !== "function") {
    throw new TypeError("expected a private key: a SigningKey, its file, or a Signer");
  }
  const helper = `signer ${signers++}`;
  const { handle } = now<Made<object>>("signer", { helper, key: publicJson(key.publicKey) });
  const sign = async (message: string) => hex(await key.sign(Buffer.from(message, "hex")));
  return { handle, helpers: { [helper]: sign } };
}
