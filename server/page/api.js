// Requests to the server. The cookie stands for the token.

export class Refusal extends Error {
  /**
   * @param {number} status It is 0 if the server was not reached.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the server no longer knows this page, as after a restart. */
  get isLockedOut() {
    return this.status === 401 || this.status === 403;
  }
}

/**
 * A route's address. Parameters that are undefined are left out.
 * @param {string} path
 * @param {Record<string, string | number | boolean | undefined>} [query]
 */
export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return `/api${path}${given.length ? '?' : ''}${search}`;
}

/**
 * @param {string} url
 * @param {RequestInit} [options]
 */
export async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Refusal(0, 'The server cannot be reached.');
  });
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({ message: response.statusText }));
  throw new Refusal(response.status, failure.message);
}

/**
 * @param {string} path
 * @param {Parameters<typeof address>[1]} [query]
 */
export async function get(path, query) {
  return (await request(address(path, query))).json();
}

/**
 * @param {string} path
 * @param {object} [body]
 */
export async function post(path, body = {}) {
  const headers = { 'Content-Type': 'application/json' };
  const response = await request(address(path), {
    method: 'POST',
    headers,
    body: JSON.stringify(body),
  });
  return response.status === 204 ? undefined : response.json();
}

/** @param {string} path */
export async function remove(path) {
  await request(address(path), { method: 'DELETE' });
}

/**
 * @param {string} session The session's route.
 * @param {File} file
 * @returns {Promise<{ name: string, path: string }>}
 */
export async function upload(session, file) {
  const options = {
    method: 'POST',
    headers: { 'Content-Type': 'application/octet-stream' },
    body: file,
  };
  return (await request(address(`${session}/files`, { name: file.name }), options)).json();
}
