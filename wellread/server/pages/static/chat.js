// Shows an answer as the server draws it, while it grows and once it is finished. It builds on pages.js.
"use strict";

const form = document.getElementById("ask");
const box = form.elements.question;
const [send, stop, trouble] = ["send", "stop", "trouble"].map((id) => document.getElementById(id));
let asking = null;

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

async function causeOf(response) {
  if (response.headers.get("content-type") === "application/json") return (await response.json()).error.message;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return page.querySelector("[role=alert]")?.textContent ?? `The server answered with status ${response.status}.`;
}

function addPendingTurn(question) {
  const turn = document.getElementById("pending").content.firstElementChild.cloneNode(true);
  turn.querySelector(".question").textContent = question;
  document.querySelector("#turns > .empty")?.setAttribute("hidden", "");
  document.getElementById("turns").append(turn);
  turn.scrollIntoView();
  return turn;
}

function setAsking(controller) {
  asking = controller;
  [send.hidden, stop.hidden] = [Boolean(controller), !controller];
}

async function ask() {
  const [question, body] = [box.value, new URLSearchParams(new FormData(form))];
  const turn = addPendingTurn(question);
  let address = null;
  clearTimeout(nextLook);
  trouble.replaceChildren();
  setAsking(new AbortController());
  box.value = "";
  try {
    const response = await fetch("/chat/stream", { method: "POST", body, signal: asking.signal });
    if (!response.ok) throw new Error(await causeOf(response));
    for await (const line of linesOf(response)) {
      if (line.error) throw new Error(line.error.message);
      if (line.address) history.replaceState(null, "", (address = line.address));
      else turn.querySelector(".pending").innerHTML = line.html; // the server has escaped all text in it
    }
  } catch (error) {
    const message = error instanceof TypeError ? "The connection to the server was lost." : error.message;
    if (error.name !== "AbortError") trouble.replaceChildren(problem(message));
  }
  if (address) {
    await showFinishedTurn(address);
  } else {
    turn.remove();
    document.querySelector("#turns > .empty")?.removeAttribute("hidden");
    box.value ||= question;
  }
  setAsking(null);
}

async function showFinishedTurn(address) {
  try {
    await refresh(address);
  } catch (error) {
    trouble.replaceChildren(updateProblem(error, "The answer's sources could not be loaded."));
    return;
  }
  const latest = document.getElementById("latest");
  // Read aloud after each reply, the words "Bad answer" would pass for a verdict on it.
  const parts = latest.querySelectorAll(".reply > :not(.rating)");
  document.getElementById("spoken").textContent = Array.from(parts, (part) => part.innerText).join("\n");
  box.placeholder = "Ask a follow-up";
  latest.scrollIntoView();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  box.focus();
  if (!asking && box.value.trim()) ask();
});
box.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});
stop.addEventListener("click", () => {
  asking?.abort();
  box.focus();
});
