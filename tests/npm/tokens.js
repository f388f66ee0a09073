// Makes DPoP proofs and status lists with other people's code. Its arguments are JSON values.
import { createPrivateKey, createPublicKey } from "node:crypto";
import {
  StatusList,
  createHeaderAndPayload,
  getListFromStatusListJWT,
} from "@owf/token-status-list";
import { generateProof } from "dpop";

const jobs = {
  async proof({ pem, alg, url, token }) {
    const kind = alg === "ES256" ? { name: "ECDSA", namedCurve: "P-256" } : { name: "Ed25519" };
    const load = (key, use) =>
      crypto.subtle.importKey("jwk", key.export({ format: "jwk" }), kind, true, [use]);
    const privateKey = await load(createPrivateKey(pem), "sign");
    const publicKey = await load(createPublicKey(pem), "verify");
    return generateProof({ privateKey, publicKey }, url, "POST", undefined, token);
  },

  list({ url, alg, bits, revoked }) {
    const list = new StatusList(new Array(1000).fill(0), bits);
    list.setStatus(revoked, 1);
    const iat = Math.floor(Date.now() / 1000);
    return createHeaderAndPayload(list, { iss: url, sub: url, iat }, { alg, typ: "" });
  },

  read({ jwt, count }) {
    const list = getListFromStatusListJWT(jwt);
    return Array.from({ length: count }, (_, index) => list.getStatus(index));
  },
};

const asked = process.argv.slice(2).map((argument) => JSON.parse(argument));
console.log(JSON.stringify(await Promise.all(asked.map((each) => jobs[each.job](each)))));
