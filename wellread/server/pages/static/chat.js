// Shows an answer as the server draws it, while it grows and once it is finished. It builds on pages.js.
"use strict";

const RETRY_MILLISECONDS = 2000;
const LOST = "The connection to the server was lost.";
const DRAFT = `wellread-draft-${document.body.dataset.user}`; // kept only while sources are being chosen
const form = document.getElementById("ask");
const box = form.elements.question;
const [trouble, spoken, queued] = ["trouble", "spoken", "queued"].map((id) => document.getElementById(id));
const questions = new Map(); // for each row of `queued`, what is to be sent
let isAnswering = false;
let attaching = Promise.resolve();

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

async function fetchOrThrow(address, options) {
  const response = await fetch(address, options);
  if (response.ok) return response;
  if (response.headers.get("content-type") === "application/json") throw new Error((await response.json()).error.message);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  throw new Error(page.querySelector("[role=alert]")?.textContent ?? `The server answered with status ${response.status}.`);
}

function report(error) {
  trouble.append(problem(error instanceof TypeError ? LOST : error.message));
}

// How far the end of the last answer lies behind the box for questions.
function hiddenPixels() {
  const reply = [...document.querySelectorAll("#turns .reply")].at(-1);
  return reply ? reply.getBoundingClientRect().bottom - form.getBoundingClientRect().top : 0;
}

function showTheEnd() {
  scrollBy(0, Math.max(hiddenPixels() + 8, 0));
}

// A reader who has scrolled up cannot see the end, and is left where they are.
function keepingTheEndInView(change) {
  const isFollowing = hiddenPixels() <= 8;
  change();
  if (isFollowing) showTheEnd();
}

// The answer goes on without the page, so the page waits for a server that is away.
async function redraw() {
  let notice = null;
  for (;;) {
    try {
      await refresh(location.href, keepingTheEndInView);
      return notice?.remove();
    } catch (error) {
      if (error.isFinal) return trouble.replaceChildren(updateProblem(error, "This conversation could not be loaded."));
      trouble.replaceChildren((notice ??= problem(`${LOST} The page goes on when it is back.`)));
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
  }
}

// What is already drawn stays in place, so that it can be selected, focused and clicked while more is written.
function grow(shown, fresh) {
  const tagOf = (node) => node.cloneNode().outerHTML?.replace(/ href=".*?"/, ""); // a link is signed anew each second
  const parts = [...fresh.childNodes];
  for (const [at, part] of parts.entries()) {
    const old = shown.childNodes[at];
    if (!old) shown.append(part);
    else if (tagOf(old) !== tagOf(part)) old.replaceWith(part);
    else if (part instanceof Element) grow(old, part);
    else if (old.data !== part.data) old.data = part.data;
  }
  while (shown.childNodes.length > parts.length) shown.lastChild.remove();
}

// Gives the run's id, or null if the server never told it.
async function showStream(address, options) {
  let run = null;
  try {
    for await (const line of linesOf(await fetchOrThrow(address, options))) {
      if (line.error) throw new Error(line.error.message);
      if (line.run) run = line.run;
      if (line.run && options) {
        form.elements.thread.value = line.thread; // at once, so that the next question finds it whatever happens
        history.replaceState(null, "", `/?${new URLSearchParams({ thread: line.thread })}`);
        await redraw();
      }
      const pending = turnOf(run)?.querySelector(".pending");
      const fresh = Object.assign(document.createElement("div"), { innerHTML: line.html }); // the server has escaped all text
      if (pending && line.html) keepingTheEndInView(() => grow(pending, fresh));
    }
  } catch (error) {
    if (!run || !(error instanceof TypeError)) report(error);
  }
  return run;
}

function turnOf(run) {
  return document.querySelector(`[data-run="${CSS.escape(run)}"]`);
}

async function finish(run) {
  if (!turnOf(run) || turnOf(run).querySelector(".pending")) await redraw(); // a quick answer was whole when first drawn
  // Read aloud after each reply, the words "Bad answer" would pass for a verdict on it.
  const parts = document.querySelectorAll("#latest .reply > :not(.controls)");
  spoken.textContent = Array.from(parts, (part) => part.innerText).join("\n");
  box.placeholder = "Ask a follow-up";
}

async function join() {
  const run = document.getElementById("turns").dataset.follow;
  if (!run || isAnswering) return;
  isAnswering = true;
  await showStream(`/chat/stream?${new URLSearchParams({ run })}`);
  await finish(run);
  await askQueued();
}

// Every question goes through the queue, where it can be seen and taken back until the answer before it has ended.
function enqueue(asking) {
  const { question, instead, model } = Object.fromEntries(new FormData(asking));
  const row = document.getElementById("queued-question").content.firstElementChild.cloneNode(true);
  row.querySelector("[dir]").textContent = question ?? turnOf(instead).querySelector(".question").textContent;
  questions.set(row, { question, instead, model, asking });
  queued.append(row);
  if (instead) asking.closest("details")?.removeAttribute("open");
  else box.value = "";
  if (!isAnswering) askQueued();
}

async function askQueued() {
  isAnswering = true;
  for (const [row, fields] of questions) {
    questions.delete(row);
    row.remove();
    await ask(row.querySelector("[dir]").textContent, fields);
  }
  isAnswering = false;
  setTimeout(join, RETRY_MILLISECONDS); // the stream may have broken off before its answer ended
}

function giveBack(question) {
  box.value = [box.value, question].filter(Boolean).join("\n\n");
}

// `instead` is the run that is edited or regenerated. Its turn is hidden, with those that follow it.
async function ask(text, { question, instead, model, asking }) {
  const turn = document.getElementById("pending").content.firstElementChild.cloneNode(true);
  const shown = [...document.getElementById("turns").children];
  const hidden = instead ? shown.slice(shown.indexOf(turnOf(instead))) : shown.filter((each) => each.matches(".empty"));
  clearTimeout(nextLook);
  turn.querySelector(".question").textContent = text;
  for (const each of hidden) each.hidden = true;
  document.getElementById("turns").append(turn);
  await attaching;
  showTheEnd();
  const body = new URLSearchParams(new FormData(asking));
  if (question) body.set("question", question);
  if (model) body.set("model", model);
  const run = await showStream("/chat/stream", { method: "POST", body });
  if (run) return finish(run);
  turn.remove();
  for (const each of hidden) each.hidden = false;
  if (instead && question) asking.closest("details").open = true;
  if (!instead) giveBack(question);
}

// On a touch screen, the keyboard would cover the answer.
function awaitNextQuestion() {
  if (matchMedia("(pointer: coarse)").matches) document.activeElement.blur();
  else box.focus({ preventScroll: true });
}

// Sends a form that leads back to this conversation, and keeps what has been typed.
async function send(sending, body) {
  try {
    const response = await fetchOrThrow(sending.action, { method: "POST", body });
    history.replaceState(null, "", response.url);
    await redraw();
  } catch (error) {
    report(error);
  }
}

function attach(files) {
  if (files.length) trouble.replaceChildren();
  for (const file of files) {
    attaching = attaching.then(() => {
      const sending = document.getElementById("attach");
      const most = sending.dataset.mostMegabytes;
      if (file.size > most * 1e6) return report(new Error(`${file.name} is larger than ${most} MB. Attach a smaller file.`));
      const body = new FormData(sending);
      body.set("file", file);
      body.set("model", form.elements.model.value);
      const status = Object.assign(document.createElement("p"), { className: "note", role: "status" });
      status.textContent = `Reading ${file.name}…`;
      trouble.append(status);
      return send(sending, body).then(() => status.remove());
    });
  }
}

async function copy(button) {
  const text = button.dataset.copy;
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
  } else {
    // A page that is served without TLS has only this way.
    const fill = (event) => (event.preventDefault(), event.clipboardData.setData("text/plain", text));
    document.addEventListener("copy", fill, { once: true });
    document.execCommand("copy");
  }
  button.textContent = spoken.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), RETRY_MILLISECONDS);
}

async function suggest() {
  const [list, collection] = [document.getElementById("suggestions"), form.elements.model.value];
  if (!list || list.dataset.of === collection) return;
  list.dataset.of = collection;
  list.replaceChildren();
  if (form.querySelector("[data-agent]:checked")) return;
  const query = new URLSearchParams({ collection, thread: form.elements.thread.value });
  const { questions } = await (await fetchOrThrow(`/api/suggestions?${query}`)).json();
  if (list.dataset.of !== collection) return;
  const button = (text) => Object.assign(document.createElement("button"), { textContent: text, dir: "auto" });
  list.replaceChildren(...questions.map(button));
}

// In the capturing phase, so that pages.js sees that the form is not being sent the usual way.
document.addEventListener(
  "submit",
  (event) => {
    const sending = event.target;
    if (sending.matches("#stopping, #detach")) {
      send(sending, new FormData(sending, event.submitter));
    } else if (sending.getAttribute("action") !== "/") {
      return;
    } else if (sending.elements.question?.value.trim() !== "") {
      for (const each of trouble.querySelectorAll(".good, .bad")) each.remove();
      keepingTheEndInView(() => enqueue(sending));
    }
    event.preventDefault();
    if (sending.contains(document.activeElement) || document.activeElement.form === sending) awaitNextQuestion();
  },
  true,
);
document.addEventListener("keydown", (event) => {
  const menu = document.querySelector(".menu[open]");
  if (event.key === "Escape" && menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  }
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("[name=question]")) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});
document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target).catch(report);
  if (target.matches(".edit > summary")) setTimeout(() => target.parentElement.querySelector("textarea").focus());
  if (target.matches("#limit")) sessionStorage.setItem(DRAFT, box.value);
  if (target.matches("#queued button")) {
    giveBack(questions.get(target.parentElement).question);
    questions.delete(target.parentElement);
    target.parentElement.remove();
    box.focus();
  }
  if (target.matches("#suggestions button")) {
    box.value = target.textContent;
    awaitNextQuestion();
    form.requestSubmit();
  }
});
for (const kind of ["click", "focusin"]) {
  document.addEventListener(kind, ({ target }) => {
    if (!target.closest(".menu") && !target.matches("main")) document.querySelector(".menu[open]")?.removeAttribute("open");
  });
}
form.addEventListener("change", ({ target }) => {
  if (target.type === "file") {
    attach([...target.files]);
    target.value = "";
  } else if (target.name === "model") {
    const [link, query] = [document.getElementById("limit"), { thread: form.elements.thread.value, collection: target.value }];
    if (link) link.search = new URLSearchParams(query);
    suggest().catch(report);
  }
});
document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  attach([...event.dataTransfer.files]);
});
document.addEventListener("refreshed", () => {
  join();
  suggest().catch(report);
});
addEventListener("beforeunload", (event) => questions.size && event.preventDefault());
addEventListener("pageshow", () => {
  box.value ||= sessionStorage.getItem(DRAFT) ?? "";
  sessionStorage.removeItem(DRAFT);
});
// A file may have been chosen before this script had loaded.
form.querySelector("[type=file]").dispatchEvent(new Event("change", { bubbles: true }));
if (document.getElementById("turns").dataset.follow) showTheEnd();
join();
suggest().catch(report);
