// Calls the console's routes with its token.

import { prose } from "./words.js";

const KEY = "token";

export class Problem extends Error {
  /**
   * @param {number} status 0 if there was no answer
   * @param {{ message: string, help?: string, waiver?: string }} body
   */
  constructor(status, { message, help, waiver }) {
    super(help ? `${message}; ${help}` : message);
    this.status = status;
    this.waiver = waiver;
  }
}

/** Moves the token out of the address bar, into storage that only this tab and port can read. */
export function takeToken() {
  const token = /^#token=([0-9a-f]*)/i.exec(location.hash)?.[1];
  if (token === undefined) return false;
  sessionStorage.setItem(KEY, token.toLowerCase());
  history.replaceState(null, "", location.pathname);
  return true;
}

/**
 * Posts `body` if there is one.
 * @template Answer
 * @param {string} route
 * @param {object} [body]
 * @returns {Promise<Answer>}
 */
export async function request(route, body) {
  const authorization = `Bearer ${sessionStorage.getItem(KEY)}`;
  const response = await fetch(`/api/${route}`, {
    method: body ? "POST" : "GET",
    headers: { authorization, "content-type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Problem(0, { message: "`flowlock console` does not answer" });
  });
  if (response.ok) return response.json();
  const unexplained = () => ({ message: response.statusText });
  throw new Problem(response.status, await response.json().catch(unexplained));
}

/** @param {unknown} error */
export function describe(error) {
  return prose(error instanceof Error ? error.message : String(error));
}
