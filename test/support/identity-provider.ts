/** An identity provider on loopback: it serves its public keys, and signs tokens. Call it inside a test. */
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { onTestFinished } from 'vitest';

export async function makeSigningKey(alg = 'ES256', kid: string = randomUUID()) {
  const { privateKey, publicKey } = await generateKeyPair(alg);
  return { alg, kid, privateKey, jwk: { ...(await exportJWK(publicKey)), kid, use: 'sig' } };
}

export async function startProvider(clock: { now(): number } = Date) {
  const server = createServer((_request, response) => {
    provider.fetches++;
    if (provider.fault) provider.fault(response);
    else response.end(JSON.stringify({ keys: provider.keys.map(({ jwk }) => jwk) }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => {
    server.close();
    server.closeAllConnections();
  };
  onTestFinished(close);
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const provider = {
    /** The options that make a gateway take its tokens. */
    options: { jwtIssuer: `${url}/`, jwtAudience: 'chat', jwtJwksUrl: `${url}/jwks.json` },
    keys: [await makeSigningKey()],
    fetches: 0,
    /** While it is set, it answers in place of the keys. */
    fault: undefined as ((response: ServerResponse) => void) | undefined,
    close,
    /** A token of `ana` for an hour, unless `claims` say otherwise. An undefined claim is left out. */
    sign(claims = {}, { alg, kid, privateKey } = provider.keys[0]): Promise<string> {
      const iat = Math.floor(clock.now() / 1000);
      return new SignJWT({ iss: `${url}/`, aud: 'chat', sub: 'ana', iat, exp: iat + 3600, ...claims })
        .setProtectedHeader({ alg, kid })
        .sign(privateKey);
    },
  };
  return provider;
}
