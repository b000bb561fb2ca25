/** The image's health check. It reads the gateway's own variables, and exits with 0 only if the gateway is ready. */
const { TOPICMUX_PORT, TOPICMUX_TLS_CERT } = process.env;
const scheme = TOPICMUX_TLS_CERT ? 'https' : 'http';
const { get } = await import(`node:${scheme}`);

// The certificate names the public host, not loopback. No credential is sent, so it need not be verified.
get(`${scheme}://127.0.0.1:${TOPICMUX_PORT || 4884}/readyz`, { rejectUnauthorized: false }, ({ statusCode }) =>
  process.exit(statusCode === 200 ? 0 : 1),
);
