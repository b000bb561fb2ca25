/** Checks the rules between the settings for an identity provider's tokens. */
import type { ProviderConfig } from '../../core/api/config.js';
import { invalidRequest } from '../../core/api/errors.js';
import type { SettingName, ValueOf } from './settings.js';

const REQUIRED = ['jwtIssuer', 'jwtAudience', 'jwtJwksUrl'] as const;
const OPTIONAL = ['jwtSubjectClaim', 'jwtTenantClaim', 'jwtGrants'] as const;

export function resolveProvider(
  get: <Name extends SettingName>(name: Name) => ValueOf<Name>,
  label: (name: SettingName) => string,
): ProviderConfig | undefined {
  const given = [...REQUIRED, ...OPTIONAL].find((name) => get(name) !== undefined);
  if (!given) return undefined;
  const [issuer, audiences, jwksUrl] = [get('jwtIssuer'), get('jwtAudience'), get('jwtJwksUrl')];
  if (!issuer || !audiences || !jwksUrl) {
    const missing = REQUIRED.filter((name) => get(name) === undefined).map((name) => label(name));
    throw invalidRequest(`${label(given)} also needs ${missing.join(' and ')}.`);
  }
  return {
    issuer: issuer.trim(),
    audiences,
    jwksUrl,
    subjectClaim: get('jwtSubjectClaim')?.trim() ?? 'sub',
    tenantClaim: get('jwtTenantClaim')?.trim(),
    grants: get('jwtGrants') ?? {},
  };
}
