// Keys, and forms that replace the screen without a reload. All the markup comes from the server, escaped.
"use strict";

const POLL_MS = 300;
const STOPPED = "The review is not running, so that was not saved. Earlier answers are safe: start it again.";
const find = (id) => document.getElementById(id);
let busy = false;
let latestPreview = 0;

async function load(address, options) {
  const response = await fetch(address, options);
  const text = await response.text();
  const page = new DOMParser().parseFromString(text, "text/html");
  const problem = response.ok ? "" : (page.getElementById("alert") ?? page.body).textContent;
  return { address: response.url, page, problem };
}

function show({ address, page }) {
  const focused = document.activeElement.closest("form[aria-label]")?.ariaLabel;
  const moved = new URL(address).pathname !== location.pathname;
  find("screen").replaceWith(page.getElementById("screen"));
  history.replaceState(null, "", address);
  const form = [...document.forms].find((own) => focused && own.ariaLabel === focused);
  (form?.querySelector("button") ?? document.querySelector("main")).focus({ preventScroll: true });
  if (moved || document.querySelector(".pair")) scrollTo(0, 0);
}

async function submit(form, submitter) {
  const body = new URLSearchParams(new FormData(form, submitter));
  busy = true;
  document.body.ariaBusy = "true";
  try {
    const answer = await load(form.action, { method: "POST", body });
    const next = answer.problem ? await load(location.href) : answer;
    if (!next.problem) show(next);
    find("alert").textContent = answer.problem;
  } catch {
    find("alert").textContent = STOPPED;
  } finally {
    busy = false;
    document.body.ariaBusy = null;
  }
}

async function poll() {
  const status = find("status");
  if (!busy && "updating" in status.dataset) {
    const fresh = (await load(find("screen").dataset.status)).page.getElementById("status");
    const typing = document.activeElement.matches("input, select");
    const renewed = fresh && fresh.dataset.generation !== status.dataset.generation;
    const next = renewed && !typing && document.querySelector("[data-live]") && (await load(location.href));
    if (busy || !status.isConnected) return;
    if (next && !next.problem) show(next);
    else if (fresh) status.replaceWith(fresh);
  }
}

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  if (!busy) submit(event.target, event.submitter);
});

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("select, input:not([type=range])");
  if (typing || busy || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const pressed = event.key.toLowerCase();
  const target = [...document.querySelectorAll("[data-key]")].find((own) => own.dataset.key.toLowerCase() === pressed);
  if (!target) return;
  event.preventDefault();
  if (target.matches("input")) target.focus();
  else target.click();
});

document.addEventListener("change", (event) => {
  if ("submits" in event.target.dataset) event.target.form.requestSubmit();
});

document.addEventListener("input", async ({ target }) => {
  const id = target.dataset.previews;
  if (!id) return;
  const number = ++latestPreview;
  const { page, problem } = await load(`${location.pathname}?${new URLSearchParams(new FormData(target.form))}`);
  if (number === latestPreview && !problem) find(id)?.replaceChildren(...page.getElementById(id).childNodes);
});

(function keepPolling() {
  poll()
    .catch(() => {}) // the next form says that the review has stopped
    .finally(() => setTimeout(keepPolling, POLL_MS));
})();
