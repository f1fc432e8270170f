// Calls to the gateway. The token lives as long as the tab, and goes only in a header.

const TIME_LIMIT_MS = 30000;

export class Problem extends Error {
  constructor(status, detail, sentToken) {
    super(detail);
    this.status = status;
    this.sentToken = sentToken;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value.trim()),
  forget: () => sessionStorage.removeItem("token"),
};

async function fetchText(method, path, { query = {}, body, patient = false } = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const sent = token.get();
  const response = await fetch(given.length ? `${path}?${new URLSearchParams(given)}` : path, {
    method,
    headers: { Authorization: `Bearer ${sent}` },
    body: body && JSON.stringify(body),
    signal: patient ? undefined : AbortSignal.timeout(TIME_LIMIT_MS),
  });
  const text = await response.text();
  if (!response.ok) {
    const isOurs = response.headers.get("Content-Type") === "application/problem+json";
    throw new Problem(
      response.status,
      isOurs ? JSON.parse(text).detail : response.statusText,
      sent,
    );
  }
  return text;
}

export async function call(method, path, options) {
  return JSON.parse(await fetchText(method, `v1/${path}`, options));
}

export async function records(query) {
  const lines = (await fetchText("GET", "v1/records", { query })).split("\n");
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}

export const summary = (query) => call("GET", "records/summary", { query });
