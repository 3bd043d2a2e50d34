// Calls to the public API, and the key that they carry.

const KEY = "reverie.key";

export class Failure extends Error {
  constructor(code, message, status) {
    super(message);
    Object.assign(this, { code, status });
  }
}

export const key = {
  get: () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  /** Save the key for this tab only. A sign-in link's key expires when `reverie ui` exits, so tabs may share it. */
  set(value, { shared = false } = {}) {
    key.clear();
    (shared ? localStorage : sessionStorage).setItem(KEY, value);
  },
  clear() {
    sessionStorage.removeItem(KEY);
    localStorage.removeItem(KEY);
  },
};

/** Numbers that JavaScript would round, such as a long id in an action to approve, keep their digits. */
const exact = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && JSON.rawJSON ? JSON.rawJSON(context.source) : value;

export const parse = (text) => JSON.parse(text, exact);

export async function send(path, body) {
  const headers = { "Content-Type": "application/json", ...(key.get() && { Authorization: `Bearer ${key.get()}` }) };
  let reply, text;
  try {
    reply = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) });
    text = await reply.text();
  } catch {
    throw new Failure("unreachable", "the server did not answer");
  }
  for (const detail of JSON.parse(reply.headers.get("Reverie-Warnings") ?? "[]")) {
    dispatchEvent(new CustomEvent("warned", { detail }));
  }
  if (reply.ok) return parse(text || "null");
  const error = reply.headers.get("Content-Type")?.includes("json") && parse(text).error;
  throw new Failure(error?.code, error?.message ?? `the server answered with status ${reply.status}`, reply.status);
}

/** `call("recall", { question })`. Fields that are undefined are left out. */
export async function call(route, request = {}) {
  try {
    return await send(`v1/${route}`, request);
  } catch (failure) {
    if (failure.status === 401) dispatchEvent(new Event("signedout"));
    throw failure;
  }
}

/** Return the record with this id, or null if it was forgotten or is hidden. */
export async function recordOrNull(id) {
  try {
    return await call("get", { id });
  } catch (failure) {
    if (failure.code === "not_found") return null;
    throw failure;
  }
}
