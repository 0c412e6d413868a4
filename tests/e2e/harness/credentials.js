// An issuer of JWTs and a certificate authority, for callers of the HTTP endpoint.
import { execFileSync } from 'node:child_process';
import crypto from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';

export const ISSUER = 'https://login.example.test';
export const AUDIENCE = 'https://mcp.example.test/mcp';

const part = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

// `type` and `options` are those of crypto.generateKeyPairSync().
export function signingKey(kid, type, options) {
  const { publicKey, privateKey } = crypto.generateKeyPairSync(type, options);
  return { kid, privateKey, jwk: { ...publicKey.export({ format: 'jwk' }), kid } };
}

export const jwksOf = (...keys) => JSON.stringify({ keys: keys.map((key) => key.jwk) });

function signature(alg, key, text) {
  if (alg === 'none') return Buffer.alloc(0);
  if (alg === 'HS256') return crypto.createHmac('sha256', jwksOf(key)).update(text).digest();
  const pss = { padding: crypto.constants.RSA_PKCS1_PSS_PADDING, saltLength: alg.slice(2) / 8 };
  const how = { key: key.privateKey, dsaEncoding: 'ieee-p1363', ...(alg[0] === 'P' && pss) };
  return crypto.sign(alg === 'EdDSA' ? null : `sha${alg.slice(2)}`, Buffer.from(text), how);
}

// A good token for ann, but for `claims` and `header`.
export function jwt(alg, key, claims = {}, header = {}) {
  const exp = Math.floor(Date.now() / 1000) + 600;
  const body = { iss: ISSUER, aud: AUDIENCE, sub: 'ann', exp, ...claims };
  const text = `${part({ alg, kid: key.kid, ...header })}.${part(body)}`;
  return `${text}.${signature(alg, key, text).toString('base64url')}`;
}

// {cert, key} as PEM, and the same as `files`. Without `signer` it is an authority.
export function certificate(folder, name, subject, signer, names = 'IP:127.0.0.1') {
  const files = { cert: path.join(folder, `${name}.pem`), key: path.join(folder, `${name}.key`) };
  const signed = signer
    ? ['-CA', signer.files.cert, '-CAkey', signer.files.key, '-addext', `subjectAltName=${names}`]
    : [];
  const leaf = signer ? ['-addext', 'basicConstraints=CA:FALSE'] : [];
  const fresh = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-days', '2'];
  const named = ['-subj', subject, '-out', files.cert, '-keyout', files.key];
  execFileSync('openssl', ['req', '-x509', ...fresh, ...named, ...signed, ...leaf], {
    stdio: 'pipe',
  });
  return { files, cert: fs.readFileSync(files.cert), key: fs.readFileSync(files.key) };
}
