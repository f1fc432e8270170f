// Signing in, choosing the page, and keeping it fresh.

import { call, records, token } from "./api.js";
import { Panel, form, make, notePlaces, nothing, tinted } from "./dom.js";
import * as pages from "./pages.js";

const REFRESH_MS = 700;
const VERIFIED_UNASKED_MAX = 256 * 2 ** 20;
const ROUTES = {
  "": pages.overview,
  sandboxes: pages.sandbox,
  packages: pages.packages,
  log: pages.log,
};

const $ = (selector) => document.querySelector(selector);
const gateway = { verify };
let page = null;
let timer;

function showTrouble(words) {
  $("#trouble").hidden = !words;
  $("#trouble").replaceChildren(make("span", {}, words));
}

// The answer to an earlier token, or to none, must not sign out whoever is signing in now.
const isOutdated = ({ status, sentToken }) =>
  status === 401 && (!sentToken || sentToken !== token.get());

async function verify() {
  if (gateway.verified === "running") return;
  gateway.verified = "running";
  const result = await call("POST", "log/verify", { patient: true }).catch(() => undefined);
  if (!page) return;
  gateway.verified = result && { ...result, checked: new Date().toISOString() };
  $("#seal").replaceChildren(
    result
      ? make(
          "a",
          { href: "#/log" },
          result.verified ? tinted("good", "✓ Log verified") : tinted("bad", "✗ Log broken"),
        )
      : "",
  );
}

async function refreshPage(shown) {
  const managed = (route) =>
    gateway.role === "auditor" ? [] : call("GET", route).then((found) => found[route]);
  const [sandboxes, approvals, [latest]] = await Promise.all([
    managed("sandboxes"),
    managed("approvals"),
    records({ last: 1 }),
  ]);
  if (page !== shown) return;
  const now = { ...gateway, sandboxes, approvals, hasNews: latest?.seq !== shown.seq };
  $("#waiting").replaceChildren(
    approvals.length
      ? make("a", { href: "#/", class: "warn" }, `${approvals.length} waiting for approval`)
      : "",
  );
  await Promise.all(shown.panels.map((each) => each.refresh?.(now)));
  shown.seq = latest?.seq;
  notePlaces();
}

// A busy gateway is asked less often: the console takes at most a quarter of the reader's time.
async function refresh() {
  const shown = page;
  const began = performance.now();
  clearTimeout(timer);
  if (!shown || shown.isBusy) return;
  shown.isBusy = true;
  let trouble = "";
  try {
    if (!document.hidden) await refreshPage(shown);
  } catch (problem) {
    if (isOutdated(problem)) return;
    if (problem.status === 401) return signOut("That token is not valid, or has been revoked.");
    trouble = problem.status ? problem.message : "The gateway does not answer. Trying again…";
  }
  if (page !== shown) return;
  shown.isBusy = false;
  showTrouble(trouble);
  timer = setTimeout(refresh, Math.max(REFRESH_MS, 3 * (performance.now() - began)));
}

function turnToPage() {
  const [, name = "", argument] = location.hash.split("/");
  const build = Object.hasOwn(ROUTES, name) ? ROUTES[name] : pages.overview;
  page = {
    panels: build(gateway, argument && decodeURIComponent(argument)).filter(Boolean),
    seq: null,
  };
  $("main").replaceChildren(...page.panels.map((each) => each.element));
  for (const each of $("nav").children) {
    if (each.getAttribute("href") === `#/${name}`) each.setAttribute("aria-current", "page");
    else each.removeAttribute("aria-current");
  }
  refresh();
}

function signOut(why) {
  const field = make("input", { id: "token", type: "password", autocomplete: "off", required: "" });
  const box = new Panel("Sign in", "wide", "h1");
  box.show(null, () => [
    form("Token", field, "Sign in", (value) => {
      token.set(value);
      signIn();
    }),
    nothing("On the gateway's host, `sudo postern console` prints a link that holds one."),
  ]);
  token.forget();
  page = gateway.verified = undefined;
  $("nav").hidden = $("#leave").hidden = true;
  for (const each of ["#who", "#seal", "#waiting"]) $(each).replaceChildren();
  $("main").replaceChildren(box.element);
  showTrouble(why);
  field.focus();
}

async function signIn() {
  if (location.hash.startsWith("#token=")) {
    token.set(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/");
  }
  if (!token.get()) return signOut("");
  try {
    const { role, tenant, gateway: name } = await call("GET", "status");
    if (!token.get()) return;
    gateway.role = role;
    $("#who").textContent = [name, tenant ?? role].filter(Boolean).join(" · ");
    $("#log-link").hidden = role === "tenant";
    $("nav").hidden = $("#leave").hidden = false;
    turnToPage();
    if (role !== "tenant" && (await call("GET", "log")).size < VERIFIED_UNASKED_MAX) verify();
  } catch (problem) {
    if (isOutdated(problem)) return;
    signOut(problem.status === 401 ? "That token is not valid." : "The gateway does not answer.");
  }
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const theme = localStorage.getItem("theme") ?? (systemIsDark.matches ? "dark" : "light");
  document.documentElement.className = theme;
  $("#theme").textContent = theme === "dark" ? "Light theme" : "Dark theme";
}

$("#theme").addEventListener("click", () => {
  const theme = document.documentElement.className === "dark" ? "light" : "dark";
  if ((theme === "dark") === systemIsDark.matches) localStorage.removeItem("theme");
  else localStorage.setItem("theme", theme);
  applyTheme();
});
systemIsDark.addEventListener("change", applyTheme);
$("#leave").addEventListener("click", () => signOut(""));
document.addEventListener("stale", refresh);
addEventListener("hashchange", () => {
  if (!page || location.hash.startsWith("#token=")) return signIn();
  turnToPage();
  $("main").focus();
});
applyTheme();
signIn();
