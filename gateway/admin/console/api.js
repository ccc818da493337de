// Paths are relative, so the console also works under a proxy's prefix.
export function url(path, query = {}) {
  // Not location.href: fetch refuses a URL that holds a login.
  const address = new URL("api/" + path, location.origin + location.pathname);
  for (const [name, value] of Object.entries(query)) if (value) address.searchParams.set(name, value);
  return address;
}

export async function request(address, options) {
  try {
    return await fetch(address, options);
  } catch {
    throw new Error("The gateway does not answer.");
  }
}

async function call(method, path, query) {
  const response = await request(url(path, query), { method, signal: method === "GET" ? AbortSignal.timeout(20000) : undefined });
  const body = await response.json().catch(() => ({ error: `The gateway answered ${response.status} ${response.statusText}.` }));
  if (body.error) throw Object.assign(new Error(body.error), { status: response.status });
  return body;
}

export const get = (path, query) => call("GET", path, query);
export const post = (path, query) => call("POST", path, query);
export const remove = (path) => call("DELETE", path);

export const queuePath = (name) => "queues/" + encodeURIComponent(name);
