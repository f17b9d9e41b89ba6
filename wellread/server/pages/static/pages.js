// What every page gains from a script: local times, keys, and parts that follow work under way.
"use strict";

const LOOK_MILLISECONDS = 1500;
const KEYS_OFF = "wellread-keys-off";
const served = new Map([...document.querySelectorAll("[data-swap]")].map((part) => [part.id, part.outerHTML]));
const refreshes = { begun: 0, shown: 0 };
let nextLook;

// Trying again would not help.
class PageGone extends Error {
  isFinal = true;
}
class SessionEnded extends PageGone {}

function showLocalTimes() {
  for (const time of document.querySelectorAll("time[datetime]")) {
    const style = "clock" in time.dataset ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" };
    time.textContent = new Date(time.dateTime).toLocaleString([], style);
  }
}

// Replaces the parts marked data-swap that the server now draws otherwise. `around` is given that change to make.
async function refresh(address, around = (change) => change()) {
  const number = ++refreshes.begun;
  const response = await fetch(address);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  // All tabs share one cookie. Nothing of another user may enter this page.
  if (response.redirected || (fresh.body.dataset.user || document.body.dataset.user) !== document.body.dataset.user) {
    throw new SessionEnded(`${document.body.dataset.user} is no longer signed in, so this page is not updated.`);
  }
  if (!response.ok) throw new (response.status < 500 ? PageGone : Error)("The page could not be updated. Reload it.");
  if (number < refreshes.shown) return; // a later one has overtaken it
  refreshes.shown = number;
  around(() => swapParts(fresh));
  document.title = fresh.title;
  showLocalTimes();
  followLiveParts();
  document.dispatchEvent(new Event("refreshed"));
}

function swapParts(fresh) {
  for (const part of fresh.querySelectorAll("[data-swap]")) {
    const old = document.getElementById(part.id);
    if (old && served.get(part.id) !== part.outerHTML) {
      served.set(part.id, part.outerHTML);
      const focused = old.contains(document.activeElement) && document.activeElement;
      old.replaceWith(part);
      carryEdits(old, part);
      carryState(old, focused);
    }
  }
}

function followLiveParts() {
  clearTimeout(nextLook);
  const live = document.querySelector("[data-live]");
  if (!live) return;
  nextLook = setTimeout(() => {
    const isTyping = document.activeElement.matches("[data-swap] :is(input, textarea)");
    if (document.hidden || isTyping) followLiveParts();
    else refresh(location.href).catch((error) => live.before(updateProblem(error, "This no longer updates by itself.")));
  }, LOOK_MILLISECONDS);
}

function updateProblem(error, usual) {
  return problem(error instanceof SessionEnded ? error.message : `${usual} Reload the page.`);
}

// An edit stays with its call. Dropped, it would leave Approve to run the arguments as they were before.
function carryEdits(old, fresh) {
  for (const box of old.querySelectorAll("textarea")) {
    if (box.value === box.defaultValue) continue;
    const isSame = (each) => each.name === box.name && identityOf(each.form) === identityOf(box.form);
    const successor = [...fresh.querySelectorAll("textarea")].find(isSame);
    if (!successor) continue;
    successor.value = box.value;
    reveal(successor);
  }
}

// A control with an id stays open, chosen and in focus, since its reader may be in the middle of using it.
function carryState(old, focused) {
  for (const { id } of old.querySelectorAll("details[id][open]")) document.getElementById(id)?.setAttribute("open", "");
  for (const { id, value, selectedOptions } of old.querySelectorAll("select[id]")) {
    const option = [...(document.getElementById(id)?.options ?? [])].find((each) => each.value === value);
    if (option && !selectedOptions[0].defaultSelected) option.selected = true;
  }
  const successor = focused?.id && document.getElementById(focused.id);
  if (!successor) return;
  successor.focus({ preventScroll: true });
  if (successor.matches("textarea")) successor.setSelectionRange(focused.selectionStart, focused.selectionEnd);
}

function identityOf(form) {
  return `${form.getAttribute("action")} ${form.elements.call?.value} ${form.elements.instead?.value}`;
}

function reveal(control) {
  for (let part = control.closest("details"); part; part = part.parentElement.closest("details")) part.open = true;
}

function problem(text) {
  return Object.assign(document.createElement("p"), { className: "note bad", role: "alert", textContent: text });
}

function actOnKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || !document.getElementById("use-keys").checked) return;
  if (event.target.matches("textarea, select, input:not([type=checkbox])")) {
    if (event.key === "Escape") (event.target.closest("[data-row]") ?? document.getElementById("main")).focus();
    return;
  }
  const rows = [...document.querySelectorAll("[data-row]")];
  const row = event.target.closest("[data-row]");
  const step = { j: 1, k: -1 }[event.key];
  if (step && rows.length) {
    rows[row ? rows.indexOf(row) + step : 0]?.focus();
    return;
  }
  // In a list, a key acts only on the row in focus. One that is held down must not decide the next proposal too.
  const controls = (rows.length ? row : document)?.querySelectorAll("[data-key]") ?? [];
  const control = [...controls].find((each) => each.dataset.key === event.key);
  if (!control || event.repeat) return;
  event.preventDefault();
  reveal(control);
  if (control.matches("textarea")) control.focus();
  else control.click();
}

function offerKeys() {
  const choice = document.getElementById("use-keys");
  if (!choice) return;
  choice.closest(".keys").hidden = false;
  choice.checked = !localStorage.getItem(KEYS_OFF);
  choice.addEventListener("change", () => localStorage.setItem(KEYS_OFF, choice.checked ? "" : "yes"));
  document.addEventListener("keydown", actOnKey);
}

function pointAtSource(event) {
  document.querySelector(".pointed")?.classList.remove("pointed");
  const marker = event.target.closest("a.marker");
  marker?.closest(".turn").querySelector(`.source[data-source="${marker.dataset.source}"]`)?.classList.add("pointed");
}

// The second half of a double click may land on a page that has just loaded.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});
document.addEventListener("mouseover", pointAtSource);
document.addEventListener("focusin", pointAtSource);
document.addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.method !== "post") return;
  if (event.target.ariaBusy === "true") event.preventDefault();
  event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});
// The browser's own history still has what was typed.
document.querySelector("[data-back]")?.addEventListener("click", (event) => {
  if (history.length < 2) return;
  event.preventDefault();
  history.back();
});
showLocalTimes();
followLiveParts();
offerKeys();
